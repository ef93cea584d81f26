"""Which task the input implies, where the user has not named one."""

from ..engine.task import Task
from ..errors import InputError
from ..validation.arrays import check_finite
from ..validation.matrices import ArrayInputs
from ..validation.options import EvaluationOptions
from ..validation.target import TargetInput
from . import get_task
from .classification import CLASSIFICATION
from .multilabel import MULTILABEL
from .regression import REGRESSION
from .survival import SURVIVAL


def _select_classification(y: TargetInput) -> Task:
    """Several columns are several outputs, unless they could be the one-hot encoding of a single label."""
    if y.array.size == y.n_cases:
        return CLASSIFICATION
    if y.is_numeric and ((y.array == 1).sum(axis=1) == 1).all() and ((y.array != 0).sum(axis=1) == 1).all():
        raise InputError(
            f"y has shape {y.array.shape} with a single 1 in each row, so it may be one-hot. For classification, y "
            "must hold one label per case: pass y.argmax(axis=1). For separate labels, pass task='multilabel'."
        )
    return MULTILABEL


def get_declared_task(y: TargetInput, options: EvaluationOptions) -> Task | None:
    """Return the task if the options or the dtype of y decide it, which takes no pass over y."""
    if options.task:
        task = get_task(options.task)
        return _select_classification(y) if task is CLASSIFICATION and not y.is_structured else task
    if y.is_structured:
        return SURVIVAL
    if options.classes is not None or options.code_base is not None or not y.is_numeric or y.array.dtype.kind == "b":
        return _select_classification(y)
    return None


def infer_task(y: TargetInput, options: EvaluationOptions, inputs: ArrayInputs | None = None) -> Task:
    if task := get_declared_task(y, options):
        return task
    summary = y.summary
    if not summary.is_finite:
        check_finite(y.array, "y")
    if summary.has_fraction:
        return REGRESSION
    has_class_axis = inputs is not None and inputs.predictions.shape[2] > 1
    if (y.array.size == y.n_cases and has_class_axis) or (summary.minimum >= 0 and summary.maximum <= 1):
        return _select_classification(y)
    has_third_value = ((y.array != y.array.min()) & (y.array != y.array.max())).any()
    if inputs is not None and has_third_value and inputs.has_fractional_prediction():
        return REGRESSION
    raise InputError(
        "task is unclear: y holds only integers, which could be amounts or class labels. "
        "Pass task='regression' or task='classification' (--task)."
    )
