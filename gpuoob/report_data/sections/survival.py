"""Survival by quartile of OOB risk, and the Brier score over time."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from ...analysis.interval import Interval
from ...analysis.survival import estimate_risk_group_survival
from ...engine.context import EvaluationContext
from ...report.data import Figure, Section
from ...report.figures.survival import draw_brier_scores, draw_survival
from ...tasks.survival import Survival
from ...tasks.survival.curves import compute_baseline_brier_scores, compute_default_brier_scores, has_integrated_brier

ORDER = 50
TASK = Survival
QUARTILE_NAMES = ("Lowest risk", "Second quartile", "Third quartile", "Highest risk")


def _count_events(context: EvaluationContext) -> int:
    return int(context.target.y_true[:, 1].sum())


def make_survival_figure(context: EvaluationContext) -> Figure:
    groups = estimate_risk_group_survival(context)
    curves = {QUARTILE_NAMES[quartile]: (times, values[0]) for quartile, (times, values) in groups.items()}
    return Figure(partial(draw_survival, curves=curves))


def build_sections(context: EvaluationContext, interval: Interval | None) -> Iterator[Section]:
    note = (
        "Kaplan-Meier curves of the covered cases, by quartile of OOB risk. "
        f"{_count_events(context):,} of {context.target.n_cases:,} cases have an event; the others are censored."
    )
    yield Section("Survival by risk", figures=[make_survival_figure(context)], note=note)
    if has_integrated_brier(context):
        scores = compute_default_brier_scores(context)._asdict()
        draw = partial(draw_brier_scores, **scores, baseline_scores=compute_baseline_brier_scores(context).scores)
        note = "Lower is better. The dotted line gives every case the same curve."
        yield Section("Brier score over time", figures=[Figure(draw)], note=note)


def get_json_fields(context: EvaluationContext) -> dict[str, Any]:
    brier_scores = compute_default_brier_scores(context)._asdict() if has_integrated_brier(context) else None
    return {"n_events": _count_events(context), "brier_scores": brier_scores}
