"""The losses after each tree: a thread scans the trees of a case, and its block sums the losses of each tree."""

import sys

import numpy as np
from cupyx import jit

from ....core.types import Array, Scalar
from ...scalar.columns import N_COLUMNS, get_n_columns
from ...scalar.elements import get_label_index, is_oob
from ...scalar.losses import IS_WEIGHTED, LOSS, get_weight
from ...scalar.primitives import select_or_zero
from ...specialize import declare_constant
from ..intrinsics import approximate_reciprocal, fused_multiply_add, get_item_type, make_local_array, make_range
from .collectives import FULL_MASK, WARP_SIZE, get_thread_index
from .elements import IS_LABELS, N_VALUES, UNROLL_FACTOR, add_element, add_wide_element, load_batch
from .structures import Layout, Schedule
from .tiles import locate_block

IS_CUMULATIVE = declare_constant("IS_CUMULATIVE")
IS_BY_CLASS = declare_constant("IS_BY_CLASS")
DIVIDES_FIRST = declare_constant("DIVIDES_FIRST")  # LOSS depends on one column's mean alone
# Trees that a warp transposes through shared memory at a time; 0 if a thread reads its own case directly.
TRANSPOSE_N_TREES = declare_constant("TRANSPOSE_N_TREES")

CASES_PER_TILE = 128
TRANSPOSE_STRIDE = WARP_SIZE + 1  # a row and a column each touch every bank once
UNCOVERED = -sys.float_info.max  # in place of a loss; finite, so that a weight of 0 cancels it


def divide_by_count(total: Scalar, count: Scalar) -> Scalar:
    """Return the rounded quotient without the branches of a general division. A count of 0 gives NaN."""
    reciprocal = approximate_reciprocal(count)
    reciprocal += reciprocal * (1.0 - count * reciprocal)
    quotient = total * reciprocal
    return quotient + reciprocal * fused_multiply_add(-count, quotient, total)


def transpose_bits(bits: Scalar) -> Scalar:
    """Transpose the 32 x 32 bit matrix of which each lane holds a row."""
    for level in jit.range(5, unroll=True):
        distance = np.uint32(1 << level)
        low_mask = np.uint32(FULL_MASK) // ((np.uint32(1) << distance) + np.uint32(1))
        other = jit.shfl_xor_sync(FULL_MASK, bits, np.int32(distance))
        if get_thread_index() & distance == 0:
            bits = (bits & low_mask) | ((other & low_mask) << distance)
        else:
            bits = (bits & ~low_mask) | ((other >> distance) & low_mask)
    return bits


def load_oob_bits(inbag: Array, first_row: Scalar, first_tree: Scalar, layout: Layout) -> Scalar:
    """Return bit k set if tree `first_tree + k` is OOB for case `first_row + lane`. The lanes read adjacent trees."""
    batch_counts = make_local_array(inbag, WARP_SIZE)
    tree = min(first_tree + (get_thread_index() & (WARP_SIZE - 1)), layout.n_trees - 1)
    offset = first_row * layout.inbag_case_stride + tree * layout.inbag_tree_stride
    for row in jit.range(WARP_SIZE, unroll=True):
        batch_counts[row] = inbag[offset]
        offset += layout.inbag_case_stride
    bits = np.uint32(0)
    for row in jit.range(WARP_SIZE, unroll=True):
        bits |= np.uint32(is_oob(batch_counts[row])) << np.uint32(row)
    return transpose_bits(bits)


