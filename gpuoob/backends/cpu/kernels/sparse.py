"""Kernels for many columns, where it is faster to skip in-bag elements than to mask them."""

import numpy as np

from ....core.types import Array, Scalar
from ...scalar.elements import (
    get_draw_count,
    get_hard_vote,
    get_label_index,
    is_invalid_probability,
    is_oob,
    is_probability,
    is_unit_sum,
)
from ...scalar.losses import LOSS, get_weight
from ...scalar.primitives import get_worker_range, select_or_zero
from ..intrinsics import count_trailing_zeros, prefetch
from ..vector import align_stack
from .block import (
    CHECKS_PROBABILITIES,
    HAS_CENTERS,
    IS_BY_CLASS,
    IS_CUMULATIVE,
    IS_HARD,
    IS_LABELS,
    IS_TREE_MAJOR,
    N_OUTPUTS,
    FlatBlock,
    Target,
    locate_values,
)

WORD_BITS = 64
TILE_N_SUMS = 32768  # the sums of a tile of cases stay in the cache from tree to tree


def add_element(block: FlatBlock, slow: Scalar, fast: Scalar, centers: Array, sums: Array, start: Scalar) -> Scalar:
    """Add an OOB element to the case's sums, which begin at `start`. Return False for an invalid probability."""
    offset, column_stride = locate_values(block, slow, fast)
    if IS_LABELS:
        column = get_label_index(block.values[np.uint64(offset)], block.labels[0], block.n_columns)
        if column >= 0:
            sums[np.uint64(start + column)] += 1
        return True
    elif IS_HARD:
        sums[np.uint64(start + get_hard_vote(block.values, offset, column_stride, block.n_columns))] += 1
        return not (
            CHECKS_PROBABILITIES and is_invalid_probability(block.values, offset, column_stride, block.n_columns)
        )
    else:
        total = np.float32(0)
        is_valid = True
        for column in range(block.n_columns):
            value = block.values[np.uint64(offset + column * column_stride)]
            sums[np.uint64(start + column)] += value
            if HAS_CENTERS:
                center = centers[np.uint64((start >> 1) + column)]
                sums[np.uint64(start + block.n_columns + column)] += (value - center) ** 2
            total += np.float32(value)
            is_valid &= is_probability(value)
        return not CHECKS_PROBABILITIES or (is_valid & is_unit_sum(total))


def scan_counts(inbag: Array, offset: Scalar, n_elements: Scalar) -> tuple[Scalar, Scalar, Scalar]:
    """Return a bit for each OOB element, the draws, and whether the counts are valid."""
    oob_bits = np.uint64(0)
    n_draws = 0
    sign_bits = 0
    for index in range(n_elements):
        count = inbag[np.uint64(offset + index)]
        oob_bits |= np.uint64(is_oob(count)) << np.uint64(index)
        n_draws += get_draw_count(count)
        sign_bits |= get_draw_count(count)
    return oob_bits, n_draws, sign_bits >= 0


def add_line(
    block: FlatBlock, centers: Array, slow: Scalar, start: Scalar, stop: Scalar, sums: Array, counts: Array
) -> tuple[Scalar, Scalar]:
    """Add a range of the fast axis. Return its draws, and whether it is valid."""
    n_draws = 0
    is_valid = True
    for first in range(start, stop, WORD_BITS):
        # Bits first: a branch on each count would be mispredicted a third of the time.
        inbag_offset = slow * block.inbag_stride + first
        oob_bits, word_draws, is_word_valid = scan_counts(block.inbag, inbag_offset, min(WORD_BITS, stop - first))
        n_draws += word_draws
        is_valid &= is_word_valid
        prefetch(block.inbag, inbag_offset + block.inbag_stride, WORD_BITS)
        if IS_LABELS:
            prefetch(block.values, locate_values(block, slow + 1, first)[0], WORD_BITS)
        while oob_bits != 0:
            fast = first + count_trailing_zeros(oob_bits)
            row = fast if IS_TREE_MAJOR else slow
            oob_bits &= oob_bits - np.uint64(1)
            later_bits = oob_bits & (oob_bits - np.uint64(1))
            if not IS_LABELS and later_bits != 0:  # the second next OOB element
                later_offset, _ = locate_values(block, slow, first + count_trailing_zeros(later_bits))
                prefetch(block.values, later_offset, block.n_columns)
            is_valid &= add_element(block, slow, fast, centers, sums, row * block.n_columns * (1 + HAS_CENTERS))
            counts[np.uint64(row)] += 1
    return n_draws, is_valid


