"""Candidates ranked on the cases that all of them cover: `summarize_candidate` each, then `rank_summaries`."""

import copy
import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..backends import CPU
from ..backends.portable.keys import sum_by_key
from ..core.types import Array
from ..engine.context import EvaluationContext
from ..engine.metric import LossAggregator, Metric, compute_metric_losses, count_clusters, sum_by_cluster
from ..errors import InputError
from ..utils.checks import check_integer
from ..validation.target import find_target_difference
from .bias import can_correct_metric, compute_corrected_metric_losses
from .interval import MIN_CLUSTERS
from .margins import get_t_quantile
from .selection import BatchLosses, assign_batches, estimate_held_out_loss
from .validity import check_valid_estimate, get_estimation_weights

ALPHA = 0.05  # bounds the probability of declaring the truly best candidate worse than the selected one


@dataclass(frozen=True)
class Candidate:
    """One row of a comparison."""

    name: Hashable
    value: float  # the metric on the shared cases
    difference: float  # from the best candidate's
    se: float  # of the paired difference
    distinguishable: bool


@dataclass(frozen=True)
class Ranking:
    metric: str
    metric_description: str  # tasks describe the same metric name differently
    table: tuple[Candidate, ...]  # best first
    corrected: float
    n_cases: int
    n_shared: int
    has_ensemble_correction: bool  # `corrected` includes the finite-ensemble correction


class CandidateSummary(NamedTuple):
    """What ranking needs of a candidate: a few values per case, and no reference to its model or its trees."""

    context: EvaluationContext  # without a source
    metric_name: str
    bias: Array | None  # (n_cases, n_outputs) finite-ensemble bias of the losses, if it can be estimated


def _describe_analysis(candidate_name: Hashable) -> str:
    return f"compare, for candidate {candidate_name!r},"


def _find_metric(context: EvaluationContext, candidate_name: Hashable, metric_name: str | None) -> Metric:
    check_valid_estimate(context, _describe_analysis(candidate_name))
    try:
        return context.task.find_metric(context, metric_name, "compare", accepts_statistic=True)
    except InputError as error:
        raise InputError(f"For candidate {candidate_name!r}: {error}") from None


def summarize_candidate(
    context: EvaluationContext, candidate_name: Hashable, metric_name: str | None, *, estimate_bias: bool = True
) -> CandidateSummary:
    """Raise InputError if the candidate has no valid estimate of the metric."""
    bias = None
    with context.backend.device_context():
        metric = _find_metric(context, candidate_name, metric_name)
        if estimate_bias and can_correct_metric(context, metric):
            weights = get_estimation_weights(context, _describe_analysis(candidate_name), is_selection=True)
            corrected = compute_corrected_metric_losses(context, metric, weights, keep_half_samples=False)
            bias = compute_metric_losses(context, metric, weights) - corrected
    detached = copy.copy(context)
    detached.source = None
    detached.model_input = None
    return CandidateSummary(detached, metric.name, bias)


def _check_same_target(contexts: Mapping[Hashable, EvaluationContext]) -> None:
    (first_name, first), *others = contexts.items()
    for name, context in others:
        if parameter := find_target_difference(first.target, context.target):
            raise InputError(
                f"{name!r} and {first_name!r} differ in {parameter}. Candidates must be scored on the same cases."
            )


def rank_candidates(contexts: Mapping[Hashable, EvaluationContext], metric_name: str | None, seed: int) -> Ranking:
    check_integer(seed, "seed", min_value=0)
    _check_same_target(contexts)
    first_name, first = next(iter(contexts.items()))
    metric = _find_metric(first, first_name, metric_name)
    estimate_bias = all(can_correct_metric(context, metric) for context in contexts.values())
    summaries = {
        name: summarize_candidate(context, name, metric.name, estimate_bias=estimate_bias)
        for name, context in contexts.items()
    }
    return rank_summaries(summaries, seed)


def _get_shared_weights(contexts: list[EvaluationContext]) -> Array:
    first = contexts[0]
    is_shared = first.oob_sums.counts > 0
    for context in contexts[1:]:
        if context.summary.n_covered < context.target.n_cases:
            with context.backend.device_context():
                is_covered = context.oob_sums.counts > 0
            is_shared &= first.backend.asarray(is_covered)
    n_clusters = count_clusters(first, first.get_case_weights() * is_shared)
    if n_clusters < MIN_CLUSTERS:
        suffix = "" if first.target.weights is None else " Those with a sample_weight of zero do not count."
        raise InputError(
            f"compare needs {MIN_CLUSTERS} cases or groups that all candidates cover, got {n_clusters}.{suffix}"
        )
    return get_estimation_weights(
        first, "compare, on the cases that all candidates cover,", is_shared, is_selection=True
    )


