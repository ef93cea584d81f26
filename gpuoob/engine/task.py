"""The interface of a problem type. `gpuoob.tasks` has one implementation per file."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

from ..backends import Backend
from ..backends.forest_types import Permutations
from ..core.finding import Finding
from ..core.prediction_format import PredictionFormat
from ..core.sums import TreeStatistics
from ..core.target import Target
from ..core.types import Array, ArrayLike, PartialSums
from ..errors import InputError
from ..sources.forest import ForestSource
from ..validation.matrices import ArrayInputs
from ..validation.options import EvaluationOptions
from ..validation.target import TargetInput, check_weights, copy_weights, encode_groups
from .context import CaseSummary, EvaluationContext
from .metric import Metric, explain_undefined_metric, is_metric_defined


class PermutedGroups(NamedTuple):
    """Disjoint groups of features whose importance is requested."""

    n_groups: int
    feature_groups: Array  # as in `Permutations`
    # Takes the indices of a batch's trees, the repeat, and each tree's OOB rows.
    draw: Callable[[Sequence[int], int, list[Array]], Permutations]


class Task(ABC):
    """A task has no state. Methods that return None stand for results that do not apply to it."""

    name: ClassVar[str]
    metrics: ClassVar[Mapping[str, Metric]]
    primary_metric: ClassVar[str]
    model_score_metric: ClassVar[str] = "accuracy"  # what a model's own `oob_score_` measures
    importance_label: ClassVar[str] = ""  # what permutation importance measures, if not the primary metric's increase
    per_class_curves: ClassVar[Mapping[str, str]] = {}  # the name of a curve with a column per class, to its metric
    predicts_y: ClassVar[bool] = True  # a tree's prediction estimates y or its class indicators
    has_numeric_y: ClassVar[bool] = False  # `decode_y` returns an array on the backend
    prediction_methods: ClassVar[tuple[str, ...]] = ()  # the methods in `evaluation.prediction` that apply

    # Input

    def make_target(
        self, y: TargetInput, options: EvaluationOptions, sample_weight: ArrayLike, groups: ArrayLike, backend: Backend
    ) -> Target:
        """Copy the per-case inputs. `build_context` or `check_target` validates their values."""
        if y.is_structured and self.predicts_y:
            raise InputError(f"y is a structured array, which holds survival times, but the task is {self.name}.")
        target = self.encode_y(y, options, backend)
        target.weights = copy_weights(sample_weight, y.n_cases, backend)
        if groups is not None:
            labels, indices = encode_groups(groups, y.n_cases)
            target.groups = backend.asarray(indices)
            target.n_groups = len(labels)
        return target

    @abstractmethod
    def encode_y(self, y: TargetInput, options: EvaluationOptions, backend: Backend) -> Target:
        """Return a target without weights or groups, and reject the options that this task would ignore."""

    @abstractmethod
    def decode_y(self, target: Target) -> Array:
        """Return y in the form that `encode_y` takes: numbers on the target's backend, labels on the host."""

    def check_target(self, target: Target) -> None:
        """Raise InputError for the first invalid y or weight."""
        check_weights(target.weights)

    @abstractmethod
    def list_prediction_formats(
        self, inputs: ArrayInputs, target: Target, options: EvaluationOptions
    ) -> list[PredictionFormat]:
        """Return the interpretations of the predictions to try, most likely first."""

    @abstractmethod
    def get_model_format(self, target: Target, options: EvaluationOptions) -> PredictionFormat:
        """Return the format in which a fitted model's base learners predict."""

    def check_prediction_format(self, context: EvaluationContext) -> None:  # noqa: B027
        """Raise InputError if the summed predictions fit another interpretation as well."""

    # Metrics

    @abstractmethod
    def reduce_metrics(self, context: EvaluationContext) -> PartialSums:
        """Queue the first pass over the cases."""

    @abstractmethod
    def summarize_cases(self, context: EvaluationContext, totals: Array) -> CaseSummary:
        """Interpret the totals of `reduce_metrics`."""

    def find_metric(
        self,
        context: EvaluationContext,
        name: str | None,
        analysis: str,
        is_supported: Callable[[Metric], bool] = bool,
        *,
        must_be_defined: bool = True,
        accepts_statistic: bool = False,
    ) -> Metric:
        """Return the named metric, or the primary one, if `analysis` supports it. By default it needs a loss."""
        name = self.primary_metric if name is None else name
        supported = [
            metric.name
            for metric in self.metrics.values()
            if (metric.loss or (accepts_statistic and metric.statistic)) and is_supported(metric)
        ]
        if name not in supported:
            alternatives = ", ".join(supported) or "no metric"
            raise InputError(f"{analysis} has no method for {name!r}. For {self.name} it takes {alternatives}.")
        if must_be_defined and not is_metric_defined(context, self.metrics[name]):
            reason = explain_undefined_metric(context, self.metrics[name])
            raise InputError(f"{name} is undefined for these cases: {reason}.")
        return self.metrics[name]

    # Results that only some tasks have

    def fit_constant_prediction(self, context: EvaluationContext, case_weights: Array) -> Array | None:
        """Return the baseline's prediction for every case: (n_columns,), on the backend."""
        return None

    def compute_class_metrics(self, context: EvaluationContext) -> dict[str, Array] | None:
        """Return the columns of the per-class table, each (n_classes,) on the host."""
        return None

    def iter_tree_importances(
        self, context: EvaluationContext, source: ForestSource, n_repeats: int, groups: PermutedGroups
    ) -> Iterator[Array]:
        """Unless `predicts_y`: yield host arrays (n_scored_trees, n_groups) of the decreases in the trees' scores."""
        raise InputError(f"importance has no score for a single tree of {self.name}. Pass metric.")

    def compute_inversion_statistic(self, context: EvaluationContext) -> float:
        """Unless `predicts_y`: return a t statistic that is large if the OOB predictions fit y better than in-bag."""
        return math.nan

    def list_indicator_columns(self, target: Target) -> dict[int, str]:
        """Describe the columns of `target.values` that hold 0 or 1, apart from a single column of class indices."""
        return {}

    def get_vote_bounds(self, context: EvaluationContext) -> list[int] | None:
        """If trees predict probabilities, return where each output's columns start, and where the last one's end."""
        return None

    def make_case_columns(self, context: EvaluationContext, statistics: TreeStatistics) -> dict[str, Array]:
        """Return the columns of the per-case table that `statistics` allow: (n_cases,), on the backend or the host."""
        raise InputError(f"The per-case table is not defined for {self.name}.")

    def predict_labels(self, context: EvaluationContext) -> Array | None:
        return None

    def compute_confusion(self, context: EvaluationContext) -> Array | None:
        return None

    def compute_class_errors(self, context: EvaluationContext) -> Array | None:
        return None

    def get_class_coverage(self, context: EvaluationContext) -> dict[Any, tuple[int, int]]:
        """Map each label to its covered and total cases."""
        return {}

    # Findings and descriptions

    def collect_warnings(self, context: EvaluationContext) -> Iterable[Finding]:
        """Return findings of severity WARNING. Every evaluation calls this, so it reads only the summary."""
        return ()

    def collect_notes(self, context: EvaluationContext) -> Iterable[Finding]:
        """Return findings of severity INFO, when they are first requested."""
        return ()

    @abstractmethod
    def explain_undefined_metric(self, context: EvaluationContext) -> str: ...

    @abstractmethod
    def describe_aggregation(self, context: EvaluationContext) -> str:
        """Return the start of a sentence that ends with "the trees that did not draw the case"."""

    @abstractmethod
    def describe_decision(self, context: EvaluationContext) -> str:
        """Return a sentence on how a case's OOB prediction is scored."""

    def get_decision_settings(self, context: EvaluationContext) -> dict[str, Any]:
        """Return the options that take effect, with None for the others."""
        return dict.fromkeys(("voting", "threshold", "equality", "classes"))
