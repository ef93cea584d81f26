"""A metric, its per-case loss, and how the losses are aggregated.

A metric has either a `Loss` or a `Statistic`. A statistic's influence values serve as per-case losses, exact for the
weights that they were computed with and to first order for others, so intervals and selection treat both alike.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from ..backends.portable.cases import compute_case_losses
from ..backends.portable.keys import sum_by_key
from ..core.sums import OOBSums
from ..core.types import Array, Scalar
from .context import EvaluationContext, cache_in_context


class BiasCorrection(Enum):
    """How to estimate a case's loss under all the trees from its loss under its few OOB trees."""

    VARIANCE = auto()  # exact for a squared loss
    HALF_SAMPLE = auto()  # extrapolates from subforests, for any loss


class Clipping(NamedTuple):
    """A loss that would be infinite. Its frequency falls faster with more trees than the half-sample rule assumes."""

    value: float  # the loss of such a case
    get_substitute: Callable[[Array], Array]  # from tree counts to a loss just beyond the largest unclipped ones


@dataclass(frozen=True)
class Loss:
    """The loss of one case, and of one output for regression."""

    function: Callable[..., Scalar]  # with the signature of those in `backends.scalar.losses`
    bias_correction: BiasCorrection = BiasCorrection.HALF_SAMPLE
    is_binary: bool = False  # it is 0 or 1, so its mean is a rate
    get_upper_bound: Callable[[int], float] = lambda n_columns: math.inf
    # Converts per-column squared errors (n_cases, n_columns) to this loss's (n_cases, n_outputs), for VARIANCE.
    combine_squared_errors: Callable[[Array], Array] = lambda squared_errors: squared_errors
    clipping: Clipping | None = None


class Linearization(NamedTuple):
    value: float  # NaN if the metric is undefined
    influence: Array  # (n_cases,), finite: the derivative of the value with respect to each case's weight


class Statistic(ABC):
    """A bounded metric that is not a mean over cases, such as ROC AUC. It does not depend on the weights' scale."""

    min_value = 0.0
    max_value = 1.0
    standard_error_factor = 1.0  # for dependence between cases that the influence values omit
    has_curve = False  # it implements `compute_curve`

    @abstractmethod
    def linearize(self, context: EvaluationContext, oob_sums: OOBSums, case_weights: Array) -> Linearization:
        """Score `oob_sums`, which may be a subforest's. `case_weights` are zero where a case has no OOB tree."""

    def compute_value(self, context: EvaluationContext, case_weights: Array | None = None) -> float:
        """Score the OOB predictions. Override this where the value alone is cheaper."""
        case_weights = context.get_case_weights() if case_weights is None else case_weights
        return self.linearize(context, context.oob_sums, case_weights).value

    def compute_curve(self, context: EvaluationContext, analysis: str, is_cumulative: bool) -> Array:
        """Return (n_trees,) host values after trees 1..t, or for each tree alone."""
        raise NotImplementedError

    def compute_leverage(self, context: EvaluationContext, case_weights: Array) -> Array:
        """Return about what fraction of the metric's range each case controls, which sets the effective sample size."""
        return case_weights / case_weights.sum()


def compute_losses(context: EvaluationContext, loss: Loss) -> Array:
    """Return (n_cases, n_outputs) losses of the OOB predictions; zero where a case has no OOB tree."""
    y_true = context.target.y_true
    return compute_case_losses(context.backend, context.oob_sums, y_true, loss.function, context.decision_threshold)


def combine_outputs(losses: Array, output_weights: Array) -> Array:
    """Return the weighted sum over the last axis."""
    if losses.shape[-1] == 1:
        return losses[..., 0] * output_weights
    return (losses * output_weights).sum(axis=-1)


def sum_by_cluster(context: EvaluationContext, values: Array) -> Array:
    """Sum per-case values over the independent clusters: the groups if there are any, else the cases."""
    groups = context.target.groups
    return values if groups is None else sum_by_key(context.backend, groups, values, context.target.n_groups)


def count_clusters(context: EvaluationContext, weights: Array) -> int:
    return int((sum_by_cluster(context, weights) > 0).sum())


