"""The primary metric against the number of trees."""

from collections.abc import Iterator
from functools import partial

from ...analysis.curves import compute_curve
from ...analysis.interval import Interval
from ...engine.context import EvaluationContext
from ...engine.task import Task
from ...report.data import Figure, Section
from ...report.figures.curve import draw_curve

ORDER = 30
TASK = Task


def make_curve_figure(context: EvaluationContext, metric_name: str | None = None) -> Figure:
    values = compute_curve(context, metric_name, True)
    labels = list(context.task.get_class_coverage(context))
    name = metric_name or context.task.primary_metric
    return Figure(partial(draw_curve, values=values, metric_name=name, line_names=labels))


def build_sections(context: EvaluationContext, interval: Interval | None) -> Iterator[Section]:
    name = context.task.primary_metric
    metric = context.task.metrics[name]
    if context.source is not None and metric.supports_curve:
        note = f"The {name} of the cases covered so far. If it is still improving, more trees would help."
        title = f"{'Score' if metric.higher_is_better else 'Error'} as trees are added"
        yield Section(title, figures=[make_curve_figure(context)], note=note)
