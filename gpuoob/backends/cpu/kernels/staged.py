"""The kernel for `sum_staged_losses` with few columns. Lanes take adjacent cases, in either memory order."""

from typing import NamedTuple

import numpy as np

from ....core.types import Array, Scalar
from ...scalar.columns import N_COLUMNS
from ...scalar.elements import is_oob
from ...scalar.losses import LOSS, get_weight
from ...scalar.primitives import select_or_zero
from ..intrinsics import prefetch
from ..vector import align_stack, convert, make_bit_mask, make_zeros, where
from ..vector_memory import TRANSPOSE_SIDE, load_planar, store_planar, transpose_square
from .block import IS_BY_CLASS, IS_CUMULATIVE, IS_TREE_MAJOR, N_OUTPUTS, FlatBlock, Target
from .lanes import N_LANES, N_VALUES, SUM_DTYPE, add_contributions, load_elements, prefetch_lanes


class Tile(NamedTuple):
    """A worker's state for a range of cases. The last axis of each array is the case."""

    sums: Array  # (N_COLUMNS, capacity)
    counts: Array  # float64, as the losses use them
    losses: Array


def add_lanes(block: FlatBlock, tree: Scalar, row: Scalar, tile: Tile, index: Scalar, first_lane: Scalar) -> None:
    """Add elements of a tree-major block to the tile, or replace its sums with them unless IS_CUMULATIVE."""
    inbag_counts, values = load_elements(block, tree, row)
    oob_mask = where(is_oob(inbag_counts), make_bit_mask(block.values, first_lane if IS_CUMULATIVE else 0, N_LANES), 0)
    sums = convert(
        add_contributions(make_zeros(SUM_DTYPE, N_COLUMNS, N_LANES), values, oob_mask, block.labels), np.float64
    )
    counts = convert(convert(oob_mask & 1, np.int32), np.float64)
    if IS_CUMULATIVE:
        sums = sums + load_planar(tile.sums, index, tile.sums.shape[1], N_COLUMNS, N_LANES)
        counts = counts + load_planar(tile.counts, index, 0, 1, N_LANES)
    store_planar(tile.sums, index, tile.sums.shape[1], sums)
    store_planar(tile.counts, index, 0, counts)


def add_tree(block: FlatBlock, tree: Scalar, first_row: Scalar, n_rows: Scalar, tile: Tile) -> None:
    last_index = n_rows - N_LANES
    index = 0
    while index <= last_index:
        if IS_TREE_MAJOR:
            prefetch_lanes(block, tree + 2, first_row + index)
        add_lanes(block, tree, first_row + index, tile, index, np.int64(0))
        index += N_LANES
    if index < n_rows:
        add_lanes(block, tree, first_row + last_index, tile, last_index, index - last_index)


def get_loss(tile: Tile, target: Target, first_row: Scalar, index: Scalar, output: Scalar) -> Scalar:
    count = tile.counts[np.uint64(index)]
    y_true = target.y_true[np.uint64((first_row + index) * N_OUTPUTS + output)]
    return LOSS(tile.sums[:, np.uint64(index)], output, N_COLUMNS, count, y_true, target.threshold)


def add_losses(tile: Tile, target: Target, first_row: Scalar, n_rows: Scalar, totals: Array) -> None:
    """Add the weighted loss and the weight of the covered cases to `totals`, (n_totals, 2)."""
    if IS_BY_CLASS:
        for index in range(n_rows):
            tile.losses[np.uint64(index)] = get_loss(tile, target, first_row, index, np.int64(0))
    for total in range(len(totals) if IS_BY_CLASS else N_OUTPUTS):
        loss_sum = 0.0
        weight_sum = 0.0
        for index in range(n_rows):
            is_included = tile.counts[np.uint64(index)] > 0
            weight = get_weight(target.weights, first_row + index)
            if IS_BY_CLASS:
                is_included &= target.y_true[np.uint64(first_row + index)] == total
                loss = tile.losses[np.uint64(index)]
            else:
                loss = get_loss(tile, target, first_row, index, total)
            loss_sum += select_or_zero(is_included, weight * loss)
            weight_sum += select_or_zero(is_included, weight)
        totals[total, 0] += loss_sum
        totals[total, 1] += weight_sum


