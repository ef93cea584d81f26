"""Precision-recall and calibration curves."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from ...analysis.interval import Interval
from ...analysis.probabilities import compute_calibration, compute_precision_recall
from ...engine.context import EvaluationContext
from ...errors import InputError
from ...report.data import Figure, Section
from ...report.figures.probabilities import draw_calibration, draw_precision_recall
from ...report.figures.style import LINE_COLORS
from ...tasks.class_totals import sum_by_class
from ...tasks.classification import Classification, get_classes

ORDER = 65
TASK = Classification


def _select_classes(context: EvaluationContext) -> list[int]:
    """Return the second of two classes, or the largest of more. Each has a covered case with weight."""
    class_weights = sum_by_class(context)
    largest = np.argsort(-class_weights, kind="stable")[: len(LINE_COLORS)] if len(class_weights) > 2 else np.array([1])
    return sorted(index for index in largest.tolist() if class_weights[index] > 0)


def _make_figure(
    context: EvaluationContext, compute_curve: Callable[[EvaluationContext, int], object], draw: Callable[..., None]
) -> Figure:
    indices = _select_classes(context)
    if not indices:
        raise InputError(
            "This plot needs a covered case of the positive class, which is the second, but there is none."
        )
    curves = [compute_curve(context, index) for index in indices]
    return Figure(partial(draw, curves=curves, labels=get_classes(context.target)[indices].tolist()))


def make_precision_recall_figure(context: EvaluationContext) -> Figure:
    return _make_figure(context, compute_precision_recall, draw_precision_recall)


def make_calibration_figure(context: EvaluationContext) -> Figure:
    return _make_figure(context, compute_calibration, draw_calibration)


def build_sections(context: EvaluationContext, interval: Interval | None) -> Iterator[Section]:
    n_shown = len(_select_classes(context))
    if not n_shown:
        return
    n_classes = context.target.n_classes
    scope = f" The {n_shown} largest of {n_classes:,} classes." if n_classes > len(LINE_COLORS) else ""
    yield Section(
        "Precision and recall",
        figures=[make_precision_recall_figure(context)],
        note=f"Each class against the rest, at every threshold. A dotted line is a constant predictor's.{scope}",
    )
    yield Section(
        "Calibration",
        figures=[make_calibration_figure(context)],
        note=f"Calibrated probabilities lie on the diagonal. Larger markers hold more cases.{scope}",
    )
