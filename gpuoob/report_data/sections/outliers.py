"""The cases that are farthest from their class by OOB proximity."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from ...analysis.interval import Interval
from ...analysis.proximities import OutlierScores, compute_outlier_scores
from ...core.types import Array
from ...engine.context import EvaluationContext
from ...engine.task import Task
from ...report.data import Figure, Section
from ...report.figures.outliers import draw_outliers
from ...report.figures.style import MAX_ROWS, get_rows_height
from ...sources.forest import ForestSource

ORDER = 75
TASK = Task
MAX_PAIRS = 10**10  # cases x cases x trees; with large leaves, the time is proportional to it
OUTLIER_NOTE = (
    "The cases that least often share an OOB leaf with the other cases, of their own class if they have one. Cases "
    "are counted from 0."
)


def list_top_outliers(outliers: OutlierScores) -> tuple[Array, list[str], Array]:
    """Return the indices, names and scores of the cases with the highest scores."""
    columns = outliers.get_columns()
    n_rows = min(MAX_ROWS, int(np.isfinite(columns["score"]).sum()))
    cases = columns["case"][:n_rows]
    names = [str(case) if outliers.labels is None else f"{case} ({outliers.labels[case]})" for case in cases]
    return cases, names, columns["score"][:n_rows]


def make_outliers_figure(context: EvaluationContext) -> Figure:
    _, names, scores = list_top_outliers(compute_outlier_scores(context))
    draw = partial(draw_outliers, names=names, scores=scores, n_cases=context.target.n_cases)
    return Figure(draw, get_rows_height(len(names)))


def build_sections(context: EvaluationContext, interval: Interval | None) -> Iterator[Section]:
    source = context.source
    if isinstance(source, ForestSource) and source.n_cases**2 * source.n_trees <= MAX_PAIRS:
        yield Section("Outliers", figures=[make_outliers_figure(context)], note=OUTLIER_NOTE)
