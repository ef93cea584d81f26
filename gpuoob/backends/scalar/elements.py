"""Rules for one element: one tree's in-bag count and prediction for one case.

`values` is flat, and an element's columns are at `offset`, `offset + column_stride` and so on. Indices are unsigned,
because Numba's check for negative indices prevents vectorization. Rules that use only operators on their
argument are also applied to the CPU's vectors.
"""

import numpy as np

from ...core.types import Array, Scalar
from ..specialize import declare_constant
from .columns import get_n_columns
from .primitives import floor

IS_MASKED = declare_constant("IS_MASKED")  # the count is the prediction itself, and NaN marks an in-bag element
HAS_FLOAT_COUNTS = declare_constant("HAS_FLOAT_COUNTS")

RANGE_ATOL = 1e-6  # for float32 rounding
SUM_ATOL = 0.01  # for probabilities that were saved with few digits
MAX_COUNT = 1e15


def is_oob(count: Scalar) -> Scalar:
    if IS_MASKED:
        return count == count
    else:
        return count == 0


def is_valid_count(count: Scalar) -> Scalar:
    if HAS_FLOAT_COUNTS:
        return (count == floor(count)) & (count >= 0) & (count < MAX_COUNT)
    else:
        return count >= 0


def get_draw_count(count: Scalar) -> Scalar:
    """Return the count as an int64, which is negative if the count is invalid."""
    if IS_MASKED:
        return np.int64(0)
    elif HAS_FLOAT_COUNTS:
        return np.int64(count if is_valid_count(count) else -1)
    else:
        return np.int64(count)


def is_probability_range(minimum: Scalar, maximum: Scalar) -> Scalar:
    return (minimum >= np.float32(-RANGE_ATOL)) & (maximum <= np.float32(1 + RANGE_ATOL))


def is_probability(value: Scalar) -> Scalar:
    return is_probability_range(np.float32(value), np.float32(value))


def is_unit_sum(total: Scalar) -> Scalar:
    return (total >= np.float32(1 - SUM_ATOL)) & (total <= np.float32(1 + SUM_ATOL))


def is_invalid_probability(values: Array, offset: Scalar, column_stride: Scalar, n_columns: Scalar) -> Scalar:
    total = np.float32(0)
    is_valid = True
    for column in range(get_n_columns(n_columns)):
        value = values[np.uint64(offset + column * column_stride)]
        is_valid = is_valid & is_probability(value)
        total += np.float32(value)
    if get_n_columns(n_columns) > 1:
        is_valid = is_valid & is_unit_sum(total)
    return not is_valid


def get_hard_vote(values: Array, offset: Scalar, column_stride: Scalar, n_columns: Scalar) -> Scalar:
    """Return the column with the vote: the first largest, or for P(class 1) column 0 if it exceeds 0.5, else -1."""
    max_value = values[np.uint64(offset)]
    if get_n_columns(n_columns) == 1:
        return np.int64(max_value > 0.5) - 1
    top_column = np.int64(0)
    for column in range(1, get_n_columns(n_columns)):
        value = values[np.uint64(offset + column * column_stride)]
        top_column = np.int64(column) if value > max_value else top_column
        max_value = value if value > max_value else max_value
    return top_column


def get_label_index(label: Scalar, first_label: Scalar, n_classes: Scalar) -> Scalar:
    """Return the index of a label among consecutive integers, or -1."""
    difference = np.float64(label) - np.float64(first_label)
    index = np.int64(difference if (difference >= 0) & (difference < n_classes) else 0.0)
    return index if index == difference else np.int64(-1)