class LossAggregator:
    """A metric as a function of one weighted mean of one loss per case. Subclasses change the weights or function."""

    def __init__(self, context: EvaluationContext, metric: "Metric", case_weights: Array) -> None:
        n_outputs = 1 if metric.statistic else context.target.n_outputs
        self.metric = metric
        self.case_weights = case_weights / case_weights.sum()
        self.output_weights = context.backend.xp.full(n_outputs, 1 / n_outputs)

    @classmethod
    def to_value(cls, metric: "Metric", mean_loss: Scalar) -> Scalar:
        """Convert a mean loss, or a host array of them, to the metric."""
        return 1 - mean_loss if metric.higher_is_better else mean_loss

    def get_value(self, mean_loss: float) -> float:
        return float(self.to_value(self.metric, mean_loss))

    def get_slope(self, first_mean_loss: float, second_mean_loss: float) -> float:
        """Return the magnitude of the metric's change per unit of mean loss between two values."""
        return 1.0

    def combine_outputs(self, losses: Array) -> Array:
        return combine_outputs(losses, self.output_weights)

    def compute_mean(self, losses: Array) -> float:
        return float((self.combine_outputs(losses) * self.case_weights).sum())

    def linearize(self, losses: Array) -> Array:
        """Return (n_cases,) values: the mean loss plus each case's first-order effect on it, per unit of weight."""
        return self.combine_outputs(losses)


@dataclass(frozen=True)
class Metric:
    """One entry of a task's table of metrics. Every analysis takes one with a `loss`.

    With a `statistic` instead, all take it but `trees_needed`, and `curve` only if the statistic has one.
    """

    name: str
    description: str
    loss: Loss | None = None
    compute: Callable[[EvaluationContext], float] | None = None  # by default, the aggregated losses
    higher_is_better: bool = False  # the metric is then 1 minus the mean loss
    aggregator: type[LossAggregator] = LossAggregator
    is_class_balanced: bool = False  # the mean over classes of each class's mean loss
    has_curve: bool = True
    is_defined: Callable[[EvaluationContext], bool] | None = None  # a test for NaN that is cheaper than `compute`
    statistic: Statistic | None = None
    explain_undefined: Callable[[EvaluationContext], str] | None = None  # by default, the task explains
    compute_baseline: Callable[[EvaluationContext], float] | None = None  # if a constant prediction does not give it

    @property
    def supports_curve(self) -> bool:
        return self.statistic.has_curve if self.statistic else self.loss is not None and self.has_curve

    def require_loss(self) -> Loss:
        assert self.loss is not None  # `Task.find_metric` returns a statistic only on request
        return self.loss

    def get_loss_range(self, context: EvaluationContext) -> tuple[float, float]:
        """Return the bounds of the mean loss."""
        if self.statistic is None:
            return 0.0, self.require_loss().get_upper_bound(context.prediction_format.n_columns)
        if self.higher_is_better:
            return 1 - self.statistic.max_value, 1 - self.statistic.min_value
        return self.statistic.min_value, self.statistic.max_value

    def make_aggregator(self, context: EvaluationContext, case_weights: Array | None = None) -> LossAggregator:
        """`case_weights` default to the weights of the covered cases."""
        return self.aggregator(context, self, context.get_case_weights() if case_weights is None else case_weights)


def compute_metric_losses(
    context: EvaluationContext, metric: Metric, case_weights: Array, oob_sums: OOBSums | None = None
) -> Array:
    """Return the (n_cases, n_outputs) losses that the metric's aggregator takes; NaN if a statistic is undefined.

    Only a statistic reads `case_weights` and `oob_sums`, which are the context's by default.
    """
    if metric.statistic is None:
        return compute_losses(context, metric.require_loss())
    value, influence = metric.statistic.linearize(context, oob_sums or context.oob_sums, case_weights)
    values = value + influence * case_weights.sum()
    return (1 - values if metric.higher_is_better else values)[:, None]


def compute_weighted_metric(context: EvaluationContext, metric: Metric, case_weights: Array | None = None) -> float:
    """Return the metric under (n_cases,) weights that are zero for uncovered cases; NaN if it is undefined."""
    if metric.statistic is not None:
        return metric.statistic.compute_value(context, case_weights)
    aggregator = metric.make_aggregator(context, case_weights)
    return aggregator.get_value(aggregator.compute_mean(compute_losses(context, metric.require_loss())))


@cache_in_context
def compute_metric(context: EvaluationContext, name: str) -> float:
    metric = context.task.metrics[name]
    with context.backend.device_context():
        return float(metric.compute(context)) if metric.compute else compute_weighted_metric(context, metric)


def explain_undefined_metric(context: EvaluationContext, metric: Metric) -> str:
    return (metric.explain_undefined or context.task.explain_undefined_metric)(context)


def is_metric_defined(context: EvaluationContext, metric: Metric) -> bool:
    return metric.is_defined(context) if metric.is_defined else not math.isnan(compute_metric(context, metric.name))
