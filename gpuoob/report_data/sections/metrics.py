"""Every metric, and the estimate on new cases."""

from collections.abc import Iterator
from typing import Any

from ...analysis.baseline import compute_baseline_metrics
from ...analysis.interval import Interval
from ...engine.context import EvaluationContext
from ...engine.metric import compute_metric
from ...engine.task import Task
from ...report.data import ColumnStyle, Section, Table
from ...report.formatting import format_number
from ..messages import describe_interval

ORDER = 10
TASK = Task


def build_sections(context: EvaluationContext, interval: Interval | None) -> Iterator[Section]:
    values = {"OOB": {name: compute_metric(context, name) for name in context.task.metrics}}
    if baseline_metrics := compute_baseline_metrics(context):
        values["Baseline"] = baseline_metrics
    number_columns = [(heading, ColumnStyle.NUMBER) for heading in values]
    rows = [
        (name, *(format_number(column[name]) for column in values.values()), metric.description)
        for name, metric in context.task.metrics.items()
    ]
    tables = [Table([("Metric", ColumnStyle.KEY), *number_columns, ("Description", ColumnStyle.REMARK)], rows)]
    if interval is None:
        yield Section("Metrics", tables=tables)
        return
    estimate = f"{interval.metric} on new cases: {format_number(interval.estimate)}, {describe_interval(interval)}."
    note = "The interval is calibrated by simulation, not proved."
    yield Section("Metrics", tables=tables, paragraphs=[estimate], note=note)


def get_json_fields(context: EvaluationContext) -> dict[str, Any]:
    return {"baseline_metrics": compute_baseline_metrics(context)}
