"""What the accumulation kernels share: their work items, their output and their status.

A kernel writes each split's sums to `split_sums` (n_splits, n_cases, n_columns) and `split_counts`. With one split,
those are the output. With more, the block that finishes a tile last adds them up, in the order of the splits.
"""

import numpy as np
from cupyx import jit

from ....core.types import Array, Scalar
from ...scalar.columns import N_COLUMNS
from ..intrinsics import fence_memory, make_range
from .collectives import THREADS_PER_BLOCK, get_thread_index, group_reduce_sum, store_block_sum
from .structures import Layout, Schedule


def locate_block(block_index: Scalar, layout: Layout, schedule: Schedule) -> tuple[Scalar, Scalar, Scalar, Scalar]:
    """Return a thread block's first tile, its split, and the split's first tree and number of trees."""
    split = np.int32(np.uint32(block_index) // np.uint32(schedule.n_tile_workers))
    first_tile = np.int32(block_index) - split * np.int32(schedule.n_tile_workers)
    first_tree = split * np.int32(schedule.trees_per_split)
    n_trees = min(np.int32(layout.n_trees) - first_tree, np.int32(schedule.trees_per_split))
    return first_tile, split, first_tree, n_trees


def store_split_value(output: Array, index: Scalar, value: Scalar, schedule: Schedule) -> None:
    if (schedule.is_added != 0) & (schedule.n_splits == 1):
        output[index] += value
    else:
        output[index] = value


def store_case(
    totals: Array,
    count: Scalar,
    split_sums: Array,
    split_counts: Array,
    row: Scalar,
    split: Scalar,
    layout: Layout,
    schedule: Schedule,
) -> None:
    """Store the sums of a lane group's N_COLUMNS `totals` and of its counts, unless `row` is past the end."""
    group_size = np.int32(1) << np.int32(schedule.group_shift)
    is_writer = (row < layout.n_cases) & (get_thread_index() & (group_size - np.int32(1)) == 0)
    split_row = split * layout.n_cases + row
    for column in jit.range(N_COLUMNS, unroll=True):
        total = group_reduce_sum(totals[column], group_size)
        if is_writer:
            store_split_value(split_sums, split_row * N_COLUMNS + column, np.float64(total), schedule)
    count = group_reduce_sum(count, group_size)
    if is_writer:
        store_split_value(split_counts, split_row, np.int32(count), schedule)


def add_splits(output: Array, split_values: Array, start: Scalar, stop: Scalar, schedule: Schedule) -> None:
    for index in make_range(start + get_thread_index(), stop, THREADS_PER_BLOCK, dtype=np.int64):
        total = output[index] if schedule.is_added != 0 else 0
        for split in make_range(schedule.n_splits, dtype=np.int32, unroll=8):
            total += split_values[split * output.size + index]
        output[index] = total


def merge_splits(
    sums: Array,
    counts: Array,
    split_sums: Array,
    split_counts: Array,
    n_finished: Array,
    tile: Scalar,
    layout: Layout,
    schedule: Schedule,
) -> None:
    """Count this block in `n_finished[tile]`, which starts at 0, and add up the tile if the block is the last."""
    n_finished_before = jit.shared_memory(np.int32, 1)
    jit.syncthreads()
    if get_thread_index() == 0:
        # A release and an acquire need their fences in the thread of the atomic; the barriers extend them to the block.
        fence_memory()
        n_finished_before[0] = jit.atomic_add(n_finished, tile, np.int32(1))
        fence_memory()
    jit.syncthreads()
    if n_finished_before[0] == schedule.n_splits - 1:
        first_row = tile * schedule.cases_per_tile
        stop_row = min(first_row + schedule.cases_per_tile, layout.n_cases)
        add_splits(sums, split_sums, first_row * layout.n_columns, stop_row * layout.n_columns, schedule)
        add_splits(counts, split_counts, first_row, stop_row, schedule)


def finish_block(
    sums: Array,
    counts: Array,
    split_sums: Array,
    split_counts: Array,
    n_finished: Array,
    status: Array,
    n_draws: Scalar,
    is_invalid: Scalar,
    layout: Layout,
    schedule: Schedule,
) -> None:
    """Store the block's `InputStatus`, and merge the splits. Where there are several, a block has one tile."""
    store_block_sum(status, 0, np.int64(n_draws))
    store_block_sum(status, 1, np.int64(is_invalid))
    if schedule.n_splits > 1:
        tile = np.int64(jit.blockIdx.x % np.uint32(schedule.n_tile_workers))
        merge_splits(sums, counts, split_sums, split_counts, n_finished, tile, layout, schedule)
