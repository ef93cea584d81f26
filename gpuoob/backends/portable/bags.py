"""Compares the in-bag and the OOB losses of a sample of elements."""

import numpy as np

from ...core.block import Block
from ...core.prediction_format import PredictionKind
from ...core.sums import BagTotal, OOBSums
from ...core.types import Array, PartialSums, Scalar
from ..base import Backend
from ..scalar.elements import get_hard_vote
from ..scalar.primitives import get_worker_index, get_worker_range, select_or_zero, sqrt
from ..specialize import declare_constant

IS_LABELS = declare_constant("IS_LABELS")
IS_HARD = declare_constant("IS_HARD")
IS_ONE_HOT = declare_constant("IS_ONE_HOT")  # y is a class index, and there is a column per class

# As integers, since cupyx.jit takes no enum.
(
    INBAG_EXCESS,
    NULL_VARIANCE,
    N_INBAG,
    N_VARYING,
    INBAG_LOSS,
    TARGET_VARIANCE,
    N_OOB,
    N_CASES,
    LOSS,
    VARIANCE,
    SQUARED_LOSS,
    LOSS_TIMES_VARIANCE,
    SQUARED_VARIANCE,
    TREE_LOSS,
    SQUARED_TREE_LOSS,
    TREE_LOSS_VARIANCE,
    MONTE_CARLO_LOSS,
) = map(int, BagTotal)

MAX_WORKERS = 512
MAX_LOSS = 1e150  # a larger or NaN loss comes from a placeholder
MIN_RELATIVE_VARIANCE = 1e-9  # below it, a case's losses differ only by rounding


def _get_expected(y: Array, row: Scalar, column: Scalar) -> Scalar:
    if IS_ONE_HOT:
        return np.float64(y[np.uint64(row), 0] == column)
    else:
        return np.float64(y[np.uint64(row), np.uint64(column)])


def _get_squared_error(values: Array, divisor: Scalar, y: Array, row: Scalar) -> Scalar:
    total = np.float64(0)
    for column in range(values.shape[0]):
        residual = np.float64(values[np.uint64(column)]) / divisor - _get_expected(y, row, column)
        total += residual * residual
    return total


def _get_tree_loss(values: Array, labels: Array, y: Array, row: Scalar) -> Scalar:
    if IS_LABELS:
        is_class = (y[np.uint64(row), 0] >= 0) & (y[np.uint64(row), 0] < len(labels))  # y is not validated yet
        return 2 * np.float64(values[0] != labels[np.int64(y[np.uint64(row), 0]) if is_class else np.int64(0)])
    elif IS_HARD:
        vote = get_hard_vote(values, 0, 1, np.int64(values.shape[0]))
        loss = np.float64(vote + 1 != y[np.uint64(row), 0])
        if IS_ONE_HOT:
            loss = 2 * np.float64(vote != y[np.uint64(row), 0])
        return loss if values[0] == values[0] else np.float64(values[0])
    else:
        return _get_squared_error(values, np.float64(1), y, row)


def _get_target_variance(y: Array, row: Scalar, other_row: Scalar) -> Scalar:
    """Return an unbiased estimate from two cases, which needs no mean."""
    if IS_ONE_HOT:
        return np.float64(y[np.uint64(row), 0] != y[np.uint64(other_row), 0])
    else:
        return _get_squared_error(y[np.uint64(other_row)], np.float64(1), y, row) / 2


