"""Reports as plain data for JSON. `FORMAT_VERSION` changes only when a key is removed or changes its meaning."""

import math
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any

from .data import ComparisonData, ReportData, TableData

FORMAT_VERSION = 1


def to_json_value(value: Any) -> Any:
    """Return `value` as dicts, lists, strings and numbers, with None for NaN and infinity."""
    if is_dataclass(value) and not isinstance(value, type):
        value = {field.name: getattr(value, field.name) for field in fields(value)}
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): to_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_json_value(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, str | int) else str(value)


def _make_document(json_fields: Mapping[str, Any]) -> dict[str, Any]:
    return {"format": FORMAT_VERSION, **to_json_value(json_fields)}


def evaluation_to_dict(data: ReportData) -> dict[str, Any]:
    return _make_document({"task": data.task_name, "backend": data.backend_name, **data.get_json_fields()})


def comparison_to_dict(data: ComparisonData) -> dict[str, Any]:
    return _make_document(data.get_json_fields())


def table_report_to_dict(data: TableData) -> dict[str, Any]:
    return _make_document(data.json_fields)
