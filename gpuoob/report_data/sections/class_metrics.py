"""Each class's precision, recall and F1."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ...analysis.interval import Interval
from ...engine.context import EvaluationContext
from ...report.data import ColumnStyle, Section, Table
from ...report.formatting import format_number
from ...tasks.classification import CLASSIFICATION, Classification, get_classes

ORDER = 55
TASK = Classification
MAX_CLASSES = 10


def build_sections(context: EvaluationContext, interval: Interval | None) -> Iterator[Section]:
    table = CLASSIFICATION.compute_class_metrics(context)
    labels = get_classes(context.target).tolist()
    indices = np.sort(np.argsort(table["f1"], kind="stable")[:MAX_CLASSES]).tolist()
    columns = [("Class", ColumnStyle.LABEL), *((name.capitalize(), ColumnStyle.NUMBER) for name in table)]
    rows = [(str(labels[index]), *(format_number(column[index]) for column in table.values())) for index in indices]
    note = "Each class against the rest. Support is the weight of its covered cases."
    if len(labels) > len(rows):
        note += f" The {len(rows)} of {len(labels):,} classes with the lowest F1."
    yield Section("Metrics by class", tables=[Table(columns, rows)], note=note)


def get_json_fields(context: EvaluationContext) -> dict[str, Any]:
    return {"class_metrics": CLASSIFICATION.compute_class_metrics(context)}
