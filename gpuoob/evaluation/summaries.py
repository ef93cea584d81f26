"""The attributes of an Evaluation that put its metrics in context."""

__lazy_modules__ = ["pandas"]

from collections.abc import Mapping
from types import MappingProxyType

import pandas as pd

from ..analysis.baseline import compute_baseline_metrics
from ..tasks.multilabel import compute_label_metrics
from .base import EvaluationBase


class SummaryMethods(EvaluationBase):
    @property
    def baseline_metrics(self) -> Mapping[str, float]:
        """The same metrics for a constant predictor: the covered cases' weighted mean or class frequencies."""
        return MappingProxyType(self._run(compute_baseline_metrics))

    @property
    def class_metrics(self) -> "pd.DataFrame | None":
        """Precision, recall, F1 and support, with a row per class and NaN where undefined; None for regression."""
        columns = self._run(self._context.task.compute_class_metrics)
        if columns is None:
            return None
        return pd.DataFrame(columns, pd.Index(self.classes, name="class"), copy=True)

    @property
    def label_metrics(self) -> "pd.DataFrame | None":
        """For multilabel, every metric of classification, with a row per output; None for other tasks."""
        names = self._context.target.output_names
        if not names:
            return None
        return pd.DataFrame(self._run(compute_label_metrics), pd.Index(names, name="label"), copy=True)
