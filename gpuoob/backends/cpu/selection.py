"""Launch planning for `Backend.average_subsets` and `Backend.select_order_statistic`, the steps of jackknife+."""

import numpy as np

from ...core.types import Array
from .compiler import launch
from .intrinsics import CACHE_LINE_BYTES
from .kernels import subsets
from .kernels.selection import select_order_statistics
from .workers import count_workers


def average_subsets(values: Array, masks: Array, scales: Array, means: Array) -> None:
    n_workers = count_workers(len(scales), 4 * len(values) * len(masks))
    buffer = np.empty(n_workers * subsets.SCRATCH_SIZE + CACHE_LINE_BYTES // 8)
    offset = -buffer.ctypes.data % CACHE_LINE_BYTES // 8
    scratch = buffer[offset : offset + n_workers * subsets.SCRATCH_SIZE].reshape(n_workers, -1)
    launch(subsets.average_subsets, n_workers, values, masks, scales, scratch, means)


def select_order_statistic(values: Array, shifts: Array, ranks: Array, weights: Array) -> Array:
    n_rows, n_columns = values.shape
    n_workers = count_workers(n_rows, 2 * shifts.size)
    fractions = np.minimum(ranks / weights.sum(), 1.0)
    scratch = np.empty((n_workers, 2, n_columns))
    selected = np.empty((len(ranks), n_rows))
    launch(select_order_statistics, n_workers, values, shifts, weights, ranks, fractions, scratch, selected)
    return selected
