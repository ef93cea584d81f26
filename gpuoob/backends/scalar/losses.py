"""The decision rule and the losses of one case. Metrics, curves and importance all use these.

A loss takes the flat OOB sums, the offset of the case's first column, the number of columns, the OOB tree count, y
and the decision threshold. A regression loss is called once per output, with the offset of that output.
"""

import numpy as np

from ...core.prediction_format import EPSILON
from ...core.types import Array, Scalar
from ..specialize import declare_constant
from .columns import get_n_columns
from .primitives import fabs, fmax, log

LOSS = declare_constant("LOSS")  # a loss function
IS_WEIGHTED = declare_constant("IS_WEIGHTED")


def get_weight(weights: Array, row: Scalar) -> Scalar:
    if IS_WEIGHTED:
        return weights[np.uint64(row)]
    else:
        return np.float64(1)


def predict_class(sums: Array, offset: Scalar, n_columns: Scalar, count: Scalar, threshold: Scalar) -> Scalar:
    """`threshold` comes from `DecisionRule.get_decision_threshold`."""
    n_classes = get_n_columns(n_columns)
    if n_classes <= 2:
        return np.int64(sums[np.uint64(offset + n_classes - 1)] > threshold * count)
    max_sum = sums[np.uint64(offset)]
    for column in range(1, n_classes):
        max_sum = fmax(max_sum, sums[np.uint64(offset + column)])
    first_tied = np.int32(n_classes)  # AVX2 has no minimum of int64
    for column in range(n_classes):
        tied = np.int32(column if sums[np.uint64(offset + column)] >= max_sum * threshold else n_classes)
        first_tied = tied if tied < first_tied else first_tied
    return np.int64(first_tied)


def get_residual(sums: Array, offset: Scalar, count: Scalar, y_true: Scalar) -> Scalar:
    return sums[np.uint64(offset)] / count - y_true


def squared_loss(
    sums: Array, offset: Scalar, n_columns: Scalar, count: Scalar, y_true: Scalar, threshold: Scalar
) -> Scalar:
    residual = get_residual(sums, offset, count, y_true)
    return residual * residual


def absolute_loss(
    sums: Array, offset: Scalar, n_columns: Scalar, count: Scalar, y_true: Scalar, threshold: Scalar
) -> Scalar:
    return fabs(get_residual(sums, offset, count, y_true))


def zero_one_loss(
    sums: Array, offset: Scalar, n_columns: Scalar, count: Scalar, y_true: Scalar, threshold: Scalar
) -> Scalar:
    return np.float64(0) if predict_class(sums, offset, n_columns, count, threshold) == y_true else np.float64(1)


def brier_loss(
    sums: Array, offset: Scalar, n_columns: Scalar, count: Scalar, y_true: Scalar, threshold: Scalar
) -> Scalar:
    n_classes = get_n_columns(n_columns)
    if n_classes <= 2:
        return squared_loss(sums, offset + n_classes - 1, n_classes, count, y_true, threshold)
    total = np.float64(0)
    for column in range(n_classes):
        residual = sums[np.uint64(offset + column)] - (np.float64(count) if column == y_true else np.float64(0))
        total += residual * residual
    return total / (np.float64(count) * count)


def log_loss(
    sums: Array, offset: Scalar, n_columns: Scalar, count: Scalar, y_true: Scalar, threshold: Scalar
) -> Scalar:
    probability = sums[np.uint64(offset + (np.int64(y_true) if n_columns > 1 else 0))] / count
    if (n_columns == 1) & (y_true == 0):
        probability = 1 - probability
    probability = probability if probability > EPSILON else EPSILON
    return -log(probability if probability < 1 - EPSILON else 1 - EPSILON)
