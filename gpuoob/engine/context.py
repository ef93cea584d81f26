"""Everything that an evaluation was computed from, and further checked passes over its source."""

import copy
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import wraps
from typing import TYPE_CHECKING, Any, Concatenate, NamedTuple

import numpy as np

from ..backends import Backend
from ..backends.portable.cases import are_sums_close, compute_means
from ..core.finding import Finding
from ..core.prediction_format import EPSILON, PredictionFormat
from ..core.sums import OOBSums
from ..core.target import Target
from ..core.types import Array, ArrayLike
from ..errors import InputError
from ..sources.base import ReducerFactory, Source, SourceView
from ..sources.softmax import SoftmaxForest
from ..validation.options import EvaluationOptions
from .bag_sample import sample_bag_statistics
from .diagnosis import describe_invalid_element
from .reducers import Accumulation, accumulate_source, sum_statuses

if TYPE_CHECKING:
    from .task import Task


class ModelInput(NamedTuple):
    """What an evaluation keeps of a model's input."""

    feature_names: tuple[str, ...]
    prepare: Callable[[ArrayLike], ArrayLike]  # converts new cases to what the base learners read
    # Returns the host X of a Pipeline, unless its columns are known to be the features, one to one.
    get_untransformed: Callable[[], ArrayLike] | None = None


class CaseSummary(NamedTuple):
    """What the first pass over the cases gives, for every task."""

    is_valid: bool  # no y, weight or OOB sum is invalid
    n_covered: int
    n_oob: int  # OOB elements
    weight_sum: float  # of the covered cases
    totals: Array  # on the host, as the task's `reduce_metrics` defines them


@dataclass
class EvaluationContext:
    """`build_context` makes one. The caller then sets what it knows of the input, and nothing changes later."""

    task: "Task"
    options: EvaluationOptions
    backend: Backend
    output_backend: Backend  # where the inputs resided, and so where per-case results go
    target: Target
    prediction_format: PredictionFormat
    oob_sums: OOBSums
    n_trees: int | None  # None for aggregated predictions
    source: Source | None  # None if the per-tree predictions are not available
    rtol: float  # the relative rounding error that decisions allow for
    summary: CaseSummary = field(init=False)
    n_draws: int = 0  # the sum of all in-bag counts; 0 if unknown, or if groups decide what is OOB
    bag_totals: Array | None = None  # of `BagTotal`, on the host; None if the source gives no sample
    squared_deviations: Array | None = None  # as `sum_squared_deviations` returns them, where there is no source
    model_input: ModelInput | None = None
    model_description: str = ""  # of a model that the command line fitted
    case_index: ArrayLike = None  # the input's pandas Index, or a host array of the IDs in its files
    input_findings: list[Finding] = field(default_factory=list)  # those that only the raw input or the model shows
    cache: dict[tuple[Any, ...], Any] = field(default_factory=dict, init=False)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"cache": {}}

    @property
    def decision_threshold(self) -> float:
        return float(self.options.decision_rule.get_decision_threshold(self.prediction_format.n_columns, self.rtol))

    def derive(self, **changes: Any) -> "EvaluationContext":
        """Return a context without a source, with `changes` to the fields and a recomputed `summary`."""
        derived = replace(self, source=None, **changes)
        totals = derived.backend.fetch_totals(derived.task.reduce_metrics(derived))[0]
        derived.summary = derived.task.summarize_cases(derived, totals)
        return derived

    def compute_means(self) -> Array:
        """Return the OOB predictions, (n_cases, n_columns); NaN where a case has no OOB tree."""
        return compute_means(self.backend, self.oob_sums)

    def get_case_weights(self) -> Array:
        """Return each case's weight in the metrics, which is zero if it has no OOB tree."""
        is_covered = self.oob_sums.counts > 0
        return is_covered.astype(np.float64) if self.target.weights is None else self.target.weights * is_covered

    @property
    def averages_scores(self) -> bool:
        """The model averages raw scores before a softmax, so a pass over its trees needs `get_view`."""
        return isinstance(self.source, SoftmaxForest)

    def get_view(self, view: SourceView) -> "EvaluationContext":
        """Return a context for passes whose elements are `view`. Its `oob_sums` are the sums of those elements."""
        return _build_view(self, view) if self.averages_scores else self

    def require_source(self, analysis: str) -> Source:
        if self.source is not None:
            return self.source
        reason = "these predictions came aggregated" if self.n_trees is None else "an Accumulator keeps only sums"
        raise InputError(f"{analysis} needs each tree's predictions, but {reason}. Pass the matrices to evaluate.")

    def reduce_source[Result](
        self, analysis: str, make_reducer: ReducerFactory[tuple[OOBSums, Result]], bytes_per_case: int = 0
    ) -> Iterator[Result]:
        """Make another pass. Each reducer returns the sums that it observed, which are checked, and its result."""
        for rows, (recomputed, result) in self.require_source(analysis).reduce(make_reducer, bytes_per_case):
            self.check_inputs_unchanged(recomputed, rows)
            yield result

    def check_inputs_unchanged(self, recomputed: OOBSums, rows: slice | Array) -> None:
        """Raise InputError if `recomputed` differs from the stored sums of `rows` by more than rounding error."""
        atol = _get_summation_atol(self)
        if not are_sums_close(self.backend, self.oob_sums.select(rows), recomputed, atol):
            raise InputError(
                "The inputs have changed since they were evaluated: the OOB counts differ, or the OOB sums differ by "
                f"more than atol={atol:g}. Evaluate the modified inputs again."
            )


