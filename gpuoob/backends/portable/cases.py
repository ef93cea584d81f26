"""Operations on each case's finished OOB sums."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...core.sums import OOBSums
from ...core.types import Array
from ..base import Backend
from ..scalar.columns import get_n_columns, get_unrolled_columns
from ..scalar.losses import LOSS, predict_class
from ..scalar.primitives import fabs, get_worker_range, select_or_zero
from ..specialize import declare_constant

HAS_ONE_OUTPUT = declare_constant("HAS_ONE_OUTPUT")
MIN_KERNEL_ELEMENTS = 1 << 16  # a smaller division is faster as one array operation than as a launch


def _divide_sums(worker_id: int, n_workers: int, sums: Array, counts: Array, n_columns: int, means: Array) -> None:
    n_unrolled = get_n_columns(n_columns)
    start, stop, step = get_worker_range(worker_id, n_workers, len(counts))
    for row in range(start, stop, step):
        for column in range(n_unrolled):
            index = np.uint64(row * n_unrolled + column)
            means[index] = sums[index] / counts[np.uint64(row)]


def compute_means(backend: Backend, oob_sums: OOBSums) -> Array:
    """Return the OOB predictions, in the shape of the sums; NaN where the count is zero."""
    sums = oob_sums.sums
    n_columns = sums.shape[-1]
    if sums.size < MIN_KERNEL_ELEMENTS or not get_unrolled_columns(n_columns):
        return sums / oob_sums.counts[..., None]
    means = backend.xp.empty(sums.shape)
    counts = oob_sums.counts.ravel()
    n_workers = backend.count_workers(len(counts), 4 * n_columns)
    backend.launch_portable(
        _divide_sums, n_workers, sums.ravel(), counts, n_columns, means.ravel(), N_COLUMNS=n_columns
    )
    return means


def _accumulate_running_means(
    worker_id: int, n_workers: int, sums: Array, counts: Array, total_sums: Array, total_counts: Array
) -> None:
    n_trees = np.int64(counts.shape[1])
    n_columns = np.int64(total_sums.shape[1])
    start, stop, step = get_worker_range(worker_id, n_workers, np.int64(counts.shape[0]))
    for row in range(start, stop, step):
        for column in range(n_columns):
            running_sum = np.float64(0)
            running_count = np.int64(0)
            for tree in range(n_trees):
                index = np.uint64((row * n_trees + tree) * n_columns + column)
                running_sum += sums[index]
                running_count += counts[np.uint64(row), np.uint64(tree)]
                sums[index] = running_sum / running_count
            total_sums[np.uint64(row), np.uint64(column)] = running_sum
            total_counts[np.uint64(row)] = running_count


def accumulate_running_means(backend: Backend, contributions: OOBSums) -> tuple[Array, OOBSums]:
    """Return the means after every tree, and the totals. The sums, (n_rows, n_trees, n_columns), are overwritten."""
    n_rows, n_trees, n_columns = contributions.sums.shape
    sums = contributions.sums.ravel()
    totals = OOBSums(backend.xp.empty((n_rows, n_columns)), backend.xp.empty(n_rows, np.int32))
    n_workers = backend.count_workers(n_rows, 4 * n_trees * n_columns)
    backend.launch_portable(
        _accumulate_running_means, n_workers, sums, contributions.counts, totals.sums, totals.counts
    )
    return sums.reshape(contributions.sums.shape), totals


def _predict_classes(
    worker_id: int, n_workers: int, sums: Array, counts: Array, n_columns: int, threshold: float, y_pred: Array
) -> None:
    start, stop, step = get_worker_range(worker_id, n_workers, len(counts))
    for row in range(start, stop, step):
        count = counts[np.uint64(row)]
        class_index = predict_class(sums, row * n_columns, n_columns, count, threshold)
        y_pred[np.uint64(row)] = class_index if count > 0 else np.int64(-1)


def predict_classes(backend: Backend, oob_sums: OOBSums, decision_threshold: float) -> Array:
    """Return each case's class index as int32, or -1 if it has no OOB tree."""
    n_cases, n_columns = oob_sums.sums.shape
    y_pred = backend.xp.empty(n_cases, np.int32)
    n_workers = backend.count_workers(n_cases, 4 * n_columns)
    arguments = (oob_sums.sums.ravel(), oob_sums.counts, n_columns, decision_threshold, y_pred)
    backend.launch_portable(_predict_classes, n_workers, *arguments, N_COLUMNS=get_unrolled_columns(n_columns))
    return y_pred


def _compute_case_losses(
    worker_id: int,
    n_workers: int,
    sums: Array,
    counts: Array,
    n_columns: int,
    y_true: Array,
    threshold: float,
    losses: Array,
) -> None:
    n_cases = np.int64(counts.shape[1])
    n_unrolled = get_n_columns(n_columns)
    n_outputs = n_unrolled
    if HAS_ONE_OUTPUT:
        n_outputs = np.int64(1)
    start, stop, step = get_worker_range(worker_id, n_workers, n_cases)
    for layer in range(counts.shape[0]):
        for row in range(start, stop, step):
            count = counts[np.uint64(layer), np.uint64(row)]
            index = layer * n_cases + row
            for output in range(n_outputs):
                y_value = y_true[np.uint64(row * n_outputs + output)]
                loss = LOSS(sums, index * n_unrolled + output, n_unrolled, count, y_value, threshold)
                losses[np.uint64(index * n_outputs + output)] = select_or_zero(count > 0, loss)


def compute_case_losses(
    backend: Backend, oob_sums: OOBSums, y_true: Array, loss: Callable[..., Any], decision_threshold: float
) -> Array:
    """Return (..., n_cases, n_outputs) losses for sums with any leading axes; zero where the count is zero."""
    n_cases, n_outputs = y_true.shape
    n_columns = oob_sums.sums.shape[-1]
    losses = backend.xp.empty((*oob_sums.counts.shape, n_outputs))
    backend.launch_portable(
        _compute_case_losses,
        backend.count_workers(n_cases, 4 * oob_sums.sums.size // n_cases),
        *(oob_sums.sums.ravel(), oob_sums.counts.reshape(-1, n_cases), n_columns),
        *(y_true.ravel(), decision_threshold, losses.ravel()),
        LOSS=loss,
        N_COLUMNS=get_unrolled_columns(n_columns),
        HAS_ONE_OUTPUT=n_outputs == 1,
    )
    return losses


def _flag_differences(worker_id: int, n_workers: int, first: Array, second: Array, atol: float, flag: Array) -> None:
    is_close = True
    start, stop, step = get_worker_range(worker_id, n_workers, len(first))
    for index in range(start, stop, step):
        is_close = is_close & (fabs(np.float64(first[np.uint64(index)] - second[np.uint64(index)])) <= atol)
    if not is_close:
        flag[0] = 1


def are_sums_close(backend: Backend, first: OOBSums, second: OOBSums, atol: float) -> bool:
    """Return whether the counts are equal and the sums within `atol`, with one synchronization."""
    flag = backend.xp.zeros(1, np.int32)
    for left, right, tolerance in ((first.counts, second.counts, 0.0), (first.sums, second.sums, atol)):
        n_workers = backend.count_workers(left.size)
        backend.launch_portable(_flag_differences, n_workers, left.ravel(), right.ravel(), tolerance, flag)
    return not flag.item()
