"""Launch planning for `Backend.average_subsets` and `Backend.select_order_statistic`, the steps of jackknife+."""

import cupy

from ...core.types import Array
from ...utils.ranges import ceil_div
from .compiler import launch
from .kernels import subsets
from .kernels.collectives import THREADS_PER_BLOCK
from .kernels.selection import select_order_statistics
from .schedule import MAX_REGISTERS


def average_subsets(values: Array, masks: Array, scales: Array, means: Array) -> None:
    n_row_tiles = ceil_div(len(values), subsets.ROWS_PER_THREAD)
    n_blocks = n_row_tiles * ceil_div(len(scales), THREADS_PER_BLOCK)
    arguments = (values, masks, scales, *values.shape, n_row_tiles, means)
    launch(subsets.average_subsets, n_blocks, *arguments, block_size=THREADS_PER_BLOCK, max_registers=MAX_REGISTERS)


def select_order_statistic(values: Array, shifts: Array, ranks: Array, weights: Array) -> Array:
    n_rows, n_columns = values.shape
    selected = cupy.empty((len(ranks), n_rows))
    arguments = (values.ravel(), shifts.ravel(), weights, n_columns, ranks, selected)
    launch(
        select_order_statistics, selected.size, *arguments, block_size=THREADS_PER_BLOCK, max_registers=MAX_REGISTERS
    )
    return selected
