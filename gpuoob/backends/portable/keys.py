"""A weighted bincount without floating-point atomics, so that it repeats bit for bit."""

import numpy as np

from ...core.types import Array
from ..base import Backend
from ..scalar.primitives import get_worker_index, get_worker_range

MIN_SCRATCH_ELEMENTS = 1 << 20
MAX_IDLE_RATIO = 256  # the keys are sorted if a row of totals per worker would idle more of the device than this
ROW_PADDING = 8  # keeps threads off each other's cache lines


def _sum_by_key(worker_id: int, n_workers: int, keys: Array, values: Array, partial_sums: Array) -> None:
    worker = get_worker_index(worker_id)
    start, stop, step = get_worker_range(worker_id, n_workers, len(keys))
    for index in range(start, stop, step):
        partial_sums[np.uint64(worker), np.uint64(keys[np.uint64(index)])] += values[np.uint64(index)]


def _sum_segments(worker_id: int, n_workers: int, bounds: Array, values: Array, totals: Array) -> None:
    start, stop, step = get_worker_range(worker_id, n_workers, len(totals))
    for key in range(start, stop, step):
        total = np.float64(0)
        for index in range(bounds[key], bounds[key + 1]):
            total += values[index]
        totals[key] = total


def sum_by_key(backend: Backend, keys: Array, values: Array, n_keys: int) -> Array:
    """Return (n_keys,) sums of float64 `values`, for integer `keys` in `range(n_keys)`."""
    xp = backend.xp
    max_workers = max(1, max(len(keys), MIN_SCRATCH_ELEMENTS) // (n_keys + ROW_PADDING))
    n_workers = backend.count_workers(len(keys), 8, max_workers)
    if n_workers * MAX_IDLE_RATIO < min(backend.count_workers(len(keys), 8), n_keys):
        order = xp.argsort(keys)
        bounds = xp.searchsorted(keys[order], xp.arange(n_keys + 1))
        totals = xp.empty(n_keys)
        backend.launch_portable(_sum_segments, backend.count_workers(n_keys), bounds, values[order], totals)
        return totals
    partial_sums = xp.zeros((n_workers, n_keys + ROW_PADDING))
    backend.launch_portable(_sum_by_key, n_workers, keys, xp.ascontiguousarray(values), partial_sums)
    return partial_sums.sum(axis=0)[:n_keys]
