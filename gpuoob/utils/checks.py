"""Validators of scalar parameters."""

from collections.abc import Collection
from numbers import Integral, Real

from ..errors import InputError
from .formatting import format_values


def check_integer(value: int, name: str, *, min_value: int) -> None:
    """Raise InputError unless `value` is an integer >= `min_value`."""
    if not isinstance(value, Integral) or value < min_value:
        raise InputError(f"{name} must be an integer >= {min_value}, got {value!r}.")


def check_level(value: float, name: str = "level") -> None:
    """Raise InputError unless `value` is a probability whose quantiles are finite."""
    if not isinstance(value, Real) or not 0 < value < 1 - 1e-15:
        raise InputError(f"{name} must be strictly between 0 and 1, got {value!r}.")


def check_choice(value: object, name: str, choices: Collection[object]) -> None:
    """Raise InputError unless `value` is one of `choices`."""
    if value not in tuple(choices):  # a tuple also compares unhashable values
        raise InputError(f"{name} must be one of {format_values(choices, 32)}, got {value!r}.")
