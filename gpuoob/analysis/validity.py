"""One rule for every claim about new cases: when none can be made, and how the covered cases are weighted for one."""

from typing import NamedTuple

from ..core.finding import sort_by_severity
from ..core.types import Array
from ..engine.context import EvaluationContext
from ..errors import InputError
from .reweighting import MIN_COVERED_FOR_SELECTION, MIN_COVERED_PER_STRATUM, CoverageError, reweight_covered_cases

# With one of these findings, the OOB predictions saw the cases that they are scored on.
LEAKAGE_CODES = ("mismatched_bags", "inverted_mask", "duplicate_rows", "fitted_preprocessing")


class InvalidEstimate(NamedTuple):
    code: str  # of the finding
    message: str  # the cause and the remedy


def find_invalid_estimate(context: EvaluationContext) -> InvalidEstimate | None:
    """Return why the evaluation supports no claim about new cases, or None if it does."""
    for finding in sort_by_severity(context.input_findings):
        if finding.code in LEAKAGE_CODES:
            return InvalidEstimate(finding.code, finding.message)
    try:
        if context.summary.n_covered < context.target.n_cases:
            reweight_covered_cases(context, context.get_case_weights(), context.oob_sums.counts > 0)
    except CoverageError as error:
        return InvalidEstimate("uncovered_cases", str(error))
    return None


def check_valid_estimate(context: EvaluationContext, analysis: str) -> None:
    """Raise InputError if `analysis`, which speaks of new cases, has no valid answer."""
    if reason := find_invalid_estimate(context):
        raise InputError(f"{analysis} has no valid estimate for new cases ({reason.code}). {reason.message}")


def get_estimation_weights(
    context: EvaluationContext, analysis: str, is_included: Array | None = None, *, is_selection: bool = False
) -> Array:
    """Check validity, and return (n_cases,) weights under which the covered cases represent all the cases.

    They are `sample_weight`, zero where a case is not covered, and scaled up where coverage depends on y or on the
    size of the group. `is_included` is a subset of the covered cases to use instead.
    """
    check_valid_estimate(context, analysis)
    is_included = context.oob_sums.counts > 0 if is_included is None else is_included
    min_covered = MIN_COVERED_FOR_SELECTION if is_selection else MIN_COVERED_PER_STRATUM
    try:
        return reweight_covered_cases(context, context.get_case_weights() * is_included, is_included, min_covered)
    except CoverageError as error:
        raise InputError(f"{analysis} has no valid estimate for new cases (uncovered_cases). {error}") from None
