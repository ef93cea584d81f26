"""The report data of a tuned threshold."""

from dataclasses import asdict

from ..analysis.threshold import TunedThreshold
from ..report.data import ColumnStyle, Table, TableData
from ..report.formatting import format_number
from ..tasks.classification import get_classes
from .evaluation import EvaluationLike
from .table import build_table_data

COLUMNS = (
    ("Metric", ColumnStyle.KEY),
    *((heading, ColumnStyle.NUMBER) for heading in ("Threshold", "Reported", "Corrected")),
)


def build_threshold_data(evaluation: EvaluationLike, tuned: TunedThreshold) -> TableData:
    """Collect the report of `gpuoob threshold`."""
    positive_class = get_classes(evaluation._context.target).tolist()[1]
    description = (
        f"The best threshold on the probability of class {positive_class!r}. The reported "
        "value is that on the cases that selected it; expect the corrected one on new cases."
    )
    # The threshold is not rounded, since that could move it past a prediction.
    row = (tuned.metric, repr(tuned.threshold), format_number(tuned.reported), format_number(tuned.corrected))
    return build_table_data(evaluation, description, Table(COLUMNS, [row]), asdict(tuned))
