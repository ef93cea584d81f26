"""Right-censored survival times. A tree predicts a risk: a number that is higher where the event comes sooner.

`Target.values` has two columns, the time and the event indicator. Leaf curves are never read from a model: they are
estimated from the bags, the leaves and y (`leaves.py`). So an adapter for a survival forest supplies only:

- `ImportedModel.task_name="survival"`, and an `Ensemble` of `Tree`s with `n_columns=1` and `is_classifier=False`;
- the bags, as for any forest;
- `Tree.values` of shape (n_nodes, 1): each leaf's risk, the sum of its cumulative hazard over the event times;
- `TreeInvariants(values_are_risks=True, leaves_nonempty=True)` if those are Nelson-Aalen estimates from the leaf's
  draws, summed over all the distinct event times of y. The risks of a few trees are then recomputed, which verifies
  y. A tree may then hold NaN at every node instead, in its own writable array, and its risks are filled in. Without
  the flag, the stored risks are used as they are, and the result has the finding `unverified_bags`.
"""

from collections.abc import Iterator

import numpy as np

from ...backends import CPU, Backend
from ...core.prediction_format import PredictionFormat, PredictionKind
from ...core.sums import TreeStatistics
from ...core.target import Target
from ...core.types import Array, PartialSums
from ...engine.context import CaseSummary, EvaluationContext
from ...engine.metric import Metric
from ...engine.task import PermutedGroups, Task
from ...errors import InputError
from ...sources.forest import ForestSource
from ...validation.matrices import ArrayInputs
from ...validation.options import EvaluationOptions, check_no_class_options
from ...validation.survival import encode_survival_target
from ...validation.target import TargetInput
from ..regression import REGRESSION
from . import curves
from .bags import compute_inversion_statistic
from .concordance import HARRELL, UNO
from .importance import iter_concordance_decreases

METRICS = (
    Metric(
        "c_index",
        "Harrell's C: fraction of comparable pairs in which the earlier event has the higher risk",
        higher_is_better=True,
        statistic=HARRELL,
        is_defined=HARRELL.is_defined,
    ),
    Metric(
        "uno_c",
        "Uno's C: the same, with pairs weighted for censoring",
        higher_is_better=True,
        statistic=UNO,
        is_defined=UNO.is_defined,
    ),
    Metric(
        "integrated_brier",
        "mean squared error of the survival curves, from the 10th to the 90th percentile of the times",
        compute=curves.compute_integrated_brier,
        compute_baseline=curves.compute_baseline_integrated_brier,
        is_defined=curves.has_integrated_brier,
        explain_undefined=curves.explain_undefined_brier,
    ),
)


class Survival(Task):
    name = "survival"
    metrics = {metric.name: metric for metric in METRICS}  # noqa: RUF012
    primary_metric = "c_index"
    model_score_metric = "c_index"
    importance_label = "Decrease in a tree's OOB c_index"
    predicts_y = False

    def encode_y(self, y: TargetInput, options: EvaluationOptions, backend: Backend) -> Target:
        check_no_class_options(options, self.name)
        return Target(backend.asarray(encode_survival_target(y)))

    def decode_y(self, target: Target) -> Array:
        y = np.empty(target.n_cases, [("event", np.bool_), ("time", np.float64)])
        y["time"], y["event"] = CPU.asarray(target.values).T
        return y

    def list_prediction_formats(
        self, inputs: ArrayInputs, target: Target, options: EvaluationOptions
    ) -> list[PredictionFormat]:
        if inputs.predictions.shape[2] != 1:
            raise InputError(
                "For survival, predictions must hold one risk per case and tree, got shape "
                f"{inputs.predictions.shape}. Sum each cumulative hazard curve over its times."
            )
        return [self.get_model_format(target, options)]

    def get_model_format(self, target: Target, options: EvaluationOptions) -> PredictionFormat:
        return PredictionFormat(PredictionKind.NUMBERS, 1)

    def reduce_metrics(self, context: EvaluationContext) -> PartialSums:
        """Only the counts, the weight and the validity are read, and they do not depend on y."""
        zeros = context.backend.xp.zeros((context.target.n_cases, 1))
        return context.backend.reduce_regression_metrics(context.oob_sums, zeros, context.target.weights)

    def summarize_cases(self, context: EvaluationContext, totals: Array) -> CaseSummary:
        return REGRESSION.summarize_cases(context, totals)

    def fit_constant_prediction(self, context: EvaluationContext, case_weights: Array) -> Array:
        return context.backend.xp.zeros(1)

    def iter_tree_importances(
        self, context: EvaluationContext, source: ForestSource, n_repeats: int, groups: PermutedGroups
    ) -> Iterator[Array]:
        return iter_concordance_decreases(context, source, n_repeats, groups)

    def compute_inversion_statistic(self, context: EvaluationContext) -> float:
        return compute_inversion_statistic(context)

    def list_indicator_columns(self, target: Target) -> dict[int, str]:
        return {1: "an event"}

    def make_case_columns(self, context: EvaluationContext, statistics: TreeStatistics) -> dict[str, Array]:
        """Concordance scores pairs, so a case has no loss or data value."""
        y = self.decode_y(context.target)
        columns = {"event": y["event"], "time": y["time"], "risk": context.compute_means()[:, 0]}
        if statistics.standard_errors is not None:
            columns["standard_error"] = statistics.standard_errors[:, 0]
        return columns

    def explain_undefined_metric(self, context: EvaluationContext) -> str:
        return "no covered case with any weight has an event while another is known to be at risk"

    def describe_aggregation(self, context: EvaluationContext) -> str:
        return "Mean risk from"

    def describe_decision(self, context: EvaluationContext) -> str:
        return "Two cases are compared if one is known to have its event first; tied risks count half."


SURVIVAL = Survival()