def transpose_matrix(
    source: Array, offset: Scalar, stride: Scalar, shape: tuple[int, int], destination: Array, new_stride: Scalar
) -> None:
    n_rows, n_columns = shape
    if min(n_rows, n_columns) < TRANSPOSE_SIDE:
        for row in range(n_rows):
            for column in range(n_columns):
                destination[np.uint64(column * new_stride + row)] = source[np.uint64(offset + row * stride + column)]
        return
    for next_row in range(0, n_rows, TRANSPOSE_SIDE):
        row = min(next_row, n_rows - TRANSPOSE_SIDE)  # the last square overlaps the one before
        for next_column in range(0, n_columns, TRANSPOSE_SIDE):
            column = min(next_column, n_columns - TRANSPOSE_SIDE)
            transpose_square(
                source, offset + row * stride + column, stride, destination, column * new_stride + row, new_stride
            )


def transpose_trees(block: FlatBlock, first_row: Scalar, n_rows: Scalar, first_tree: Scalar, buffer: FlatBlock) -> None:
    """Copy some cases of a case-major block, and as many trees as fit, to `buffer`, which is tree-major and planar."""
    n_trees = min(buffer.n_trees, block.n_trees - first_tree)
    inbag_offset = first_row * block.inbag_stride + first_tree
    transpose_matrix(
        block.inbag, inbag_offset, block.inbag_stride, (n_rows, n_trees), buffer.inbag, buffer.inbag_stride
    )
    n_planes = 1 if block.column_stride == 1 else N_VALUES
    width = N_VALUES // n_planes
    for plane in range(n_planes):
        offset = first_row * block.value_stride + first_tree * width + plane * block.column_stride
        destination = buffer.values[plane * buffer.column_stride :]
        shape = (n_rows, n_trees * width)
        transpose_matrix(block.values, offset, block.value_stride, shape, destination, n_planes * buffer.column_stride)


def prefetch_next_trees(block: FlatBlock, start: Scalar, stop: Scalar, tree: Scalar, max_trees: Scalar) -> None:
    """Prefetch a part of the next transposition's input, so that all of it is loaded while the buffer is in use."""
    first_tree = tree - tree % max_trees
    n_parts = min(max_trees, block.n_trees - first_tree)
    next_tree = first_tree + max_trees
    if next_tree >= block.n_trees:
        start, stop, next_tree = stop, 2 * stop - start, 0
    n_trees = min(max_trees, block.n_trees - next_tree)
    width = N_VALUES if block.column_stride == 1 else 1
    for row in range(start + tree - first_tree, stop, n_parts):
        prefetch(block.inbag, row * block.inbag_stride + next_tree, n_trees)
        prefetch(block.values, row * block.value_stride + next_tree * width, n_trees * width)


def sum_staged_dense(
    worker_id: int,
    n_workers: int,
    block: FlatBlock,
    target: Target,
    sums: Array,
    counts: Array,
    totals: Array,
    tile: Tile,
    buffer: FlatBlock,
) -> None:
    """Run on one worker. The block has at least N_LANES cases, and `totals` is (n_trees, n_totals, 2)."""
    align_stack()
    start = 0
    tile_size = len(tile.counts) - TRANSPOSE_SIDE  # the last tile may be larger, so that it is never too small
    while start < block.n_cases:
        n_rows = block.n_cases - start if block.n_cases - start <= len(tile.counts) else tile_size
        for index in range(n_rows):
            tile.counts[index] = counts[start + index]
            for column in range(N_COLUMNS):
                tile.sums[column, index] = sums[(start + index) * N_COLUMNS + column]
        for tree in range(block.n_trees):
            if IS_TREE_MAJOR:
                add_tree(block, tree, start, n_rows, tile)
            else:
                if tree % buffer.n_trees == 0:
                    transpose_trees(block, start, n_rows, tree, buffer)
                prefetch_next_trees(block, start, start + n_rows, tree, buffer.n_trees)
                add_tree(buffer, tree % buffer.n_trees, np.int64(0), n_rows, tile)
            add_losses(tile, target, start, n_rows, totals[tree])
        for index in range(n_rows if IS_CUMULATIVE else 0):
            counts[start + index] = tile.counts[index]
            for column in range(N_COLUMNS):
                sums[(start + index) * N_COLUMNS + column] = tile.sums[column, index]
        start += n_rows
