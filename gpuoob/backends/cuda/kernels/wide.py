"""Accumulates elements of many columns, with the sums in device memory. In-bag predictions are not read.

The lanes of a case's group read adjacent columns, or adjacent trees if the columns are planar.
"""

import numpy as np
from cupyx import jit

from ....core.types import Array, Scalar
from ...scalar.elements import get_draw_count, is_oob, is_probability, is_unit_sum
from ...scalar.primitives import fmax, select_or_zero
from ..intrinsics import make_local_array, make_range
from .collectives import FULL_MASK, get_thread_index, group_reduce_sum
from .elements import (
    CHECKS_PROBABILITIES,
    HAS_CENTERS,
    HAS_LEAF_VALUES,
    IS_HARD,
    IS_PLANAR,
    UNROLL_FACTOR,
    get_column_stride,
    get_contribution,
)
from .structures import Layout, Schedule
from .tiles import finish_block, locate_block, store_split_value


def is_bit_set(bits: Scalar, index: Scalar) -> Scalar:
    return bits & (np.uint32(1) << np.uint32(index)) != 0


def group_reduce_sums(totals: Array, group_size: Scalar) -> None:
    """Apply `group_reduce_sum` to UNROLL_FACTOR values in one loop, so that their shuffles overlap."""
    distance = group_size >> np.int32(1)
    while distance > 0:
        for step in jit.range(UNROLL_FACTOR, unroll=True):
            totals[step] += jit.shfl_xor_sync(FULL_MASK, totals[step], distance)
        distance >>= np.int32(1)


def group_reduce_argmax(value: Scalar, column: Scalar, group_size: Scalar) -> Scalar:
    """Return the first column that has the group's largest value, which is the choice of `get_hard_vote`."""
    distance = group_size >> np.int32(1)
    while distance > 0:
        other_value = jit.shfl_xor_sync(FULL_MASK, value, distance)
        other_column = jit.shfl_xor_sync(FULL_MASK, column, distance)
        is_preferred = (other_value > value) | ((other_value == value) & (other_column < column))
        column = other_column if is_preferred else column
        value = other_value if is_preferred else value
        distance >>= np.int32(1)
    return column


def load_column(
    batch_values: Array, values: Array, offsets: Array, oob_bits: Scalar, column: Scalar, layout: Layout
) -> None:
    """Load one column of a batch of elements. It is 0 unless the element's bit is set in `oob_bits`."""
    column_offset = np.uint32(column) * get_column_stride(layout)
    for step in jit.range(UNROLL_FACTOR, unroll=True):
        batch_values[step] = values[offsets[step] + column_offset]
    for step in jit.range(UNROLL_FACTOR, unroll=True):
        batch_values[step] = batch_values[step] if is_bit_set(oob_bits, step) else 0


def check_column(batch_values: Array, probability_sums: Array) -> Scalar:
    """Add a column to each element's sum, and return whether any of its values is not a probability."""
    is_invalid = False
    if CHECKS_PROBABILITIES:
        for step in jit.range(UNROLL_FACTOR, unroll=True):
            is_invalid |= not is_probability(batch_values[step])
            probability_sums[step] += np.float32(batch_values[step])
    return is_invalid


def find_votes(
    votes: Array,
    probability_sums: Array,
    values: Array,
    offsets: Array,
    oob_bits: Scalar,
    column_lane: Scalar,
    n_column_lanes: Scalar,
    layout: Layout,
) -> Scalar:
    """Store the hard vote of each element, or `n_columns` if it is in-bag. Return whether any value is invalid."""
    batch_values = make_local_array(values, UNROLL_FACTOR)
    max_values = make_local_array(values, UNROLL_FACTOR)
    for step in jit.range(UNROLL_FACTOR, unroll=True):
        max_values[step] = 0
        votes[step] = np.int32(layout.n_columns)
    is_invalid = False
    column = column_lane
    while column < layout.n_columns:
        load_column(batch_values, values, offsets, oob_bits, column, layout)
        is_invalid |= check_column(batch_values, probability_sums)
        for step in jit.range(UNROLL_FACTOR, unroll=True):
            votes[step] = column if batch_values[step] > max_values[step] else votes[step]
            max_values[step] = fmax(batch_values[step], max_values[step])
        column += n_column_lanes
    for step in jit.range(UNROLL_FACTOR, unroll=True):
        votes[step] = group_reduce_argmax(np.float64(max_values[step]), votes[step], n_column_lanes)
    return is_invalid


