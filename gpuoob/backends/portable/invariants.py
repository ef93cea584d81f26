"""Kernels that compare a tree's in-bag cases with the statistics that it stored.

A work item is one part of one tree. On the CPU a tree has one part; on a GPU its parts interleave, so that neighboring
threads read neighboring cases.
"""

import numpy as np

from ...core.types import Array, Scalar
from ..scalar.primitives import get_worker_range
from ..specialize import declare_constant

HAS_PARTS = declare_constant("HAS_PARTS")
# (flat array, index, value); atomic if HAS_PARTS.
add_to_element = declare_constant("add_to_element")

RTOL = 2e-7  # y may have been rounded to float32 on one side
MIN_PROBABILITY = 1e-9
N_DISTINCT, N_DRAWS, SCORE_SUM = range(3)  # the totals of a node
HAS_HIGHER_Y, HAS_LOWER_Y = range(2)  # the range flags of a leaf and column, which allow for rounding


def is_mean_mismatch(score_sum: Scalar, n_draws: Scalar, stored_mean: Scalar, center: Scalar, atol: Scalar) -> Scalar:
    """Takes arrays too. An outlier's rounding error is allowed only in the nodes that it moves away from `center`."""
    error = score_sum - n_draws * stored_mean
    deviation = stored_mean - center
    max_error = n_draws * (atol + RTOL * deviation * (2.0 * (deviation > 0) - 1.0))
    return (error > max_error) | (-error > max_error)


def get_part_stride(n_parts: Scalar) -> Scalar:
    if HAS_PARTS:
        return np.int64(n_parts)
    else:
        return np.int64(1)


def sum_bags(worker_id: int, n_workers: int, inbag: Array, scores: Array, totals: Array) -> None:
    """`totals` is (n_trees, 3, n_parts)."""
    n_parts = get_part_stride(totals.shape[2])
    start, stop, step = get_worker_range(worker_id, n_workers, np.int64(totals.shape[0]) * n_parts)
    for work_item in range(start, stop, step):
        tree = work_item // n_parts
        part = work_item - tree * n_parts
        n_distinct = np.int32(0)
        n_draws = np.int64(0)
        score_sum = np.float64(0)
        for row in range(part, np.int64(inbag.shape[1]), n_parts):
            count = inbag[np.uint64(tree), np.uint64(row)]
            n_distinct = np.int32(n_distinct + np.int32(count != 0))
            n_draws += count
            score_sum += count * scores[np.uint64(row)]
        totals[tree, N_DISTINCT, part] = n_distinct
        totals[tree, N_DRAWS, part] = n_draws
        totals[tree, SCORE_SUM, part] = score_sum


def sum_leaves(
    worker_id: int, n_workers: int, inbag: Array, leaves: Array, scores: Array, n_tree_parts: int, totals: Array
) -> None:
    """`totals` is flat zeros, 3 per leaf. The order of addition is unspecified, but the sums meet only a tolerance."""
    n_parts = get_part_stride(n_tree_parts)
    start, stop, step = get_worker_range(worker_id, n_workers, np.int64(inbag.shape[0]) * n_parts)
    for work_item in range(start, stop, step):
        tree = work_item // n_parts
        for row in range(work_item - tree * n_parts, np.int64(inbag.shape[1]), n_parts):
            count = np.float64(inbag[tree, row])
            if count > 0:
                offset = 3 * np.int64(leaves[tree, row])
                add_to_element(totals, offset + N_DISTINCT, np.float64(1))
                add_to_element(totals, offset + N_DRAWS, count)
                add_to_element(totals, offset + SCORE_SUM, count * scores[row])


def flag_leaf_ranges(
    worker_id: int,
    n_workers: int,
    leaves: Array,
    leaf_values: Array,
    y_true: Array,
    output_atols: Array,
    is_classifier: bool,
    flags: Array,
) -> None:
    """Set `flags[leaf, column, HAS_HIGHER_Y or HAS_LOWER_Y]`. Workers may store the same 1 concurrently."""
    start, stop, step = get_worker_range(worker_id, n_workers, leaves.shape[1])
    for row in range(start, stop, step):
        for tree in range(leaves.shape[0]):
            leaf = leaves[tree, row]
            if leaf != 0:
                if is_classifier:
                    flags[leaf, np.int64(y_true[row, 0]), HAS_HIGHER_Y] = np.uint8(1)
                else:
                    for column in range(leaf_values.shape[1]):
                        value = leaf_values[leaf, column]
                        atol = output_atols[column] + RTOL * (value if value > 0 else -value)
                        if y_true[row, column] + atol >= value:
                            flags[leaf, column, HAS_HIGHER_Y] = np.uint8(1)
                        if y_true[row, column] - atol <= value:
                            flags[leaf, column, HAS_LOWER_Y] = np.uint8(1)


def is_out_of_range(leaf_values: Array, flags: Array, leaf: Scalar, is_classifier: bool) -> Scalar:
    is_mismatch = False
    for column in range(leaf_values.shape[1]):
        if is_classifier:
            is_mismatch |= (leaf_values[leaf, column] > MIN_PROBABILITY) & (flags[leaf, column, HAS_HIGHER_Y] == 0)
        else:
            is_mismatch |= (flags[leaf, column, HAS_HIGHER_Y] == 0) | (flags[leaf, column, HAS_LOWER_Y] == 0)
    return is_mismatch


def count_leaf_mismatches(
    worker_id: int,
    n_workers: int,
    first_leaves: Array,
    leaf_sizes: Array,
    leaf_values: Array,
    totals: Array,
    flags: Array,
    projection: Array,
    center: float,
    atol: float,
    checks_samples: bool,
    checks_weights: bool,
    checks_means: bool,
    is_classifier: bool,
    n_mismatches: Array,
) -> None:
    """`n_mismatches` is (n_trees, n_parts). The ranges are checked unless `flags` is empty."""
    n_parts = get_part_stride(n_mismatches.shape[1])
    start, stop, step = get_worker_range(worker_id, n_workers, np.int64(n_mismatches.shape[0]) * n_parts)
    for work_item in range(start, stop, step):
        tree = work_item // n_parts
        part = work_item - tree * n_parts
        count = np.int64(0)
        for leaf in range(first_leaves[tree] + part, first_leaves[tree + 1], n_parts):
            n_distinct = totals[3 * leaf + N_DISTINCT]
            n_draws = totals[3 * leaf + N_DRAWS]
            is_mismatch = n_distinct == 0
            is_mismatch |= checks_samples & (n_distinct != leaf_sizes[leaf, 0])
            is_mismatch |= checks_weights & (n_draws != leaf_sizes[leaf, 1])
            if checks_means:
                stored_mean = np.float64(0)
                for column in range(leaf_values.shape[1]):
                    stored_mean += leaf_values[leaf, column] * projection[column]
                is_mismatch |= is_mean_mismatch(totals[3 * leaf + SCORE_SUM], n_draws, stored_mean, center, atol)
            if flags.shape[0] > 0:
                is_mismatch |= is_out_of_range(leaf_values, flags, leaf, is_classifier)
            count += np.int64(is_mismatch)
        n_mismatches[tree, part] = count
