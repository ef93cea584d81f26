"""The distances from an estimate to its confidence bounds. Pairs are (below, above)."""

__lazy_modules__ = ["scipy.special"]

import math

from scipy.special import stdtrit

from ..core.types import Array

MIN_SKEWNESS = 1e-6  # below this, Hall's transformation is the identity, and its inverse would lose precision


def get_t_quantile(probability: float, degrees_of_freedom: float) -> float:
    return float(stdtrit(degrees_of_freedom, probability))


def get_effective_count(weights: Array) -> float:
    """Return how many equal weights would estimate the variance of a weighted mean as precisely."""
    squares = weights * weights
    return float(squares.sum() ** 2 / (squares * squares).sum())


def get_wilson_margins(
    max_below: float, max_above: float, standard_error: float, quantile: float
) -> tuple[float, float]:
    """Wilson's interval for a value at these distances from its limits, at the size that `standard_error` implies."""
    if not max_below * max_above > 0:
        return min(quantile * standard_error, max_below), min(quantile * standard_error, max_above)
    z_squared_over_n = (quantile * standard_error) ** 2 / (max_below * max_above)
    shift = z_squared_over_n * (max_above - max_below) / 2
    half_width = math.hypot(quantile * standard_error, z_squared_over_n * (max_above + max_below) / 2)
    return (half_width - shift) / (1 + z_squared_over_n), (half_width + shift) / (1 + z_squared_over_n)


def get_hall_margins(standard_error: float, skewness: float, quantile: float) -> tuple[float, float]:
    """Invert Hall's (1992) cubic transformation of Student's t, which removes the `skewness` of the mean."""
    if abs(skewness) < MIN_SKEWNESS:
        return quantile * standard_error, quantile * standard_error
    below, above = (
        3 / skewness * (math.cbrt(1 + skewness * (bound - skewness / 6)) - 1) for bound in (quantile, -quantile)
    )
    return max(below, 0.0) * standard_error, max(-above, 0.0) * standard_error


def get_unobserved_margin(possible_changes: Array, quantile: float) -> float:
    """Return the margin for events that the sample may lack, given each cluster's largest change in one direction.

    It is Wilson's bound for no event among the clusters that dominate the changes. A standard error cannot show this:
    it is small when a few heavily weighted cases happen to agree.
    """
    squares = possible_changes * possible_changes
    sum_of_squares = float(squares.sum())
    sum_of_cubes = float((squares * possible_changes).sum())
    if not sum_of_cubes > 0:
        return 0.0
    typical_change = sum_of_cubes / sum_of_squares
    n_dominant = sum_of_squares / typical_change**2
    return typical_change * n_dominant * quantile**2 / (n_dominant + quantile**2)
