"""Kernels for `accumulate` with few columns. They read every element, and mask the in-bag ones.

The fast axis has at least N_LANES elements for each worker. `status` has a row of `InputStatus` per worker.
"""

import numpy as np

from ....core.types import Array, Scalar
from ...scalar.primitives import get_worker_range
from ..vector import Vector, align_stack, convert, is_zero, make_zeros, sum_lanes
from ..vector_memory import load_interleaved, load_planar, store_interleaved, store_planar
from .block import FlatBlock
from .lanes import COUNTER_DTYPE, DRAW_DTYPE, N_LANES, N_SUMS, SUM_DTYPE, add_elements, prefetch_lanes

N_UNROLLED_TREES = 4  # are read between a load and a store of the lane totals
MAX_ADDITIONS = 63 * N_UNROLLED_TREES  # to a lane of uint8 votes, or of uint16 draws
PREFETCH_DISTANCE = 512  # in elements
LAYER_TILE_N_CASES = 16  # their counts fill a cache line of each layer
MIN_LONG_AXIS = 4096  # along a shorter fast axis, prefetch a later line and not the same one

type Tile = tuple[Array, Array]  # the lanes' sums and OOB counts for a range of cases


def add_case(
    block: FlatBlock,
    centers: Array,
    row: Scalar,
    trees: tuple[Scalar, Scalar],
    prefetch_offsets: tuple[Scalar, Scalar],
    destination: tuple[Array, Array, Scalar],
    invalid_mask: Vector,
) -> tuple[Scalar, Vector]:
    """Add a range of a case's trees, which stops at N_LANES or later, to a row of the sums and counts.

    Lanes take adjacent trees. Return the draws, and the updated `invalid_mask`.
    """
    tree, stop = trees
    rows_ahead, trees_ahead = prefetch_offsets
    sums, counts, index = destination
    zero_sums = make_zeros(SUM_DTYPE, N_SUMS, N_LANES)
    zero_counts = make_zeros(COUNTER_DTYPE, 1, N_LANES)
    n_draws = np.int64(0)
    while tree < stop:
        stop_tree = min(tree + MAX_ADDITIONS * N_LANES, stop)
        totals = (zero_sums, zero_counts, make_zeros(DRAW_DTYPE, 1, N_LANES), invalid_mask)
        while tree <= stop_tree - N_LANES:
            prefetch_lanes(block, row + rows_ahead, tree + trees_ahead)
            totals = add_elements(totals, block, centers, row, tree, np.int64(0))
            tree += N_LANES
        if tree < stop_tree:
            prefetch_lanes(block, row + rows_ahead, tree + trees_ahead)
            totals = add_elements(totals, block, centers, row, stop - N_LANES, tree - stop + N_LANES)
            tree = stop_tree
        lane_sums, lane_counts, lane_draws, invalid_mask = totals
        for column, total in enumerate(sum_lanes(lane_sums)):
            sums[np.uint64(index * N_SUMS + column)] += total
        counts[np.uint64(index)] += sum_lanes(lane_counts)[0]
        n_draws += np.int64(sum_lanes(lane_draws)[0])
    return n_draws, invalid_mask


def accumulate_case_major(
    worker_id: int, n_workers: int, block: FlatBlock, centers: Array, sums: Array, counts: Array, status: Array
) -> None:
    align_stack()
    start, stop, _ = get_worker_range(worker_id, n_workers, block.n_cases)
    rows_ahead = PREFETCH_DISTANCE // block.n_trees + 1 if block.n_trees < MIN_LONG_AXIS else 0
    offsets = (rows_ahead, 0 if rows_ahead else PREFETCH_DISTANCE)
    trees = (np.int64(0), block.n_trees)
    invalid_mask = make_zeros(COUNTER_DTYPE, 1, N_LANES)
    n_draws = np.int64(0)
    for row in range(start, stop):
        case_draws, invalid_mask = add_case(block, centers, row, trees, offsets, (sums, counts, row), invalid_mask)
        n_draws += case_draws
    status[worker_id, 0] = n_draws
    status[worker_id, 1] = not is_zero(invalid_mask)


def accumulate_layers(
    worker_id: int, n_workers: int, block: FlatBlock, tree_bounds: Array, sums: Array, counts: Array
) -> None:
    """`sums` and `counts` are flat, with a layer for each range of trees. The first range has at least N_LANES."""
    align_stack()
    start, stop, _ = get_worker_range(worker_id, n_workers, block.n_cases)
    offsets = (LAYER_TILE_N_CASES, 0) if block.n_trees < MIN_LONG_AXIS else (0, PREFETCH_DISTANCE)
    unused_mask = make_zeros(COUNTER_DTYPE, 1, N_LANES)
    for first_row in range(start, stop, LAYER_TILE_N_CASES):
        for layer in range(len(tree_bounds) - 1):
            trees = (tree_bounds[layer], tree_bounds[layer + 1])
            for row in range(first_row, min(first_row + LAYER_TILE_N_CASES, stop)):
                add_case(block, sums, row, trees, offsets, (sums, counts, layer * block.n_cases + row), unused_mask)


