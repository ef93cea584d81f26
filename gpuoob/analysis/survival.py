"""The analyses that only survival has."""

import math
from numbers import Real
from typing import NamedTuple

import numpy as np

from ..backends import CPU
from ..core.types import Array, ArrayLike
from ..engine.context import EvaluationContext
from ..errors import InputError
from ..tasks.survival import Survival, curves
from ..tasks.survival.concordance import Concordance
from ..tasks.survival.times import estimate_kaplan_meier, get_time_order
from ..validation.rows import check_rows
from ..validation.survival import check_times

N_RISK_GROUPS = 4
N_PLOTTED_TIMES = 200


class SurvivalCurves(NamedTuple):
    """Step functions: a value holds from its time until the next event.

    Attributes
    ----------
    times : ndarray of shape (n_times,)
    values : array of shape (n_rows, n_times)
    """

    times: Array
    values: Array


def check_survival(context: EvaluationContext, analysis: str) -> None:
    if not isinstance(context.task, Survival):
        raise InputError(f"{analysis} applies to survival, but the task is {context.task.name}.")


def compute_curves(context: EvaluationContext, times: ArrayLike, rows: ArrayLike, is_survival: bool) -> SurvivalCurves:
    analysis = "compute_oob_survival" if is_survival else "compute_oob_cumulative_hazard"
    check_survival(context, analysis)
    source = curves.require_forest(context, analysis)
    backend = context.backend
    times = np.unique(CPU.asarray(get_time_order(context).times)) if times is None else check_times(times)
    if rows is not None:
        rows = backend.asarray(np.arange(source.n_cases)[check_rows(rows, source.n_cases)])
    n_rows = source.n_cases if rows is None else len(rows)
    if (n_bytes := 8 * n_rows * len(times)) > (free_bytes := backend.get_free_memory()):
        raise InputError(
            f"Curves of {n_rows:,} cases at {len(times):,} times take {n_bytes / 1e9:,.1f} GB, but "
            f"{free_bytes / 1e9:,.1f} GB are free. Pass fewer times or rows."
        )
    values = curves.compute_oob_curves(context, source, backend.asarray(times), rows, is_survival=is_survival)
    return SurvivalCurves(times, values)


def compute_brier_scores(context: EvaluationContext, times: ArrayLike) -> curves.BrierScores:
    check_survival(context, "compute_brier_scores")
    source = curves.require_forest(context, "compute_brier_scores")
    if times is None:
        return curves.BrierScores(*map(np.copy, curves.compute_default_brier_scores(context)))
    times = check_times(times)
    max_time = float(get_time_order(context).times[-1])
    if times[-1] >= max_time:
        raise InputError(f"times must be below {max_time:g}, after which no case is at risk, got {times[-1]:g}.")
    return curves.compute_brier_scores(context, source, times)


def compute_uno_c(context: EvaluationContext, max_time: float) -> float:
    check_survival(context, "compute_uno_c")
    if not isinstance(max_time, Real) or not 0 < float(max_time) <= math.inf:
        raise InputError(f"max_time must be a positive number, got {max_time!r}.")
    return Concordance(is_censoring_weighted=True, max_time=float(max_time)).compute_value(context)


def estimate_risk_group_survival(context: EvaluationContext) -> dict[int, SurvivalCurves]:
    """Return the host Kaplan-Meier curve of each quartile of OOB risk that has a case, up to its last time."""
    backend = context.backend
    xp = backend.xp
    weights = context.get_case_weights()
    risks = context.compute_means()[:, 0]
    sorted_risks = xp.sort(risks[weights > 0])
    edges = sorted_risks[(xp.arange(1, N_RISK_GROUPS) * len(sorted_risks) - 1) // N_RISK_GROUPS]
    quartiles = xp.searchsorted(edges, risks)
    group_curves = {}
    for quartile in range(N_RISK_GROUPS):
        group_weights = weights * (quartiles == quartile)
        group_times = context.target.y_true[:, 0][group_weights > 0]
        if len(group_times):
            times = np.linspace(0, float(group_times.max()), N_PLOTTED_TIMES)
            values = estimate_kaplan_meier(context, backend.asarray(times), group_weights, of_censoring=False)
            group_curves[quartile] = SurvivalCurves(times, CPU.asarray(values)[None])
    return group_curves
