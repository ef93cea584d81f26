"""Metrics of how the probabilities order the cases: ROC AUC and average precision."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from types import ModuleType

import numpy as np

from ..backends import CPU
from ..core.prediction_format import EPSILON
from ..core.sums import OOBSums
from ..core.types import Array
from ..engine.context import EvaluationContext
from ..engine.metric import Linearization, Statistic
from .class_totals import get_balanced_weights, has_unweighted_class, sum_by_class


class SortedScores:
    """The scores of the cases in `mask`, ascending. Without `weights`, each has a weight of 1 and `rows` is not set."""

    def __init__(self, xp: ModuleType, scores: Array, mask: Array, weights: Array | None, rtol: float) -> None:
        self.xp = xp
        self._rtol = rtol
        if weights is None:  # sorting values is several times faster than sorting indices
            self.scores = xp.sort(scores[mask])
            self.weights = xp.ones(len(self.scores))
        else:
            rows = xp.flatnonzero(mask)
            self.rows = rows[xp.argsort(scores[rows])]
            self.scores = scores[self.rows]
            self.weights = weights[self.rows]
        self.weight_sum = self.weights.sum()

    def sum_at_least(self, queries: Array) -> Array:
        """Return the weight of the scores above each query or tied with it."""
        cumulative = self.xp.concatenate([self.xp.zeros(1), self.xp.cumsum(self.weights[::-1], axis=0)])
        return cumulative[len(self.scores) - self._count_below(queries, False)]

    def sum_at_most(self, queries: Array, values: Array) -> Array:
        """Return the sum of `values`, one per score, over the scores below each query or tied with it."""
        cumulative = self.xp.concatenate([self.xp.zeros(1), self.xp.cumsum(values, axis=0)])
        return cumulative[self._count_below(queries, True)]

    def get_fraction_below(self, queries: Array) -> Array:
        """Return the fraction of the weight below each query, with ties counting half."""
        cumulative = self.xp.concatenate([self.xp.zeros(1), self.xp.cumsum(self.weights, axis=0)])
        lower = cumulative[self._count_below(queries, False)]
        return (lower + cumulative[self._count_below(queries, True)]) / (2 * cumulative[-1])

    def _count_below(self, queries: Array, with_ties: bool) -> Array:
        if with_ties:
            return self.xp.searchsorted(self.scores, queries * (1 + self._rtol), side="right")
        return self.xp.searchsorted(self.scores, queries * (1 - self._rtol), side="left")


def iter_class_scores(
    context: EvaluationContext, oob_sums: OOBSums, weights: Array | None, class_indices: list[int]
) -> Iterator[tuple[SortedScores, SortedScores]]:
    """Yield each class's probabilities for its own cases and for the others."""
    xp = context.backend.xp
    y_encoded = context.target.values[:, 0]
    is_included = oob_sums.counts > 0 if weights is None else weights > 0
    # Equal means of different numbers of trees differ by the rounding error of their sums, and must still tie.
    rtol = ((context.n_trees or 1) + 4) * EPSILON
    for index in class_indices:
        scores = oob_sums.sums[:, min(index, oob_sums.sums.shape[1] - 1)] / oob_sums.counts
        is_positive = y_encoded == index
        yield (
            SortedScores(xp, scores, is_included & is_positive, weights, rtol),
            SortedScores(xp, scores, is_included & ~is_positive, weights, rtol),
        )


class RankingStatistic(Statistic):
    """A metric of the second of two classes; with more, the mean over classes of each against the rest."""

    needs_negatives: bool

    @abstractmethod
    def score_class(self, positives: SortedScores, negatives: SortedScores) -> Array:
        """Return one value per positive case. The metric is their weighted mean."""

    @abstractmethod
    def compute_indirect_influence(
        self, positives: SortedScores, negatives: SortedScores, case_values: Array, value: Array
    ) -> tuple[Array | float, Array]:
        """Return how the weight of each positive and of each negative changes the mean of `case_values`."""

    def select_classes(self, context: EvaluationContext, class_weights: Array) -> list[int]:
        """Return the indices of the classes to average over: none if the metric is undefined."""
        indices = np.flatnonzero(class_weights).tolist()
        if self.needs_negatives and len(indices) < 2:
            return []
        if len(class_weights) <= 2:
            return [1] if 1 in indices else []
        return [] if has_unweighted_class(context) else indices

    def compute_value(self, context: EvaluationContext, case_weights: Array | None = None) -> float:
        if case_weights is None and context.target.weights is not None:
            case_weights = context.get_case_weights()
        class_indices = self.select_classes(context, sum_by_class(context, case_weights))
        values = [
            (self.score_class(positives, negatives) * positives.weights).sum() / positives.weight_sum
            for positives, negatives in iter_class_scores(context, context.oob_sums, case_weights, class_indices)
        ]
        return float(CPU.asarray(context.backend.xp.stack(values)).mean()) if values else math.nan

    def linearize(self, context: EvaluationContext, oob_sums: OOBSums, case_weights: Array) -> Linearization:
        class_indices = self.select_classes(context, sum_by_class(context, case_weights))
        influence = context.backend.xp.zeros(len(case_weights))
        if not class_indices:
            return Linearization(math.nan, influence)
        total = context.backend.xp.zeros(())
        for positives, negatives in iter_class_scores(context, oob_sums, case_weights, class_indices):
            case_values = self.score_class(positives, negatives)
            value = (case_values * positives.weights).sum() / positives.weight_sum
            of_positives, of_negatives = self.compute_indirect_influence(positives, negatives, case_values, value)
            influence[positives.rows] += (case_values - value) / positives.weight_sum + of_positives
            influence[negatives.rows] += of_negatives
            total += value
        return Linearization(float(total) / len(class_indices), influence / len(class_indices))

    def compute_leverage(self, context: EvaluationContext, case_weights: Array) -> Array:
        return get_balanced_weights(context, case_weights)


class RocAuc(RankingStatistic):
    """The weighted fraction of concordant pairs, with ties counting half. Its influence values are DeLong's."""

    needs_negatives = True

    def score_class(self, positives: SortedScores, negatives: SortedScores) -> Array:
        return negatives.get_fraction_below(positives.scores)

    def compute_indirect_influence(
        self, positives: SortedScores, negatives: SortedScores, case_values: Array, value: Array
    ) -> tuple[float, Array]:
        return 0.0, (1 - positives.get_fraction_below(negatives.scores) - value) / negatives.weight_sum


class AveragePrecision(RankingStatistic):
    """The mean over positive cases of the precision at the threshold that just includes the case."""

    needs_negatives = False

    def score_class(self, positives: SortedScores, negatives: SortedScores) -> Array:
        true_positives = positives.sum_at_least(positives.scores)
        return true_positives / (true_positives + negatives.sum_at_least(positives.scores))

    def compute_indirect_influence(
        self, positives: SortedScores, negatives: SortedScores, case_values: Array, value: Array
    ) -> tuple[Array, Array]:
        predicted_weights = positives.sum_at_least(positives.scores) / case_values
        slopes = positives.weights / (predicted_weights * positives.weight_sum)
        return (
            positives.sum_at_most(positives.scores, slopes * (1 - case_values)),
            -positives.sum_at_most(negatives.scores, slopes * case_values),
        )


ROC_AUC = RocAuc()
AVERAGE_PRECISION = AveragePrecision()
