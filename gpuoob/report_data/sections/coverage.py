"""The number of OOB trees per case."""

from collections.abc import Iterator
from functools import partial

from ...analysis.coverage import compute_coverage
from ...analysis.interval import Interval
from ...engine.context import EvaluationContext
from ...engine.task import Task
from ...errors import InputError
from ...report.data import Figure, Section
from ...report.figures.coverage import draw_coverage

ORDER = 40
TASK = Task


def make_coverage_figure(context: EvaluationContext) -> Figure:
    coverage = compute_coverage(context)
    if coverage.n_trees is None or coverage.oob_probability is None:
        raise InputError("The coverage plot needs the OOB trees per case, but these predictions came aggregated.")
    return Figure(
        partial(
            draw_coverage,
            histogram=coverage.histogram,
            n_trees=coverage.n_trees,
            oob_probability=coverage.oob_probability,
        )
    )


def build_sections(context: EvaluationContext, interval: Interval | None) -> Iterator[Section]:
    if context.n_trees is not None:
        note = (
            f"The line is the binomial distribution for an OOB probability of "
            f"{compute_coverage(context).oob_probability:.1%}. "
            "A wider spread means that some cases are left out more often than others."
        )
        yield Section("OOB trees per case", figures=[make_coverage_figure(context)], note=note)
