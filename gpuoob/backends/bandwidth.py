"""A reference for memory bandwidth: the fastest way in which a backend's array library moves given arrays."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..core.types import Array
from ..utils.threads import get_thread_count, parallel_map
from .base import Backend
from .cpu.backend import CPU

MAX_COPY_WORDS = 1 << 28


class BandwidthProbe(NamedTuple):
    run: Callable[[], object]
    n_bytes: int  # read or written by one run


def _view_as_words(array: Array) -> Array:
    raw_bytes = (array if array.flags.c_contiguous else array.swapaxes(0, 1)).reshape(-1).view(np.uint8)
    return raw_bytes[: len(raw_bytes) // 8 * 8].view(np.uint64)


def make_bandwidth_probe(backend: Backend, arrays: Sequence[Array]) -> BandwidthProbe:
    """Return a probe for contiguous case-major or tree-major `arrays` that reside on `backend`."""
    word_arrays = [_view_as_words(array) for array in arrays]
    if backend is not CPU:  # CuPy's copy reaches the memory bandwidth; its reductions may not
        source = max(word_arrays, key=len)[:MAX_COPY_WORDS]
        destination = backend.xp.empty_like(source)
        return BandwidthProbe(lambda: backend.xp.copyto(destination, source), 2 * source.nbytes)
    thread_chunks = list(zip(*(np.array_split(words, get_thread_count()) for words in word_arrays), strict=True))
    return BandwidthProbe(
        lambda: parallel_map(lambda chunks: [chunk.max(initial=0) for chunk in chunks], thread_chunks),
        sum(words.nbytes for words in word_arrays),
    )
