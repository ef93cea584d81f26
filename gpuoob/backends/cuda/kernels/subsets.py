"""Means over subsets of trees. A thread takes one subset for a few rows, whose values the whole warp reads at once."""

import numpy as np
from cupyx import jit

from ....core.types import Array
from ..intrinsics import make_local_array, make_range
from .collectives import THREADS_PER_BLOCK, get_thread_index

ROWS_PER_THREAD = 4


def average_subsets(
    values: Array, masks: Array, scales: Array, n_rows: int, n_trees: int, n_row_tiles: int, means: Array
) -> None:
    sums = make_local_array(np.float64, ROWS_PER_THREAD)
    subset_tile = np.int64(jit.blockIdx.x) // n_row_tiles
    first_row = (np.int64(jit.blockIdx.x) - subset_tile * n_row_tiles) * ROWS_PER_THREAD
    subset = subset_tile * THREADS_PER_BLOCK + get_thread_index()
    if subset >= len(scales):
        return
    for slot in jit.range(ROWS_PER_THREAD, unroll=True):
        sums[slot] = 0
    for first_tree in make_range(0, n_trees, 64, dtype=np.int64):
        mask = masks[first_tree >> 6, subset]
        for tree in make_range(first_tree, min(first_tree + 64, n_trees), dtype=np.int64, unroll=4):
            is_member = (mask & 1) != 0
            mask >>= 1
            for slot in jit.range(ROWS_PER_THREAD, unroll=True):
                value = values[min(first_row + slot, n_rows - 1), tree]
                sums[slot] += value if is_member else np.float64(0)
    for slot in jit.range(ROWS_PER_THREAD, unroll=True):
        if first_row + slot < n_rows:
            means[first_row + slot, subset] = sums[slot] * scales[subset]
