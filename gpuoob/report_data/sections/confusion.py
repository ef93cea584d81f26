"""The confusion matrix. With many classes, it is never formed densely."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from ...analysis.interval import Interval
from ...engine.context import EvaluationContext
from ...report.data import Figure, Section
from ...report.figures.confusion import draw_confusion
from ...tasks.classification import Classification, get_classes, list_confusion_entries
from ...utils.ranges import ceil_div

ORDER = 50
TASK = Classification
MAX_FIGURE_CELLS = 300  # per axis; beyond this, consecutive classes share a cell
MAX_DENSE_JSON_CLASSES = 1000


def make_confusion_figure(context: EvaluationContext) -> Figure:
    true_indices, predicted_indices, weights = list_confusion_entries(context)
    classes_per_cell = ceil_div(context.target.n_classes, MAX_FIGURE_CELLS)
    labels = get_classes(context.target)[::classes_per_cell].tolist()
    matrix = np.zeros((len(labels), len(labels)), weights.dtype)
    np.add.at(matrix, (true_indices // classes_per_cell, predicted_indices // classes_per_cell), weights)
    draw = partial(draw_confusion, matrix=matrix, labels=labels, classes_per_cell=classes_per_cell)
    return Figure(draw) if len(labels) <= 4 else Figure(draw, height_inches=3.8)


def build_sections(context: EvaluationContext, interval: Interval | None) -> Iterator[Section]:
    weighting = "" if context.target.weights is None else ", by weight"
    note = f"Covered cases{weighting}. Shading is the fraction of each true class."
    yield Section("Confusion matrix", figures=[make_confusion_figure(context)], note=note)


def get_json_fields(context: EvaluationContext) -> dict[str, Any]:
    if context.target.n_classes <= MAX_DENSE_JSON_CLASSES:
        return {"confusion": context.task.compute_confusion(context)}
    entries = zip(*(column.tolist() for column in list_confusion_entries(context)), strict=True)
    return {"confusion": None, "confusion_entries": list(entries)}