def load_tile(tile: Tile, index: Scalar) -> tuple[Vector, Vector]:
    lane_sums = load_planar(tile[0], index * N_SUMS, N_LANES, N_SUMS, N_LANES)
    return lane_sums, load_planar(tile[1], index, 0, 1, N_LANES)


def store_tile(tile: Tile, index: Scalar, lane_sums: Vector, lane_counts: Vector) -> None:
    store_planar(tile[0], index * N_SUMS, N_LANES, lane_sums)
    store_planar(tile[1], index, 0, lane_counts)


def add_trees(
    block: FlatBlock, centers: Array, start: int, stop: int, first_tree: int, tile: Tile
) -> tuple[Scalar, Scalar]:
    """Add up to N_UNROLLED_TREES trees to a tile of cases. Return their draws, and whether they are valid."""
    stop_tree = min(first_tree + N_UNROLLED_TREES, block.n_trees)
    trees_ahead = N_UNROLLED_TREES if stop - start < MIN_LONG_AXIS else 0
    rows_ahead = 0 if trees_ahead else PREFETCH_DISTANCE // 4
    invalid_mask = make_zeros(COUNTER_DTYPE, 1, N_LANES)
    n_draws = np.int64(0)
    row = start
    while row < stop:
        stop_row = min(row + MAX_ADDITIONS // N_UNROLLED_TREES * N_LANES, stop)
        draws = make_zeros(DRAW_DTYPE, 1, N_LANES)
        while row <= stop_row - N_LANES and stop_tree == first_tree + N_UNROLLED_TREES:
            lane_sums, lane_counts = load_tile(tile, row - start)
            totals = (lane_sums, lane_counts, draws, invalid_mask)
            for offset in range(N_UNROLLED_TREES):
                prefetch_lanes(block, first_tree + offset + trees_ahead, row + rows_ahead)
                totals = add_elements(totals, block, centers, first_tree + offset, row, np.int64(0))
            lane_sums, lane_counts, draws, invalid_mask = totals
            store_tile(tile, row - start, lane_sums, lane_counts)
            row += N_LANES
        while row < stop_row:  # the last cases, or the last trees
            lane_sums, lane_counts = load_tile(tile, row - start)
            totals = (lane_sums, lane_counts, draws, invalid_mask)
            first_lane = max(0, row + N_LANES - stop)
            for tree in range(first_tree, stop_tree):
                prefetch_lanes(block, tree + trees_ahead, row + rows_ahead)
                totals = add_elements(totals, block, centers, tree, row - first_lane, first_lane)
            lane_sums, lane_counts, draws, invalid_mask = totals
            store_tile(tile, row - start, lane_sums, lane_counts)
            row += N_LANES
        n_draws += np.int64(sum_lanes(draws)[0])
    return n_draws, is_zero(invalid_mask)


def flush_tile(tile: Tile, start: int, stop: int, sums: Array, counts: Array) -> None:
    """Add the tile to `sums` and `counts`, and reset it to zero."""
    for index in range(0, stop - start, N_LANES):
        row = min(start + index, stop - N_LANES)
        lane_sums, lane_counts = load_tile(tile, index)
        previous_sums = load_interleaved(sums, row * N_SUMS, N_SUMS, N_LANES)
        store_interleaved(sums, row * N_SUMS, previous_sums + convert(lane_sums, np.float64))
        store_planar(counts, row, 0, load_planar(counts, row, 0, 1, N_LANES) + convert(lane_counts, np.int32))
        store_tile(tile, index, make_zeros(SUM_DTYPE, N_SUMS, N_LANES), make_zeros(COUNTER_DTYPE, 1, N_LANES))


def accumulate_tree_major(
    worker_id: int,
    n_workers: int,
    block: FlatBlock,
    centers: Array,
    sums: Array,
    counts: Array,
    status: Array,
    sum_tiles: Array,
    count_tiles: Array,
) -> None:
    """Lanes take adjacent cases. The tiles hold zeros, and have a row per worker."""
    align_stack()
    start, stop, _ = get_worker_range(worker_id, n_workers, block.n_cases)
    tile = (sum_tiles[worker_id], count_tiles[worker_id])
    tile_size = count_tiles.shape[1]
    for tile_start in range(start, stop, tile_size):
        tile_stop = min(tile_start + tile_size, stop)
        for first_tree in range(0, block.n_trees, MAX_ADDITIONS):
            for tree in range(first_tree, min(first_tree + MAX_ADDITIONS, block.n_trees), N_UNROLLED_TREES):
                n_draws, is_valid = add_trees(block, centers, tile_start, tile_stop, tree, tile)
                status[worker_id, 0] += n_draws
                status[worker_id, 1] |= not is_valid
            flush_tile(tile, tile_start, tile_stop, sums, counts)
