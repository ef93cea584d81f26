"""Lookup of fixed-width strings."""

import numpy as np

from ...core.types import Array
from ..base import Backend
from ..scalar.primitives import get_worker_range


def _search_strings(worker_id: int, n_workers: int, strings: Array, names: Array, indices: Array) -> None:
    start, stop, step = get_worker_range(worker_id, n_workers, len(indices))
    for row in range(start, stop, step):
        low = np.int64(0)
        high = np.int64(len(names))
        indices[row] = -1
        while low < high:
            middle = (low + high) >> 1
            difference = np.int64(0)
            for character in range(names.shape[1]):
                difference = np.int64(strings[row, character]) - np.int64(names[middle, character])
                if difference != 0:
                    break
            if difference == 0:
                indices[row] = middle
                break
            low = middle + 1 if difference > 0 else low
            high = high if difference > 0 else middle


def search_strings(backend: Backend, strings: Array, sorted_names: Array) -> Array:
    """Return each string's index in `sorted_names`, or -1. Both are host arrays of dtype str."""
    dtype = np.promote_types(strings.dtype, sorted_names.dtype)
    code_points = [
        backend.asarray(np.ascontiguousarray(array, dtype).reshape(-1, 1).view(np.uint32))
        for array in (strings, sorted_names)
    ]
    indices = backend.xp.empty(strings.size, np.int32)
    backend.launch_portable(_search_strings, backend.count_workers(strings.size, 20), *code_points, indices)
    return indices.reshape(strings.shape)
