"""Regression with one or several outputs. Metrics follow scikit-learn, and average the outputs equally."""

import math

import numpy as np

from ..backends import Backend
from ..backends.scalar.losses import absolute_loss, squared_loss
from ..core.prediction_format import EPSILON, PredictionFormat, PredictionKind
from ..core.sums import RegressionTotal, TreeStatistics
from ..core.target import Target
from ..core.types import Array, PartialSums, Scalar
from ..engine.context import CaseSummary, EvaluationContext
from ..engine.metric import BiasCorrection, Loss, LossAggregator, Metric, compute_losses
from ..engine.task import Task
from ..errors import InputError
from ..validation.arrays import as_case_array, as_native_numbers, check_finite
from ..validation.matrices import ArrayInputs
from ..validation.options import EvaluationOptions, check_no_class_options
from ..validation.target import TargetInput
from .case_columns import compute_primary_losses, split_columns

SQUARED_LOSS = Loss(squared_loss, BiasCorrection.VARIANCE)
ABSOLUTE_LOSS = Loss(absolute_loss)


class RootAggregator(LossAggregator):
    """The mean over outputs of the root of each output's mean loss."""

    def __init__(self, context: EvaluationContext, metric: Metric, case_weights: Array) -> None:
        super().__init__(context, metric, case_weights)
        if context.target.n_outputs > 1:  # so that the root of the mean loss is the mean of the outputs' roots
            xp = context.backend.xp
            roots = xp.sqrt((self.case_weights[:, None] * compute_losses(context, metric.require_loss())).sum(axis=0))
            self.output_weights = xp.where(roots > 0, self.output_weights * roots.mean() / roots, 0)

    @classmethod
    def to_value(cls, metric: Metric, mean_loss: Scalar) -> Scalar:
        return np.sqrt(np.maximum(mean_loss, 0))

    def get_slope(self, first_mean_loss: float, second_mean_loss: float) -> float:
        return 1 / ((self.get_value(first_mean_loss) + self.get_value(second_mean_loss)) or 1.0)


class VarianceRatioAggregator(LossAggregator):
    """Each output's mean loss as a fraction of its variance, which is estimated from the same cases."""

    def __init__(self, context: EvaluationContext, metric: Metric, case_weights: Array) -> None:
        super().__init__(context, metric, case_weights)
        y_true = context.target.y_true
        squared_deviations = (y_true - self._average_cases(y_true)) ** 2
        variances = self._average_cases(squared_deviations)
        self._relative_deviations = squared_deviations / variances
        self.output_weights = self.output_weights / variances

    def _average_cases(self, values: Array) -> Array:
        return (self.case_weights[:, None] * values).sum(axis=0)

    def linearize(self, losses: Array) -> Array:
        return self.combine_outputs(losses - self._average_cases(losses) * (self._relative_deviations - 1))


def _get_output_means(context: EvaluationContext, row: RegressionTotal) -> list[float]:
    """Python floats, since NumPy's overhead would be a tenth of a small evaluation."""
    return [total / context.summary.weight_sum for total in context.summary.totals[row].tolist()]


def _compute_mse(context: EvaluationContext) -> float:
    return sum(_get_output_means(context, RegressionTotal.SQUARED_ERROR)) / context.target.n_outputs


def _compute_rmse(context: EvaluationContext) -> float:
    return sum(map(math.sqrt, _get_output_means(context, RegressionTotal.SQUARED_ERROR))) / context.target.n_outputs


def _compute_mae(context: EvaluationContext) -> float:
    return sum(_get_output_means(context, RegressionTotal.ABSOLUTE_ERROR)) / context.target.n_outputs


def _compute_r2(context: EvaluationContext) -> float:
    # The variance takes a second pass, about the mean: raw sums of squares would lose it to rounding.
    backend = context.backend
    target = context.target
    means = np.array(_get_output_means(context, RegressionTotal.DEVIATION))
    centers = backend.asarray(means)
    partial_sums = backend.reduce_regression_metrics(context.oob_sums, target.values, target.weights, centers)
    moments = backend.fetch_totals(partial_sums)[0] / context.summary.weight_sum
    variances = moments[RegressionTotal.SQUARED_DEVIATION] - moments[RegressionTotal.DEVIATION] ** 2
    variances[~(variances > (2 * EPSILON * means) ** 2)] = np.nan
    return float(np.mean(1 - moments[RegressionTotal.SQUARED_ERROR] / variances))


