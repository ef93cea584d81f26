"""Independent random arrays for benchmarks. Each element is a hash of its index, so no temporary is needed."""

import math

import numpy as np

from ...core.types import Array, Scalar
from ..base import Backend
from ..scalar.primitives import get_worker_range
from ..scalar.random import fmix64
from ..specialize import Kernel, declare_constant
from .poisson import compute_poisson_cdf

DTYPE = declare_constant("DTYPE")
WEYL_INCREMENT = np.uint64(0x9E3779B97F4A7C15)  # 2**64 divided by the golden ratio
UNIT_SCALE = 2.0**-53
N_POISSON_THRESHOLDS = 12  # a larger count has a probability below 1e-10
OPERATIONS_PER_ELEMENT = 16


def draw_uniform(seed: Scalar, index: Scalar) -> Scalar:
    """Return a float64 in [0, 1)."""
    bits = fmix64(fmix64(np.uint64(seed + 1)) + np.uint64(index) * WEYL_INCREMENT)
    return np.float64(np.int64(bits >> np.uint64(11))) * UNIT_SCALE


def fill_uniform(worker_id: int, n_workers: int, values: Array, seed: int, high: float) -> None:
    start, stop, step = get_worker_range(worker_id, n_workers, np.int64(values.shape[0]))
    for index in range(start, stop, step):
        values[index] = DTYPE(draw_uniform(seed, index) * high)


def fill_poisson(worker_id: int, n_workers: int, counts: Array, seed: int, cdf: Array) -> None:
    start, stop, step = get_worker_range(worker_id, n_workers, np.int64(counts.shape[0]))
    for index in range(start, stop, step):
        uniform = draw_uniform(seed, index)
        count = np.int64(0)
        for threshold_index in range(N_POISSON_THRESHOLDS):
            count += np.int64(uniform >= cdf[threshold_index])
        counts[index] = DTYPE(count)


def fill_probabilities(worker_id: int, n_workers: int, probabilities: Array, seed: int) -> None:
    n_classes = np.int64(probabilities.shape[1])
    start, stop, step = get_worker_range(worker_id, n_workers, np.int64(probabilities.shape[0]))
    for row in range(start, stop, step):
        total = np.float64(0)
        for column in range(n_classes):
            total += 1 - draw_uniform(seed, row * n_classes + column)
        for column in range(n_classes):
            probabilities[row, column] = DTYPE((1 - draw_uniform(seed, row * n_classes + column)) / total)


def _generate(backend: Backend, kernel: Kernel, shape: tuple[int, ...], dtype: type, *arguments: object) -> Array:
    output = backend.xp.empty(shape, dtype)
    n_workers = backend.count_workers(shape[0], OPERATIONS_PER_ELEMENT * math.prod(shape[1:]))
    backend.launch_portable(kernel, n_workers, output, *arguments, DTYPE=dtype)
    return output


def generate_uniform(backend: Backend, size: int, dtype: type, seed: int, high: float = 1.0) -> Array:
    """Return (size,) values between 0 and `high`. An integer `dtype` gives the integers 0 to `high` - 1."""
    return _generate(backend, fill_uniform, (size,), dtype, seed, float(high))


def generate_bootstrap_counts(backend: Backend, size: int, dtype: type, seed: int) -> Array:
    """Return (size,) Poisson(1) counts, the limit of a bootstrap sample's in-bag counts."""
    cdf = compute_poisson_cdf(N_POISSON_THRESHOLDS)
    return _generate(backend, fill_poisson, (size,), dtype, seed, backend.asarray(cdf))


def generate_probabilities(backend: Backend, size: int, n_classes: int, dtype: type, seed: int) -> Array:
    """Return (size, n_classes) positive values whose rows sum to 1."""
    return _generate(backend, fill_probabilities, (size, n_classes), dtype, seed)
