"""The finite-ensemble correction: a case's loss under all the trees, estimated from its few OOB trees."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np

from ..backends import Backend
from ..backends.portable.cases import compute_case_losses
from ..core.sums import OOBSums
from ..core.types import Array
from ..engine.context import EvaluationContext, cache_in_context
from ..engine.metric import BiasCorrection, Loss, Metric, compute_losses, compute_metric_losses
from ..engine.reducers import concatenate_chunks
from ..utils.ranges import split_range
from .subforests import make_half_samples, map_subforests
from .tree_variance import sum_squared_deviations

ANALYSIS = "The finite-ensemble correction"
N_STATISTIC_BLOCKS = 4  # six half-samples, since a statistic may sort the cases of each


def can_correct_bias(context: EvaluationContext, loss: Loss) -> bool:
    has_variances = context.squared_deviations is not None and loss.bias_correction == BiasCorrection.VARIANCE
    return has_variances or context.source is not None


@cache_in_context
def compute_corrected_losses(context: EvaluationContext, loss: Loss) -> Array:
    """Return (n_cases, n_outputs) estimates of each case's loss had all the trees been OOB for it."""
    losses = compute_losses(context, loss)
    if loss.bias_correction == BiasCorrection.VARIANCE and not context.averages_scores:
        return losses - _estimate_variance_bias(context, loss)
    return losses - _estimate_half_sample_bias(context, loss, losses)


def can_correct_metric(context: EvaluationContext, metric: Metric) -> bool:
    return can_correct_bias(context, metric.loss) if metric.loss else context.source is not None


def compute_corrected_metric_losses(
    context: EvaluationContext, metric: Metric, case_weights: Array, *, keep_half_samples: bool = True
) -> Array:
    """Return `compute_metric_losses` with the finite-ensemble correction.

    With `keep_half_samples`, a statistic's half-samples are cached for later calls if they fit the memory limit.
    """
    if metric.loss is not None:
        return compute_corrected_losses(context, metric.loss)
    linearize = partial(compute_metric_losses, context, metric, case_weights)
    return correct_statistic_losses(context, linearize, keep_half_samples=keep_half_samples)


def correct_statistic_losses(
    context: EvaluationContext, linearize: Callable[[OOBSums], Array], *, keep_half_samples: bool = True
) -> Array:
    """Apply the half-sample correction to the (n_cases, 1) losses of `linearize`, which are NaN where undefined."""
    losses = linearize(context.oob_sums)
    increase = context.backend.xp.zeros(losses.shape)
    n_defined = context.backend.xp.zeros(losses.shape)
    for oob_sums in _get_half_samples(context) if keep_half_samples else _iter_half_samples(context):
        difference = linearize(oob_sums) - losses
        is_defined = difference == difference
        increase += context.backend.xp.where(is_defined, difference, 0)
        n_defined += is_defined
    return losses - increase * (get_inbag_fraction(context) / context.backend.xp.maximum(n_defined, 1))


def _estimate_variance_bias(context: EvaluationContext, loss: Loss) -> Array:
    """A mean of m trees adds s²/m to a squared loss, where the whole forest adds s²/B."""
    xp = context.backend.xp
    n_trees = context.n_trees or context.require_source(ANALYSIS).n_trees
    counts = context.oob_sums.counts[:, None].astype(np.float64)
    squared_deviations = loss.combine_squared_errors(sum_squared_deviations(context, ANALYSIS))
    degrees_of_freedom = xp.maximum(counts - 1, 0)
    pooled_variance = squared_deviations.sum(axis=0) / xp.maximum(degrees_of_freedom.sum(), 1)
    variances = xp.where(counts > 1, squared_deviations / degrees_of_freedom, pooled_variance)
    return xp.where(counts > 0, variances * (1 / counts - 1 / n_trees), 0)


def get_inbag_fraction(context: EvaluationContext) -> float:
    """Return the ratio of the bias of the OOB trees to the further bias that halving them adds."""
    return 1 - context.summary.n_oob / (context.summary.n_covered * (context.n_trees or 1))


def _split_clipped(backend: Backend, loss: Loss, losses: Array, counts: Array) -> Array:
    """Append an indicator of clipping to the last axis, and substitute the clipped losses."""
    if loss.clipping is None:
        return losses
    is_clipped = losses >= loss.clipping.value * (1 - 1e-12)
    substitutes = loss.clipping.get_substitute(counts)[..., None]
    return backend.xp.concatenate([backend.xp.where(is_clipped, substitutes, losses), is_clipped * 1.0], axis=-1)