def _sum_bag_statistics(
    worker_id: int,
    n_workers: int,
    inbag: Array,
    predictions: Array,
    labels: Array,
    y: Array,
    sums: Array,
    counts: Array,
    partial_sums: Array,
) -> None:
    totals = partial_sums[np.uint64(get_worker_index(worker_id))]
    for index in range(totals.shape[0]):
        totals[index] = 0
    n_rows = np.int64(len(counts))
    start, stop, step = get_worker_range(worker_id, n_workers, n_rows)
    for row in range(start, stop, step):
        n_inbag = np.float64(0)
        n_oob = np.float64(0)
        n_varying = np.float64(0)
        inbag_loss = np.float64(0)
        oob_loss = np.float64(0)
        squared_losses = np.float64(0)
        previous_loss = np.float64(0)
        for tree in range(inbag.shape[1]):
            loss = _get_tree_loss(predictions[np.uint64(row), np.uint64(tree)], labels, y, row)
            is_oob = inbag[np.uint64(row), np.uint64(tree)] == 0
            is_inbag = (not is_oob) & (loss < MAX_LOSS)
            n_varying += np.float64(is_inbag & (n_inbag > 0) & (loss != previous_loss))
            previous_loss = loss if is_inbag else previous_loss
            n_inbag += np.float64(is_inbag)
            n_oob += np.float64(is_oob)
            inbag_loss += select_or_zero(is_inbag, loss)
            oob_loss += select_or_zero(is_oob, loss)
            squared_losses += select_or_zero(is_oob | is_inbag, loss * loss)
        n_trees = n_inbag + n_oob
        mean_loss = (inbag_loss + oob_loss) / n_trees
        loss_variance = squared_losses / n_trees - mean_loss * mean_loss
        if loss_variance > MIN_RELATIVE_VARIANCE * mean_loss * mean_loss:
            totals[INBAG_EXCESS] += (inbag_loss - n_inbag * mean_loss) / sqrt(loss_variance)
            totals[NULL_VARIANCE] += n_inbag * n_oob / (n_trees - 1)
        totals[N_INBAG] += n_inbag
        totals[N_VARYING] += n_varying
        totals[INBAG_LOSS] += inbag_loss
        totals[TARGET_VARIANCE] += n_inbag * _get_target_variance(y, row, (row + (n_rows >> 1)) % n_rows)
        totals[N_OOB] += n_oob
        count = np.float64(counts[np.uint64(row)])
        if (n_oob > 0) & (count > 0):
            forest_loss = _get_squared_error(sums[np.uint64(row)], count, y, row)
            variance = oob_loss / n_oob - forest_loss  # a tree's squared error is the mean's plus the variance
            totals[N_CASES] += 1
            totals[LOSS] += forest_loss
            totals[VARIANCE] += variance
            totals[SQUARED_LOSS] += forest_loss * forest_loss
            totals[LOSS_TIMES_VARIANCE] += forest_loss * variance
            totals[SQUARED_VARIANCE] += variance * variance
            totals[TREE_LOSS] += mean_loss
            totals[SQUARED_TREE_LOSS] += mean_loss * mean_loss
            totals[TREE_LOSS_VARIANCE] += select_or_zero(n_trees > 1, loss_variance / (n_trees - 1))
            totals[MONTE_CARLO_LOSS] += variance / (count - 1) if count > 1 else forest_loss


def sum_bag_statistics(backend: Backend, sample: Block, y: Array, oob_sums: OOBSums) -> PartialSums:
    """Return partial sums of `BagTotal`. The arrays hold the sampled rows, and may have any strides."""
    kind, n_columns, labels = sample.prediction_format
    is_labels = kind == PredictionKind.LABELS
    n_workers = backend.count_workers(sample.n_cases, sample.predictions.size // sample.n_cases, MAX_WORKERS)
    partial_sums = backend.xp.empty((n_workers, len(BagTotal)))
    label_table = backend.asarray(np.array(labels, sample.predictions.dtype)) if is_labels else oob_sums.counts
    backend.launch_portable(
        _sum_bag_statistics,
        n_workers,
        *(sample.inbag, sample.predictions, label_table, y, oob_sums.sums, oob_sums.counts, partial_sums),
        IS_LABELS=is_labels,
        IS_HARD=kind == PredictionKind.HARD,
        IS_ONE_HOT=n_columns > y.shape[1],
        N_COLUMNS=0,
    )
    return partial_sums
