"""Classification with one label per case."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..backends import CPU, Backend
from ..backends.portable.keys import sum_by_key
from ..core.finding import Finding
from ..core.prediction_format import PredictionFormat, PredictionKind
from ..core.sums import ClassTotal, TreeStatistics
from ..core.target import Target
from ..core.types import Array, PartialSums
from ..engine.context import CaseSummary, EvaluationContext, cache_in_context
from ..engine.task import Task
from ..errors import InputError
from ..utils.formatting import format_values
from ..validation.arrays import NUMERIC_KINDS, as_native_numbers
from ..validation.classes import check_class_indices, encode_classes
from ..validation.matrices import ArrayInputs
from ..validation.options import EvaluationOptions
from ..validation.target import TargetInput
from .case_columns import compute_primary_losses, score_votes, select_true_class, split_columns
from .class_totals import get_class_indices, predict_class_indices, sum_by_class
from .classification_metrics import METRICS, compute_class_errors
from .confusion_metrics import F1, PRECISION, RECALL, compute_confusion_totals

N_PREFIX_CASES = 4096
MIN_CLASS_SIZE = 10  # a smaller class is reported as rare
MIN_CLASS_FRACTION = 0.1  # and so is one below this fraction of the mean class size


def get_classes(target: Target) -> Array:
    assert target.classes is not None  # `Classification.encode_y` sets them
    return target.classes


class Classification(Task):
    name = "classification"
    metrics = {metric.name: metric for metric in METRICS}  # noqa: RUF012
    primary_metric = "error_rate"
    per_class_curves = {"class_errors": "error_rate"}  # noqa: RUF012
    prediction_methods = ("predict_set", "predict_standard_error")

    def encode_y(self, y: TargetInput, options: EvaluationOptions, backend: Backend) -> Target:
        if y.array.size != y.n_cases:
            raise InputError(f"For classification, y must hold one label per case, got shape {y.array.shape}.")
        classes, indices = encode_classes(y, options.classes)
        if len(classes) > 2 and options.decision_rule.threshold != 0.5:
            raise InputError(f"threshold applies to two classes; with {len(classes)}, the top class is predicted.")
        return Target(backend.copy_target(as_native_numbers(indices, "y").reshape(-1, 1)), classes)

    def decode_y(self, target: Target) -> Array:
        return get_classes(target)[CPU.asarray(target.values)[:, 0].astype(np.intp)]

    def check_target(self, target: Target) -> None:
        check_class_indices(target.values[:, 0], get_classes(target))
        super().check_target(target)

    def list_prediction_formats(
        self, inputs: ArrayInputs, target: Target, options: EvaluationOptions
    ) -> list[PredictionFormat]:
        classes = get_classes(target)
        n_classes = len(classes)
        n_columns = inputs.predictions.shape[2]
        code_base = options.code_base
        if n_columns > 1:
            if code_base is not None:
                raise InputError(f"code_base applies only where each tree predicts one class, got {n_columns} columns.")
            if n_columns != n_classes:
                raise InputError(
                    f"predictions has {n_columns} probabilities per tree, but the classes are "
                    f"{format_values(classes)}. Its shape must be (cases, trees, classes); pass classes if y lacks one."
                )
            return [self.get_model_format(target, options)]
        if code_base is not None and code_base != "labels":
            return [PredictionFormat(PredictionKind.LABELS, n_classes, tuple(range(code_base, code_base + n_classes)))]
        labels = PredictionFormat(PredictionKind.LABELS, n_classes, tuple(classes.tolist()))
        dtype_kind = inputs.predictions.dtype.kind
        if code_base == "labels" or n_classes > 2 or dtype_kind not in "fO":
            return [labels]
        probability = PredictionFormat(options.decision_rule.probability_kind, 1)
        if dtype_kind == "O":
            return [labels, probability]
        if classes.dtype.kind not in NUMERIC_KINDS or labels.labels == (0, 1):
            return [probability]
        has_integer_classes = all(label % 1 == 0 for label in labels.labels)
        is_probability = has_integer_classes and inputs.has_fractional_prediction(prefix_only=True)
        return [probability, labels] if is_probability else [labels, probability]

    def get_model_format(self, target: Target, options: EvaluationOptions) -> PredictionFormat:
        return PredictionFormat(options.decision_rule.probability_kind, target.n_classes)

    def check_prediction_format(self, context: EvaluationContext) -> None:
        """Reject integers that were read as labels, but fit as well as indices that denote other classes."""
        classes = get_classes(context.target)
        is_labels = context.prediction_format.kind == PredictionKind.LABELS
        if not is_labels or context.options.code_base is not None or classes.dtype.kind not in "iuf":
            return
        # With classes 0 to K - 1, a vote for class 0 rules out indices from 1. The first cases usually have one.
        if classes.tolist() == list(range(len(classes))) and context.oob_sums.sums[:N_PREFIX_CASES, 0].any():
            return
        predicted = np.flatnonzero(CPU.asarray(context.oob_sums.sums.any(axis=0)))
        for code_base in (0, 1):
            indices = classes[predicted].astype(np.float64) - code_base
            if np.isin(indices, np.arange(len(classes))).all() and (indices != predicted).any():
                raise InputError(
                    f"The OOB predictions ({format_values(classes[predicted])}) could be labels, or indices counted "
                    f"from {code_base} into the classes ({format_values(classes)}), and the results differ. "
                    f"Pass code_base='labels' or code_base={code_base} (--code-base)."
                )

    def reduce_metrics(self, context: EvaluationContext) -> PartialSums:
        target = context.target
        return context.backend.reduce_classification_metrics(
            context.oob_sums, target.values, target.weights, target.n_classes, context.decision_threshold
        )

    def summarize_cases(self, context: EvaluationContext, totals: Array) -> CaseSummary:
        rows = [sum(row) for row in totals.tolist()]
        n_oob = int(rows[ClassTotal.N_OOB])
        is_labels = context.prediction_format.kind == PredictionKind.LABELS
        has_unknown_label = is_labels and rows[ClassTotal.PREDICTION_SUM] != n_oob
        is_valid = not rows[ClassTotal.N_INVALID] and not has_unknown_label
        return CaseSummary(is_valid, int(rows[ClassTotal.N_COVERED]), n_oob, rows[ClassTotal.WEIGHT], totals)

    def fit_constant_prediction(self, context: EvaluationContext, case_weights: Array) -> Array:
        class_weights = sum_by_class(context, case_weights)
        return context.backend.asarray(class_weights[-context.prediction_format.n_columns :] / class_weights.sum())

    def compute_class_metrics(self, context: EvaluationContext) -> dict[str, Array]:
        totals = compute_confusion_totals(context)
        return {
            "precision": PRECISION.score_classes(totals),
            "recall": RECALL.score_classes(totals),
            "f1": F1.score_classes(totals),
            "support": totals.actual.astype(np.int64 if context.target.weights is None else np.float64),
        }

    def get_vote_bounds(self, context: EvaluationContext) -> list[int]:
        return [0, context.prediction_format.n_columns]

    def make_case_columns(self, context: EvaluationContext, statistics: TreeStatistics) -> dict[str, Array]:
        class_indices = get_class_indices(context)
        labels = get_classes(context.target).tolist()[-context.prediction_format.n_columns :]
        columns = {"y": self.decode_y(context.target), "label": self.predict_labels(context)}
        columns |= split_columns("p", context.compute_means(), labels)
        columns["loss"] = compute_primary_losses(context)
        if statistics.standard_errors is not None:
            columns["standard_error"] = select_true_class(context, statistics.standard_errors, class_indices)
        if statistics.vote_fractions is not None:
            columns["margin"], columns["data_value"] = score_votes(context, statistics.vote_fractions, class_indices)
        return columns

    def predict_labels(self, context: EvaluationContext) -> Array:
        y_pred = CPU.asarray(predict_class_indices(context))
        return np.ma.MaskedArray(get_classes(context.target)[y_pred], y_pred < 0)

    def compute_confusion(self, context: EvaluationContext) -> Array:
        n_classes = context.target.n_classes
        true_indices, predicted_indices, weights = list_confusion_entries(context)
        confusion = np.zeros((n_classes, n_classes), weights.dtype)  # pages with no entry are never touched
        confusion[true_indices, predicted_indices] = weights
        return confusion

    def compute_class_errors(self, context: EvaluationContext) -> Array:
        return compute_class_errors(context)

    def get_class_coverage(self, context: EvaluationContext) -> dict[Any, tuple[int, int]]:
        counts = context.summary.totals[[ClassTotal.N_COVERED, ClassTotal.N_CASES]].astype(int).tolist()
        return dict(zip(get_classes(context.target).tolist(), zip(*counts, strict=True), strict=True))

    def collect_warnings(self, context: EvaluationContext) -> Iterator[Finding]:
        if context.summary.n_covered == context.target.n_cases:
            return
        totals = context.summary.totals
        is_uncovered = (totals[ClassTotal.N_CASES] > 0) & (totals[ClassTotal.N_COVERED] == 0)
        if is_uncovered.any():
            yield Finding(
                "uncovered_class",
                f"No case of class {format_values(get_classes(context.target)[is_uncovered])} is ever OOB, so the "
                "metrics say nothing about it. Use smaller or unweighted bags, more trees, or cross-validation.",
            )

    def collect_notes(self, context: EvaluationContext) -> Iterator[Finding]:
        sizes = context.summary.totals[ClassTotal.N_CASES].astype(int)
        is_rare = (sizes > 0) & (sizes < max(MIN_CLASS_SIZE, MIN_CLASS_FRACTION * sizes[sizes > 0].mean()))
        if is_rare.any():
            yield Finding(
                "rare_outcome",
                f"Class {format_values(get_classes(context.target)[is_rare])} is rare, with as few as "
                f"{sizes[is_rare].min():,} of {sizes.sum():,} cases. The error rate can be low while it is "
                "misclassified: read class_errors and balanced_error.",
            )

    def explain_undefined_metric(self, context: EvaluationContext) -> str:
        absent = get_classes(context.target)[context.summary.totals[ClassTotal.WEIGHT] == 0]
        return f"no covered case with any weight is of class {format_values(absent)}"

    def describe_aggregation(self, context: EvaluationContext) -> str:
        return "Votes of" if context.prediction_format.is_votes else "Mean probability from"

    def describe_decision(self, context: EvaluationContext) -> str:
        classes = get_classes(context.target).tolist()
        rule = context.options.decision_rule
        score = "vote fraction" if context.prediction_format.is_votes else "probability"
        if len(classes) > 2:
            return f"The class with the top {score}; ties are assigned to the first of the {len(classes)} classes."
        tie_class = classes[rule.equality == "positive"]
        return f"Class {classes[1]!r} if its {score} is above {rule.threshold:g}; ties are assigned to {tie_class!r}."

    def get_decision_settings(self, context: EvaluationContext) -> dict[str, Any]:
        rule = context.options.decision_rule
        is_binary = context.target.n_classes == 2
        return {
            "voting": "hard" if context.prediction_format.is_votes else "soft",
            "threshold": float(rule.threshold) if is_binary else None,
            "equality": rule.equality if is_binary else None,
            "classes": context.target.classes,
        }


@cache_in_context
def list_confusion_entries(context: EvaluationContext) -> tuple[Array, Array, Array]:
    """Return the nonzero entries of the confusion matrix on the host: true index, predicted index, count or weight."""
    backend = context.backend
    n_classes = context.target.n_classes
    keys = get_class_indices(context) * n_classes + backend.xp.maximum(predict_class_indices(context), 0)
    if n_classes**2 <= len(keys):
        distinct_keys = np.arange(n_classes**2)
    else:
        distinct_keys, keys = backend.xp.unique(keys, return_inverse=True)
    weights = CPU.asarray(sum_by_key(backend, keys, context.get_case_weights(), len(distinct_keys)))
    true_indices, predicted_indices = np.divmod(CPU.asarray(distinct_keys)[weights > 0], n_classes)
    dtype = np.int64 if context.target.weights is None else np.float64
    return true_indices, predicted_indices, weights[weights > 0].astype(dtype)


CLASSIFICATION = Classification()
