"""What bootstrap sampling implies for coverage, and the bias of selecting the lowest of several estimates."""

import math
from collections.abc import Sequence
from numbers import Real

from .errors import InputError
from .utils.checks import check_integer, check_level

__all__ = ["expected_minimum", "expected_oob_trees", "oob_probability", "trees_for_coverage", "uncovered_probability"]


def oob_probability(n: int, draws: float | None = None) -> float:
    """Return the probability that a bootstrap sample omits a given case.

    Parameters
    ----------
    n : int
        The number of cases.
    draws : float, optional
        The number of draws with replacement; by default `n`.

    Returns
    -------
    float

    Examples
    --------
    >>> round(oob_probability(1_000_000), 3)
    0.368
    """
    check_integer(n, "n", min_value=1)
    draws = n if draws is None else draws
    if not isinstance(draws, Real) or not draws >= 0:
        raise InputError(f"draws must be a number >= 0, got {draws!r}.")
    return math.exp(draws * math.log1p(-1 / n)) if n > 1 else float(draws == 0)


def expected_oob_trees(n: int, trees: int) -> float:
    """Return the expected number of OOB trees per case.

    Parameters
    ----------
    n : int
        The number of cases.
    trees : int
        The number of trees.

    Returns
    -------
    float
    """
    check_integer(trees, "trees", min_value=0)
    return trees * oob_probability(n)


def uncovered_probability(n: int, trees: int) -> float:
    """Return the probability that a given case is in the bag of every tree.

    Parameters
    ----------
    n : int
        The number of cases.
    trees : int
        The number of trees.

    Returns
    -------
    float
    """
    check_integer(trees, "trees", min_value=0)
    return (1 - oob_probability(n)) ** trees


def trees_for_coverage(n: int, probability: float = 0.99) -> int:
    """Return a number of trees that gives every case an OOB tree, by the union bound.

    Parameters
    ----------
    n : int
        The number of cases.
    probability : float, default=0.99
        The minimum probability of covering all the cases.

    Returns
    -------
    int

    Examples
    --------
    >>> trees_for_coverage(10_000)
    31
    """
    check_integer(n, "n", min_value=2)
    check_level(probability, "probability")
    return math.ceil(math.log((1 - probability) / n) / math.log1p(-oob_probability(n)))


def expected_minimum(values: Sequence[float], probabilities: Sequence[float], candidates: int) -> float:
    """Return the expected minimum of independent estimates with one discrete distribution.

    Parameters
    ----------
    values : sequence of float
        The values that an estimate can take.
    probabilities : sequence of float
        The probability of each value.
    candidates : int
        The number of estimates.

    Returns
    -------
    float

    Examples
    --------
    >>> round(expected_minimum([0.16, 0.24], [0.5, 0.5], 2), 6)
    0.18
    """
    check_integer(candidates, "candidates", min_value=1)
    for name, numbers in (("values", values), ("probabilities", probabilities)):
        if not all(isinstance(number, Real) and math.isfinite(number) for number in numbers):
            raise InputError(f"{name} must be finite numbers, got {numbers!r}.")
    if len(values) != len(probabilities) or min(probabilities, default=0) < 0 or not abs(sum(probabilities) - 1) < 1e-9:
        raise InputError(f"probabilities must be one per value, non-negative, and sum to 1, got {probabilities!r}.")
    expected = 0.0
    survival = 1.0  # the probability that an estimate is at least `value`
    for value, probability in sorted(zip(values, probabilities, strict=True)):
        next_survival = max(survival - probability, 0.0)
        expected += value * (survival**candidates - next_survival**candidates)
        survival = next_survival
    return float(expected)
