"""Per-class totals and weights, which the metrics of classification share."""

import numpy as np

from ..backends import CPU
from ..backends.portable.cases import predict_classes
from ..backends.portable.keys import sum_by_key
from ..core.sums import ClassTotal
from ..core.types import Array
from ..engine.context import EvaluationContext, cache_in_context


def get_class_indices(context: EvaluationContext) -> Array:
    """Return y as (n_cases,) int64 indices into the classes."""
    return context.target.values[:, 0].astype(np.int64, copy=False)


@cache_in_context
def predict_class_indices(context: EvaluationContext) -> Array:
    """Return (n_cases,) int32 indices into the classes, with -1 where a case has no OOB tree."""
    return predict_classes(context.backend, context.oob_sums, context.decision_threshold)


def get_present_classes(context: EvaluationContext) -> Array:
    """Return a host mask of the classes that occur in y."""
    return context.summary.totals[ClassTotal.N_CASES] > 0


def has_unweighted_class(context: EvaluationContext) -> bool:
    """Return whether a class occurs in y, but has no covered case with any weight."""
    return not context.summary.totals[ClassTotal.WEIGHT][get_present_classes(context)].all()


def sum_by_class(context: EvaluationContext, values: Array | None = None) -> Array:
    """Return (n_classes,) host sums of per-case `values` by true class; by default, of the covered cases' weights."""
    if values is None:
        return context.summary.totals[ClassTotal.WEIGHT]
    return CPU.asarray(sum_by_key(context.backend, get_class_indices(context), values, context.target.n_classes))


def expand_to_cases(context: EvaluationContext, class_values: Array) -> Array:
    """Return each case's entry of the (n_classes,) host array `class_values`."""
    return context.backend.asarray(class_values)[get_class_indices(context)]


def divide_or_zero(numerators: Array | float, denominators: Array) -> Array:
    """Divide host arrays, with zero where the denominator is zero."""
    return numerators / np.where(denominators > 0, denominators, np.inf)


def get_balanced_weights(context: EvaluationContext, case_weights: Array) -> Array:
    """Scale the weights so that they sum to 1, and every class that has any weight has the same total."""
    class_weights = sum_by_class(context, case_weights)
    return case_weights * expand_to_cases(context, divide_or_zero(1 / np.count_nonzero(class_weights), class_weights))
