"""The findings that only a model and its X can show."""

import math
from collections.abc import Iterator

from ..core.ensemble import Ensemble
from ..core.finding import Finding
from ..core.prediction_format import DecisionRule
from ..core.target import Target
from ..core.types import ArrayLike
from ..engine.context import EvaluationContext
from ..engine.metric import compute_metric
from .duplicates import count_duplicate_rows
from .wrappers import Preprocessing

MODEL_DECISION_RULE = DecisionRule(voting="soft", threshold=0.5, equality="negative")


def find_supervised_preprocessing(preprocessing: Preprocessing) -> Iterator[Finding]:
    if step_names := preprocessing.get_supervised_step_names():
        yield Finding(
            "fitted_preprocessing",
            f"The Pipeline fitted {', '.join(step_names)} on every case's y before the bags were drawn, so the OOB "
            "score is optimistically biased. Cross-validate the whole Pipeline, or use an untouched test set.",
        )


def find_duplicate_rows(X: ArrayLike, host_target: Target) -> Iterator[Finding]:
    if n_duplicates := count_duplicate_rows(X, host_target.y_true, host_target.groups):
        yield Finding(
            "duplicate_rows",
            f"{n_duplicates:,} of {host_target.n_cases:,} rows repeat another row's X and y, more than chance "
            "explains. A tree that drew one copy was fitted on the y of the others, so the OOB score is optimistically "
            "biased. Pass groups that join the copies, or remove them and refit.",
        )


def find_unverified_bags(unverified_reason: str | None) -> Iterator[Finding]:
    if unverified_reason:
        yield Finding(
            "unverified_bags",
            f"X, y and the bags could not be fully verified against the model: {unverified_reason}. "
            "Make sure that they are those that it was fitted on, in the same order.",
        )


def find_score_difference(context: EvaluationContext, ensemble: Ensemble) -> Iterator[Finding]:
    if ensemble.oob_score is None:
        return
    metric_name = context.task.model_score_metric
    score = compute_metric(context, metric_name)
    if math.isclose(score, ensemble.oob_score, rel_tol=1e-9, abs_tol=1e-9):
        return
    target = context.target
    predicts_classes = target.declared_classes is not None
    has_other_rule = predicts_classes and context.options.decision_rule != MODEL_DECISION_RULE
    candidate_reasons = {
        "it scores cases with no OOB tree as 0, or as the first class": context.summary.n_covered < target.n_cases,
        "it reports a number although y is constant": math.isnan(score),
        "it ignores sample_weight": target.weights is not None,
        "it ignores groups": target.groups is not None,
        "it averages probabilities and predicts the most probable class": has_other_rule,
    }
    reasons = [ensemble.oob_caveat] if ensemble.oob_caveat else []
    reasons += [reason for reason, applies in candidate_reasons.items() if applies]
    default_reason = "rounding decides its ties" if predicts_classes else "it used a slightly different y"
    yield Finding(
        "differs_from_model",
        f"The model's oob_score_ is {ensemble.oob_score:.6g}, and {metric_name} here is {score:.6g}: "
        f"{'; '.join(reasons) or default_reason}.",
    )
