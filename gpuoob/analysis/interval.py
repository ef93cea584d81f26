"""An interval for the fitted forest's metric on new cases."""

import math
from dataclasses import dataclass

from ..core.types import Array
from ..engine.context import EvaluationContext, cache_in_context
from ..engine.metric import (
    BiasCorrection,
    LossAggregator,
    Metric,
    compute_metric_losses,
    count_clusters,
    is_metric_defined,
    sum_by_cluster,
)
from ..errors import InputError
from ..utils.checks import check_level
from .bias import can_correct_metric, compute_corrected_metric_losses
from .margins import get_effective_count, get_hall_margins, get_t_quantile, get_unobserved_margin, get_wilson_margins
from .validity import find_invalid_estimate, get_estimation_weights

MIN_CLUSTERS = 5
# Cases share trees, so their losses are not independent. bench/calibrate.py chose this factor by simulation.
STANDARD_ERROR_INFLATION = 1.15
# The error of a half-sample correction, as a fraction of its size. It does not shrink with more cases.
EXTRAPOLATION_ERROR = 0.15
CLIPPED_EXTRAPOLATION_ERROR = 0.05  # most of that correction comes from a fitted power law


@dataclass(frozen=True)
class Interval:
    """An estimate of a metric on new cases, with bounds at a confidence level."""

    metric: str
    level: float
    estimate: float
    low: float
    high: float


def has_interval(context: EvaluationContext) -> bool:
    """Return whether the primary metric has an interval."""
    metric = context.task.metrics[context.task.primary_metric]
    return (
        can_correct_metric(context, metric)
        and is_metric_defined(context, metric)
        and count_clusters(context, context.get_case_weights()) >= MIN_CLUSTERS
        and find_invalid_estimate(context) is None
    )


@cache_in_context
def compute_interval(context: EvaluationContext, name: str | None, level: float) -> Interval:
    check_level(level)
    weights = get_estimation_weights(context, "interval")
    metric = context.task.find_metric(context, name, "interval", accepts_statistic=True)
    return compute_weighted_interval(context, metric, level, weights)


def compute_weighted_interval(
    context: EvaluationContext, metric: Metric, level: float, case_weights: Array
) -> Interval:
    """Return the interval for the population that `case_weights` describe.

    They are those of `get_estimation_weights`, which checks validity, set to zero outside any subset of the cases.
    Raise InputError if they leave fewer than `MIN_CLUSTERS` cases or groups, or the metric undefined.
    """
    if not can_correct_metric(context, metric):
        context.require_source("interval")
    n_clusters = count_clusters(context, case_weights)
    if n_clusters < MIN_CLUSTERS:
        noun = "cases" if context.target.groups is None else "groups"
        raise InputError(f"An interval needs at least {MIN_CLUSTERS} covered {noun}, got {n_clusters}.")
    losses = compute_corrected_metric_losses(context, metric, case_weights)
    return compute_loss_interval(context, metric, level, case_weights, losses)


def compute_loss_interval(
    context: EvaluationContext, metric: Metric, level: float, case_weights: Array, losses: Array
) -> Interval:
    """Return the interval from corrected `losses`. `case_weights` cover at least `MIN_CLUSTERS` cases or groups."""
    n_clusters = count_clusters(context, case_weights)
    aggregator = metric.make_aggregator(context, case_weights)
    mean_loss = aggregator.compute_mean(losses)
    if not math.isfinite(mean_loss):
        raise InputError(f"{metric.name} is undefined for these cases, so it has no interval.")
    influence = sum_by_cluster(context, aggregator.case_weights * (aggregator.linearize(losses) - mean_loss))
    extrapolation_error = 0.0
    if metric.loss is None or metric.loss.bias_correction == BiasCorrection.HALF_SAMPLE:
        correction = aggregator.compute_mean(compute_metric_losses(context, metric, case_weights)) - mean_loss
        is_clipped = metric.loss is not None and metric.loss.clipping is not None
        extrapolation_error = correction * (CLIPPED_EXTRAPOLATION_ERROR if is_clipped else EXTRAPOLATION_ERROR)
    min_loss, max_loss = metric.get_loss_range(context)
    mean_loss = min(max(mean_loss, min_loss), max_loss)
    below, above = _get_margins(
        context, aggregator, losses, mean_loss, influence, extrapolation_error, n_clusters, level
    )
    bounds = max(mean_loss - below, min_loss), min(mean_loss + above, max_loss)
    low, high = sorted(map(aggregator.get_value, bounds))
    return Interval(metric.name, level, aggregator.get_value(mean_loss), low, high)


def _get_margins(
    context: EvaluationContext,
    aggregator: LossAggregator,
    losses: Array,
    mean_loss: float,
    influence: Array,
    extrapolation_error: float,
    n_clusters: int,
    level: float,
) -> tuple[float, float]:
    """Return the distances from the mean loss to its lower and upper bounds."""
    statistic = aggregator.metric.statistic
    leverage = statistic.compute_leverage(context, aggregator.case_weights) if statistic else aggregator.case_weights
    cluster_leverage = sum_by_cluster(context, leverage)
    # Satterthwaite's degrees of freedom: n_clusters - 1 with equal weights, and few if a few clusters dominate.
    quantile = get_t_quantile((1 + level) / 2, max(get_effective_count(cluster_leverage) - 1, 2))
    squares = influence * influence
    sum_of_squares = float(squares.sum())
    sampling_error = STANDARD_ERROR_INFLATION * math.sqrt(sum_of_squares * n_clusters / (n_clusters - 1))
    standard_error = math.hypot(sampling_error, extrapolation_error)
    standard_error *= statistic.standard_error_factor if statistic else 1.0
    min_loss, max_loss = aggregator.metric.get_loss_range(context)
    if statistic or aggregator.metric.require_loss().is_binary:
        below, above = get_wilson_margins(mean_loss - min_loss, max_loss - mean_loss, standard_error, quantile)
    else:
        skewness = 0.0
        if sum_of_squares > 0:
            skewness = float((squares * (influence / math.sqrt(sum_of_squares))).sum()) / sum_of_squares
            skewness *= (sampling_error / standard_error) ** 3
        below, above = get_hall_margins(standard_error, skewness, quantile)
    max_unobserved = quantile**2 * float(cluster_leverage.max()) * (max_loss - min_loss)
    if max_loss == math.inf or max_unobserved <= min(below, above):
        return below, above
    case_losses = (
        mean_loss if statistic else context.backend.xp.clip(aggregator.combine_outputs(losses), min_loss, max_loss)
    )
    return (
        max(below, get_unobserved_margin(sum_by_cluster(context, leverage * (case_losses - min_loss)), quantile)),
        max(above, get_unobserved_margin(sum_by_cluster(context, leverage * (max_loss - case_losses)), quantile)),
    )
