"""The state that every evaluation reduces its input to."""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from .types import Array


@dataclass(slots=True)
class OOBSums:
    """Each case's sum of OOB predictions and count of OOB trees. Both are C-contiguous, and may have leading axes."""

    sums: Array  # float64, (n_cases, n_columns)
    counts: Array  # int32, (n_cases,)

    def select(self, index: int | slice | Array) -> "OOBSums":
        """Index the first axis of both arrays."""
        return OOBSums(self.sums[index], self.counts[index])

    def add(self, other: "OOBSums") -> None:
        self.sums += other.sums
        self.counts += other.counts


class TreeStatistics(NamedTuple):
    """Over each case's OOB trees: (n_cases, n_columns), NaN with too few trees, and None if the input has no trees."""

    variances: Array | None  # with the number of trees as the divisor
    standard_errors: Array | None  # of the mean
    vote_fractions: Array | None  # of hard votes, for classes


class InputStatus(NamedTuple):
    """Totals over the elements of a pass, in the order of the columns that `Backend.accumulate` returns."""

    n_draws: int  # the sum of the in-bag counts; 0 where NaN marks in-bag elements
    n_invalid: int  # positive if a count is negative or not an integer, or an OOB probability is invalid


class RegressionTotal(IntEnum):
    """Rows of `Backend.reduce_regression_metrics`, each with a column per output."""

    N_COVERED = 0
    N_OOB = 1  # the sum of the OOB tree counts
    N_INVALID = 2  # positive if any case, covered or not, has a non-finite sum or y, or an invalid weight
    N_FRACTIONAL = 3  # values of y, covered or not, that are not integers
    WEIGHT = 4  # this row and the following ones are weighted sums over the covered cases
    SQUARED_ERROR = 5
    ABSOLUTE_ERROR = 6
    DEVIATION = 7  # y - centers
    SQUARED_DEVIATION = 8


class ClassTotal(IntEnum):
    """Rows of `Backend.reduce_classification_metrics`, each with a column per true class."""

    N_COVERED = 0
    N_OOB = 1
    N_INVALID = 2  # as for regression; a y that is not a class index counts in column 0, and in no other row
    N_CASES = 3
    PREDICTION_SUM = 4  # of every column of the OOB sums; for labels it equals N_OOB unless one is not a class
    WEIGHT = 5  # this row and the following ones are weighted sums over the covered cases
    ZERO_ONE = 6
    BRIER = 7
    LOG_LOSS = 8


class ValueSummary(NamedTuple):
    """What `Backend.summarize_values` finds in one pass. The other fields are undefined unless `is_finite`."""

    is_finite: bool
    has_fraction: bool
    minimum: float
    maximum: float
    presence_bits: int  # bit k is set if some value equals k, for 0 <= k < 64


class BagTotal(IntEnum):
    """Totals over a sample of elements that show whether the in-bag counts match the predictions.

    Losses are squared errors, or Brier scores. Totals of different samples add.
    """

    INBAG_EXCESS = 0  # of the in-bag trees' losses, each standardized among its case's trees
    NULL_VARIANCE = 1  # of INBAG_EXCESS, were the bags unrelated to the predictions
    N_INBAG = 2  # elements whose prediction is usable
    N_VARYING = 3  # in-bag losses that differ from the case's previous one; placeholders do not
    INBAG_LOSS = 4
    TARGET_VARIANCE = 5  # of y, counted once per in-bag element
    N_OOB = 6
    N_CASES = 7  # with a sampled OOB tree; the following totals are over these cases
    LOSS = 8  # of the OOB prediction
    VARIANCE = 9  # among the predictions of the OOB trees
    SQUARED_LOSS = 10
    LOSS_TIMES_VARIANCE = 11
    SQUARED_VARIANCE = 12
    TREE_LOSS = 13  # the mean loss of the case's sampled trees
    SQUARED_TREE_LOSS = 14
    TREE_LOSS_VARIANCE = 15  # the sampling variance of that mean
    MONTE_CARLO_LOSS = 16  # the part of LOSS that more trees would remove
