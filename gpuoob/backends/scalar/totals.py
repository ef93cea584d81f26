"""What one case adds to the totals that the first pass over the cases returns."""

import numpy as np

from ...core.sums import ClassTotal, RegressionTotal
from ...core.types import Array, Scalar
from .columns import get_n_columns
from .losses import brier_loss, get_residual, log_loss, zero_one_loss
from .primitives import fabs, floor, select_or_zero


def is_invalid_case(total: Scalar, weight: Scalar) -> Scalar:
    return not ((fabs(total) < np.inf) & (weight >= 0) & (weight < np.inf))


def add_regression_terms(
    totals: Array, sums: Array, offset: Scalar, count: Scalar, y_true: Scalar, weight: Scalar, center: Scalar
) -> None:
    """Add one output of one case to each `RegressionTotal`."""
    is_invalid = is_invalid_case(sums[np.uint64(offset)], weight) | (not fabs(y_true) < np.inf)
    weight = select_or_zero(count > 0, weight)
    residual = select_or_zero(count > 0, get_residual(sums, offset, max(count, np.int32(1)), y_true))
    deviation = y_true - center
    totals[RegressionTotal.N_COVERED.value] += count > 0
    totals[RegressionTotal.N_OOB.value] += count
    totals[RegressionTotal.N_INVALID.value] += is_invalid
    totals[RegressionTotal.N_FRACTIONAL.value] += y_true != floor(y_true)
    totals[RegressionTotal.WEIGHT.value] += weight
    totals[RegressionTotal.SQUARED_ERROR.value] += weight * residual * residual
    totals[RegressionTotal.ABSOLUTE_ERROR.value] += weight * fabs(residual)
    totals[RegressionTotal.DEVIATION.value] += weight * deviation
    totals[RegressionTotal.SQUARED_DEVIATION.value] += weight * deviation * deviation


def add_class_terms(
    totals: Array,
    sums: Array,
    offset: Scalar,
    n_columns: Scalar,
    count: Scalar,
    y_true: Scalar,
    weight: Scalar,
    threshold: Scalar,
) -> None:
    """Add one case to each `ClassTotal` of its class."""
    prediction_sum = np.float64(0)
    for column in range(get_n_columns(n_columns)):
        prediction_sum += sums[np.uint64(offset + column)]
    totals[ClassTotal.N_INVALID.value] += is_invalid_case(prediction_sum, weight)
    totals[ClassTotal.N_CASES.value] += 1
    totals[ClassTotal.PREDICTION_SUM.value] += prediction_sum
    if count > 0:
        totals[ClassTotal.N_COVERED.value] += 1
        totals[ClassTotal.N_OOB.value] += count
        totals[ClassTotal.WEIGHT.value] += weight
        totals[ClassTotal.ZERO_ONE.value] += weight * zero_one_loss(sums, offset, n_columns, count, y_true, threshold)
        totals[ClassTotal.BRIER.value] += weight * brier_loss(sums, offset, n_columns, count, y_true, threshold)
        totals[ClassTotal.LOG_LOSS.value] += weight * log_loss(sums, offset, n_columns, count, y_true, threshold)
