"""Launch planning for `Backend.sum_staged_losses`."""

from dataclasses import replace
from functools import reduce

import numpy as np

from ...core.block import MAX_UNROLLED_COLUMNS, Block
from ...core.sums import OOBSums
from ...core.types import Array
from ...utils.ranges import ceil_div, split_range
from ...utils.threads import parallel_map
from ..base import StagedLoss
from ..scalar.columns import get_unrolled_columns
from .accumulate import accumulate_block
from .arguments import flatten_block, flatten_input, flatten_optional, get_lane_constants, make_aligned, make_oob_sums
from .compiler import launch
from .kernels.block import FlatBlock, Target
from .kernels.sparse import WORD_BITS, sum_staged_sparse
from .kernels.staged import Tile, sum_staged_dense
from .vector_memory import TRANSPOSE_SIDE
from .workers import count_workers

MAX_LANES = 8  # sums are float64 even for votes, so more lanes gain nothing
TREE_MAJOR_TILE_N_SUMS = 1024  # fits the first-level cache
CASE_MAJOR_TILE_N_CASES = 128
TRANSPOSE_BYTES_PER_CASE = 1280


def sum_staged_losses(block: Block, staged_loss: StagedLoss, into: OOBSums | None) -> tuple[OOBSums, Array]:
    into = into or make_oob_sums(block)
    staged_sums = into
    if not staged_loss.is_cumulative:
        accumulate_block(block, into, None)
        staged_sums = make_oob_sums(block)
    totals_shape = (block.n_trees, staged_loss.n_classes or staged_loss.y_true.shape[1], 2)
    max_workers = block.memory_bytes // (32 * totals_shape[0] * totals_shape[1])  # the totals take at most half
    n_workers = count_workers(block.n_cases, 4 * block.n_trees * into.sums.shape[1], max_workers)

    def sum_rows(rows: slice) -> Array:
        memory_bytes = block.memory_bytes // (2 * n_workers)
        row_block = replace(
            block, inbag=block.inbag[rows], predictions=block.predictions[rows], memory_bytes=memory_bytes
        ).gather_leaf_values()
        weights = None if staged_loss.weights is None else staged_loss.weights[rows]
        row_loss = staged_loss._replace(y_true=staged_loss.y_true[rows], weights=weights)
        totals = np.zeros(totals_shape)
        _launch_kernel(row_block, row_loss, staged_sums.select(rows), totals)
        return totals

    return into, reduce(np.add, parallel_map(sum_rows, split_range(block.n_cases, ceil_div(block.n_cases, n_workers))))


def _launch_kernel(block: Block, staged_loss: StagedLoss, oob_sums: OOBSums, totals: Array) -> None:
    flat_block, constants = flatten_block(block)
    n_outputs = staged_loss.y_true.shape[1]
    weights = flatten_optional(staged_loss.weights)
    target = Target(flatten_input(staged_loss.y_true), weights, float(staged_loss.decision_threshold))
    constants |= {
        "LOSS": staged_loss.loss,
        "IS_WEIGHTED": staged_loss.weights is not None,
        "IS_BY_CLASS": staged_loss.n_classes > 0,
        "IS_CUMULATIVE": staged_loss.is_cumulative,
        "N_OUTPUTS": get_unrolled_columns(n_outputs),
    }
    arguments = (flat_block, target, oob_sums.sums.ravel(), oob_sums.counts, totals)
    if flat_block.n_columns > MAX_UNROLLED_COLUMNS:
        constants |= {"HAS_CENTERS": False, "CHECKS_PROBABILITIES": False}
        launch(sum_staged_sparse, 1, *arguments, np.empty((WORD_BITS + 1, n_outputs)), shared_constants=constants)
        return
    constants |= get_lane_constants(block, min(block.n_cases, MAX_LANES))
    if block.is_tree_major:
        tile_size = TREE_MAJOR_TILE_N_SUMS // flat_block.n_columns
    else:
        tile_size = min(CASE_MAJOR_TILE_N_CASES, block.memory_bytes // (2 * TRANSPOSE_BYTES_PER_CASE))
        constants["IS_PLANAR"] = True  # describes the transposed buffer
    # An odd multiple of TRANSPOSE_SIDE, so that a case's trees do not all map to one set of the cache.
    capacity = (max(tile_size // TRANSPOSE_SIDE, 2) | 1) * TRANSPOSE_SIDE
    tile_sums = make_aligned((flat_block.n_columns, capacity), np.float64)
    tile = Tile(tile_sums, make_aligned((capacity,), np.float64), np.empty(capacity))
    buffer = flat_block if block.is_tree_major else _make_transpose_buffer(block, flat_block, capacity)
    launch(sum_staged_dense, 1, *arguments, tile, buffer, shared_constants=constants)


def _make_transpose_buffer(block: Block, flat_block: FlatBlock, n_cases: int) -> FlatBlock:
    n_values = block.predictions.shape[2]
    element_bytes = block.inbag.itemsize + n_values * block.predictions.itemsize
    n_trees = TRANSPOSE_BYTES_PER_CASE // element_bytes // TRANSPOSE_SIDE * TRANSPOSE_SIDE
    n_trees = min(n_trees, block.n_trees)
    return flat_block._replace(
        inbag=make_aligned((n_trees * n_cases,), block.inbag.dtype),
        inbag_stride=n_cases,
        values=make_aligned((n_trees * n_values * n_cases,), block.predictions.dtype),
        value_stride=n_values * n_cases,
        column_stride=n_cases,
        n_cases=n_cases,
        n_trees=n_trees,
    )
