"""The result of an OOB evaluation. Its methods are grouped by subject, a file each."""

__lazy_modules__ = ["gpuoob.analysis.subgroups", "gpuoob.report", "gpuoob.report_data"]

import warnings
from dataclasses import dataclass
from os import PathLike
from typing import Any

from ..analysis.findings import collect_warnings
from ..analysis.subgroups import SubgroupMetrics, compute_subgroup_metrics
from ..core.finding import Severity, sort_by_severity
from ..core.types import ArrayLike
from ..engine.context import EvaluationContext
from ..errors import FindingWarning
from ..report import html, json, text
from ..report_data import build_report_data, compute_default_interval
from .curves import CurveMethods
from .diagnosis import DiagnosisMethods
from .estimates import EstimateMethods
from .importance import ImportanceMethods
from .prediction import PredictionMethods
from .proximities import ProximityMethods
from .summaries import SummaryMethods
from .survival import SurvivalMethods


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(
    CurveMethods,
    DiagnosisMethods,
    EstimateMethods,
    ImportanceMethods,
    PredictionMethods,
    ProximityMethods,
    SummaryMethods,
    SurvivalMethods,
):
    """OOB predictions, metrics and what limits them, from `evaluate`, `evaluate_model` or an `Accumulator`.

    It is immutable, and computes each analysis once. Per-case arrays reside where the inputs did; everything else is
    on the host.
    """

    def _compute_subgroups(self, labels: ArrayLike) -> "SubgroupMetrics | None":
        return None if labels is None else self._run(compute_subgroup_metrics, labels)

    def to_dict(self, *, by: ArrayLike = None) -> dict[str, Any]:
        """Return the result as JSON data, with None for NaN. `by` holds each case's subgroup, to add their metrics."""
        return json.evaluation_to_dict(build_report_data(self, subgroups=self._compute_subgroups(by)))

    def to_html(self, path: str | PathLike[str] | None = None, *, by: ArrayLike = None) -> str:
        """Return one self-contained page, and write it to `path` if there is one. `by` is as for `to_dict`."""
        subgroups = self._compute_subgroups(by)
        data = build_report_data(self, with_analyses=True, interval=compute_default_interval(self), subgroups=subgroups)
        return html.save_page(html.render_page(data), path)

    def _repr_html_(self) -> str:
        data = build_report_data(self, with_analyses=True, interval=compute_default_interval(self))
        return html.render_fragment(data)

    def __str__(self) -> str:
        return text.render_evaluation(build_report_data(self))

    def __repr__(self) -> str:
        name = self._context.task.primary_metric
        cases = f"{self.coverage.n_covered} of {self.coverage.n_cases} cases"
        codes = [finding.code for finding in self.findings]
        return f"<Evaluation {name}={self.metrics[name]:.6g} on {cases}, findings={codes}>"


def build_evaluation(context: EvaluationContext) -> Evaluation:
    """Issue the warnings. Call it in the device context, from the function that the user called."""
    for finding in sort_by_severity(collect_warnings(context)):
        if finding.severity == Severity.WARNING:
            warnings.warn(f"{finding.code}: {finding.message}", FindingWarning, stacklevel=3)
    return Evaluation(context)
