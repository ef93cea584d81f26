"""The Monte Carlo variance of a metric across seeds, and the number of trees that reduces it to a tolerance.

Disjoint halves of the trees are independent forests, so their difference measures the variance at half the size with
no bias. Resampling trees with replacement overstates it, by a term that does not shrink with more cases.
"""

import math
from bisect import bisect_left
from collections.abc import Callable
from functools import cache, partial
from numbers import Real

import numpy as np

from ..backends import Backend
from ..backends.portable.cases import compute_case_losses
from ..backends.portable.subforests import sum_split_deviations
from ..core.sums import OOBSums
from ..core.types import Array, Scalar
from ..engine.context import EvaluationContext, cache_in_context
from ..engine.metric import LossAggregator, compute_losses
from ..errors import InputError
from .subforests import map_subforests

MIN_TREES = 16
TREE_BLOCK_COUNTS = (16, 20, 24, 32, 44, 48)  # each is a power of 2, or a multiple of 4 that follows a prime
MAX_UNUSED_FRACTION = 0.25  # of the trees
N_QUARTER_SPLITS = 4
MAX_SECOND_ORDER_FRACTION = 0.6


def _count_tree_blocks(n_trees: int) -> int:
    """Return the largest number of equal blocks that leaves few trees unused."""
    return max(count for count in TREE_BLOCK_COUNTS if n_trees % count <= MAX_UNUSED_FRACTION * n_trees)


def _make_hadamard_rows(size: int) -> Array:
    """Return the `size - 1` balanced rows of a Hadamard matrix as Booleans, by Sylvester's or Paley's construction."""
    indices = np.arange(size)
    if size.bit_count() == 1:
        return np.bitwise_count(indices[1:, None] & indices) % 2 == 1
    prime = size - 1
    is_square = np.isin((indices[:prime] - indices[:prime, None]) % prime, indices[1:prime] ** 2 % prime)
    return np.column_stack([is_square, np.ones(prime, bool)])


@cache
def _make_subforest_masks(n_tree_blocks: int) -> Array:
    """Return the two parts of each of `n_tree_blocks - 1` half splits, then the four of every quarter split.

    The half splits are the rows of a Hadamard matrix. Being orthogonal, each adds a whole degree of freedom,
    which random splits do not (balanced repeated replication).
    """
    halves = _make_hadamard_rows(n_tree_blocks)
    quarters = 2 * halves[:N_QUARTER_SPLITS] + halves[-N_QUARTER_SPLITS:]
    masks = [*(halves[:, None] == np.arange(2)[:, None]), *(quarters[:, None] == np.arange(4)[:, None])]
    return np.vstack(masks)


def _sum_deviations(
    loss: Callable[..., Scalar],
    output_weights: Array,
    mean_loss: float,
    decision_threshold: float,
    backend: Backend,
    case_data: Array,
    oob_sums: OOBSums,
) -> list[Array]:
    """Return the totals of `sum_split_deviations` for the half splits and for the quarter splits."""
    losses = compute_case_losses(backend, oob_sums, case_data[:, :-1], loss, decision_threshold)
    weights = backend.xp.ascontiguousarray(case_data[:, -1])
    n_halves = len(losses) - 4 * N_QUARTER_SPLITS
    partial_sums = [
        sum_split_deviations(
            backend, losses[parts], oob_sums.counts[parts], weights, output_weights, mean_loss, n_parts
        )
        for parts, n_parts in ((slice(n_halves), 2), (slice(n_halves, None), 4))
    ]
    return backend.fetch_totals(*partial_sums)


def _fit_variance_model(
    context: EvaluationContext, aggregator: LossAggregator, mean_loss: float, n_trees: int
) -> Callable[[float], float]:
    """Return the mean loss's Monte Carlo variance, as a function of the number of trees."""
    loss = aggregator.metric.require_loss()
    n_tree_blocks = _count_tree_blocks(n_trees)
    # Parts of unequal size would also differ in their finite-ensemble bias, which does not shrink with more cases.
    n_used_trees = n_trees - n_trees % n_tree_blocks
    half_size = n_used_trees / 2
    case_data = context.backend.xp.concatenate([context.target.y_true, aggregator.case_weights[:, None]], axis=1)
    function = partial(_sum_deviations, loss.function, aggregator.output_weights, mean_loss, context.decision_threshold)
    masks = _make_subforest_masks(n_tree_blocks)
    chunks = map_subforests(context, "trees_needed", masks, case_data, function, n_used_trees)
    halves, quarters = (np.sum(totals, axis=0) for totals in zip(*chunks, strict=True))
    deviations, weights, _ = halves.T
    half_variance = np.nan_to_num(deviations / weights).var(axis=0, ddof=1).mean()
    case_half_variance = halves[..., -1].sum() / len(halves)
    case_quarter_variance = quarters[..., -1].sum() / (3 * N_QUARTER_SPLITS)
    if loss.is_binary:
        # Only cases near the boundary flip, and their number falls as 1/sqrt(trees). The covariance between cases
        # falls as 1/trees; it is measured far less precisely, so it counts only beyond its standard error.
        covariance = max(half_variance * (1 - math.sqrt(2 / n_tree_blocks)) - case_half_variance, 0)
        return lambda size: case_half_variance * math.sqrt(half_size / size) + covariance * half_size / size
    # A smooth loss has terms in 1/trees and 1/trees²; the increase from halves to quarters distinguishes them.
    second_order = 0.0
    if case_half_variance > 0:
        second_order = min(max(case_quarter_variance / case_half_variance / 2 - 1, 0), MAX_SECOND_ORDER_FRACTION)
    return lambda size: half_variance * half_size / size * (1 - second_order + second_order * half_size / size)


@cache_in_context
def estimate_trees_needed(context: EvaluationContext, tolerance: float, name: str | None) -> int:
    if not isinstance(tolerance, Real) or not 0 < tolerance < math.inf:
        raise InputError(f"tolerance must be a positive number, got {tolerance!r}.")
    metric = context.task.find_metric(context, name, "trees_needed")
    n_trees = context.require_source("trees_needed").n_trees
    if n_trees < MIN_TREES:
        raise InputError(f"trees_needed needs at least {MIN_TREES} trees to measure their variance, got {n_trees}.")
    aggregator = metric.make_aggregator(context)
    mean_loss = aggregator.compute_mean(compute_losses(context, metric.require_loss()))
    get_variance = _fit_variance_model(context, aggregator, mean_loss, n_trees)
    max_variance = (tolerance / aggregator.get_slope(mean_loss, mean_loss)) ** 2
    return 1 + bisect_left(range(1, 1 << 60), True, key=lambda size: get_variance(size) <= max_variance)
