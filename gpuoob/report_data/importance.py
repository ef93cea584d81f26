"""The report of `gpuoob importance`."""

from ..analysis.importance import Importance
from ..report.data import TableData
from .evaluation import EvaluationLike
from .sections.importance import P_VALUE_NOTE, make_importance_table
from .table import build_table_data


def build_importance_data(evaluation: EvaluationLike, importance: Importance) -> TableData:
    """Collect the report of an importance, whose table has the most important feature first."""
    json_fields = {"task": evaluation._context.task.name}
    json_fields |= {name: getattr(importance, name) for name in ("names", "mean", "se", "label")}
    description = importance.description
    if importance.local is not None:
        json_fields |= {name: getattr(importance, name) for name in ("p_value", "classes", "per_class")}
        description += f" {P_VALUE_NOTE}"
    return build_table_data(evaluation, description, make_importance_table(importance), json_fields)
