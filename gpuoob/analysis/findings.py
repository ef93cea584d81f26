"""The findings that apply to every task."""

import math
from collections.abc import Iterator

from ..core.finding import Finding, sort_by_severity
from ..engine.context import EvaluationContext, cache_in_context
from ..engine.metric import explain_undefined_metric, is_metric_defined
from .baseline import detect_no_improvement
from .coverage import compute_coverage, estimate_oob_probability
from .tails import detect_heavy_tail
from .validity import find_invalid_estimate

MIN_MEDIAN_TREES = 15  # OOB trees of the median case; about 40 trees of an ordinary forest


def collect_warnings(context: EvaluationContext) -> list[Finding]:
    """Return the findings that need no further work on the device. They include all those of severity WARNING."""
    return [*context.input_findings, *_detect_uncovered_cases(context), *context.task.collect_warnings(context)]


@cache_in_context
def collect_findings(context: EvaluationContext) -> tuple[Finding, ...]:
    """Return all the findings, most severe first."""
    return sort_by_severity(
        [
            *collect_warnings(context),
            *_detect_informed_choices(context),
            *detect_no_improvement(context),
            *(() if find_invalid_estimate(context) else detect_heavy_tail(context)),  # it qualifies the interval
            *_detect_few_trees(context),
            *_detect_undefined_metrics(context),
            *context.task.collect_notes(context),
        ]
    )


def _detect_uncovered_cases(context: EvaluationContext) -> Iterator[Finding]:
    n_cases = context.target.n_cases
    n_trees = context.n_trees
    n_uncovered = n_cases - context.summary.n_covered
    if not n_uncovered:
        return
    advice = "The metrics describe the other cases."
    if n_trees and 0 < (probability := estimate_oob_probability(context, n_trees)) < 1:
        n_expected = n_cases * (1 - probability) ** n_trees
        n_required_trees = math.ceil(math.log(0.01 / n_cases) / math.log1p(-probability))
        advice = f"About {n_required_trees:,} trees would cover every case."
        if n_uncovered > 3 * n_expected + 5 or n_required_trees <= n_trees:
            advice = (
                f"Equal probabilities would leave about {n_expected:.1f}, so some cases are drawn more often than "
                "others, and those left out may not be typical. Use smaller bags or a test set."
            )
    yield Finding(
        "uncovered_cases",
        f"{n_uncovered:,} of {n_cases:,} cases have no OOB prediction and are left out of every metric. {advice}",
    )


def _detect_informed_choices(context: EvaluationContext) -> Iterator[Finding]:
    if context.options.choices:
        yield Finding(
            "informed_choices",
            f"This y informed the choice of {', '.join(context.options.choices)}, so the OOB metrics are "
            "optimistically biased. Report an untouched test set; compare and tune_threshold correct for one choice "
            "at a time.",
        )


def _detect_few_trees(context: EvaluationContext) -> Iterator[Finding]:
    median_trees = compute_coverage(context).median_trees
    if median_trees is None or median_trees >= MIN_MEDIAN_TREES:
        return
    if context.target.groups is None:
        advice = ", so the OOB error overstates the forest's. Fit more trees; the interval corrects for it."
        if find_invalid_estimate(context):
            advice = ". Fit more trees."
    else:
        advice = (
            ": a tree counts only if it drew no row of the group, which is rare for large groups. "
            "Fit more trees, draw the bags by group, or cross-validate by group."
        )
    yield Finding("few_trees", f"The median case is OOB for {median_trees:g} of the {context.n_trees:,} trees{advice}")


def _detect_undefined_metrics(context: EvaluationContext) -> Iterator[Finding]:
    names_by_reason: dict[str, list[str]] = {}
    for name, metric in context.task.metrics.items():
        if not is_metric_defined(context, metric):
            names_by_reason.setdefault(explain_undefined_metric(context, metric), []).append(name)
    sentences = [
        f"{', '.join(others)} and {last} are undefined: {reason}." if others else f"{last} is undefined: {reason}."
        for reason, (*others, last) in names_by_reason.items()
    ]
    if sentences:
        yield Finding("undefined_metric", f"{' '.join(sentences)} Use another metric.")
