"""Poisson(1) weights for the bootstrap over cases."""

import math

import numpy as np

from ...core.types import Array, Scalar
from ..base import Backend
from ..scalar.primitives import get_worker_range
from ..scalar.random import fmix64

MAX_COUNT = 9  # a larger count has a probability of 1e-7


def compute_poisson_cdf(n_counts: int) -> Array:
    """Return the Poisson(1) distribution function at 0 to `n_counts` - 1."""
    return np.cumsum([math.exp(-1) / math.factorial(count) for count in range(n_counts)])


_SCALED_CDF = (compute_poisson_cdf(MAX_COUNT) * 2**31).astype(np.int32)


def _draw_weights(worker_id: int, n_workers: int, key: Scalar, cdf: Array, weights: Array, is_held_out: Array) -> None:
    start, stop, step = get_worker_range(worker_id, n_workers, len(weights))
    for index in range(start, stop, step):
        uniform = np.int32(fmix64(key + np.uint64(index)) >> np.uint64(33))
        count = np.float32(0)
        for term in range(MAX_COUNT):
            count += np.float32(1) if uniform >= cdf[term] else np.float32(0)
        weights[np.uint64(index)] = count
        is_held_out[np.uint64(index)] = np.float32(count == 0)


def draw_poisson_weights(backend: Backend, seed: int, weights: Array, is_held_out: Array) -> None:
    """Fill flat float32 `weights` with draws, and `is_held_out` with 1 where they are zero."""
    key = np.random.SeedSequence(seed).generate_state(1, np.uint64)[0]
    # No cost per item: a second CPU thread would compete with those of the matrix product that follows.
    n_workers = backend.count_workers(len(weights), 0)
    cdf = backend.asarray(_SCALED_CDF)
    backend.launch_portable(_draw_weights, n_workers, key, cdf, weights, is_held_out)
