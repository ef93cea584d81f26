"""Accumulates elements of few columns, with every sum in a register.

A lane group shares a case: its lanes read adjacent trees of a case-major block. In a tree-major block, a group is
usually one thread, and adjacent threads read adjacent cases.
"""

import numpy as np
from cupyx import jit

from ....core.types import Array, Scalar
from ...scalar.columns import N_COLUMNS
from ...scalar.elements import get_draw_count, is_invalid_probability, is_oob
from ...specialize import declare_constant
from ..intrinsics import make_local_array, make_range
from .collectives import get_thread_index
from .elements import (
    CHECKS_PROBABILITIES,
    HAS_CENTERS,
    IS_HARD,
    IS_LABELS,
    N_VALUES,
    UNROLL_FACTOR,
    VECTOR_SIZE,
    add_element,
    load_batch,
)
from .structures import Layout, Schedule
from .tiles import finish_block, locate_block, store_case

CASES_PER_THREAD = declare_constant("CASES_PER_THREAD")  # VECTOR_SIZE if a vector holds adjacent cases, else 1


def add_batch(
    totals: Array, oob_counts: Array, batch_counts: Array, batch_values: Array, references: Array, n_steps: Scalar
) -> tuple[Scalar, Scalar]:
    """Add the first `n_steps` vectors of a batch. Return their number of draws, and whether any is invalid."""
    n_draws = np.int64(0)
    is_invalid = False
    for step in jit.range(UNROLL_FACTOR, unroll=True):
        for element in jit.range(VECTOR_SIZE, unroll=True):
            index = step * VECTOR_SIZE + element
            slot = element & (CASES_PER_THREAD - 1)
            is_selected = is_oob(batch_counts[index]) & (step < n_steps)
            draw_count = get_draw_count(batch_counts[index])
            n_draws += draw_count if step < n_steps else 0
            is_invalid |= draw_count < 0
            if CHECKS_PROBABILITIES:
                is_invalid |= is_selected & is_invalid_probability(batch_values, index * N_VALUES, 1, N_VALUES)
            oob_counts[slot] += np.int32(is_selected)
            start = slot * N_COLUMNS
            add_element(totals + start, batch_values + index * N_VALUES, references + start, is_selected)
    return n_draws, is_invalid


def accumulate_narrow(
    inbag: Array,
    values: Array,
    leaf_values: Array,
    labels_or_centers: Array,
    sums: Array,
    counts: Array,
    split_sums: Array,
    split_counts: Array,
    n_finished: Array,
    status: Array,
    layout: Layout,
    schedule: Schedule,
) -> None:
    if IS_LABELS or IS_HARD:
        totals = make_local_array(np.int32, CASES_PER_THREAD * N_COLUMNS)
    else:
        totals = make_local_array(np.float64, CASES_PER_THREAD * N_COLUMNS)
    oob_counts = make_local_array(np.int32, CASES_PER_THREAD)
    references = make_local_array(labels_or_centers, CASES_PER_THREAD * N_COLUMNS)
    batch_counts = make_local_array(inbag, UNROLL_FACTOR * VECTOR_SIZE)
    batch_values = make_local_array(leaf_values, UNROLL_FACTOR * VECTOR_SIZE * N_VALUES)
    first_tile, split, first_tree, n_trees = locate_block(jit.blockIdx.x, layout, schedule)
    group = get_thread_index() >> np.int32(schedule.group_shift)
    lane = get_thread_index() - (group << np.int32(schedule.group_shift))
    lane_tree = lane * np.int32(VECTOR_SIZE // CASES_PER_THREAD)
    trees_per_step = np.int32(VECTOR_SIZE // CASES_PER_THREAD) << np.int32(schedule.group_shift)
    trees_per_batch = trees_per_step * np.int32(UNROLL_FACTOR)
    n_draws = np.int64(0)
    is_invalid = False
    for tile in make_range(first_tile, schedule.n_tiles, schedule.n_tile_workers, dtype=np.int32):
        row = tile * schedule.cases_per_tile + group * CASES_PER_THREAD
        for slot in jit.range(CASES_PER_THREAD, unroll=True):
            oob_counts[slot] = 0
            for column in jit.range(N_COLUMNS, unroll=True):
                totals[slot * N_COLUMNS + column] = 0
                if IS_LABELS:
                    references[slot * N_COLUMNS + column] = labels_or_centers[column]
                elif HAS_CENTERS:
                    center_row = min(row + slot, layout.n_cases - 1)
                    references[slot * N_COLUMNS + column] = labels_or_centers[center_row * N_COLUMNS + column]
        if row < layout.n_cases:
            inbag_offset = row * layout.inbag_case_stride + (first_tree + lane_tree) * layout.inbag_tree_stride
            value_offset = row * layout.value_case_stride + (first_tree + lane_tree) * layout.value_tree_stride
            n_remaining = n_trees
            while n_remaining >= trees_per_batch:
                load_batch(
                    batch_counts,
                    batch_values,
                    inbag,
                    values,
                    leaf_values,
                    inbag_offset,
                    value_offset,
                    trees_per_step,
                    UNROLL_FACTOR,
                    layout,
                )
                batch_status = add_batch(totals, oob_counts, batch_counts, batch_values, references, UNROLL_FACTOR)
                n_draws += batch_status[0]
                is_invalid |= batch_status[1]
                inbag_offset += np.uint32(trees_per_batch) * layout.inbag_tree_stride
                value_offset += np.uint32(trees_per_batch) * layout.value_tree_stride
                n_remaining -= trees_per_batch
            if n_remaining > lane_tree:
                n_tail_steps = np.int32(
                    np.uint32(n_remaining - lane_tree - 1) // np.uint32(VECTOR_SIZE // CASES_PER_THREAD)
                )
                n_tail_steps = (n_tail_steps >> np.int32(schedule.group_shift)) + np.int32(1)
                load_batch(
                    batch_counts,
                    batch_values,
                    inbag,
                    values,
                    leaf_values,
                    inbag_offset,
                    value_offset,
                    trees_per_step,
                    n_tail_steps,
                    layout,
                )
                batch_status = add_batch(totals, oob_counts, batch_counts, batch_values, references, n_tail_steps)
                n_draws += batch_status[0]
                is_invalid |= batch_status[1]
        for slot in jit.range(CASES_PER_THREAD, unroll=True):
            case_totals = totals + slot * N_COLUMNS
            store_case(case_totals, oob_counts[slot], split_sums, split_counts, row + slot, split, layout, schedule)
    finish_block(sums, counts, split_sums, split_counts, n_finished, status, n_draws, is_invalid, layout, schedule)
