"""Launch planning for `Backend.accumulate`."""

from typing import Any

import numpy as np

from ...core.block import MAX_UNROLLED_COLUMNS, Block
from ...core.prediction_format import PredictionKind
from ...core.sums import OOBSums
from ...core.types import Array, PartialSums
from ...utils.ranges import ceil_div, get_even_size, split_range
from ...utils.threads import parallel_map
from .arguments import flatten_block, flatten_optional, get_lane_constants, make_aligned, make_oob_sums
from .compiler import launch
from .intrinsics import CACHE_LINE_BYTES
from .kernels.dense import accumulate_case_major, accumulate_tree_major
from .kernels.leaves import accumulate_leaves
from .kernels.sparse import accumulate_sparse
from .workers import count_workers

TILE_BYTES = 384 << 10  # of tree-major lane totals, which stay in the second-level cache
MIN_CASES_PER_WORKER = 512  # of a tree-major block; with fewer, the reads of each tree are too short
VALIDATED_KINDS = (PredictionKind.PROBABILITIES, PredictionKind.HARD)


def accumulate_block(block: Block, into: OOBSums | None, centers: Array | None) -> tuple[OOBSums, PartialSums]:
    if centers is not None:
        block = block.gather_leaf_values()
    into = into or make_oob_sums(block, centers is not None)
    n_cases, n_trees, n_values = block.predictions.shape
    n_workers = count_workers(n_cases * n_trees, n_values if block.leaf_values is None else 4 * into.sums.shape[1])
    max_case_workers = max(1, n_cases // MIN_CASES_PER_WORKER) if block.is_tree_major else n_cases
    if n_workers <= max_case_workers:
        return into, _launch_kernel(block, into, centers, n_workers)
    n_splits = min(n_workers, n_trees, block.memory_bytes // (into.sums.nbytes + into.counts.nbytes))
    if n_splits <= max_case_workers:
        return into, _launch_kernel(block, into, centers, max_case_workers)
    return into, _accumulate_tree_splits(block, into, centers, n_splits)


def _accumulate_tree_splits(block: Block, into: OOBSums, centers: Array | None, n_workers: int) -> PartialSums:
    """Give each worker a range of trees and separate sums, since there are too few cases to share."""

    def accumulate_range(trees: slice) -> tuple[OOBSums, PartialSums]:
        oob_sums = make_oob_sums(block, centers is not None)
        return oob_sums, _launch_kernel(block.select_trees(trees.start, trees.stop), oob_sums, centers, 1)

    results = parallel_map(accumulate_range, split_range(block.n_trees, ceil_div(block.n_trees, n_workers)))
    for oob_sums, _ in results:
        into.add(oob_sums)
    return np.concatenate([status for _, status in results])


def _launch_kernel(block: Block, into: OOBSums, centers: Array | None, n_workers: int) -> PartialSums:
    flat_block, constants = flatten_block(block)
    status = np.zeros((n_workers, 2), np.int64)
    outputs = (into.sums.ravel(), into.counts, status)
    if block.leaf_values is not None:
        leaf_values = flatten_optional(block.leaf_values)
        launch(accumulate_leaves, n_workers, flat_block, leaf_values, *outputs, shared_constants=constants)
        return status
    has_centers = centers is not None
    constants["HAS_CENTERS"] = has_centers
    constants["CHECKS_PROBABILITIES"] = block.prediction_format.kind in VALIDATED_KINDS
    arguments = (flat_block, flatten_optional(centers), *outputs)
    if flat_block.n_columns > MAX_UNROLLED_COLUMNS:
        launch(accumulate_sparse, n_workers, *arguments, shared_constants=constants)
    elif block.is_tree_major:
        constants |= get_lane_constants(block, flat_block.n_cases // n_workers, has_centers)
        tiles = _make_tiles(constants, n_workers, ceil_div(flat_block.n_cases, n_workers), block.memory_bytes)
        launch(accumulate_tree_major, n_workers, *arguments, *tiles, shared_constants=constants)
    else:
        constants |= get_lane_constants(block, flat_block.n_trees, has_centers)
        launch(accumulate_case_major, n_workers, *arguments, shared_constants=constants)
    return status


def _make_tiles(constants: dict[str, Any], n_workers: int, n_rows: int, memory_bytes: int) -> tuple[Array, Array]:
    """Return each worker's zeroed lane sums and lane counts, for a tile of its `n_rows` cases."""
    n_sums = constants["N_SUMS"]
    sum_dtype = np.dtype(constants["SUM_DTYPE"])
    counter_dtype = np.dtype(constants["COUNTER_DTYPE"])
    tile_bytes = min(TILE_BYTES, memory_bytes // (2 * n_workers))
    tile_size = get_even_size(n_rows, tile_bytes // (n_sums * sum_dtype.itemsize + counter_dtype.itemsize))
    tile_size = ceil_div(tile_size, CACHE_LINE_BYTES) * CACHE_LINE_BYTES
    sum_tiles = make_aligned((n_workers, tile_size * n_sums), sum_dtype)
    return sum_tiles, make_aligned((n_workers, tile_size), counter_dtype)
