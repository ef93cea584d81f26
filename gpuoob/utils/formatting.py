"""Values as they appear in messages."""

from collections.abc import Iterable
from typing import Any


def to_python_scalar(value: Any) -> Any:
    """Return an array element as a Python object, so that its repr names no dtype."""
    return value.tolist() if hasattr(value, "tolist") else value


def format_values(values: Iterable[Any], max_values: int = 8) -> str:
    """Join the reprs of the first `max_values` values, and count the rest."""
    items = list(values)
    text = ", ".join(repr(to_python_scalar(item)) for item in items[:max_values])
    return text + (f" and {len(items) - max_values} more" if len(items) > max_values else "")
