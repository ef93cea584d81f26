"""The metrics of a constant predictor, and whether the model is significantly better than it."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..core.finding import Finding
from ..core.sums import OOBSums
from ..core.types import Array
from ..engine.context import EvaluationContext, cache_in_context
from ..engine.metric import compute_metric, compute_metric_losses, count_clusters, is_metric_defined, sum_by_cluster
from .interval import MIN_CLUSTERS
from .margins import get_t_quantile
from .validity import find_invalid_estimate, get_estimation_weights

ALPHA = 0.05  # of the one-sided paired test
# Bounds on its quantile for at least `MIN_CLUSTERS` clusters, so that only a close decision imports SciPy.
MIN_QUANTILE = 1.64
MAX_QUANTILE = 2.14


def _build_baseline_context(context: EvaluationContext, case_weights: Array) -> EvaluationContext | None:
    """Return the evaluation of the constant that fits the weighted cases, or None if the task has none."""
    prediction = context.task.fit_constant_prediction(context, case_weights)
    if prediction is None:
        return None
    counts = (context.oob_sums.counts > 0).astype(np.int32)
    # At another threshold the constant could predict the smaller class, which would be too easy to beat.
    options = replace(context.options, decision_rule=replace(context.options.decision_rule, threshold=0.5))
    return context.derive(options=options, oob_sums=OOBSums(counts[:, None] * prediction, counts))


@cache_in_context
def compute_baseline_metrics(context: EvaluationContext) -> dict[str, float]:
    """Return every metric of the constant predictor; none if the task has no such predictor."""
    baseline = _build_baseline_context(context, context.get_case_weights())
    if baseline is None:
        return {}
    values = {
        name: metric.compute_baseline(context) if metric.compute_baseline else compute_metric(baseline, name)
        for name, metric in context.task.metrics.items()
    }
    # A score such as r2 is exactly 0 for this predictor, apart from rounding error.
    return {
        name: 0.0 if context.task.metrics[name].higher_is_better and abs(value) < 1e-12 else value
        for name, value in values.items()
    }


def detect_no_improvement(context: EvaluationContext) -> Iterator[Finding]:
    metric = context.task.metrics[context.task.primary_metric]
    if find_invalid_estimate(context) or not is_metric_defined(context, metric):
        return
    weights = get_estimation_weights(context, "The comparison with the baseline")
    n_clusters = count_clusters(context, weights)
    if n_clusters < MIN_CLUSTERS or (baseline := _build_baseline_context(context, weights)) is None:
        return
    aggregator = metric.make_aggregator(context, weights)
    losses = compute_metric_losses(context, metric, weights)
    baseline_losses = compute_metric_losses(baseline, metric, weights)
    improvement = aggregator.compute_mean(baseline_losses - losses)
    deviations = aggregator.case_weights * (aggregator.linearize(baseline_losses - losses) - improvement)
    standard_error = math.sqrt(float((sum_by_cluster(context, deviations) ** 2).sum()) * n_clusters / (n_clusters - 1))
    if improvement > MIN_QUANTILE * standard_error and (
        improvement > MAX_QUANTILE * standard_error
        or improvement > get_t_quantile(1 - ALPHA, n_clusters - 1) * standard_error
    ):
        return
    value, baseline_value = (aggregator.get_value(aggregator.compute_mean(each)) for each in (losses, baseline_losses))
    yield Finding(
        "no_better_than_baseline",
        f"The OOB {metric.name} of {value:.4g} is not significantly better than a constant predictor's "
        f"{baseline_value:.4g} (paired test at {ALPHA:.0%}). Check the features and the other metrics: with a rare "
        "class or few trees, the model may still order the cases well.",
    )