METRICS = (
    Metric("mse", "mean squared error, in squared units of y", SQUARED_LOSS, _compute_mse),
    Metric("rmse", "root mean squared error, in units of y", SQUARED_LOSS, _compute_rmse, aggregator=RootAggregator),
    Metric("mae", "mean absolute error, in units of y", ABSOLUTE_LOSS, _compute_mae),
    Metric(
        "r2",
        "fraction of the variance of y explained",
        SQUARED_LOSS,
        _compute_r2,
        higher_is_better=True,
        aggregator=VarianceRatioAggregator,
        has_curve=False,
    ),
)


class Regression(Task):
    name = "regression"
    metrics = {metric.name: metric for metric in METRICS}  # noqa: RUF012
    primary_metric = "mse"
    model_score_metric = "r2"
    has_numeric_y = True
    prediction_methods = (
        "predict_interval",
        "predict_quantiles",
        "predict_standard_error",
        "compute_oob_quantiles",
        "score_oob_quantiles",
    )

    def encode_y(self, y: TargetInput, options: EvaluationOptions, backend: Backend) -> Target:
        check_no_class_options(options, self.name)
        array = as_case_array(y.array, "y") if y.is_categorical else y.array
        values = backend.copy_target(as_native_numbers(array, "y").reshape(y.n_cases, -1))
        return Target(values, is_matrix=array.ndim == 2)

    def decode_y(self, target: Target) -> Array:
        return target.y_true if target.is_matrix else target.y_true[:, 0]

    def check_target(self, target: Target) -> None:
        check_finite(target.y_true, "y")
        super().check_target(target)

    def list_prediction_formats(
        self, inputs: ArrayInputs, target: Target, options: EvaluationOptions
    ) -> list[PredictionFormat]:
        n_columns = inputs.predictions.shape[2]
        if n_columns != target.n_outputs:
            raise InputError(
                f"predictions has {n_columns} outputs per tree, but y has {target.n_outputs}. "
                "For K outputs its shape must be (cases, trees, K)."
            )
        return [self.get_model_format(target, options)]

    def get_model_format(self, target: Target, options: EvaluationOptions) -> PredictionFormat:
        return PredictionFormat(PredictionKind.NUMBERS, target.n_outputs)

    def reduce_metrics(self, context: EvaluationContext) -> PartialSums:
        target = context.target
        return context.backend.reduce_regression_metrics(context.oob_sums, target.values, target.weights)

    def summarize_cases(self, context: EvaluationContext, totals: Array) -> CaseSummary:
        rows = totals.tolist()
        return CaseSummary(
            is_valid=not any(rows[RegressionTotal.N_INVALID]),
            n_covered=int(rows[RegressionTotal.N_COVERED][0]),
            n_oob=int(rows[RegressionTotal.N_OOB][0]),
            weight_sum=rows[RegressionTotal.WEIGHT][0],
            totals=totals,
        )

    def fit_constant_prediction(self, context: EvaluationContext, case_weights: Array) -> Array:
        return (case_weights[:, None] * context.target.y_true).sum(axis=0) / case_weights.sum()

    def make_case_columns(self, context: EvaluationContext, statistics: TreeStatistics) -> dict[str, Array]:
        suffixes = range(context.target.n_outputs) if context.target.is_matrix else None
        columns = split_columns("y", context.target.y_true, suffixes)
        columns |= split_columns("prediction", context.compute_means(), suffixes)
        columns["loss"] = compute_primary_losses(context)
        if statistics.variances is not None and statistics.standard_errors is not None:
            columns |= split_columns("standard_error", statistics.standard_errors, suffixes)
            columns["data_value"] = -(columns["loss"] + statistics.variances.mean(axis=1))
        return columns

    def explain_undefined_metric(self, context: EvaluationContext) -> str:
        return "y does not vary among the covered cases"

    def describe_aggregation(self, context: EvaluationContext) -> str:
        return "Mean prediction of"

    def describe_decision(self, context: EvaluationContext) -> str:
        n_outputs = context.target.n_outputs
        outputs = f", averaged over {n_outputs} outputs" if n_outputs > 1 else ""
        return f"Each case's mean is compared with its y{outputs}."


REGRESSION = Regression()
