"""Metrics and intervals by subgroup. Each subgroup is evaluated on its own cases, which one sort finds."""

import math
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ..backends import CPU
from ..core.sums import OOBSums
from ..core.types import Array, ArrayLike
from ..engine.context import EvaluationContext
from ..engine.metric import Metric, compute_metric, compute_metric_losses, count_clusters, is_metric_defined
from ..engine.subset import select_cases, transfer_cases
from ..errors import InputError
from ..utils.checks import check_level
from ..validation.subgroups import encode_subgroups
from .bias import can_correct_metric, compute_corrected_losses, correct_statistic_losses
from .interval import MIN_CLUSTERS, compute_loss_interval
from .reweighting import CoverageError, reweight_covered_cases
from .validity import find_invalid_estimate, get_estimation_weights

ANALYSIS = "An interval by subgroup"
INTERVAL_FIELDS = ("estimate", "low", "high")
# Each subgroup takes hundreds of small array operations, so below this mean size the host finishes first.
MIN_BACKEND_CASES = 100_000


class SubgroupMetrics(NamedTuple):
    """Host arrays with a row per subgroup, and NaN where a value is undefined."""

    labels: ArrayLike  # a pandas Index
    counts: dict[str, Array]
    metrics: dict[str, Array]
    intervals: dict[str, Array]  # by metric, with a column for each of `INTERVAL_FIELDS`
    level: float


class _Subset(NamedTuple):
    rows: Array
    context: EvaluationContext


def _split_cases(context: EvaluationContext, indices: Array, n_subgroups: int) -> list[_Subset]:
    order = np.argsort(indices.astype(np.min_scalar_type(n_subgroups)), kind="stable")  # a radix sort
    all_rows = map(context.backend.asarray, np.split(order, np.bincount(indices).cumsum()[:-1]))
    return [_Subset(rows, select_cases(context, rows)) for rows in all_rows]


def _select_interval_metrics(context: EvaluationContext, names: str | Iterable[str] | None) -> list[Metric]:
    if names is None:
        return [context.task.metrics[context.task.primary_metric]]
    metrics = [
        context.task.find_metric(context, name, ANALYSIS, must_be_defined=False, accepts_statistic=True)
        for name in (names if isinstance(names, Iterable) and not isinstance(names, str) else [names])
    ]
    if metrics:
        get_estimation_weights(context, ANALYSIS)
    if not all(can_correct_metric(context, metric) for metric in metrics):
        context.require_source(ANALYSIS)
    return metrics


def _get_subset_weights(subset: _Subset, estimation_weights: Array) -> Array | None:
    """Return the subset's estimation weights, or None if its covered cases are too few or do not represent it."""
    weights = estimation_weights[subset.rows]
    if count_clusters(subset.context, weights) >= MIN_CLUSTERS:
        with suppress(CoverageError):
            return reweight_covered_cases(subset.context, weights, subset.context.oob_sums.counts > 0)
    return None


def _compute_intervals(context: EvaluationContext, subsets: list[_Subset], metric: Metric, level: float) -> Array:
    intervals = np.full((len(subsets), len(INTERVAL_FIELDS)), np.nan)
    if find_invalid_estimate(context) or not can_correct_metric(context, metric):
        return intervals
    backend = subsets[0].context.backend
    estimation_weights = backend.asarray(get_estimation_weights(context, ANALYSIS))
    eligible = [
        (index, subset, weights)
        for index, subset in enumerate(subsets)
        if (weights := _get_subset_weights(subset, estimation_weights)) is not None
        and is_metric_defined(subset.context, metric)
    ]
    if not eligible:
        return intervals

    def linearize_subsets(oob_sums: OOBSums) -> Array:
        sums = backend.asarray(oob_sums.sums)
        counts = backend.asarray(oob_sums.counts)
        losses = backend.xp.zeros((len(counts), 1))
        for _, (rows, subset_context), weights in eligible:
            losses[rows] = compute_metric_losses(subset_context, metric, weights, OOBSums(sums[rows], counts[rows]))
        return context.backend.asarray(losses)

    if metric.loss is None:
        losses = backend.asarray(correct_statistic_losses(context, linearize_subsets))
    else:
        losses = backend.asarray(compute_corrected_losses(context, metric.loss))
    for index, subset, weights in eligible:
        with suppress(InputError):  # the metric is undefined under these weights
            interval = compute_loss_interval(subset.context, metric, level, weights, losses[subset.rows])
            intervals[index] = [getattr(interval, field) for field in INTERVAL_FIELDS]
    return intervals


def compute_subgroup_metrics(
    context: EvaluationContext, labels: ArrayLike, intervals: str | Iterable[str] | None = None, level: float = 0.9
) -> SubgroupMetrics:
    """See `Evaluation.compute_subgroup_metrics`."""
    check_level(level)
    interval_metrics = _select_interval_metrics(context, intervals)
    n_cases = context.target.n_cases
    subgroups = encode_subgroups(labels, n_cases, context.case_index)
    n_subgroups = len(subgroups.labels)
    backend = context.backend if n_cases >= MIN_BACKEND_CASES * n_subgroups else CPU
    with backend.device_context():
        subsets = _split_cases(transfer_cases(context, backend), subgroups.indices, n_subgroups)
        contexts = [subset.context for subset in subsets]
        counts = {
            "n_cases": np.array([each.target.n_cases for each in contexts]),
            "n_covered": np.array([each.summary.n_covered for each in contexts]),
        }
        if context.target.groups is not None:
            counts["n_groups"] = np.array([each.target.n_groups for each in contexts])
        metrics = {
            name: np.array([compute_metric(each, name) if each.summary.weight_sum else math.nan for each in contexts])
            for name, metric in context.task.metrics.items()
            if metric.loss or metric.statistic  # any other needs more than the OOB predictions
        }
        bounds = {metric.name: _compute_intervals(context, subsets, metric, level) for metric in interval_metrics}
    return SubgroupMetrics(subgroups.labels, counts, metrics, bounds, level)
