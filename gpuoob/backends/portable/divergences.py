"""Per-case totals of the `Divergences` of a batch. One worker owns a case and adds its trees in order."""

import numpy as np

from ...core.types import Array
from ..base import Backend
from ..forest_types import CaseLoss, Divergences
from ..scalar.columns import get_unrolled_columns
from ..scalar.losses import get_weight
from ..scalar.primitives import get_worker_index, get_worker_range
from .permutation import IS_CLASSIFIER, get_leaf_loss

OPERATIONS_PER_ELEMENT = 30


def _add_loss_increases(
    worker_id: int,
    n_workers: int,
    leaf_values: Array,
    leaves: Array,
    elements: Array,
    counts: Array,
    records: Array,
    group_indices: Array,
    n_columns: int,
    y_true: Array,
    weights: Array,
    threshold: float,
    class_weight_sums: Array,
    case_totals: Array,
    class_totals: Array,
) -> None:
    worker = np.uint64(get_worker_index(worker_id))
    start, stop, step = get_worker_range(worker_id, n_workers, leaves.shape[1])
    for tree in range(leaves.shape[0]):
        for row in range(start, stop, step):
            leaf = np.int64(leaves[np.uint64(tree), np.uint64(row)])
            if leaf == 0:
                continue
            element = np.uint64(elements[np.uint64(tree), np.uint64(row)])
            loss = get_leaf_loss(leaf_values, leaf, n_columns, y_true, row, threshold)
            for index in range(counts[element]):
                group = np.uint64(group_indices[np.uint64(records[element, np.uint64(index), 0])])
                permuted_leaf = np.int64(records[element, np.uint64(index), 1])
                increase = get_leaf_loss(leaf_values, permuted_leaf, n_columns, y_true, row, threshold) - loss
                case_totals[np.uint64(row), group] += increase
                if IS_CLASSIFIER:
                    class_index = np.uint64(y_true[np.uint64(row)])
                    fraction = get_weight(weights, row) / class_weight_sums[np.uint64(tree), class_index]
                    class_totals[worker, class_index, group] += fraction * increase


def add_loss_increases(
    backend: Backend,
    divergences: Divergences,
    group_indices: Array,
    case_loss: CaseLoss,
    class_weight_sums: Array,
    case_totals: Array,
    memory_bytes: int,
) -> Array:
    """Add each case's loss increases to `case_totals` (n_cases, n_groups).

    Return (n_classes, n_groups): the sum over the trees of the weighted mean increase in each class. The means divide
    by `class_weight_sums` (n_trees, n_classes), which are positive. For regression, n_classes is 0.
    """
    n_trees, n_cases = divergences.leaves.shape
    n_columns = divergences.leaf_values.shape[1]
    shape = (class_weight_sums.shape[1], case_totals.shape[1])
    max_workers = max(1, memory_bytes // (8 * shape[0] * shape[1] + 1))
    n_workers = backend.count_workers(n_cases, OPERATIONS_PER_ELEMENT * n_trees, max_workers)
    class_totals = backend.xp.zeros((n_workers, *shape))
    backend.launch_portable(
        _add_loss_increases,
        n_workers,
        *(divergences.leaf_values.reshape(-1), *divergences[1:], group_indices, n_columns),
        *(*case_loss.get_arguments(backend.xp), class_weight_sums, case_totals, class_totals),
        shared_constants=case_loss.constants,
        N_COLUMNS=get_unrolled_columns(n_columns),
    )
    return class_totals.sum(axis=0)


def _add_prediction_changes(
    worker_id: int,
    n_workers: int,
    leaf_values: Array,
    leaves: Array,
    elements: Array,
    counts: Array,
    records: Array,
    group_indices: Array,
    changes: Array,
) -> None:
    n_columns = np.int64(changes.shape[2])
    start, stop, step = get_worker_range(worker_id, n_workers, leaves.shape[1])
    for tree in range(leaves.shape[0]):
        for row in range(start, stop, step):
            leaf = np.uint64(leaves[np.uint64(tree), np.uint64(row)])
            if leaf == 0:
                continue
            element = np.uint64(elements[np.uint64(tree), np.uint64(row)])
            for index in range(counts[element]):
                group = np.uint64(group_indices[np.uint64(records[element, np.uint64(index), 0])])
                permuted_leaf = np.uint64(records[element, np.uint64(index), 1])
                for column in range(n_columns):
                    change = leaf_values[permuted_leaf, np.uint64(column)] - leaf_values[leaf, np.uint64(column)]
                    changes[group, np.uint64(row), np.uint64(column)] += change


def add_prediction_changes(backend: Backend, divergences: Divergences, group_indices: Array, changes: Array) -> None:
    """Add to `changes` (n_groups, n_cases, n_columns) what the permutations do to the OOB sums."""
    n_trees, n_cases = divergences.leaves.shape
    n_workers = backend.count_workers(n_cases, OPERATIONS_PER_ELEMENT * n_trees)
    backend.launch_portable(_add_prediction_changes, n_workers, *divergences, group_indices, changes)
