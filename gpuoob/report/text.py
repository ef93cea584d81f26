"""Reports for a terminal."""

import textwrap
from collections.abc import Mapping, Sequence

from .data import ColumnStyle, ComparisonData, Notice, ReportData, Section, Table, TableData
from .formatting import escape_control_characters, format_number

LINE_WIDTH = 100
HEADING_WIDTH = 20


def _render_paragraph(text: str, heading: str = "", indent: int = 0) -> str:
    return textwrap.fill(
        escape_control_characters(text),
        LINE_WIDTH,
        initial_indent=heading.ljust(indent),
        subsequent_indent=" " * indent,
    )


def _render_notices(notices: Sequence[Notice]) -> list[str]:
    return [_render_paragraph(f"{notice.code}: {notice.message}", "!", 2) for notice in notices]


def _render_table(table: Table) -> list[str]:
    headings = [heading for heading, _ in table.columns]
    rows = [list(map(escape_control_characters, row)) for row in [headings, *table.rows]]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    aligners = [str.rjust if style is ColumnStyle.NUMBER else str.ljust for _, style in table.columns]
    return [
        "  ".join(align(cell, width) for align, cell, width in zip(aligners, row, widths, strict=True)).rstrip()
        for row in rows
    ]


def _render_section(section: Section) -> list[str]:
    tables = (line for table in section.tables for line in [*_render_table(table), ""])
    return ["", section.title, "", *tables, _render_paragraph(section.note)]


def _format_metrics(metrics: Mapping[str, float]) -> str:
    return ", ".join(f"{name} {format_number(value)}" for name, value in metrics.items())


def render_evaluation(data: ReportData) -> str:
    metric_lists = {"Also": data.other_metrics, "Baseline (a constant predictor)": data.baseline_metrics}
    paragraphs = [
        ("1. OOB predictions", data.aggregation),
        ("2. Metric and rule", f"{data.primary_metric} {data.decision_rule}"),
        *(("", f"{label}: {_format_metrics(metrics)}.") for label, metrics in metric_lists.items() if metrics),
        ("3. Choices", data.choices),
        ("4. Conclusion", data.conclusion),
    ]
    return "\n".join(
        [
            f"{data.title}: {data.task_name}, {data.backend_name} backend",
            *(_render_paragraph(text, heading, HEADING_WIDTH) for heading, text in paragraphs),
            *(_render_notices(data.notices) or ["No findings."]),
            *(line for section in data.text_sections for line in _render_section(section)),
        ]
    )


def render_comparison(data: ComparisonData) -> str:
    lines = [_render_paragraph(data.scope), "", *_render_table(data.table), "", _render_paragraph(data.conclusion)]
    return "\n".join(lines + _render_notices(data.notices))


def render_table_report(data: TableData) -> str:
    lines = [_render_paragraph(data.description), "", *_render_table(data.table)]
    return "\n".join(lines + _render_notices(data.notices))
