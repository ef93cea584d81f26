"""The source for a user's matrices."""

from collections.abc import Callable, Sequence
from importlib import import_module

from ..core.prediction_format import PredictionFormat
from ..core.target import Target
from ..errors import InputError
from ..validation.matrices import ArrayInputs
from .arrays import ArraySource, Matrices
from .base import Resources, Source


def make_array_source(
    inputs: ArrayInputs, prediction_format: PredictionFormat, resources: Resources, target: Target | None = None
) -> Source:
    """With a target, its groups decide which elements are OOB."""
    groups = (target.groups, target.n_groups) if target else ()
    if not inputs.is_dask:
        return ArraySource(Matrices(inputs.inbag, inputs.predictions, *groups), prediction_format, resources)
    predictions = inputs.predictions if inputs.is_aggregated else inputs.given_predictions
    source_type = import_module(".dask", __package__).DaskSource
    return source_type(Matrices(inputs.inbag, predictions, *groups), prediction_format, resources)


def try_prediction_formats[Result](
    prediction_formats: Sequence[PredictionFormat], read: Callable[[PredictionFormat], Result]
) -> Result:
    """Return the result for the first format in which the predictions are valid, or raise the first error."""
    errors = []
    for prediction_format in prediction_formats:
        try:
            return read(prediction_format)
        except InputError as error:
            errors.append(error)
    raise errors[0]
