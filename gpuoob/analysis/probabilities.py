"""Precision-recall and calibration curves of one class against the rest. Their size does not grow with the cases."""

from typing import NamedTuple

import numpy as np

from ..backends import CPU
from ..backends.portable.keys import sum_by_key
from ..core.types import Array
from ..engine.context import EvaluationContext, cache_in_context
from ..tasks.ranking_metrics import iter_class_scores

MAX_CURVE_POINTS = 500
N_CALIBRATION_BINS = 10


class PrecisionRecallCurve(NamedTuple):
    """Host arrays, in order of decreasing threshold. Recall increases at each point."""

    precision: Array
    recall: Array
    prevalence: float


class CalibrationCurve(NamedTuple):
    """Host arrays with an entry per bin of probability that has any weight."""

    mean_probability: Array
    observed_fraction: Array
    weight: Array


@cache_in_context
def compute_precision_recall(context: EvaluationContext, class_index: int) -> PrecisionRecallCurve:
    """The class must have a covered case with weight."""
    weights = None if context.target.weights is None else context.get_case_weights()
    [(positives, negatives)] = iter_class_scores(context, context.oob_sums, weights, [class_index])
    n_positives = len(positives.scores)
    ranks = np.linspace(n_positives - 1, 0, min(n_positives, MAX_CURVE_POINTS)).round().astype(np.int64)
    thresholds = positives.scores[context.backend.asarray(ranks)]
    true_positives, indices = np.unique(CPU.asarray(positives.sum_at_least(thresholds)), return_index=True)
    false_positives = CPU.asarray(negatives.sum_at_least(thresholds))[indices]
    return PrecisionRecallCurve(
        precision=true_positives / (true_positives + false_positives),
        recall=true_positives / true_positives[-1],
        prevalence=float(true_positives[-1]) / context.summary.weight_sum,
    )


@cache_in_context
def compute_calibration(context: EvaluationContext, class_index: int) -> CalibrationCurve:
    """Bins are of equal width, and include their upper edge, as in scikit-learn."""
    backend = context.backend
    column = min(class_index, context.prediction_format.n_columns - 1)
    y_proba = context.oob_sums.sums[:, column] / backend.xp.maximum(context.oob_sums.counts, 1)
    # With keys of one byte, and in place, since the time goes to allocating and writing the temporaries.
    keys = (y_proba * (N_CALIBRATION_BINS * (1 - context.rtol))).astype(np.uint8)
    keys -= keys == N_CALIBRATION_BINS
    keys *= 2
    keys += context.target.values[:, 0] == class_index
    weights = context.get_case_weights()
    y_proba *= weights
    (negative_sums, positive_sums), probability_sums = (
        CPU.asarray(sum_by_key(backend, keys, values, 2 * N_CALIBRATION_BINS)).reshape(-1, 2).T
        for values in (weights, y_proba)
    )
    weight_sums = negative_sums + positive_sums
    has_weight = weight_sums > 0
    weight_sums = weight_sums[has_weight]
    return CalibrationCurve(
        probability_sums.sum(axis=0)[has_weight] / weight_sums, positive_sums[has_weight] / weight_sums, weight_sums
    )