def accumulate_wide(
    inbag: Array,
    values: Array,
    leaf_values: Array,
    centers: Array,
    sums: Array,
    counts: Array,
    split_sums: Array,
    split_counts: Array,
    n_finished: Array,
    status: Array,
    layout: Layout,
    schedule: Schedule,
) -> None:
    group_size = np.int32(1) << np.int32(schedule.group_shift)
    lane = get_thread_index() & (group_size - np.int32(1))
    if IS_PLANAR:
        n_tree_lanes, tree_lane, n_column_lanes, column_lane = group_size, lane, np.int32(1), np.int32(0)
    else:
        n_tree_lanes, tree_lane, n_column_lanes, column_lane = np.int32(1), np.int32(0), group_size, lane
    offsets = make_local_array(np.int64, UNROLL_FACTOR)
    batch_counts = make_local_array(inbag, UNROLL_FACTOR)
    batch_values = make_local_array(leaf_values, UNROLL_FACTOR)
    probability_sums = make_local_array(np.float32, UNROLL_FACTOR)
    votes = make_local_array(np.int32, UNROLL_FACTOR)
    first_tile, split, first_tree, n_trees = locate_block(jit.blockIdx.x, layout, schedule)
    n_columns = np.int32(layout.n_columns)
    n_draws = np.int64(0)
    is_invalid = False
    for tile in make_range(first_tile, schedule.n_tiles, schedule.n_tile_workers, dtype=np.int32):
        row = tile * schedule.cases_per_tile + (get_thread_index() >> np.int32(schedule.group_shift))
        is_active = row < layout.n_cases
        row = min(row, layout.n_cases - 1)
        count = np.int32(0)
        batch_tree = np.int32(0)
        while batch_tree < n_trees:
            n_lane_trees = n_trees - batch_tree - tree_lane if is_active else np.int32(0)
            for step in jit.range(UNROLL_FACTOR, unroll=True):
                tree = np.uint32(
                    first_tree + min(batch_tree + np.int32(step) * n_tree_lanes + tree_lane, n_trees - np.int32(1))
                )
                batch_counts[step] = inbag[row * layout.inbag_case_stride + tree * layout.inbag_tree_stride]
                offsets[step] = row * layout.value_case_stride + tree * layout.value_tree_stride
                if HAS_LEAF_VALUES:
                    offsets[step] = np.int64(values[offsets[step]]) * n_columns
            oob_bits = np.uint32(0)
            for step in jit.range(UNROLL_FACTOR, unroll=True):
                is_in_range = np.int32(step) * n_tree_lanes < n_lane_trees
                is_selected = is_in_range & is_oob(batch_counts[step])
                oob_bits |= np.uint32(is_selected) << np.uint32(step)
                count += np.int32(is_selected)
                # An in-bag element reads the first element instead, which stays in the cache.
                offsets[step] = offsets[step] if is_selected else 0
                draw_count = get_draw_count(batch_counts[step])
                n_draws += draw_count if is_in_range & (column_lane == 0) else 0
                is_invalid |= draw_count < 0
                probability_sums[step] = 0
            if IS_HARD:
                is_invalid |= find_votes(
                    votes, probability_sums, leaf_values, offsets, oob_bits, column_lane, n_column_lanes, layout
                )
            has_previous = (batch_tree > 0) | ((schedule.is_added != 0) & (schedule.n_splits == 1))
            column = column_lane
            while column < n_columns:
                index = (split * layout.n_cases + row) * n_columns + column
                is_writer = is_active & (tree_lane == 0)
                previous = split_sums[index] if is_writer & has_previous else 0.0
                center = np.float64(0)
                if HAS_CENTERS:
                    center = centers[row * n_columns + column]
                if not IS_HARD:
                    load_column(batch_values, leaf_values, offsets, oob_bits, column, layout)
                    is_invalid |= check_column(batch_values, probability_sums)
                total = np.float64(0)
                for step in jit.range(UNROLL_FACTOR, unroll=True):
                    if IS_HARD:
                        total += select_or_zero(votes[step] == column, 1.0)
                    elif HAS_CENTERS:
                        total += get_contribution(batch_values[step], center, is_bit_set(oob_bits, step))
                    else:
                        total += np.float64(batch_values[step])
                total = group_reduce_sum(total, n_tree_lanes)
                if is_writer:
                    split_sums[index] = previous + total
                column += n_column_lanes
            if CHECKS_PROBABILITIES:
                group_reduce_sums(probability_sums, n_column_lanes)
                for step in jit.range(UNROLL_FACTOR, unroll=True):
                    is_invalid |= is_bit_set(oob_bits, step) & (not is_unit_sum(probability_sums[step]))
            batch_tree += n_tree_lanes * np.int32(UNROLL_FACTOR)
        count = group_reduce_sum(count, n_tree_lanes)
        if is_active & (lane == 0):
            store_split_value(split_counts, split * layout.n_cases + row, count, schedule)
    finish_block(sums, counts, split_sums, split_counts, n_finished, status, n_draws, is_invalid, layout, schedule)
