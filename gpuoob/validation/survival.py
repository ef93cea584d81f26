"""Survival times and event indicators."""

import numpy as np

from ..backends import CPU
from ..core.types import Array, ArrayLike
from ..errors import InputError
from ..utils.formatting import format_values
from .arrays import as_case_array, as_numbers, check_elements
from .target import TargetInput

EVENT_REQUIREMENT = "True or 1 for an event, and False or 0 for a censoring"


def encode_survival_target(y: TargetInput) -> Array:
    """Return a validated host array (n_cases, 2) of the time and the event indicator."""
    if y.array.shape != (y.n_cases, 2):
        raise InputError(
            "For survival, y must be a structured array of event and time, or have these two columns (--event and "
            f"--time), got shape {y.array.shape}."
        )
    columns = as_numbers(CPU.asarray(y.array), "y").astype(np.float64).T
    events, times = columns if y.is_structured else _identify_columns(columns)
    check_elements(events, "The event in y", invalid_mask=(events != 0) & (events != 1), requirement=EVENT_REQUIREMENT)
    is_valid_time = np.isfinite(times) & (times >= 0)
    check_elements(times, "The time in y", invalid_mask=~is_valid_time, requirement="finite and non-negative")
    return np.column_stack([times, events])


def _identify_columns(columns: Array) -> Array:
    """Put the events first. scikit-survival has them first and R second, so only the values can decide."""
    is_indicator = ((columns == 0) | (columns == 1) | (columns != columns)).all(axis=1)
    if is_indicator.sum() != 1:
        raise InputError(
            f"For survival, exactly one column of y must be the event, with {EVENT_REQUIREMENT}; got "
            f"{is_indicator.sum()} such columns. Pass a structured array with a Boolean field for the event."
        )
    return columns if is_indicator[0] else columns[::-1]


def check_times(times: ArrayLike) -> Array:
    """Return a float64 host copy of one or more increasing times."""
    array = as_case_array([times] if np.isscalar(times) else times, "times")
    array = as_numbers(CPU.asarray(array), "times").astype(np.float64)
    if array.ndim != 1 or not len(array):
        raise InputError(f"times must have shape (n_times,) with at least one time, got {array.shape}.")
    if not (np.isfinite(array).all() and (np.diff(array) > 0).all()):
        raise InputError(f"times must be finite and strictly increasing, got {format_values(array)}.")
    return array
