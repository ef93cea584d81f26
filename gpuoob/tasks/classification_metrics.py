"""The metrics of classification, by scikit-learn's definitions."""

import math

import numpy as np

from ..backends.scalar.losses import brier_loss, log_loss, zero_one_loss
from ..core.prediction_format import EPSILON
from ..core.sums import ClassTotal
from ..core.types import Array
from ..engine.context import EvaluationContext
from ..engine.metric import BiasCorrection, Clipping, Loss, LossAggregator, Metric
from .class_totals import (
    divide_or_zero,
    expand_to_cases,
    get_balanced_weights,
    get_present_classes,
    has_unweighted_class,
    sum_by_class,
)
from .confusion_metrics import F1, MCC, PRECISION, RECALL
from .ranking_metrics import AVERAGE_PRECISION, ROC_AUC, RankingStatistic


def _combine_brier_columns(squared_errors: Array) -> Array:
    return squared_errors[:, -1:] if squared_errors.shape[1] <= 2 else squared_errors.sum(axis=1, keepdims=True)


ZERO_ONE_LOSS = Loss(zero_one_loss, is_binary=True, get_upper_bound=lambda n_columns: 1.0)
BRIER_LOSS = Loss(
    brier_loss,
    BiasCorrection.VARIANCE,
    get_upper_bound=lambda n_columns: 1.0 if n_columns <= 2 else 2.0,
    combine_squared_errors=_combine_brier_columns,
)
# A probability of 0 is replaced by half a vote.
LOG_LOSS = Loss(log_loss, clipping=Clipping(-math.log(EPSILON), lambda n_trees: np.log(2.0 * n_trees)))


class BalancedAggregator(LossAggregator):
    """Gives every class the same total weight."""

    def __init__(self, context: EvaluationContext, metric: Metric, case_weights: Array) -> None:
        super().__init__(context, metric, case_weights)
        self._context = context
        self.case_weights = get_balanced_weights(context, case_weights)

    def linearize(self, losses: Array) -> Array:
        class_losses = sum_by_class(self._context, self.case_weights * losses[:, 0])
        class_means = divide_or_zero(class_losses, sum_by_class(self._context, self.case_weights))
        return losses[:, 0] + expand_to_cases(self._context, class_losses.sum() - class_means)


def _get_mean(context: EvaluationContext, row: ClassTotal) -> float:
    return sum(context.summary.totals[row].tolist()) / context.summary.weight_sum


def _compute_accuracy(context: EvaluationContext) -> float:
    weight_sum = context.summary.weight_sum
    return (weight_sum - sum(context.summary.totals[ClassTotal.ZERO_ONE].tolist())) / weight_sum


def compute_class_errors(context: EvaluationContext) -> Array:
    return context.summary.totals[ClassTotal.ZERO_ONE] / context.summary.totals[ClassTotal.WEIGHT]


def _explain_undefined_precision(context: EvaluationContext) -> str:
    if context.target.n_classes > 2 and has_unweighted_class(context):
        return context.task.explain_undefined_metric(context)
    return "no covered case with any weight is predicted to be of the positive class, which is the second"


def _make_ranking_metric(name: str, description: str, statistic: RankingStatistic) -> Metric:
    return Metric(
        name,
        description,
        higher_is_better=True,
        statistic=statistic,
        is_defined=lambda context: bool(statistic.select_classes(context, sum_by_class(context))),
    )


METRICS = (
    Metric(
        "error_rate",
        "fraction of cases misclassified",
        ZERO_ONE_LOSS,
        lambda context: _get_mean(context, ClassTotal.ZERO_ONE),
    ),
    Metric(
        "accuracy", "fraction of cases classified correctly", ZERO_ONE_LOSS, _compute_accuracy, higher_is_better=True
    ),
    Metric(
        "balanced_error",
        "mean of the classes' error rates",
        ZERO_ONE_LOSS,
        lambda context: compute_class_errors(context)[get_present_classes(context)].mean(),
        aggregator=BalancedAggregator,
        is_class_balanced=True,
    ),
    Metric(
        "brier",
        "mean squared error of the probabilities",
        BRIER_LOSS,
        lambda context: _get_mean(context, ClassTotal.BRIER),
    ),
    Metric(
        "log_loss",
        "mean negative log probability of the true class, in nats",
        LOG_LOSS,
        lambda context: _get_mean(context, ClassTotal.LOG_LOSS),
    ),
    _make_ranking_metric("roc_auc", "area under the ROC curve", ROC_AUC),
    _make_ranking_metric("average_precision", "area under the precision-recall curve", AVERAGE_PRECISION),
    Metric(
        "precision",
        "fraction of predicted positives that are correct",
        higher_is_better=True,
        statistic=PRECISION,
        explain_undefined=_explain_undefined_precision,
    ),
    Metric("recall", "fraction of positives that are predicted", higher_is_better=True, statistic=RECALL),
    Metric("f1", "harmonic mean of precision and recall", higher_is_better=True, statistic=F1),
    Metric("mcc", "Matthews correlation coefficient", higher_is_better=True, statistic=MCC),
)
