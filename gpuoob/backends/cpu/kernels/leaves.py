"""The kernel for `accumulate` on a block with `leaf_values`."""

import numpy as np

from ....core.types import Array
from ...scalar.columns import N_COLUMNS, get_n_columns
from ...scalar.elements import get_draw_count, is_oob
from ...scalar.primitives import get_worker_range
from ..intrinsics import prefetch
from .block import FlatBlock

TILE_N_CASES = 2048  # the sums of a tile stay in the cache from tree to tree
PREFETCH_N_CASES = 64


def accumulate_leaves(
    worker_id: int, n_workers: int, block: FlatBlock, leaf_values: Array, sums: Array, counts: Array, status: Array
) -> None:
    """In-bag elements index a row of zeros, so nothing branches. The counts and the table come from a model."""
    start, stop, _ = get_worker_range(worker_id, n_workers, block.n_cases)
    n_columns = get_n_columns(block.n_columns)
    n_draws = 0
    for tile_start in range(start, stop, TILE_N_CASES):
        tile_stop = min(tile_start + TILE_N_CASES, stop)
        for tree in range(block.n_trees):
            for row in range(tile_start, tile_stop):
                count = block.inbag[np.uint64(tree * block.inbag_stride + row)]
                counts[np.uint64(row)] += np.int32(is_oob(count))
                n_draws += get_draw_count(count)
            for row in range(tile_start, tile_stop):
                if N_COLUMNS != 1:
                    later_row = min(row + PREFETCH_N_CASES, stop - 1)
                    later_leaf = block.values[np.uint64(tree * block.value_stride + later_row)]
                    prefetch(leaf_values, later_leaf * n_columns, n_columns + 7)  # a row may span one more line
                leaf = np.int64(block.values[np.uint64(tree * block.value_stride + row)])
                for column in range(n_columns):
                    sums[np.uint64(row * n_columns + column)] += leaf_values[np.uint64(leaf * n_columns + column)]
    status[worker_id, 0] = n_draws
