"""Counts labels of many classes, which are consecutive integers, in a shared-memory histogram per case."""

import numpy as np
from cupyx import jit

from ....core.types import Array
from ...scalar.elements import get_draw_count, get_label_index, is_oob
from ..intrinsics import make_local_array, make_range
from .collectives import THREADS_PER_BLOCK, get_thread_index
from .elements import UNROLL_FACTOR, load_batch
from .structures import Layout, Schedule
from .tiles import finish_block, locate_block, store_split_value

N_BINS = 8192  # of all the cases of a tile; more classes than fit take several passes


def count_labels(
    inbag: Array,
    values: Array,
    leaf_values: Array,
    labels: Array,
    sums: Array,
    counts: Array,
    split_sums: Array,
    split_counts: Array,
    n_finished: Array,
    status: Array,
    layout: Layout,
    schedule: Schedule,
) -> None:
    bins = jit.shared_memory(np.int32, N_BINS)
    oob_counts = jit.shared_memory(np.int32, THREADS_PER_BLOCK)
    batch_counts = make_local_array(inbag, UNROLL_FACTOR)
    batch_values = make_local_array(leaf_values, UNROLL_FACTOR)
    first_tile, split, first_tree, n_trees = locate_block(jit.blockIdx.x, layout, schedule)
    thread = get_thread_index()
    group_size = np.int32(1) << np.int32(schedule.group_shift)
    n_slots = np.int32(schedule.cases_per_tile)
    slot = thread >> np.int32(schedule.group_shift)
    lane = thread & (group_size - np.int32(1))
    if layout.value_case_stride < layout.value_tree_stride:
        slot = thread % n_slots
        lane = thread // n_slots
    n_steps = (n_trees - lane + group_size - np.int32(1)) // group_size
    classes_per_pass = min(np.int32(layout.n_columns), np.int32(N_BINS // n_slots - 1))
    slot_stride = classes_per_pass | np.int32(1)  # odd, so that the bins of one class are in different banks
    n_draws = np.int64(0)
    is_invalid = False
    for tile in make_range(first_tile, schedule.n_tiles, schedule.n_tile_workers, dtype=np.int32):
        first_row = tile * schedule.cases_per_tile
        row = first_row + slot
        n_rows = np.int32(min(layout.n_cases - first_row, np.int64(n_slots)))
        for first_class in make_range(0, layout.n_columns, classes_per_pass, dtype=np.int32):
            n_classes = np.int32(min(layout.n_columns - first_class, np.int64(classes_per_pass)))
            first_label = np.float64(labels[0]) + first_class
            for index in make_range(thread, n_slots * slot_stride, THREADS_PER_BLOCK, dtype=np.int32):
                bins[index] = 0
            oob_counts[thread] = 0
            jit.syncthreads()
            count = np.int32(0)
            first_step = np.int32(0)
            while (first_step < n_steps) & (slot < n_rows):
                tree = first_tree + lane + first_step * group_size
                inbag_offset = row * layout.inbag_case_stride + tree * layout.inbag_tree_stride
                value_offset = row * layout.value_case_stride + tree * layout.value_tree_stride
                load_batch(
                    batch_counts,
                    batch_values,
                    inbag,
                    values,
                    leaf_values,
                    inbag_offset,
                    value_offset,
                    group_size,
                    n_steps - first_step,
                    layout,
                )
                for step in jit.range(UNROLL_FACTOR, unroll=True):
                    is_in_range = first_step + np.int32(step) < n_steps
                    is_selected = is_in_range & is_oob(batch_counts[step])
                    draw_count = get_draw_count(batch_counts[step])
                    n_draws += draw_count if is_in_range & (first_class == 0) else 0
                    is_invalid |= draw_count < 0
                    count += np.int32(is_selected)
                    vote = np.int32(get_label_index(batch_values[step], first_label, n_classes))
                    if is_selected & (vote >= 0):
                        jit.atomic_add(bins, slot * slot_stride + vote, np.int32(1))
                first_step += np.int32(UNROLL_FACTOR)
            jit.atomic_add(oob_counts, slot, count)
            jit.syncthreads()
            split_row = split * layout.n_cases + first_row
            for index in make_range(thread, n_rows * n_classes, THREADS_PER_BLOCK, dtype=np.int32):
                bin_slot = np.uint32(index) // np.uint32(n_classes)
                column = index - bin_slot * n_classes
                offset = (split_row + bin_slot) * layout.n_columns + first_class + column
                store_split_value(split_sums, offset, np.float64(bins[bin_slot * slot_stride + column]), schedule)
            if (first_class == 0) & (thread < n_rows):
                store_split_value(split_counts, split_row + thread, oob_counts[thread], schedule)
            jit.syncthreads()
    finish_block(sums, counts, split_sums, split_counts, n_finished, status, n_draws, is_invalid, layout, schedule)
