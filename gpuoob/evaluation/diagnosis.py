"""The methods of an Evaluation that show where the model fails: by case and by subgroup."""

__lazy_modules__ = ["gpuoob.analysis.cases", "gpuoob.analysis.subgroups", "pandas"]

from collections.abc import Iterable

import numpy as np
import pandas as pd

from ..analysis.cases import build_case_columns
from ..analysis.subgroups import INTERVAL_FIELDS, compute_subgroup_metrics
from ..core.types import Array, ArrayLike
from .base import EvaluationBase


def _convert_column(column: Array) -> ArrayLike:
    """Masked labels become a nullable array, since NaN would turn integers into floats."""
    values = np.ma.getdata(column)
    if not np.ma.is_masked(column):
        return values
    nullable = pd.array(values, dtype="str" if values.dtype.kind == "U" else None)
    nullable[np.ma.getmaskarray(column)] = None
    return nullable


class DiagnosisMethods(EvaluationBase):
    def to_frame(self) -> "pd.DataFrame":
        """Return a row per case, with the index of the pandas input if there was one.

        The first call makes one more pass over the trees. A column that the input cannot support is absent, and a
        value that needs more OOB trees than the case has is missing.

        Returns
        -------
        DataFrame with n_cases rows
            `oob_trees` and `y`; `prediction`, or `label` and `p_<class>`; `loss`, under the primary metric;
            `standard_error` over the OOB trees, of the prediction or of the true class's probability; `margin`, the
            true class's fraction of the hard votes minus the largest other; and `data_value`, the mean of each OOB
            tree's own score: 1 for a correct label, or minus the squared error.
        """
        columns = {name: _convert_column(column) for name, column in self._run(build_case_columns).items()}
        case_index = self._context.case_index
        return pd.DataFrame(columns, None if case_index is None else case_index.copy(), copy=True)

    def compute_subgroup_metrics(
        self, labels: ArrayLike, *, intervals: str | Iterable[str] | None = None, level: float = 0.9
    ) -> "pd.DataFrame":
        """Compute the metrics of each subgroup of the cases, with intervals for new cases of that subgroup.

        Parameters
        ----------
        labels : array-like of shape (n_cases,) or (n_cases, n_columns)
            Each case's subgroup; with several columns, each combination is one. Missing labels form a subgroup.
        intervals : str or iterable of str, optional
            The metrics that get an interval. By default, the primary one, with NaN if the evaluation supports none.
        level : float, default=0.9
            The confidence level of each interval.

        Returns
        -------
        DataFrame with a row per subgroup
            `n_cases`, `n_covered`, `n_groups` if there are groups, every metric, and `<metric>_estimate`, `_low` and
            `_high`. Those three are NaN for a subgroup with fewer than 5 covered cases or groups.

        Raises
        ------
        InputError
            If `intervals` names a metric, and the evaluation supports no interval for it.
        """
        subgroups = self._run(compute_subgroup_metrics, labels, intervals, level)
        bounds = {
            f"{name}_{field}": column
            for name, matrix in subgroups.intervals.items()
            for field, column in zip(INTERVAL_FIELDS, matrix.T, strict=True)
        }
        return pd.DataFrame(subgroups.counts | subgroups.metrics | bounds, subgroups.labels)