def cache_in_context[**Parameters, Result](
    function: Callable[Concatenate[EvaluationContext, Parameters], Result],
) -> Callable[Concatenate[EvaluationContext, Parameters], Result]:
    """Compute `function(context, ...)` once per context and set of arguments. Callers must not modify the result."""

    @wraps(function)
    def get_cached(context: EvaluationContext, /, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        key = (function, args, tuple(map(type, args)), *kwargs.items())  # True and 1.0 must not pass for 1
        try:
            return context.cache[key]
        except KeyError:
            pass
        except TypeError:  # an unhashable argument, which the function may accept or reject
            return function(context, *args, **kwargs)
        return context.cache.setdefault(key, function(context, *args, **kwargs))

    return get_cached


@cache_in_context
def _build_view(context: EvaluationContext, view: SourceView) -> EvaluationContext:
    view_context = copy.copy(context)  # with an empty cache
    view_context.source = context.require_source("A view").get_view(view)
    view_context.prediction_format = view_context.source.prediction_format
    if view != SourceView.RUNNING:
        view_context.oob_sums = accumulate_source(view_context.source).oob_sums
    return view_context


@cache_in_context
def _get_summation_atol(context: EvaluationContext) -> float:
    max_abs_value = max(float(abs(array).max()) for array in (context.oob_sums.sums, context.target.y_true))
    return 64 * EPSILON * (context.n_trees or 1) * max_abs_value


def build_context(
    task: "Task",
    options: EvaluationOptions,
    target: Target,
    accumulation: Accumulation,
    *,
    backend: Backend,
    output_backend: Backend,
    prediction_format: PredictionFormat,
    dtype: np.dtype[Any],
    n_trees: int,
    source: Source | None,
) -> EvaluationContext:
    """Reduce the sums over the cases and validate the whole input, with a single synchronization."""
    oob_sums = accumulation.oob_sums
    if dtype.char == "e" and bool((oob_sums.sums == backend.xp.floor(oob_sums.sums)).all()):
        dtype = np.dtype(np.float64)  # votes of 0 and 1 are exact, and float16's tolerance would span several votes
    rtol = prediction_format.get_rtol(dtype, n_trees)
    context = EvaluationContext(
        task, options, backend, output_backend, target, prediction_format, oob_sums, n_trees, source, rtol
    )
    bag_sums = sample_bag_statistics(source, target.values, oob_sums) if source and task.predicts_y else None
    partial_sums = [task.reduce_metrics(context), *accumulation.statuses]
    if bag_sums is None:
        totals, *statuses = backend.fetch_totals(*partial_sums)
    else:
        context.bag_totals, totals, *statuses = backend.fetch_totals(bag_sums, *partial_sums)
    context.summary = task.summarize_cases(context, totals)
    context.n_draws, n_invalid = sum_statuses(statuses) if statuses else (0, 0)
    if n_invalid or not context.summary.is_valid:
        task.check_target(target)
        raise InputError(describe_invalid_element(source) if source else "The OOB sums overflow float64.")
    _check_coverage(context)
    return context


def _check_coverage(context: EvaluationContext) -> None:
    if context.summary.n_covered == 0:
        cause = "has every case in its bag" if context.target.groups is None else "drew a row of every group"
        raise InputError(
            f"No case is out of bag: every tree {cause}. inbag must hold counts of draws, not row indices, with 0 "
            "for OOB; without inbag, NaN means in bag."
        )
    if not context.summary.weight_sum > 0:
        raise InputError("sample_weight is zero for every case that has an OOB tree.")
    if context.summary.weight_sum == math.inf:
        raise InputError("sample_weight must have a finite sum, got one that overflows float64. Rescale the weights.")
