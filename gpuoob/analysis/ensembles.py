"""What analyses of a fitted model need: its source and its input, unchanged since the evaluation."""

from ..engine.context import EvaluationContext, ModelInput
from ..engine.reducers import ChecksumReducer
from ..errors import InputError
from ..sources.ensemble import EnsembleSource
from ..sources.forest import ForestSource
from ..sources.softmax import UNSUPPORTED_REASON


def require_ensemble(context: EvaluationContext, analysis: str) -> EnsembleSource:
    if context.averages_scores:
        raise InputError(f"{analysis} {UNSUPPORTED_REASON}.")
    if not isinstance(context.source, EnsembleSource):
        raise InputError(f"{analysis} needs the trees themselves. Use evaluate_model.")
    return context.source


def require_trees(context: EvaluationContext, analysis: str) -> ForestSource:
    source = require_ensemble(context, analysis)
    if not isinstance(source, ForestSource):
        raise InputError(
            f"{analysis} needs the nodes of decision trees, but this model's estimators run their own predict."
        )
    return source


def get_model_input(context: EvaluationContext) -> ModelInput:
    assert context.model_input is not None  # `evaluate_model` sets it
    return context.model_input


def check_model_unchanged(context: EvaluationContext, analysis: str) -> None:
    """Raise InputError if the trees, the bags or X no longer give the evaluated OOB sums."""
    list(context.reduce_source(analysis, lambda rows: ChecksumReducer(context.backend)))
