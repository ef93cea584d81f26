"""The metrics by subgroup, as a section and as JSON fields."""

import math
from itertools import batched
from typing import Any

import numpy as np

from ..analysis.interval import MIN_CLUSTERS
from ..analysis.subgroups import INTERVAL_FIELDS, SubgroupMetrics
from ..core.types import Array
from ..report.data import ColumnStyle, Section, Table
from ..report.formatting import format_number

MAX_SUBGROUPS_SHOWN = 50
METRICS_PER_TABLE = 5


def _list_labels(subgroups: SubgroupMetrics) -> list[list[Any]]:
    """Return each subgroup's value in each column of the labels, with None where it is missing."""
    frame = subgroups.labels.set_names(range(subgroups.labels.nlevels)).to_frame(index=False)
    return frame.astype(object).where(frame.notna(), None).to_numpy().tolist()


def get_subgroup_fields(subgroups: SubgroupMetrics) -> dict[str, Any]:
    rows = [
        {
            "labels": labels,
            **{name: column[index] for name, column in subgroups.counts.items()},
            "metrics": {name: column[index] for name, column in subgroups.metrics.items()},
            "intervals": {
                name: None if math.isnan(matrix[index, 0]) else dict(zip(INTERVAL_FIELDS, matrix[index], strict=True))
                for name, matrix in subgroups.intervals.items()
            },
        }
        for index, labels in enumerate(_list_labels(subgroups))
    ]
    return {"subgroups": {"by": list(subgroups.labels.names), "level": subgroups.level, "table": rows}}


def _format_interval(estimate: float, low: float, high: float) -> str:
    if math.isnan(estimate):
        return "none"
    return f"{format_number(estimate)} ({format_number(low)} to {format_number(high)})"


def build_subgroup_section(subgroups: SubgroupMetrics) -> Section:
    sizes = subgroups.counts["n_cases"]
    shown = np.sort(np.argsort(-sizes, kind="stable")[:MAX_SUBGROUPS_SHOWN])
    all_labels = _list_labels(subgroups)
    labels = [", ".join("(missing)" if value is None else str(value) for value in all_labels[index]) for index in shown]
    heading = ", ".join(map(str, subgroups.labels.names))

    def make_table(columns: dict[str, list[str]]) -> Table:
        styles = [(heading, ColumnStyle.LABEL), *((name, ColumnStyle.NUMBER) for name in columns)]
        return Table(styles, list(zip(labels, *columns.values(), strict=True)))

    def format_metric(values: Array) -> list[str]:
        return list(map(format_number, values[shown].tolist()))

    summary = {name: [f"{count:,}" for count in counts[shown]] for name, counts in subgroups.counts.items()}
    intervals = {name: matrix for name, matrix in subgroups.intervals.items() if not np.isnan(matrix).all()}
    for name in intervals or list(subgroups.metrics)[:1]:
        summary[name] = format_metric(subgroups.metrics[name])
        if name in intervals:
            interval_heading = f"{name} on new cases ({100 * subgroups.level:g}% interval)"
            summary[interval_heading] = [_format_interval(*bounds) for bounds in intervals[name][shown].tolist()]
    other_metrics = [(name, format_metric(values)) for name, values in subgroups.metrics.items() if name not in summary]
    tables = [make_table(summary), *(make_table(dict(batch)) for batch in batched(other_metrics, METRICS_PER_TABLE))]
    sentences = ["The metrics describe each subgroup's covered cases."]
    if intervals:
        sentences.append(
            f"An interval needs {MIN_CLUSTERS} covered cases or groups. Each holds for its own subgroup, so among "
            "many subgroups some miss by chance."
        )
    if len(shown) < len(sizes):
        sentences.append(f"These are the {len(shown)} largest of {len(sizes):,} subgroups; JSON has them all.")
    return Section("Metrics by subgroup", tables=tables, note=" ".join(sentences))
