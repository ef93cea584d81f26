"""What the command line's reports of single analyses share."""

from collections.abc import Mapping
from typing import Any

from ..analysis.findings import collect_findings
from ..report.data import Table, TableData
from .evaluation import EvaluationLike
from .messages import make_notice


def build_table_data(
    evaluation: EvaluationLike, description: str, table: Table, json_fields: Mapping[str, Any]
) -> TableData:
    """Add the evaluation's findings to the result of an analysis."""
    context = evaluation._context
    with context.backend.device_context():
        findings = collect_findings(context)
    return TableData(description, table, list(map(make_notice, findings)), {**json_fields, "findings": findings})
