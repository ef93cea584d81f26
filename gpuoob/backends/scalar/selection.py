"""The rule by which a selection bisects the range of values that holds an order statistic."""

import numpy as np

from ...core.types import Scalar


def get_pivot(low: Scalar, high: Scalar) -> Scalar:
    """Return a value in [low, high), so that each step discards one of the two bounds."""
    midpoint = np.float64(0.5 * low + 0.5 * high)
    return midpoint if (midpoint >= low) & (midpoint < high) else np.float64(low)
