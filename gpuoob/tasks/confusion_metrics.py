"""Metrics of the predicted labels. They read three totals per class, never the whole confusion matrix."""

import math
from abc import abstractmethod
from typing import NamedTuple

import numpy as np

from ..backends import CPU
from ..backends.portable.cases import predict_classes
from ..backends.portable.keys import sum_by_key
from ..core.sums import OOBSums
from ..core.types import Array
from ..engine.context import EvaluationContext, cache_in_context
from ..engine.metric import Linearization, Statistic
from .class_totals import (
    divide_or_zero,
    get_balanced_weights,
    get_class_indices,
    has_unweighted_class,
    predict_class_indices,
)


class ConfusionTotals(NamedTuple):
    """Host arrays of shape (n_classes, ...): weights, or derivatives with respect to them."""

    correct: Array
    actual: Array
    predicted: Array


def _sum_confusion(context: EvaluationContext, y_pred: Array, weights: Array) -> ConfusionTotals:
    backend = context.backend
    n_classes = context.target.n_classes
    y_encoded = get_class_indices(context)
    by_true_class = sum_by_key(backend, 2 * y_encoded + (y_pred == y_encoded), weights, 2 * n_classes)
    predicted = sum_by_key(backend, backend.xp.maximum(y_pred, 0).astype(np.int64), weights, n_classes)
    incorrect, correct = CPU.asarray(by_true_class).reshape(-1, 2).T
    return ConfusionTotals(correct, correct + incorrect, CPU.asarray(predicted))


@cache_in_context
def compute_confusion_totals(context: EvaluationContext) -> ConfusionTotals:
    return _sum_confusion(context, predict_class_indices(context), context.get_case_weights())


class ConfusionStatistic(Statistic):
    """A function of `ConfusionTotals` that does not depend on their scale."""

    has_best_threshold = True  # False if an extreme threshold maximizes it, whatever the predictions

    @abstractmethod
    def score_totals(self, totals: ConfusionTotals) -> tuple[Array, ConfusionTotals]:
        """Return the metric over the first axis, NaN where it is undefined, and its gradient."""

    def _score(self, context: EvaluationContext, totals: ConfusionTotals) -> tuple[float, ConfusionTotals]:
        value, gradient = self.score_totals(totals)
        lacks_class = context.target.n_classes > 2 and has_unweighted_class(context)
        return math.nan if lacks_class else float(value), gradient

    def compute_value(self, context: EvaluationContext, case_weights: Array | None = None) -> float:
        if case_weights is None:
            return self._score(context, compute_confusion_totals(context))[0]
        return self._score(context, _sum_confusion(context, predict_class_indices(context), case_weights))[0]

    def linearize(self, context: EvaluationContext, oob_sums: OOBSums, case_weights: Array) -> Linearization:
        y_encoded = get_class_indices(context)
        y_pred = predict_classes(context.backend, oob_sums, context.decision_threshold)
        value, gradient = self._score(context, _sum_confusion(context, y_pred, case_weights))
        correct, actual, predicted = map(context.backend.asarray, gradient)
        return Linearization(value, correct[y_encoded] * (y_pred == y_encoded) + actual[y_encoded] + predicted[y_pred])

    def compute_leverage(self, context: EvaluationContext, case_weights: Array) -> Array:
        # With two classes the metric is not a mean over both, so either can move it through its whole range.
        return get_balanced_weights(context, case_weights) * (2 if context.target.n_classes == 2 else 1)


class FScore(ConfusionStatistic):
    """A class's correct weight over a mix of its actual and predicted weights: recall, precision or F1.

    With two classes it is the second class's. With more, it is the mean over the classes that occur or are predicted,
    where an undefined class counts as 0, as in scikit-learn.
    """

    def __init__(self, recall_weight: float) -> None:
        self._recall_weight = recall_weight
        self.has_best_threshold = 0 < recall_weight < 1

    def _get_denominators(self, totals: ConfusionTotals) -> Array:
        return self._recall_weight * totals.actual + (1 - self._recall_weight) * totals.predicted

    def score_classes(self, totals: ConfusionTotals) -> Array:
        """Return each class's score against the rest; NaN where it is undefined."""
        return totals.correct / self._get_denominators(totals)

    def score_totals(self, totals: ConfusionTotals) -> tuple[Array, ConfusionTotals]:
        denominators = self._get_denominators(totals)
        is_averaged = totals.actual + totals.predicted > 0
        if len(denominators) <= 2:
            is_averaged = denominators > 0
            is_averaged[0] = False
        slopes = divide_or_zero(is_averaged / is_averaged.sum(axis=0), denominators)
        terms = slopes * totals.correct
        decreases = -divide_or_zero(terms, denominators)
        gradient = ConfusionTotals(slopes, self._recall_weight * decreases, (1 - self._recall_weight) * decreases)
        return terms.sum(axis=0), gradient


class MatthewsCorrelation(ConfusionStatistic):
    """Gorodkin's form for any number of classes. A constant prediction scores 0, and a constant y is undefined."""

    min_value = -1.0

    def score_totals(self, totals: ConfusionTotals) -> tuple[Array, ConfusionTotals]:
        weight_sum = totals.actual.sum(axis=0)
        correct = totals.correct.sum(axis=0) / weight_sum
        actual = totals.actual / weight_sum
        predicted = totals.predicted / totals.predicted.sum(axis=0)
        chance = (actual * predicted).sum(axis=0)
        actual_variance = (actual * (1 - actual)).sum(axis=0)
        predicted_variance = (predicted * (1 - predicted)).sum(axis=0)
        scale = divide_or_zero(1.0, np.sqrt(actual_variance * predicted_variance))
        value = (correct - chance) * scale
        # The derivatives of the total weight are assigned to `actual`.
        by_actual = scale * (correct - predicted) - value * divide_or_zero(1 - actual, actual_variance)
        by_actual -= value * divide_or_zero(1.0, predicted_variance)
        by_predicted = value * divide_or_zero(predicted, predicted_variance) - scale * actual
        gradient = (np.broadcast_to(scale, actual.shape), by_actual, by_predicted)
        return np.where(actual_variance > 0, value, np.nan), ConfusionTotals(*(part / weight_sum for part in gradient))


PRECISION = FScore(recall_weight=0.0)
RECALL = FScore(recall_weight=1.0)
F1 = FScore(recall_weight=0.5)
MCC = MatthewsCorrelation()
