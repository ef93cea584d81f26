"""OOB survival and cumulative hazard curves, and the Brier score of the survival curves (Graf et al. 1999)."""

import math
from typing import NamedTuple

import numpy as np

from ...backends import CPU
from ...backends.portable.survival import add_steps, integrate_steps
from ...core.types import Array
from ...engine.context import EvaluationContext, cache_in_context
from ...engine.reducers import ChecksumReducer
from ...errors import InputError
from ...sources.forest import ForestSource
from ...utils.ranges import split_range
from .leaves import MEMORY_DIVISOR, estimate_batch
from .times import compute_censoring_weights, estimate_kaplan_meier, get_time_order

N_GRID_TIMES = 100
GRID_QUANTILES = (0.1, 0.9)  # of the observed times; later ones have few cases at risk, and large censoring weights
# A pass for the Brier score holds this many bytes of curves, or this many times if that is more.
PREFERRED_CURVE_BYTES = 1 << 28
MIN_TIMES_PER_PASS = 16
NEEDS_FOREST = "needs the leaves of a survival forest, but only its risks were given"


class BrierScores(NamedTuple):
    """The censoring-weighted Brier score at several times, on the host.

    Attributes
    ----------
    times, scores : ndarray of shape (n_times,)
    """

    times: Array
    scores: Array

    @property
    def integrated(self) -> float:
        """The mean over the range of `times`, by the trapezoid rule; NaN for a single time."""
        duration = self.times[-1] - self.times[0]
        return float(np.trapezoid(self.scores, self.times) / duration) if duration > 0 else math.nan


def require_forest(context: EvaluationContext, analysis: str) -> ForestSource:
    if not isinstance(context.source, ForestSource):
        raise InputError(f"{analysis} {NEEDS_FOREST}. Use evaluate_model.")
    return context.source


def compute_oob_curves(
    context: EvaluationContext, source: ForestSource, times: Array, rows: Array | None, *, is_survival: bool
) -> Array:
    """Return (n_rows, n_times) means over the OOB trees; NaN without one. `times` and `rows` are on the backend."""
    backend = context.backend
    order = get_time_order(context)
    counts = context.oob_sums.counts if rows is None else context.oob_sums.counts[rows]
    curves = backend.xp.zeros((len(counts), len(times)))
    if not len(counts):
        return curves
    all_rows = slice(0, source.n_cases)
    memory_bytes = source.resources.memory_bytes // MEMORY_DIVISOR
    checksum = ChecksumReducer(backend)
    for batch in source.iter_batches(memory_bytes):
        steps = estimate_batch(source, batch.trees, batch.inbag_counts, order, times, is_survival=is_survival)
        leaves = backend.apply_trees(source.features, batch.trees, all_rows, batch.inbag, batch.workspace)
        checksum.update(source.make_block(batch, all_rows, leaves, memory_bytes))
        add_steps(backend, steps, leaves if rows is None else leaves.take(rows, axis=1), curves)
    context.check_inputs_unchanged(checksum.finalize()[0], all_rows)
    integrate_steps(backend, curves, counts, is_survival=is_survival)
    return curves


@cache_in_context
def get_default_grid(context: EvaluationContext) -> Array:
    """Return evenly spaced host times; a single one if the quantiles are equal."""
    first, last = np.quantile(CPU.asarray(get_time_order(context).times), GRID_QUANTILES)
    return np.unique(np.linspace(first, last, N_GRID_TIMES))


def _score_curves(context: EvaluationContext, curves: Array, times: Array) -> Array:
    """Return (n_times,) scores of survival curves (n_cases, n_times), which may be a broadcast view."""
    backend = context.backend
    xp = backend.xp
    case_times, events = context.target.y_true.T
    weights = context.get_case_weights()
    weights = weights / weights.sum()
    event_weights = weights * events * compute_censoring_weights(context, xp.ascontiguousarray(case_times))
    past_totals, future_totals = xp.zeros((2, len(times)))
    for rows in split_range(len(curves), backend.tile_sizes.scratch_bytes // (8 * len(times))):
        is_future = case_times[rows, None] > times
        errors = xp.where(weights[rows, None] > 0, curves[rows] - is_future, 0.0)
        errors *= errors
        future_errors = errors * is_future
        future_totals += weights[rows] @ future_errors
        past_totals += event_weights[rows] @ (errors - future_errors)
    return CPU.asarray(past_totals + future_totals * compute_censoring_weights(context, times))


def compute_brier_scores(context: EvaluationContext, source: ForestSource, times: Array) -> BrierScores:
    """`times` are ascending, on the host."""
    bytes_per_time = 8 * source.n_cases
    max_bytes = min(max(PREFERRED_CURVE_BYTES, MIN_TIMES_PER_PASS * bytes_per_time), source.resources.memory_bytes // 2)
    scores = np.empty(len(times))
    for columns in split_range(len(times), max_bytes // bytes_per_time):
        part = context.backend.asarray(times[columns])
        scores[columns] = _score_curves(
            context, compute_oob_curves(context, source, part, None, is_survival=True), part
        )
    return BrierScores(times, scores)


def has_integrated_brier(context: EvaluationContext) -> bool:
    return isinstance(context.source, ForestSource) and len(get_default_grid(context)) > 1


def explain_undefined_brier(context: EvaluationContext) -> str:
    return "most times in y are equal" if isinstance(context.source, ForestSource) else f"it {NEEDS_FOREST}"


@cache_in_context
def compute_default_brier_scores(context: EvaluationContext) -> BrierScores:
    return compute_brier_scores(context, require_forest(context, "The Brier score"), get_default_grid(context))


@cache_in_context
def compute_baseline_brier_scores(context: EvaluationContext) -> BrierScores:
    """Score the Kaplan-Meier curve of all the cases as every case's prediction."""
    grid = get_default_grid(context)
    times = context.backend.asarray(grid)
    curve = estimate_kaplan_meier(context, times, context.target.weights, of_censoring=False)
    curves = context.backend.xp.broadcast_to(curve, (context.target.n_cases, len(grid)))
    return BrierScores(grid, _score_curves(context, curves, times))


def compute_integrated_brier(context: EvaluationContext) -> float:
    return compute_default_brier_scores(context).integrated if has_integrated_brier(context) else math.nan


def compute_baseline_integrated_brier(context: EvaluationContext) -> float:
    return compute_baseline_brier_scores(context).integrated if has_integrated_brier(context) else math.nan