def accumulate_sparse(
    worker_id: int, n_workers: int, block: FlatBlock, centers: Array, sums: Array, counts: Array, status: Array
) -> None:
    start, stop, _ = get_worker_range(worker_id, n_workers, block.n_cases)
    tile_size = max(WORD_BITS, TILE_N_SUMS // block.n_columns // WORD_BITS * WORD_BITS)
    n_draws = 0
    is_valid = True
    for tile_start in range(start, stop, tile_size):
        rows = (tile_start, min(tile_start + tile_size, stop))
        slow_range, fast_range = ((0, block.n_trees), rows) if IS_TREE_MAJOR else (rows, (0, block.n_trees))
        for slow in range(slow_range[0], slow_range[1]):
            line_draws, is_line_valid = add_line(block, centers, slow, fast_range[0], fast_range[1], sums, counts)
            n_draws += line_draws
            is_valid &= is_line_valid
    status[worker_id, 0] = n_draws
    status[worker_id, 1] = not is_valid


def stage_case(
    block: FlatBlock, target: Target, row: int, trees: tuple[int, int], sums: Array, count: int, losses: Array
) -> tuple[Scalar, Scalar]:
    """Add up to 64 trees to a case. Return their OOB bits and number; row k of `losses` follows k OOB trees."""
    oob_bits = np.uint64(0)
    for tree in range(trees[0], trees[1]):
        offset = tree * block.inbag_stride + row if IS_TREE_MAJOR else row * block.inbag_stride + tree
        oob_bits |= np.uint64(is_oob(block.inbag[np.uint64(offset)])) << np.uint64(tree - trees[0])
    start = row * block.n_columns
    remaining_bits = oob_bits
    n_added = 0
    while True:
        for output in range(N_OUTPUTS or block.n_columns):
            y_true = target.y_true[np.uint64(row * (N_OUTPUTS or block.n_columns) + output)]
            n_oob = count + n_added if IS_CUMULATIVE else 1
            losses[n_added, output] = LOSS(sums, start + output, block.n_columns, n_oob, y_true, target.threshold)
        if remaining_bits == 0:
            return oob_bits, n_added
        tree = trees[0] + count_trailing_zeros(remaining_bits)
        remaining_bits &= remaining_bits - np.uint64(1)
        for column in range(0 if IS_CUMULATIVE else block.n_columns):
            sums[np.uint64(start + column)] = 0
        slow, fast = (tree, row) if IS_TREE_MAJOR else (row, tree)
        add_element(block, slow, fast, sums, sums, start)
        n_added += 1


def sum_staged_sparse(
    worker_id: int,
    n_workers: int,
    block: FlatBlock,
    target: Target,
    sums: Array,
    counts: Array,
    totals: Array,
    losses: Array,
) -> None:
    """Run on one worker. `totals` is (n_trees, n_totals, 2), and `losses` is scratch, (WORD_BITS + 1, n_outputs)."""
    align_stack()
    for first_tree in range(0, block.n_trees, WORD_BITS):
        stop_tree = min(first_tree + WORD_BITS, block.n_trees)
        for row in range(block.n_cases):
            count = counts[row]
            oob_bits, n_oob = stage_case(block, target, row, (first_tree, stop_tree), sums, count, losses)
            counts[row] += n_oob
            weight = get_weight(target.weights, row)
            first_total = np.uint64(target.y_true[row] if IS_BY_CLASS else 0)
            n_added = np.uint64(0)
            for tree in range(np.uint64(first_tree), np.uint64(stop_tree)):
                oob_bit = oob_bits & np.uint64(1)
                oob_bits >>= np.uint64(1)
                n_added += oob_bit
                is_covered = (count > 0) | (n_added > 0) if IS_CUMULATIVE else oob_bit > 0
                for output in range(np.uint64(N_OUTPUTS or block.n_columns)):
                    totals[tree, first_total + output, 0] += select_or_zero(
                        is_covered, weight * losses[n_added, output]
                    )
                    totals[tree, first_total + output, 1] += select_or_zero(is_covered, weight)
