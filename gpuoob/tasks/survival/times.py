"""The cases in the order of time, and the Kaplan-Meier estimates over all of them."""

from typing import NamedTuple

import numpy as np

from ...backends import Backend
from ...core.types import Array
from ...engine.context import EvaluationContext, cache_in_context


class TimeOrder(NamedTuple):
    """The cases by ascending time, with events before censorings at one time. Each array is (n_cases,)."""

    rows: Array
    times: Array
    events: Array  # float64
    first_tied: Array  # the index of the first case with the same time and event indicator
    first_later: Array  # the index after the last such case


def sort_by_time(backend: Backend, y_true: Array) -> TimeOrder:
    xp = backend.xp
    # The bits of a non-negative float have its order, and the shift drops the sign bit.
    keys = (y_true[:, 0].copy().view(np.uint64) << np.uint64(1)) | (y_true[:, 1] == 0).astype(np.uint64)
    rows = xp.argsort(keys)
    keys = keys[rows]
    is_first = xp.concatenate([xp.ones(1, bool), keys[1:] != keys[:-1]])
    bounds = xp.concatenate([xp.flatnonzero(is_first), xp.full(1, len(keys), np.int64)])
    dense_ranks = xp.cumsum(is_first)
    return TimeOrder(rows, y_true[:, 0][rows], y_true[:, 1][rows], bounds[dense_ranks - 1], bounds[dense_ranks])


def list_event_times(backend: Backend, order: TimeOrder) -> Array:
    """Return the distinct times of events, ascending."""
    return order.times[(order.events > 0) & (order.first_tied == backend.xp.arange(len(order.rows)))]


@cache_in_context
def get_time_order(context: EvaluationContext) -> TimeOrder:
    return sort_by_time(context.backend, context.target.y_true)


def estimate_kaplan_meier(
    context: EvaluationContext, times: Array, weights: Array | None, *, of_censoring: bool
) -> Array:
    """Return the probability of no event, or of no censoring, up to and including each of `times`.

    At one time, events precede censorings.
    """
    xp = context.backend.xp
    order = get_time_order(context)
    weights = xp.ones(len(order.rows)) if weights is None else weights[order.rows]
    at_risk = xp.concatenate([xp.cumsum(weights[::-1], axis=0)[::-1], xp.zeros(1)])
    # The factors of tied cases telescope to the usual factor of their time.
    is_counted = ((order.events == 0) == of_censoring) & (weights > 0)
    factors = xp.where(is_counted, at_risk[1:] / at_risk[:-1], 1.0)
    return xp.concatenate([xp.ones(1), xp.cumprod(factors, axis=0)])[xp.searchsorted(order.times, times, side="right")]


def compute_censoring_weights(context: EvaluationContext, times: Array) -> Array:
    """Return the inverse probability of no censoring up to `times`, or zero where that probability is zero."""
    probabilities = estimate_kaplan_meier(context, times, context.target.weights, of_censoring=True)
    return context.backend.xp.where(probabilities > 0, 1 / probabilities, 0.0)