def _average_subforest_losses(
    loss: Loss, decision_threshold: float, backend: Backend, y_true: Array, oob_sums: OOBSums
) -> Array:
    losses = compute_case_losses(backend, oob_sums, y_true, loss.function, decision_threshold)
    losses = _split_clipped(backend, loss, losses, oob_sums.counts)
    return losses.sum(axis=0) / backend.xp.maximum((oob_sums.counts > 0).sum(axis=0), 1)[:, None]


def _estimate_half_sample_bias(context: EvaluationContext, loss: Loss, losses: Array) -> Array:
    """The bias is about proportional to 1/trees, so its increase in half-samples shows its size."""
    backend = context.backend
    n_trees = context.require_source(ANALYSIS).n_trees
    average_losses = partial(_average_subforest_losses, loss, context.decision_threshold)
    chunks = map_subforests(context, ANALYSIS, make_half_samples(n_trees), context.target.y_true, average_losses)
    half_sample_losses = concatenate_chunks(backend, chunks)
    inbag_fraction = get_inbag_fraction(context)
    if loss.clipping is None:
        return inbag_fraction * (half_sample_losses - losses)
    n_outputs = losses.shape[1]
    parts = _split_clipped(backend, loss, losses, context.oob_sums.counts)
    unclipped = parts[:, :n_outputs] - inbag_fraction * (half_sample_losses - parts)[:, :n_outputs]
    oob_fractions = context.oob_sums.counts[:, None] / n_trees
    is_clipped = _extrapolate_power_law(parts[:, n_outputs:], half_sample_losses[:, n_outputs:], oob_fractions)
    clipping_penalty = loss.clipping.value - float(loss.clipping.get_substitute(np.asarray(n_trees)))
    return losses - unclipped - clipping_penalty * is_clipped


def _extrapolate_power_law(indicators: Array, half_sample_indicators: Array, oob_fractions: Array) -> Array:
    """Return per-case terms of the count of events with all the trees, if each doubling divides it by one ratio."""
    n_events = float(indicators.sum())
    if not n_events:
        return indicators
    ratio = n_events / float(half_sample_indicators.sum())
    n_doublings = -math.log2(float((indicators * oob_fractions).sum()) / n_events)
    # The terms are the count's derivatives, so that their variance includes the uncertainty of the ratio.
    return ratio**n_doublings * ((1 + n_doublings) * indicators - n_doublings * ratio * half_sample_indicators)


def _get_sums(backend: Backend, case_data: Array, oob_sums: OOBSums) -> OOBSums:
    return oob_sums


def _count_half_samples_per_pass(context: EvaluationContext) -> int:
    memory_bytes = context.require_source(ANALYSIS).resources.memory_bytes
    return max(memory_bytes // (2 * (context.oob_sums.sums.nbytes + context.oob_sums.counts.nbytes)), 1)


def _iter_half_samples(context: EvaluationContext) -> Iterator[OOBSums]:
    """Yield the sums of each half-sample. A case that has no OOB tree in it keeps the sums of all its trees."""
    backend = context.backend
    half_samples = make_half_samples(context.require_source(ANALYSIS).n_trees, N_STATISTIC_BLOCKS)
    for batch in split_range(len(half_samples), _count_half_samples_per_pass(context)):
        chunks = map_subforests(context, ANALYSIS, half_samples[batch], context.oob_sums.counts, _get_sums)
        for index in range(batch.stop - batch.start):
            sums = concatenate_chunks(backend, (chunk.sums[index] for chunk in chunks))
            counts = concatenate_chunks(backend, (chunk.counts[index] for chunk in chunks))
            yield OOBSums(
                backend.xp.where(counts[:, None] > 0, sums, context.oob_sums.sums),
                backend.xp.where(counts > 0, counts, context.oob_sums.counts),
            )


@cache_in_context
def _list_half_samples(context: EvaluationContext) -> list[OOBSums]:
    return list(_iter_half_samples(context))


def _get_half_samples(context: EvaluationContext) -> Iterable[OOBSums]:
    fits_memory = _count_half_samples_per_pass(context) >= math.comb(N_STATISTIC_BLOCKS, N_STATISTIC_BLOCKS // 2)
    return _list_half_samples(context) if fits_memory else _iter_half_samples(context)
