"""The report of `gpuoob proximities`."""

import numpy as np

from ..analysis.proximities import Neighbors, OutlierScores
from ..backends import CPU
from ..report.data import ColumnStyle, Table, TableData
from ..report.formatting import format_number
from .evaluation import EvaluationLike
from .sections.outliers import OUTLIER_NOTE, list_top_outliers
from .table import build_table_data


def build_proximity_data(evaluation: EvaluationLike, outliers: OutlierScores, neighbors: Neighbors) -> TableData:
    """Collect the report of the outliers and their nearest cases. Its JSON has every case."""
    indices = CPU.asarray(neighbors.indices)
    proximities = CPU.asarray(neighbors.proximities)
    cases, names, scores = list_top_outliers(outliers)
    columns = [("Case", ColumnStyle.LABEL), ("Outlier score", ColumnStyle.NUMBER), ("Neighbors", ColumnStyle.LABEL)]
    rows = [
        (name, format_number(score), ", ".join(map(str, indices[case][indices[case] >= 0])))
        for case, name, score in zip(cases, names, scores, strict=True)
    ]
    json_fields = {
        "task": evaluation._context.task.name,
        "outlier_scores": outliers.scores,
        "neighbors": np.ma.masked_less(indices, 0),
        "proximities": proximities,
    }
    return build_table_data(evaluation, OUTLIER_NOTE, Table(columns, rows), json_fields)
