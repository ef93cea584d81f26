"""The metrics of each output of a multilabel classifier."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ...analysis.interval import Interval
from ...engine.context import EvaluationContext
from ...report.data import ColumnStyle, Section, Table
from ...report.formatting import format_number
from ...tasks.multilabel import Multilabel, compute_label_metrics

ORDER = 60
TASK = Multilabel
MAX_LABELS = 20
HEADINGS = {"error_rate": "Error rate", "precision": "Precision", "recall": "Recall", "f1": "F1", "roc_auc": "ROC AUC"}


def build_sections(context: EvaluationContext, interval: Interval | None) -> Iterator[Section]:
    table = compute_label_metrics(context)
    names = context.target.output_names
    indices = np.sort(np.argsort(np.nan_to_num(table["f1"]), kind="stable")[:MAX_LABELS]).tolist()
    columns = [("Label", ColumnStyle.LABEL), *((heading, ColumnStyle.NUMBER) for heading in HEADINGS.values())]
    rows = [(names[index], *(format_number(table[name][index]) for name in HEADINGS)) for index in indices]
    note = "Each output as a classification of its own."
    if len(names) > len(rows):
        note += f" The {len(rows)} of {len(names):,} with the lowest F1."
    yield Section("Metrics by label", tables=[Table(columns, rows)], note=note)


def get_json_fields(context: EvaluationContext) -> dict[str, Any]:
    return {"label_metrics": {"names": context.target.output_names, **compute_label_metrics(context)}}
