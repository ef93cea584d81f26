"""Post-stratification of the covered cases, where coverage depends on y or on the size of the group."""

__lazy_modules__ = ["scipy.special"]

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import bdtr

from ..backends import CPU
from ..backends.portable.keys import sum_by_key
from ..core.types import Array
from ..engine.context import EvaluationContext
from ..tasks.class_totals import get_class_indices
from ..utils.formatting import format_values
from .coverage import estimate_oob_probability

ALPHA = 0.01  # for the test that coverage is the same in every stratum
MIN_COVERED_PER_STRATUM = 3  # cases or groups; the interval widens as they get fewer
MIN_COVERED_FOR_SELECTION = 20  # a selected candidate or threshold has no interval to show how few they were
MAX_UNEXPLAINED_FRACTION = 0.05  # of the cases, uncovered beyond what chance and the strata explain
N_VALUE_BINS = 10
UNEQUAL_BAGS_REMEDY = "Use smaller or unweighted bags, more trees, or cross-validation."


class CoverageError(Exception):
    """The covered cases cannot be reweighted to represent all the cases."""


class Strata(NamedTuple):
    indices: Array  # int64, (n_cases,)
    n_strata: int
    describe: Callable[[Array], str]  # names the cases of some strata
    remedy: str


def _describe_indicator(name: str, values: Array) -> str:
    return f"the cases {'with' if values[0] else 'without'} {name}"


def _iter_strata(context: EvaluationContext) -> Iterator[Strata]:
    xp = context.backend.xp
    target = context.target
    if target.groups is not None:
        size_bins = xp.log2(xp.bincount(target.groups)[target.groups] + 0.5).astype(np.int64)  # log2 may round down
        yield Strata(
            size_bins,
            int(size_bins.max()) + 1,
            lambda bins: f"groups of {2 ** int(bins[0]):,} to {2 ** int(bins[-1] + 1) - 1:,} rows",
            "Nearly every tree draws from a large group: draw the bags by group, or cross-validate by group.",
        )
    indicator_columns = context.task.list_indicator_columns(target)
    for column, name in indicator_columns.items():
        describe = partial(_describe_indicator, name)
        yield Strata(target.values[:, column].astype(np.int64), 2, describe, UNEQUAL_BAGS_REMEDY)
    classes = target.classes
    if classes is not None and target.n_outputs == 1:
        yield Strata(
            get_class_indices(context),
            len(classes),
            lambda indices: f"class {format_values(classes[indices])}",
            UNEQUAL_BAGS_REMEDY,
        )
    elif 0 not in indicator_columns and target.n_cases >= 10 * N_VALUE_BINS:
        values = target.y_true[:, 0]
        edges = xp.sort(values)[xp.arange(1, N_VALUE_BINS) * len(values) // N_VALUE_BINS]
        bins = xp.searchsorted(edges, values)
        yield Strata(bins, N_VALUE_BINS, lambda bins: f"decile {format_values(bins + 1)} of y", UNEQUAL_BAGS_REMEDY)


def _count_per_stratum(context: EvaluationContext, strata: Strata, mask: Array) -> Array:
    """Count, on the host, the independent clusters that have a case in `mask`."""
    xp = context.backend.xp
    indices = strata.indices[mask]
    if context.target.groups is not None:
        indices = xp.unique(context.target.groups[mask] * strata.n_strata + indices) % strata.n_strata
    return CPU.asarray(xp.bincount(indices, minlength=strata.n_strata))


def _find_undercovered(n_included: Array, n_total: Array) -> Array:
    """Return a mask of the strata whose coverage is significantly below the overall one."""
    overall_fraction = n_included.sum() / n_total.sum()
    is_testable = (n_total > 0) & (n_total < n_total.sum())
    return is_testable & (bdtr(n_included, n_total, overall_fraction) < ALPHA / max(is_testable.sum(), 1))


def reweight_covered_cases(
    context: EvaluationContext, weights: Array, is_included: Array, min_covered: int = MIN_COVERED_PER_STRATUM
) -> Array:
    """Scale `weights`, which are zero outside `is_included`, so that each stratum has its weight among all cases."""
    if bool(is_included.all()):
        return weights
    backend = context.backend
    all_weights = backend.xp.ones(len(weights)) if context.target.weights is None else context.target.weights
    is_explained = False
    for strata in _iter_strata(context):
        n_included = _count_per_stratum(context, strata, weights > 0)
        n_total = _count_per_stratum(context, strata, all_weights > 0)
        is_undercovered = _find_undercovered(n_included, n_total)
        is_insufficient = is_undercovered & (n_included < min_covered)
        if is_insufficient.any():
            raise CoverageError(
                f"Of {strata.describe(np.flatnonzero(is_insufficient))}, only {n_included[is_insufficient].sum():,} of "
                f"{n_total[is_insufficient].sum():,} have an OOB prediction, too few to represent the others. "
                f"{strata.remedy}"
            )
        if is_undercovered.any():
            totals, included_totals = (
                sum_by_key(backend, strata.indices, values, strata.n_strata) for values in (all_weights, weights)
            )
            weights = weights * backend.xp.where(included_totals > 0, totals / included_totals, 0)[strata.indices]
            is_explained = True
    if not is_explained:
        _check_coverage_is_random(context)
    return weights


def _check_coverage_is_random(context: EvaluationContext) -> None:
    if context.n_trees is None or context.target.groups is not None:
        return
    n_cases = context.target.n_cases
    n_uncovered = n_cases - context.summary.n_covered
    n_expected = n_cases * (1 - estimate_oob_probability(context, context.n_trees)) ** context.n_trees
    if n_uncovered > 3 * n_expected + max(5, MAX_UNEXPLAINED_FRACTION * n_cases):
        raise CoverageError(
            f"{n_uncovered:,} of {n_cases:,} cases have no OOB prediction, where equal probabilities would leave about "
            f"{n_expected:.1f}, so the covered cases may not be typical. {UNEQUAL_BAGS_REMEDY}"
        )
