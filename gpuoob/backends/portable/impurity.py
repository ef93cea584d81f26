"""The kernels of OOB-corrected impurity importance (Zhou and Hooker 2021).

The OOB cases are summed per leaf, and siblings are then merged up to the root. A branch's totals overwrite those of its
leftmost leaf. The OOB totals are fixed-point integers, so that adding them in any order gives one result.
"""

import numpy as np

from ...core.types import Array, Scalar
from ..scalar.columns import get_n_columns
from ..scalar.primitives import get_worker_range
from ..scalar.splits import get_left_child, get_split_feature
from .invariants import HAS_PARTS, add_to_element

# The OOB totals of a node: of the weight w, of w * |y - center|**2, and then of w * (y - center) for each column.
WEIGHT, SQUARES, FIRST_SUM = range(3)


def sum_oob_leaves(
    worker_id: int,
    n_workers: int,
    leaves: Array,
    case_terms: Array,
    first_columns: Array,
    n_totals: int,
    n_parts: int,
    totals: Array,
) -> None:
    """A case's terms after SQUARES go to the columns from `first_columns[row]`: its class, or 0. `totals` is flat."""
    start, stop, step = get_worker_range(worker_id, n_workers, np.int64(leaves.shape[0]) * n_parts)
    for work_item in range(start, stop, step):
        tree = work_item // n_parts
        for row in range(work_item - tree * n_parts, np.int64(leaves.shape[1]), n_parts):
            offset = np.int64(leaves[np.uint64(tree), np.uint64(row)]) * n_totals
            if offset != 0:
                add_to_element(totals, offset + WEIGHT, case_terms[np.uint64(row), WEIGHT])
                add_to_element(totals, offset + SQUARES, case_terms[np.uint64(row), SQUARES])
                offset += first_columns[np.uint64(row)]
                for term in range(FIRST_SUM, np.int64(case_terms.shape[1])):
                    add_to_element(totals, offset + term, case_terms[np.uint64(row), np.uint64(term)])


def merge_siblings(
    left: Scalar, right: Scalar, n_columns: Scalar, values: Array, sizes: Array, totals: Array, scales: Array
) -> Scalar:
    """Merge the row `right` into the row `left`, and return the corrected decrease in impurity, times the draws.

    For regression the decrease is halved, which cancels the stored impurities. `scales` has the factors that convert
    the ratios of totals, for squares and then for sums, and then each column's center.
    """
    n_unrolled = get_n_columns(n_columns)
    left_draws = sizes[left, 1]
    right_draws = sizes[right, 1]
    n_draws = left_draws + right_draws
    sizes[left, 1] = n_draws
    right_fraction = right_draws / n_draws if n_draws > 0 else np.float64(0)
    left_weight = totals[left, WEIGHT]
    right_weight = totals[right, WEIGHT]
    decrease = np.float64(0)
    if (left_weight > 0) & (right_weight > 0):
        left_factor = left_draws / left_weight
        right_factor = right_draws / right_weight
        factor = n_draws / (left_weight + right_weight)
        squares = (factor - left_factor) * totals[left, SQUARES] + (factor - right_factor) * totals[right, SQUARES]
        for column in range(n_unrolled):
            left_value = values[left, np.uint64(column)] - scales[np.uint64(2 + column)]
            right_value = values[right, np.uint64(column)] - scales[np.uint64(2 + column)]
            value = left_value + right_fraction * (right_value - left_value)
            decrease += (left_factor * left_value - factor * value) * totals[left, np.uint64(FIRST_SUM + column)]
            decrease += (right_factor * right_value - factor * value) * totals[right, np.uint64(FIRST_SUM + column)]
        decrease = decrease * scales[1] + squares * scales[0] / 2
    for column in range(n_unrolled):
        index = np.uint64(column)
        values[left, index] += right_fraction * (values[right, index] - values[left, index])
    for column in range(FIRST_SUM + n_unrolled):
        totals[left, np.uint64(column)] += totals[right, np.uint64(column)]
    return decrease


def sum_impurity_decreases(
    worker_id: int,
    n_workers: int,
    nodes: Array,
    node_starts: Array,
    n_columns: int,
    leaf_values: Array,
    leaf_sizes: Array,
    totals: Array,
    scales: Array,
    level: int,
    levels: Array,
    decreases: Array,
) -> None:
    """Add to `decreases[tree, part, feature]`. A merged branch's key becomes the row that holds its totals.

    Children follow their parent, so a single part merges a tree in one reverse scan. Several parts take a launch per
    `level`, from 1, which merges the branches whose children were complete before it.
    """
    n_parts = np.int64(decreases.shape[1])
    start, stop, step = get_worker_range(worker_id, n_workers, np.int64(decreases.shape[0]) * n_parts)
    for work_item in range(start, stop, step):
        tree = work_item // n_parts
        part = work_item - tree * n_parts
        root = node_starts[tree]
        last_node = node_starts[tree + 1] - 1
        for offset in range(part, last_node + 1 - root, n_parts):
            node = last_node - offset
            link = nodes[np.uint64(2 * node + 1)]
            if link < 0:
                continue
            child = root + get_left_child(link)
            if HAS_PARTS:
                if n_parts > 1:  # `levels` is zero until a branch is merged
                    is_left_ready = (nodes[2 * child + 1] < 0) | ((levels[child] > 0) & (levels[child] < level))
                    is_right_ready = (nodes[2 * child + 3] < 0) | (
                        (levels[child + 1] > 0) & (levels[child + 1] < level)
                    )
                    if (levels[node] > 0) | (not is_left_ready) | (not is_right_ready):
                        continue
                    levels[node] = level
            left = nodes[np.uint64(2 * child)]
            right = nodes[np.uint64(2 * child + 2)]
            nodes[np.uint64(2 * node)] = left
            decreases[tree, part, np.uint64(get_split_feature(link))] += merge_siblings(
                np.uint64(left), np.uint64(right), n_columns, leaf_values, leaf_sizes, totals, scales
            )
