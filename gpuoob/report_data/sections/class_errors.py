"""The classes with the highest error rates."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ...analysis.coverage import compute_coverage
from ...analysis.interval import Interval
from ...engine.context import EvaluationContext
from ...report.data import ColumnStyle, Section, Table
from ...report.formatting import format_number
from ...tasks.classification import Classification, list_confusion_entries
from ...tasks.classification_metrics import compute_class_errors

ORDER = 60
TASK = Classification
MAX_CLASSES = 10
COLUMNS = (
    ("Class", ColumnStyle.LABEL),
    ("Covered", ColumnStyle.NUMBER),
    ("Error rate", ColumnStyle.NUMBER),
    ("Most confused with", ColumnStyle.LABEL),
)


def _find_most_confused_class(context: EvaluationContext, class_index: int) -> int | None:
    true_indices, predicted_indices, weights = list_confusion_entries(context)
    is_error = (true_indices == class_index) & (predicted_indices != class_index)
    return int(predicted_indices[is_error][weights[is_error].argmax()]) if is_error.any() else None


def build_sections(context: EvaluationContext, interval: Interval | None) -> Iterator[Section]:
    errors = compute_class_errors(context)
    by_class = compute_coverage(context).by_class
    labels = list(by_class)
    # A class that has cases but no error rate was never OOB, which is worse than any rate.
    sort_keys = np.where(np.isnan(errors), [2 if n_cases else -1 for _, n_cases in by_class.values()], errors)
    rows = []
    for index in np.argsort(-sort_keys, kind="stable")[:MAX_CLASSES].tolist():
        n_covered, n_cases = by_class[labels[index]]
        covered = f"{n_covered:,}" if n_covered == n_cases else f"{n_covered:,} of {n_cases:,}"
        confused_index = _find_most_confused_class(context, index)
        confused_label = "" if confused_index is None else str(labels[confused_index])
        rows.append((str(labels[index]), covered, format_number(errors[index]), confused_label))
    note = f"The {len(rows)} worst of {len(labels):,} classes." if len(labels) > len(rows) else "Worst first."
    yield Section("Errors by class", tables=[Table(COLUMNS, rows)], note=note)


def get_json_fields(context: EvaluationContext) -> dict[str, Any]:
    return {"class_errors": compute_class_errors(context)}
