"""The best decision threshold for two classes, with its metric corrected for the selection."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import NamedTuple, Protocol

import numpy as np

from ..backends import CPU, Backend
from ..backends.portable.keys import sum_by_key
from ..backends.scalar.losses import zero_one_loss
from ..core.sums import OOBSums
from ..core.types import Array
from ..engine.context import EvaluationContext, cache_in_context
from ..engine.metric import Metric
from ..engine.reducers import concatenate_chunks
from ..errors import InputError
from ..tasks.class_totals import divide_or_zero, get_class_indices
from ..tasks.confusion_metrics import ConfusionStatistic, ConfusionTotals
from ..utils.checks import check_integer
from ..utils.ranges import split_range
from .bias import get_inbag_fraction
from .selection import BatchLosses, assign_batches, estimate_held_out_loss
from .subforests import make_half_samples, map_subforests
from .validity import get_estimation_weights

ANALYSIS = "tune_threshold"
MAX_CANDIDATES = 256  # thresholds that each resample selects among
MAX_CHUNK_ELEMENTS = 1 << 20


@dataclass(frozen=True)
class TunedThreshold:
    """A threshold on the probability of the second class."""

    metric: str  # "cost" for the mean cost per case
    threshold: float
    reported: float  # the metric at this threshold, on the cases that selected it
    corrected: float  # the estimate for new cases


class Objective(Protocol):
    """What a threshold minimizes. `confusion` is (true class, predicted class, threshold) weights on the host."""

    def compute_mean_losses(self, confusion: Array) -> Array:
        """Return (n_thresholds,) losses of order 1."""

    def compute_cell_losses(self, confusion: Array) -> Array:
        """Return the loss of a case in each cell, to first order, in the shape of `confusion`."""


class CostObjective(NamedTuple):
    false_positive_cost: float
    false_negative_cost: float

    def compute_mean_losses(self, confusion: Array) -> Array:
        costs = self.false_positive_cost * confusion[0, 1] + self.false_negative_cost * confusion[1, 0]
        return costs / confusion[:, :, 0].sum()

    def compute_cell_losses(self, confusion: Array) -> Array:
        costs = np.array([[0, self.false_positive_cost], [self.false_negative_cost, 0]])
        return np.broadcast_to(costs[:, :, None], confusion.shape)


class StatisticObjective(NamedTuple):
    statistic: ConfusionStatistic

    def _score(self, confusion: Array) -> tuple[Array, ConfusionTotals]:
        correct = np.stack([confusion[0, 0], confusion[1, 1]])
        return self.statistic.score_totals(ConfusionTotals(correct, confusion.sum(axis=1), confusion.sum(axis=0)))

    def compute_mean_losses(self, confusion: Array) -> Array:
        return 1 - np.nan_to_num(self._score(confusion)[0])

    def compute_cell_losses(self, confusion: Array) -> Array:
        values, gradient = self._score(confusion)
        influence = np.eye(2)[:, :, None] * gradient.correct + gradient.actual[:, None] + gradient.predicted
        return 1 - np.nan_to_num(values + influence * confusion[:, :, 0].sum())


def _get_positive_probabilities(backend: Backend, case_data: Array, oob_sums: OOBSums) -> Array:
    return (oob_sums.sums[:, :, -1] / oob_sums.counts).T


def _to_decision_thresholds(context: EvaluationContext, thresholds: Array) -> Array:
    return context.options.decision_rule.get_decision_threshold(2, context.rtol, thresholds)


def _sweep_thresholds(context: EvaluationContext, y_proba: Array, weights: Array) -> tuple[Array, Array]:
    """Return a threshold in every gap between predictions and at both ends, and its confusion, on the host."""
    xp = context.backend.xp
    rows = xp.flatnonzero(weights > 0)
    rows = rows[xp.argsort(y_proba[rows])]
    y_proba = y_proba[rows]
    is_gap = y_proba[1:] - y_proba[:-1] > 4 * context.rtol * y_proba[1:]  # a gap within rounding error is a tie
    midpoints = ((y_proba[1:] + y_proba[:-1]) / 2)[is_gap]
    extremes = xp.clip(xp.stack([y_proba[0] / 2, (y_proba[-1] + 1) / 2]), 0, 1)
    thresholds = xp.concatenate([extremes[:1], midpoints, extremes[1:]])
    n_predicted_negative = xp.searchsorted(y_proba, _to_decision_thresholds(context, thresholds), side="right")
    y_encoded = get_class_indices(context)[rows]
    weights = weights[rows]
    confusion = np.empty((2, 2, len(thresholds)))
    for index in range(2):
        cumulative = xp.concatenate([xp.zeros(1), xp.cumsum(weights * (y_encoded == index), axis=0)])
        confusion[index, 0] = CPU.asarray(cumulative[n_predicted_negative])
        confusion[index, 1] = float(cumulative[-1]) - confusion[index, 0]
    return CPU.asarray(thresholds), confusion


def _sum_batch_losses(
    context: EvaluationContext, thresholds: Array, cell_losses: Array, y_proba: Array, weights: Array, seed: int
) -> BatchLosses:
    """Return the losses of ascending `thresholds`, reordered so that the one nearest 0.5 comes first."""
    backend = context.backend
    xp = backend.xp
    batches, n_batches = assign_batches(context, seed)
    columns = get_class_indices(context) * n_batches + batches
    decision_thresholds = xp.asarray(_to_decision_thresholds(context, thresholds))
    preference = xp.asarray(np.argsort(abs(thresholds - 0.5), kind="stable"))
    negative_losses, positive_losses = (xp.asarray(cell_losses[:, index].T[:, :, None].copy()) for index in range(2))

    def sum_losses(probabilities: Array) -> Array:
        """Return (n_thresholds, n_batches) weighted losses, averaged over a case's columns of probabilities."""
        changes = xp.zeros((len(thresholds) + 1) * 2 * n_batches)
        for rows in split_range(len(weights), MAX_CHUNK_ELEMENTS // probabilities.shape[1]):
            is_known = probabilities[rows] == probabilities[rows]
            element_weights = is_known * (weights[rows] / xp.maximum(is_known.sum(axis=1), 1))[:, None]
            # A prediction is negative from the first threshold that is not below it.
            first_negative = xp.searchsorted(decision_thresholds, xp.where(is_known, probabilities[rows], 0).ravel())
            keys = first_negative.reshape(is_known.shape) * (2 * n_batches) + columns[rows][:, None]
            changes += sum_by_key(backend, keys.ravel(), element_weights.ravel(), len(changes))
        cumulative = changes.reshape(-1, 2, n_batches).cumsum(axis=0)
        losses = cumulative[:-1] * negative_losses + (cumulative[-1] - cumulative[:-1]) * positive_losses
        return losses.sum(axis=1)[preference]

    losses = sum_losses(y_proba[:, None])
    corrected_losses = losses
    if context.source is not None:
        half_samples = make_half_samples(context.source.n_trees)
        chunks = map_subforests(context, ANALYSIS, half_samples, weights, _get_positive_probabilities)
        increase = sum_losses(concatenate_chunks(backend, chunks)) - losses
        corrected_losses = losses - get_inbag_fraction(context) * increase
    return BatchLosses(losses, corrected_losses, sum_by_key(backend, batches, weights, n_batches))


def _select_threshold(
    context: EvaluationContext, objective: Objective, weights: Array, seed: int
) -> tuple[float, float, float]:
    """Return the best threshold, its mean loss, and the mean loss to expect on new cases."""
    weights = weights / weights.max()  # equal weights then keep counts of errors, and so ties, exact
    y_proba = context.compute_means()[:, -1]
    thresholds, confusion = _sweep_thresholds(context, y_proba, weights)
    mean_losses = objective.compute_mean_losses(confusion)
    # Among equally good thresholds, the one nearest 0.5 is selected, here and in every resample.
    is_best = mean_losses <= mean_losses.min() + 1e-12
    best_index = np.where(is_best, abs(thresholds - 0.5), np.inf).argmin().item()
    candidates = _select_candidates(confusion, best_index)
    cell_losses = objective.compute_cell_losses(confusion[:, :, candidates])
    batch_losses = _sum_batch_losses(context, thresholds[candidates], cell_losses, y_proba, weights, seed)
    held_out_loss = estimate_held_out_loss(context.backend, batch_losses, seed)
    return float(thresholds[best_index]), float(mean_losses[best_index]), max(held_out_loss, 0.0)


def _select_candidates(confusion: Array, best_index: int) -> Array:
    """Return ascending indices of thresholds, spaced evenly in both classes so that a rare one is resolved too."""
    n_thresholds = confusion.shape[2]
    if n_thresholds <= MAX_CANDIDATES:
        return np.arange(n_thresholds)
    cumulative_fractions = divide_or_zero(confusion[:, 0], confusion[:, :, :1].sum(axis=1)).sum(axis=0)
    indices = np.searchsorted(
        cumulative_fractions, np.linspace(cumulative_fractions[0], cumulative_fractions[-1], MAX_CANDIDATES)
    )
    return np.union1d(indices, [best_index])


def _has_best_threshold(metric: Metric) -> bool:
    if isinstance(metric.statistic, ConfusionStatistic):
        return metric.statistic.has_best_threshold
    return metric.loss is not None and metric.loss.function is zero_one_loss


def _get_weights(context: EvaluationContext, seed: int) -> Array:
    check_integer(seed, "seed", min_value=0)
    if context.target.n_classes != 2:
        actual = f"{context.target.n_classes} classes" if context.target.n_classes else context.task.name
        raise InputError(f"tune_threshold applies to classification with two classes, got {actual}.")
    return get_estimation_weights(context, ANALYSIS, is_selection=True)


@cache_in_context
def tune_threshold(context: EvaluationContext, name: str | None, seed: int) -> TunedThreshold:
    weights = _get_weights(context, seed)
    metric = context.task.find_metric(context, name, ANALYSIS, _has_best_threshold, accepts_statistic=True)
    aggregator = metric.make_aggregator(context, weights)
    objective: Objective = CostObjective(1.0, 1.0)
    if isinstance(metric.statistic, ConfusionStatistic):
        objective = StatisticObjective(metric.statistic)
    threshold, reported, corrected = _select_threshold(context, objective, aggregator.case_weights, seed)
    corrected = min(corrected, metric.get_loss_range(context)[1])
    return TunedThreshold(metric.name, threshold, aggregator.get_value(reported), aggregator.get_value(corrected))


@cache_in_context
def tune_cost_threshold(
    context: EvaluationContext, false_positive_cost: float, false_negative_cost: float, seed: int
) -> TunedThreshold:
    for name, cost in (("false_positive_cost", false_positive_cost), ("false_negative_cost", false_negative_cost)):
        if not isinstance(cost, Real) or not 0 < cost < math.inf:
            raise InputError(f"{name} must be a positive number, got {cost!r}.")
    scale = float(max(false_positive_cost, false_negative_cost))
    objective = CostObjective(false_positive_cost / scale, false_negative_cost / scale)
    threshold, reported, corrected = _select_threshold(context, objective, _get_weights(context, seed), seed)
    return TunedThreshold("cost", threshold, reported * scale, min(corrected, 1.0) * scale)
