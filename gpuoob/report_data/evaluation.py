"""The report data of one evaluation."""

from functools import partial
from typing import Any, Protocol

from ..analysis.baseline import compute_baseline_metrics
from ..analysis.coverage import compute_coverage
from ..analysis.findings import collect_findings
from ..analysis.interval import Interval, compute_interval, has_interval
from ..analysis.subgroups import SubgroupMetrics
from ..analysis.validity import find_invalid_estimate
from ..engine.context import EvaluationContext
from ..engine.metric import compute_metric
from ..report.data import ReportData
from . import messages
from .sections import build_all_sections, collect_json_fields, suspect_cases
from .subgroups import build_subgroup_section, get_subgroup_fields


class EvaluationLike(Protocol):
    """What this layer needs of `Evaluation`, which is in the layer above."""

    @property
    def _context(self) -> EvaluationContext: ...


def compute_default_interval(
    evaluation: EvaluationLike, level: float = 0.9, metric: str | None = None
) -> Interval | None:
    """Return a metric's interval, by default the primary one's, or None if the evaluation supports none."""
    context = evaluation._context
    with context.backend.device_context():
        return (
            compute_interval(context, metric or context.task.primary_metric, level) if has_interval(context) else None
        )


def build_report_data(
    evaluation: EvaluationLike,
    with_analyses: bool = False,
    interval: Interval | None = None,
    subgroups: SubgroupMetrics | None = None,
    with_suspect_cases: bool = False,
) -> ReportData:
    """Collect the report of an evaluation.

    Parameters
    ----------
    evaluation : Evaluation
    with_analyses : bool, default=False
        Include the sections of the HTML page. Some make another pass over the trees, once per evaluation.
    interval : Interval, optional
        The estimate on new cases to report.
    subgroups : SubgroupMetrics, optional
        The metrics by subgroup to report.
    with_suspect_cases : bool, default=False
        List the possibly mislabeled cases in text and JSON too, which makes another pass over the trees.

    Returns
    -------
    ReportData
    """
    context = evaluation._context
    task = context.task
    with context.backend.device_context():
        findings = collect_findings(context)
        subgroup_sections = [] if subgroups is None else [build_subgroup_section(subgroups)]
        case_sections = list(suspect_cases.build_sections(context, interval)) if with_suspect_cases else []
        sections = build_all_sections(context, interval) if with_analyses else []
        sections[1:1] = subgroup_sections  # after the metrics
        return ReportData(
            title="Out-of-bag evaluation",
            scope=messages.describe_scope(context),
            conclusion=messages.describe_conclusion(context, interval),
            is_biased=bool(find_invalid_estimate(context) or messages.list_bias_codes(findings)),
            notices=list(map(messages.make_notice, findings)),
            sections=sections,
            text_sections=subgroup_sections + case_sections,
            get_json_fields=partial(_get_json_fields, context, subgroups, with_suspect_cases),
            task_name=task.name,
            backend_name=context.backend.name,
            aggregation=messages.describe_aggregation(context),
            primary_metric=messages.describe_primary_metric(context),
            other_metrics={name: compute_metric(context, name) for name in task.metrics if name != task.primary_metric},
            baseline_metrics=compute_baseline_metrics(context),
            decision_rule=messages.describe_decision_rule(context),
            choices=messages.describe_choices(context),
        )


def _get_json_fields(
    context: EvaluationContext, subgroups: SubgroupMetrics | None, with_suspect_cases: bool
) -> dict[str, Any]:
    with context.backend.device_context():
        invalid_estimate = find_invalid_estimate(context)
        return {
            "rule": {
                "description": messages.describe_decision_rule(context),
                **context.task.get_decision_settings(context),
                "weighted": context.target.weights is not None,
                "n_groups": context.target.n_groups or None,
                "choices": context.options.choices,
            },
            "metrics": {name: compute_metric(context, name) for name in context.task.metrics},
            "coverage": compute_coverage(context),
            "findings": collect_findings(context),
            "invalid_estimate": None if invalid_estimate is None else invalid_estimate._asdict(),
            **collect_json_fields(context),
            **({} if subgroups is None else get_subgroup_fields(subgroups)),
            **({"suspect_cases": suspect_cases.list_suspect_cases(context)} if with_suspect_cases else {}),
        }