def transpose_values(buffer: Array, values: Array, offset: Scalar, first_tree: Scalar, layout: Layout) -> None:
    """Copy TRANSPOSE_N_TREES elements of 32 cases, from `values[offset]` on, to the rows of the warp's `buffer`."""
    batch_values = make_local_array(values, WARP_SIZE)
    lane = np.uint32(get_thread_index() & (WARP_SIZE - 1))
    index = min(lane, np.uint32(TRANSPOSE_N_TREES * N_VALUES - 1))
    tree = min(first_tree + index // np.uint32(N_VALUES), layout.n_trees - 1)
    offset += tree * layout.value_tree_stride + index % np.uint32(N_VALUES) * layout.column_stride
    for row in jit.range(WARP_SIZE, unroll=True):
        batch_values[row] = values[offset]
        offset += layout.value_case_stride
    jit.syncwarp()
    for row in jit.range(WARP_SIZE, unroll=True):
        buffer[row * TRANSPOSE_STRIDE + lane] = batch_values[row]
    jit.syncwarp()


def compute_loss(
    totals: Array, start: Scalar, n_columns: Scalar, count: Scalar, y_true: Scalar, threshold: Scalar
) -> Scalar:
    if DIVIDES_FIRST:
        mean = make_local_array(np.float64, 1)
        mean[0] = divide_by_count(totals[start], np.float64(count))
        loss = np.float64(LOSS(mean, 0, 1, 1, y_true, threshold))
    else:
        # A division by zero takes a slow path.
        loss = np.float64(LOSS(totals, start, n_columns, max(count, np.int32(1)), y_true, threshold))
    return loss if count > 0 else UNCOVERED


def reduce_losses(losses: Array, tile_weights: Array, tile_classes: Array, class_index: Scalar) -> Scalar:
    """Sum `losses`, (UNROLL_FACTOR, CASES_PER_TILE), with a lane group per tree.

    Return the weighted loss to even lanes, and the weight of the covered cases to odd lanes.
    """
    thread = get_thread_index()
    lane = thread & (CASES_PER_TILE // UNROLL_FACTOR - 1)
    loss_sum = np.float64(0)
    weight_sum = np.float64(0)
    for step in jit.range(UNROLL_FACTOR, unroll=True):
        slot = step * (CASES_PER_TILE // UNROLL_FACTOR) + lane
        loss = losses[(thread - lane) * UNROLL_FACTOR + slot]
        if IS_BY_CLASS:
            loss = loss if tile_classes[slot] == class_index else UNCOVERED
        weight = select_or_zero(loss != UNCOVERED, get_weight(tile_weights, slot))
        loss_sum += weight * loss
        weight_sum += weight
    is_odd = thread & 1 != 0
    total = weight_sum if is_odd else loss_sum
    total += jit.shfl_xor_sync(FULL_MASK, loss_sum if is_odd else weight_sum, 1)
    for level in jit.range(1, 5, unroll=True):
        if 1 << level < CASES_PER_TILE // UNROLL_FACTOR:
            total += jit.shfl_xor_sync(FULL_MASK, total, np.int32(1 << level))
    return total


def sum_staged_losses(
    inbag: Array,
    values: Array,
    leaf_values: Array,
    labels: Array,
    y: Array,
    weights: Array,
    threshold: float,
    n_outputs: int,
    n_totals: int,
    split_sums: Array,
    start_counts: Array,
    split_counts: Array,
    partial_sums: Array,
    layout: Layout,
    schedule: Schedule,
) -> None:
    """Add to `partial_sums`, (n_tile_workers, n_trees, n_totals, 2). Each output has its own thread blocks.

    `split_sums` and `start_counts` hold the state before each split; `split_sums` and `split_counts` receive the
    state after it.
    """
    losses = jit.shared_memory(np.float64, UNROLL_FACTOR * CASES_PER_TILE)
    tile_weights = jit.shared_memory(np.float64, CASES_PER_TILE)
    tile_classes = jit.shared_memory(np.int32, CASES_PER_TILE)
    thread = get_thread_index()
    lane = thread & np.int32(WARP_SIZE - 1)
    references = make_local_array(labels, N_COLUMNS or 1)
    if TRANSPOSE_N_TREES > 0:
        buffers = jit.shared_memory(get_item_type(values), CASES_PER_TILE * TRANSPOSE_STRIDE)
        buffer = buffers + (thread - lane) * np.int32(TRANSPOSE_STRIDE)
    elif N_COLUMNS > 0:
        batch_counts = make_local_array(inbag, UNROLL_FACTOR)
        batch_values = make_local_array(leaf_values, UNROLL_FACTOR * N_VALUES)
    if N_COLUMNS > 0:
        totals = make_local_array(np.float64, N_COLUMNS)
    else:
        totals = split_sums
    if IS_LABELS:
        for column in jit.range(N_COLUMNS, unroll=True):
            references[column] = labels[column]
    block_index = jit.blockIdx.x // np.uint32(n_outputs)
    output = np.int32(jit.blockIdx.x - block_index * np.uint32(n_outputs))
    first_tile, split, first_tree, n_trees = locate_block(block_index, layout, schedule)
    n_columns = get_n_columns(layout.n_columns)
    reduced_step = np.int32(np.uint32(thread) // np.uint32(CASES_PER_TILE // UNROLL_FACTOR))
    is_reducer = thread & (CASES_PER_TILE // UNROLL_FACTOR - 1) < 2
    for tile in make_range(first_tile, schedule.n_tiles, schedule.n_tile_workers, dtype=np.int32):
        row = tile * CASES_PER_TILE + thread
        is_active = row < layout.n_cases
        if TRANSPOSE_N_TREES > 0:
            # The last warps move back to read 32 existing cases, and leave out those of earlier warps.
            first_row = row - lane
            row = min(first_row, layout.n_cases - WARP_SIZE) + lane
            is_active = row >= first_row
        row = min(row, layout.n_cases - 1)
        split_row = split * layout.n_cases + row
        y_true = y[row * n_outputs + output]
        count = start_counts[split_row] if is_active else np.int32(0)
        start = split_row * layout.n_columns + output
        if N_COLUMNS > 0:
            for column in jit.range(N_COLUMNS, unroll=True):
                totals[column] = split_sums[start + column] if is_active else 0.0
            start = np.int64(0)
        jit.syncthreads()
        if IS_WEIGHTED:
            tile_weights[thread] = weights[row]
        if IS_BY_CLASS:
            tile_classes[thread] = np.int32(get_label_index(y_true, 0, n_totals))
        oob_bits = np.uint32(0)
        batch_tree = np.int32(0)
        while batch_tree < n_trees:
            tree = first_tree + batch_tree
            n_steps = n_trees - batch_tree if is_active else np.int32(0)
            inbag_offset = row * layout.inbag_case_stride + tree * layout.inbag_tree_stride
            value_offset = (
                row * layout.value_case_stride + tree * layout.value_tree_stride + output * layout.column_stride
            )
            is_writer = is_reducer & (batch_tree + reduced_step < n_trees)
            index = ((first_tile * layout.n_trees + tree + reduced_step) * n_totals + output) * 2 + (thread & 1)
            previous = partial_sums[index] if is_writer else 0.0
            if TRANSPOSE_N_TREES > 0:
                buffer_tree = batch_tree & np.int32(TRANSPOSE_N_TREES - 1)
                if buffer_tree == 0:
                    offset = (row - lane) * layout.value_case_stride + output * layout.column_stride
                    transpose_values(buffer, values, offset, tree, layout)
                if batch_tree & (WARP_SIZE - 1) == 0:
                    oob_bits = load_oob_bits(inbag, row - lane, tree, layout)
                    oob_bits &= np.uint32((np.int64(1) << min(n_steps, np.int32(WARP_SIZE))) - 1)
                batch_values = buffer + lane * np.int32(TRANSPOSE_STRIDE) + buffer_tree * np.int32(N_VALUES)
            elif N_COLUMNS > 0:
                if n_trees - batch_tree >= UNROLL_FACTOR:
                    load_batch(
                        batch_counts,
                        batch_values,
                        inbag,
                        values,
                        leaf_values,
                        inbag_offset,
                        value_offset,
                        1,
                        UNROLL_FACTOR,
                        layout,
                    )
                else:
                    load_batch(
                        batch_counts,
                        batch_values,
                        inbag,
                        values,
                        leaf_values,
                        inbag_offset,
                        value_offset,
                        1,
                        n_trees - batch_tree,
                        layout,
                    )
            jit.syncthreads()
            for step in jit.range(UNROLL_FACTOR, unroll=N_COLUMNS > 0):
                if TRANSPOSE_N_TREES > 0:
                    is_selected = oob_bits & np.uint32(1 << step) != 0
                elif N_COLUMNS > 0:
                    is_selected = (step < n_steps) & is_oob(batch_counts[step])
                else:
                    is_selected = (
                        is_oob(inbag[inbag_offset + step * layout.inbag_tree_stride]) if step < n_steps else False
                    )
                if not IS_CUMULATIVE:
                    count = np.int32(0)
                    if is_active:
                        for column in range(n_columns):
                            totals[start + column] = 0
                count += np.int32(is_selected)
                if N_COLUMNS > 0:
                    add_element(totals, batch_values + step * N_VALUES, references, is_selected)
                    loss = compute_loss(totals, start, n_columns, count, y_true, threshold)
                else:
                    loss = UNCOVERED
                    if is_selected:
                        offset = value_offset + step * layout.value_tree_stride
                        add_wide_element(totals, start, values, offset, labels, layout)
                    if count > 0:
                        loss = compute_loss(totals, start, n_columns, count, y_true, threshold)
                losses[step * CASES_PER_TILE + thread] = loss
            oob_bits >>= np.uint32(UNROLL_FACTOR)
            jit.syncthreads()
            total = previous + reduce_losses(losses, tile_weights, tile_classes, 0)
            if is_writer:
                partial_sums[index] = total
            if IS_BY_CLASS:
                for class_index in range(1, n_totals):
                    total = reduce_losses(losses, tile_weights, tile_classes, class_index)
                    if is_writer:
                        partial_sums[index + 2 * class_index] += total
            batch_tree += np.int32(UNROLL_FACTOR)
        if is_active:
            if output == 0:
                split_counts[split_row] = count
            for column in jit.range(N_COLUMNS, unroll=True):
                split_sums[split_row * layout.n_columns + output + column] = totals[column]