def _linearize_candidate(
    summary: CandidateSummary, first: EvaluationContext, aggregator: LossAggregator, weights: Array, with_bias: bool
) -> list[Array]:
    """Return one loss per case on the first candidate's backend, then the corrected one if `with_bias`."""
    context = summary.context
    with context.backend.device_context():
        candidate_weights = context.backend.asarray(weights)
        variants = [compute_metric_losses(context, aggregator.metric, candidate_weights)]
        if with_bias:
            variants.append(variants[0] - summary.bias)
        if context.target.n_outputs > 1:  # the weights of the outputs may depend on the predictions
            candidate_aggregator = aggregator.metric.make_aggregator(context, candidate_weights)
            variants = [candidate_aggregator.linearize(losses) for losses in variants]
    variants = [first.backend.asarray(losses) for losses in variants]
    return variants if context.target.n_outputs > 1 else [aggregator.linearize(losses) for losses in variants]


def rank_summaries(summaries: Mapping[Hashable, CandidateSummary], seed: int) -> Ranking:
    """Rank summaries of one metric, with the same y, weights and groups. Call it in the first's device context."""
    first, metric_name, _ = next(iter(summaries.values()))
    backend = first.backend
    metric = first.task.metrics[metric_name]
    shared_weights = _get_shared_weights([summary.context for summary in summaries.values()])
    has_ensemble_correction = all(summary.bias is not None for summary in summaries.values())
    aggregator = metric.make_aggregator(first, shared_weights)
    # With a largest weight of 1, equal weights keep counts of errors, and so ties, exact.
    case_weights = aggregator.case_weights / aggregator.case_weights.max()
    weights = sum_by_cluster(first, case_weights)
    batches, n_batches = assign_batches(first, seed)
    losses = backend.xp.empty((len(summaries), len(weights)))
    batch_sums = backend.xp.empty((1 + has_ensemble_correction, len(summaries), n_batches))
    for index, summary in enumerate(summaries.values()):
        variants = _linearize_candidate(summary, first, aggregator, shared_weights, has_ensemble_correction)
        weighted_variants = [case_weights * case_losses for case_losses in variants]
        losses[index] = sum_by_cluster(first, weighted_variants[0])
        for matrix, weighted_losses in zip(batch_sums, weighted_variants, strict=True):
            matrix[index] = sum_by_key(backend, batches, weighted_losses, n_batches)
    mean_losses = CPU.asarray(losses.sum(axis=1)) / float(weights.sum())
    if np.isnan(mean_losses).any():
        name = list(summaries)[np.isnan(mean_losses).argmax()]
        raise InputError(f"For candidate {name!r}, {metric.name} is undefined on the cases that all candidates cover.")
    min_loss, max_loss = metric.get_loss_range(first)
    scale = 1.0 if max_loss < math.inf else float(mean_losses.max()) or 1.0
    batch_weights = sum_by_key(backend, batches, case_weights, n_batches)
    batch_losses = BatchLosses(batch_sums[0] / scale, batch_sums[-1] / scale, batch_weights)
    held_out_loss = estimate_held_out_loss(backend, batch_losses, seed) * scale
    return Ranking(
        metric=metric.name,
        metric_description=metric.description,
        table=_build_table(list(summaries), aggregator, losses, mean_losses, weights, int((weights > 0).sum())),
        corrected=aggregator.get_value(min(max(held_out_loss, min_loss), max_loss)),
        n_cases=len(shared_weights),
        n_shared=int((shared_weights > 0).sum()),
        has_ensemble_correction=has_ensemble_correction,
    )


def _build_table(
    names: list[Hashable],
    aggregator: LossAggregator,
    losses: Array,
    mean_losses: Array,
    weights: Array,
    n_clusters: int,
) -> tuple[Candidate, ...]:
    order = np.argsort(mean_losses, kind="stable").tolist()
    best_loss = float(mean_losses[order[0]])
    weight_sum = float(weights.sum())
    quantile = get_t_quantile(1 - ALPHA / max(len(names) - 1, 1), n_clusters - 1)
    table = []
    for index in order:
        mean_loss = float(mean_losses[index])
        residuals = losses[index] - losses[order[0]] - (mean_loss - best_loss) * weights
        standard_error = math.sqrt(float((residuals * residuals).sum()) * n_clusters / (n_clusters - 1)) / weight_sum
        candidate = Candidate(
            name=names[index],
            value=aggregator.get_value(mean_loss),
            difference=aggregator.get_value(mean_loss) - aggregator.get_value(best_loss),
            se=standard_error * aggregator.get_slope(mean_loss, best_loss),
            distinguishable=mean_loss - best_loss > quantile * standard_error,
        )
        table.append(candidate)
    return tuple(table)
