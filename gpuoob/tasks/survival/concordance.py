"""Harrell's and Uno's concordance. A pair has the product of its cases' weights."""

import math
from dataclasses import dataclass

from ...backends import CPU, Backend
from ...backends.portable.concordance import sum_concordant_pairs, sum_partner_weights
from ...core.sums import OOBSums
from ...core.types import Array
from ...engine.context import EvaluationContext, cache_in_context
from ...engine.metric import Linearization, Statistic
from ...engine.reducers import concatenate_chunks
from .staged import iter_staged_risks
from .times import compute_censoring_weights, get_time_order


def score_sequences(backend: Backend, risks: Array, weights: Array, event_factors: Array, first_later: Array) -> Array:
    """Return the concordance of each row of (n_sequences, length) arrays in the order of time; NaN with no pair.

    `event_factors` multiply the weight of a case where it is the earlier of a pair. They and `first_later` may have
    one row for all.
    """
    event_weights = weights * event_factors
    concordant = sum_concordant_pairs(backend, risks, weights, first_later, event_weights > 0)
    total = (event_weights * sum_partner_weights(backend, weights, first_later)).sum(axis=1)
    return backend.xp.where(
        total > 0, backend.xp.clip((event_weights * concordant).sum(axis=1) / total, 0, 1), math.nan
    )


def get_ordered_risks(context: EvaluationContext, oob_sums: OOBSums) -> Array:
    """Return (1, n_cases) mean risks in the order of time, with zero where a case has no OOB tree."""
    risks = oob_sums.sums[:, 0] / context.backend.xp.maximum(oob_sums.counts, 1)
    return risks[get_time_order(context).rows][None]


@cache_in_context
def _get_uno_factors(context: EvaluationContext) -> Array:
    order = get_time_order(context)
    return order.events * compute_censoring_weights(context, order.times) ** 2


@dataclass(frozen=True)
class Concordance(Statistic):
    """The influence values treat the censoring distribution as known."""

    is_censoring_weighted: bool
    max_time: float = math.inf  # only earlier events count
    has_curve = True
    # Each case of a pair is in the bags that predict the other. Chosen by the simulation in bench/survival.py.
    standard_error_factor = 1.15

    def get_event_factors(self, context: EvaluationContext) -> Array:
        order = get_time_order(context)
        factors = _get_uno_factors(context) if self.is_censoring_weighted else order.events
        return (factors * (order.times < self.max_time))[None]

    def _order_weights(self, context: EvaluationContext, case_weights: Array | None) -> Array:
        """A largest weight of 1 keeps products of weights from overflowing, and equal weights exact."""
        case_weights = context.get_case_weights() if case_weights is None else case_weights
        return (case_weights / case_weights.max())[get_time_order(context).rows][None]

    def _sum_pair_weights(self, context: EvaluationContext, weights: Array) -> Array:
        """Return the weight of the pairs that each case is in, per unit of its own weight."""
        order = get_time_order(context)
        factors = self.get_event_factors(context)
        as_earlier = sum_partner_weights(context.backend, weights, order.first_later[None])
        as_later = sum_partner_weights(context.backend, (weights * factors)[:, ::-1], _reverse_partners(context))
        return factors * as_earlier + as_later[:, ::-1]

    def _restore_order(self, context: EvaluationContext, values: Array) -> Array:
        restored = context.backend.xp.empty(values.size)
        restored[get_time_order(context).rows] = values[0]
        return restored

    def is_defined(self, context: EvaluationContext) -> bool:
        weights = self._order_weights(context, None)
        return bool((weights * self._sum_pair_weights(context, weights)).any())

    def compute_value(self, context: EvaluationContext, case_weights: Array | None = None) -> float:
        risks = get_ordered_risks(context, context.oob_sums)
        weights = self._order_weights(context, case_weights)
        first_later = get_time_order(context).first_later[None]
        return float(score_sequences(context.backend, risks, weights, self.get_event_factors(context), first_later)[0])

    def linearize(self, context: EvaluationContext, oob_sums: OOBSums, case_weights: Array) -> Linearization:
        backend = context.backend
        weights = self._order_weights(context, case_weights)
        pair_weights = self._sum_pair_weights(context, weights)
        total = float((weights * pair_weights).sum()) / 2
        if not total > 0:
            return Linearization(math.nan, backend.xp.zeros(len(case_weights)))
        risks = get_ordered_risks(context, oob_sums)
        factors = self.get_event_factors(context)
        first_later = get_time_order(context).first_later[None]
        concordant = factors * sum_concordant_pairs(backend, risks, weights, first_later, factors > 0)
        value = min(max(float((weights * concordant).sum()) / total, 0.0), 1.0)
        reversed_inputs = (-risks[:, ::-1], (weights * factors)[:, ::-1], _reverse_partners(context))
        concordant += sum_concordant_pairs(backend, *reversed_inputs, backend.xp.ones(risks.shape, bool))[:, ::-1]
        influence = (concordant - value * pair_weights) / (total * case_weights.max())
        return Linearization(value, self._restore_order(context, influence))

    def compute_curve(self, context: EvaluationContext, analysis: str, is_cumulative: bool) -> Array:
        backend = context.backend
        weights = self._order_weights(context, None)
        factors = self.get_event_factors(context)
        first_later = get_time_order(context).first_later[None]
        values = []
        for risks in iter_staged_risks(context, analysis, is_cumulative):
            is_covered = risks == risks
            risks = backend.xp.where(is_covered, risks, 0.0)
            values.append(score_sequences(backend, risks, weights * is_covered, factors, first_later))
        return CPU.asarray(concatenate_chunks(backend, values))

    def compute_leverage(self, context: EvaluationContext, case_weights: Array) -> Array:
        weights = self._order_weights(context, case_weights)
        leverage = weights * self._sum_pair_weights(context, weights)
        return self._restore_order(context, leverage / leverage.sum())


def _reverse_partners(context: EvaluationContext) -> Array:
    """Return the index of each case's first earlier case, with the cases in the reverse order of time."""
    return (context.target.n_cases - get_time_order(context).first_tied)[None, ::-1]


HARRELL = Concordance(is_censoring_weighted=False)
UNO = Concordance(is_censoring_weighted=True)
