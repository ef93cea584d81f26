"""Classification with several outputs per case, each of two classes (multilabel) or more.

`Target.values` holds the class indicators, in the columns of `core.outputs`. A tree's prediction is their mean, so
sums, verification and squared losses are those of multi-output regression.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from ..backends import CPU, Backend
from ..backends.scalar.elements import RANGE_ATOL, SUM_ATOL
from ..backends.scalar.losses import squared_loss
from ..core.finding import Finding
from ..core.outputs import get_column_bounds, list_column_classes, pack_output_classes
from ..core.prediction_format import PredictionFormat, PredictionKind
from ..core.sums import OOBSums, TreeStatistics
from ..core.target import Target
from ..core.types import Array, PartialSums
from ..engine.context import CaseSummary, EvaluationContext, cache_in_context
from ..engine.metric import BiasCorrection, Loss, Metric, compute_metric
from ..engine.task import Task
from ..errors import InputError
from ..utils.formatting import format_values
from ..validation.arrays import NUMERIC_KINDS, check_elements
from ..validation.matrices import ArrayInputs
from ..validation.options import EvaluationOptions
from ..validation.outputs import encode_outputs
from ..validation.target import TargetInput
from .case_columns import score_votes, select_true_class, split_columns
from .classification import CLASSIFICATION
from .multilabel_metrics import (
    HAMMING_LOSS,
    SUBSET_ACCURACY,
    SUBSET_ERROR,
    OutputDecoder,
    get_encoded_y,
    get_output_classes,
)
from .regression import REGRESSION

BRIER_LOSS = Loss(squared_loss, BiasCorrection.VARIANCE, get_upper_bound=lambda n_columns: 1.0)
METRICS = (
    Metric("hamming_loss", "fraction of labels misclassified", statistic=HAMMING_LOSS),
    Metric("accuracy", "fraction of cases with every label correct", higher_is_better=True, statistic=SUBSET_ACCURACY),
    Metric("error_rate", "fraction of cases with any label misclassified", statistic=SUBSET_ERROR),
    Metric("brier", "mean squared error of the probabilities", BRIER_LOSS, REGRESSION.metrics["mse"].compute),
)


def _decode_labels(target: Target, indices: Array) -> Array:
    """Return host labels (n_cases, n_outputs), as objects if the outputs mix numbers and text."""
    output_classes = get_output_classes(target)
    is_mixed = len({classes.dtype.kind in NUMERIC_KINDS for classes in output_classes}) > 1
    columns = [classes[column] for classes, column in zip(output_classes, CPU.asarray(indices).T, strict=True)]
    return np.stack([column.astype(object) for column in columns] if is_mixed else columns, axis=1)


def _make_output_names(y: TargetInput) -> tuple[str, ...]:
    """Return distinct names, since they become column names: repeated ones get the output's index as a suffix."""
    names = y.column_names or tuple(f"y{output}" for output in range(y.array.shape[1]))
    return names if len(set(names)) == len(names) else tuple(f"{name}_{output}" for output, name in enumerate(names))


def _build_output_context(context: EvaluationContext, output: int, class_indices: Array) -> EvaluationContext:
    """Return the evaluation of one output alone, without a source."""
    backend = context.backend
    output_classes = get_output_classes(context.target)
    start, stop = get_column_bounds(output_classes)[output : output + 2].tolist()
    values = backend.copy_target(class_indices[:, output : output + 1])
    return context.derive(
        task=CLASSIFICATION,
        target=replace(context.target, values=values, classes=output_classes[output], output_classes=None),
        prediction_format=PredictionFormat(PredictionKind.PROBABILITIES, stop - start),
        oob_sums=OOBSums(backend.xp.ascontiguousarray(context.oob_sums.sums[:, start:stop]), context.oob_sums.counts),
    )


def iter_output_contexts(context: EvaluationContext) -> Iterator[EvaluationContext]:
    class_indices = get_encoded_y(context)
    return (_build_output_context(context, output, class_indices) for output in range(class_indices.shape[1]))


@cache_in_context
def compute_label_metrics(context: EvaluationContext) -> dict[str, Array]:
    """Return every metric of classification for each output, as (n_outputs,) host arrays."""
    names = list(CLASSIFICATION.metrics)
    rows = [[compute_metric(output, name) for name in names] for output in iter_output_contexts(context)]
    return dict(zip(names, np.array(rows).T, strict=True))


