"""The cases whose y is most likely wrong."""

from collections.abc import Iterator
from typing import Any

from ...analysis.cases import find_suspect_cases, select_case_columns
from ...analysis.interval import Interval
from ...engine.context import EvaluationContext, cache_in_context
from ...engine.task import Task
from ...report.data import ColumnStyle, Section, Table
from ...report.formatting import format_number

ORDER = 45
TASK = Task
LABEL_COLUMNS = ("y", "label")
NUMBER_COLUMNS = ("prediction", "margin", "data_value", "oob_trees")


@cache_in_context
def list_suspect_cases(context: EvaluationContext) -> list[dict[str, Any]] | None:
    """Return a record per case, lowest data value first, or None if the evaluation has no data values."""
    if not context.task.predicts_y:
        return None
    columns = select_case_columns(context, LABEL_COLUMNS + NUMBER_COLUMNS)
    if "data_value" not in columns:
        return None
    rows = find_suspect_cases(context, columns)
    fields = {"case": rows} if context.case_index is None else {"case": rows, "id": context.case_index[rows]}
    fields |= {name: column[rows] for name, column in columns.items()}
    records = zip(*(column.tolist() for column in fields.values()), strict=True)
    return [dict(zip(fields, record, strict=True)) for record in records]


def build_sections(context: EvaluationContext, interval: Interval | None) -> Iterator[Section]:
    records = list_suspect_cases(context)
    if not records:
        return
    has_votes = "margin" in records[0]
    text_columns = {"case", "id", *(LABEL_COLUMNS if has_votes else ())}
    columns = [(name, ColumnStyle.LABEL if name in text_columns else ColumnStyle.NUMBER) for name in records[0]]
    rows = [
        [str(value) if name in text_columns else format_number(value) for name, value in record.items()]
        for record in records
    ]
    definition = "the fraction of correct votes among" if has_votes else "minus the mean squared error of"
    selection = "Each class's lowest values" if context.target.n_classes else "The lowest values"
    note = (
        f"data_value is {definition} the case's OOB trees. {selection} are listed, with case counted from 0. "
        "A low value may also mean a difficult case: check y at its source before changing it."
    )
    yield Section("Possibly mislabeled cases", tables=[Table(columns, rows)], note=note)
