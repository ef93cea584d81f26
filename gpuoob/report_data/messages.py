"""The sentences that an evaluation's text and HTML reports share. Call these in the device context."""

from collections.abc import Iterable

from ..analysis.coverage import compute_coverage
from ..analysis.findings import collect_findings
from ..analysis.interval import Interval
from ..analysis.validity import LEAKAGE_CODES, find_invalid_estimate
from ..core.finding import Finding, Severity
from ..engine.context import EvaluationContext
from ..engine.metric import compute_metric
from ..report.data import Notice
from ..report.formatting import format_count, format_number

BIAS_CODES = (*LEAKAGE_CODES, "informed_choices")


def list_bias_codes(findings: Iterable[Finding]) -> list[str]:
    """Return the codes of the findings that make the OOB metric optimistically biased."""
    return [finding.code for finding in findings if finding.code in BIAS_CODES]


def make_notice(finding: Finding) -> Notice:
    return Notice(finding.code, finding.message, finding.severity is Severity.WARNING)


def _has_finding(context: EvaluationContext, code: str) -> bool:
    return any(finding.code == code for finding in collect_findings(context))


def describe_scope(context: EvaluationContext) -> str:
    sizes = [
        (context.target.n_cases, "case", "cases"),
        (context.target.n_classes, "class", "classes"),
        (context.n_trees, "tree", "trees"),
    ]
    size_texts = [format_count(count, singular, plural) for count, singular, plural in sizes if count]
    return " · ".join([context.task.name.capitalize(), *size_texts, f"{context.backend.name} backend"])


def describe_aggregation(context: EvaluationContext) -> str:
    """Say how the OOB predictions were formed, and which cases have one."""
    coverage = compute_coverage(context)
    n_uncovered = coverage.n_cases - coverage.n_covered
    cases = f"{coverage.n_covered:,} of {coverage.n_cases:,} cases used, {n_uncovered:,} left out"
    if coverage.n_trees is None:
        return f"Given already aggregated, so nothing is known of the trees. {cases}."
    n_groups = context.target.n_groups
    condition = f"drew no row of the case's group ({n_groups:,} groups)" if n_groups else "did not draw the case"
    return (
        f"{context.task.describe_aggregation(context)} the trees that {condition}. {cases}. "
        f"OOB trees per case: {coverage.min_trees} to {coverage.max_trees} of {coverage.n_trees:,} "
        f"(median {coverage.median_trees:g}, expected {coverage.expected_trees:.1f})."
    )


def describe_decision_rule(context: EvaluationContext) -> str:
    weighting = "" if context.target.weights is None else " Cases are weighted by sample_weight."
    return context.task.describe_decision(context) + weighting


def describe_primary_metric(context: EvaluationContext) -> str:
    metric = context.task.metrics[context.task.primary_metric]
    return f"{metric.name} = {format_number(compute_metric(context, metric.name))} ({metric.description})."


def describe_choices(context: EvaluationContext) -> str:
    """Say which modeling choices depended on this y."""
    choices = list(context.options.choices)
    if "preprocessing" not in choices and _has_finding(context, "fitted_preprocessing"):
        choices.insert(0, "preprocessing")
    if choices:
        return f"This y informed the choice of {', '.join(choices)}."
    return "None declared. If this y guided the features, tuning or threshold, declare that with choices."


def describe_interval(interval: Interval) -> str:
    return f"{100 * interval.level:g}% interval {format_number(interval.low)} to {format_number(interval.high)}"


def describe_conclusion(context: EvaluationContext, interval: Interval | None) -> str:
    name = context.task.primary_metric
    oob_value = f"OOB {name} of {format_number(compute_metric(context, name))}"
    quantity = "score" if context.task.metrics[name].higher_is_better else "error"
    if reason := find_invalid_estimate(context):
        return (
            f"Do not report the {oob_value} as the {quantity} on new cases: there is no valid estimate "
            f"({reason.code}). {reason.message}"
        )
    if bias_codes := list_bias_codes(collect_findings(context)):
        return (
            f"Do not report the {oob_value} as the {quantity} on new cases: it is optimistically biased "
            f"({', '.join(bias_codes)}). An untouched test set is needed."
        )
    if interval is None:
        sentences = [f"The {oob_value} estimates the {quantity} on new cases like these."]
    else:
        sentences = [
            f"On new cases like these, expect {interval.metric} {format_number(interval.estimate)} "
            f"({describe_interval(interval)}), with the finite-ensemble correction."
        ]
    if _has_finding(context, "uncovered_class"):
        sentences.append("It says nothing of the classes that are never OOB.")
    sentences.append("If you choose anything by it, or new cases will differ, use an untouched test set.")
    return " ".join(sentences)