class Multilabel(Task):
    name = "multilabel"
    metrics = {metric.name: metric for metric in METRICS}  # noqa: RUF012
    primary_metric = "hamming_loss"
    importance_label = "Increase in a tree's OOB brier"

    def encode_y(self, y: TargetInput, options: EvaluationOptions, backend: Backend) -> Target:
        rule = options.decision_rule
        if rule.voting != "soft":
            raise InputError(
                f"voting must be 'soft' for several outputs, got {rule.voting!r}. To count votes, pass each tree's "
                "votes to evaluate as 0 and 1."
            )
        if options.code_base is not None:
            raise InputError(f"code_base must be None for several outputs, got {options.code_base!r}.")
        output_classes, class_indices = encode_outputs(y, options.classes)
        if rule.threshold != 0.5 and (n_classes := max(map(len, output_classes))) > 2:
            raise InputError(f"threshold applies to two classes, but an output has {n_classes}.")
        columns = [
            (output, index)
            for output, classes in enumerate(output_classes)
            for index in list_column_classes(len(classes))
        ]
        outputs, indices = np.transpose(columns)
        return Target(
            backend.asarray((class_indices[:, outputs] == indices).astype(np.float64, order="C")),
            is_matrix=True,
            output_classes=pack_output_classes(output_classes),
            output_names=_make_output_names(y),
        )

    def decode_y(self, target: Target) -> Array:
        decoder = OutputDecoder(CPU, get_column_bounds(get_output_classes(target)), np.empty(0))
        return _decode_labels(target, decoder.decode(CPU.asarray(target.y_true)))

    def list_prediction_formats(
        self, inputs: ArrayInputs, target: Target, options: EvaluationOptions
    ) -> list[PredictionFormat]:
        if inputs.predictions.shape[2] != target.n_outputs:
            raise InputError(
                f"predictions must have shape (cases, trees, {target.n_outputs}), got {inputs.predictions.shape}: one "
                "probability, of the second class, for each output of two classes, and one per class for the others."
            )
        return [self.get_model_format(target, options)]

    def get_model_format(self, target: Target, options: EvaluationOptions) -> PredictionFormat:
        return PredictionFormat(PredictionKind.NUMBERS, target.n_outputs)

    def check_prediction_format(self, context: EvaluationContext) -> None:
        """The kernels read the predictions as numbers, so their means are checked instead."""
        means = context.compute_means()
        is_invalid = (means < -RANGE_ATOL) | (means > 1 + RANGE_ATOL)
        check_elements(means, "The mean OOB prediction", invalid_mask=is_invalid, requirement="a probability in [0, 1]")
        bounds = pairwise(get_column_bounds(get_output_classes(context.target)).tolist())
        for name, (start, stop) in zip(context.target.output_names, bounds, strict=True):
            if stop - start > 1:
                totals = means[:, start:stop].sum(axis=1)
                description = f"The sum of the OOB probabilities of output {name!r}"
                check_elements(totals, description, invalid_mask=abs(totals - 1) > SUM_ATOL, requirement="1")

    def reduce_metrics(self, context: EvaluationContext) -> PartialSums:
        return REGRESSION.reduce_metrics(context)

    def summarize_cases(self, context: EvaluationContext, totals: Array) -> CaseSummary:
        return REGRESSION.summarize_cases(context, totals)

    def fit_constant_prediction(self, context: EvaluationContext, case_weights: Array) -> Array:
        return REGRESSION.fit_constant_prediction(context, case_weights)

    def get_vote_bounds(self, context: EvaluationContext) -> list[int]:
        return list(map(int, get_column_bounds(get_output_classes(context.target))))

    def make_case_columns(self, context: EvaluationContext, statistics: TreeStatistics) -> dict[str, Array]:
        """`margin` is the smallest over the outputs; `loss` and `data_value` are means."""
        xp = context.backend.xp
        y_encoded = get_encoded_y(context)
        y_pred = OutputDecoder.from_context(context).predict(context.oob_sums)
        means = context.compute_means()
        columns = {}
        standard_errors = {}
        scores = []
        outputs = zip(context.target.output_names, get_output_classes(context.target), strict=True)
        bounds = self.get_vote_bounds(context)
        for output, (name, classes) in enumerate(outputs):
            output_columns = np.s_[:, bounds[output] : bounds[output + 1]]
            class_indices = y_encoded[:, output]
            predicted_indices = CPU.asarray(y_pred[:, output])
            columns[f"y_{name}"] = classes[CPU.asarray(class_indices)]
            columns[f"label_{name}"] = np.ma.MaskedArray(classes[predicted_indices], predicted_indices < 0)
            labels = classes[list_column_classes(len(classes))].tolist()
            columns |= split_columns(f"p_{name}", means[output_columns], labels)
            if statistics.standard_errors is not None:
                errors = statistics.standard_errors[output_columns]
                standard_errors[f"standard_error_{name}"] = select_true_class(context, errors, class_indices)
            if statistics.vote_fractions is not None:
                scores.append(score_votes(context, statistics.vote_fractions[output_columns], class_indices))
        columns["loss"] = xp.where(context.oob_sums.counts > 0, (y_pred != y_encoded).mean(axis=1), np.nan)
        columns |= standard_errors
        if scores:
            margins, data_values = (xp.stack(arrays) for arrays in zip(*scores, strict=True))
            columns |= {"margin": margins.min(axis=0), "data_value": data_values.mean(axis=0)}
        return columns

    def predict_labels(self, context: EvaluationContext) -> Array:
        y_pred = CPU.asarray(OutputDecoder.from_context(context).predict(context.oob_sums))
        return np.ma.MaskedArray(_decode_labels(context.target, y_pred), y_pred < 0)

    def list_indicator_columns(self, target: Target) -> dict[int, str]:
        descriptions = (
            f"class {classes.tolist()[index]!r} of output {name!r}"
            for name, classes in zip(target.output_names, get_output_classes(target), strict=True)
            for index in list_column_classes(len(classes))
        )
        return dict(enumerate(descriptions))

    def collect_warnings(self, context: EvaluationContext) -> Iterator[Finding]:
        if context.summary.n_covered == context.target.n_cases:
            return
        has_uncovered_class = [any(CLASSIFICATION.collect_warnings(each)) for each in iter_output_contexts(context)]
        if any(has_uncovered_class):
            names = np.array(context.target.output_names)[has_uncovered_class]
            yield Finding(
                "uncovered_class",
                f"Output {format_values(names)} has a class with no case that is ever OOB, so the metrics say nothing "
                "about it. Use smaller or unweighted bags, more trees, or cross-validation.",
            )

    def collect_notes(self, context: EvaluationContext) -> Iterator[Finding]:
        has_rare_class = [any(CLASSIFICATION.collect_notes(each)) for each in iter_output_contexts(context)]
        if any(has_rare_class):
            yield Finding(
                "rare_outcome",
                f"Output {format_values(np.array(context.target.output_names)[has_rare_class])} has a rare class. "
                "hamming_loss can be low while it is misclassified: read label_metrics.",
            )

    def explain_undefined_metric(self, context: EvaluationContext) -> str:
        return "no covered case has any weight"

    def describe_aggregation(self, context: EvaluationContext) -> str:
        return "Mean probabilities from"

    def describe_decision(self, context: EvaluationContext) -> str:
        rule = context.options.decision_rule
        class_counts = list(map(len, get_output_classes(context.target)))
        rules = []
        if min(class_counts) == 2:
            tie_class = "second" if rule.equality == "positive" else "first"
            rules.append(
                f"the second of two classes if its probability is above {rule.threshold:g}, with ties assigned to "
                f"the {tie_class}"
            )
        if max(class_counts) > 2:
            rules.append("the most probable of three or more classes, with ties assigned to the first")
        return f"For each of {len(class_counts):,} outputs, {'; '.join(rules)}."

    def get_decision_settings(self, context: EvaluationContext) -> dict[str, Any]:
        rule = context.options.decision_rule
        output_classes = get_output_classes(context.target)
        has_binary_output = min(map(len, output_classes)) == 2
        return {
            "voting": "soft",
            "threshold": float(rule.threshold) if has_binary_output else None,
            "equality": rule.equality if has_binary_output else None,
            "classes": output_classes,
        }


MULTILABEL = Multilabel()
