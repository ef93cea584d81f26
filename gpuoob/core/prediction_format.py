"""How per-tree predictions are interpreted, and how their mean becomes a class."""

import sys
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np

EPSILON = sys.float_info.epsilon


class PredictionKind(StrEnum):
    """What one element, the prediction of one tree for one case, holds. The values are stored in pickles."""

    NUMBERS = "numbers"
    PROBABILITIES = "probabilities"
    LABELS = "labels"
    HARD = "hard"  # probabilities, of which the largest gets the tree's vote


class PredictionFormat(NamedTuple):
    kind: PredictionKind
    n_columns: int  # of the OOB sums; 1 for P(class 1)
    labels: tuple[Any, ...] = ()  # the value that denotes each class, if `kind` is LABELS

    @property
    def is_votes(self) -> bool:
        return self.kind in (PredictionKind.LABELS, PredictionKind.HARD)

    def get_rtol(self, dtype: np.dtype[Any], n_trees: int) -> float:
        """Return the relative rounding error of a mean: the input's, plus that of the worst summation order."""
        if self.is_votes or dtype.kind != "f":
            return 4 * EPSILON
        return float(np.finfo(dtype).eps) + (n_trees + 4) * EPSILON


@dataclass(frozen=True)
class DecisionRule:
    voting: str = "soft"
    threshold: float = 0.5
    equality: str = "positive"

    @property
    def probability_kind(self) -> PredictionKind:
        return PredictionKind.HARD if self.voting == "hard" else PredictionKind.PROBABILITIES

    def get_decision_threshold(self, n_columns: int, rtol: float, threshold: Any = None) -> Any:
        """Return the value that `predict_class` compares with, allowing for a relative rounding error of `rtol`.

        With two classes, a probability above it is positive. With more, it is the fraction of the largest
        probability that counts as a tie. `threshold`, a number or an array, overrides this rule's.
        """
        if n_columns > 2:
            return 1 - rtol
        threshold = float(self.threshold) if threshold is None else threshold
        return threshold * (1 - rtol) - 1e-300 if self.equality == "positive" else threshold * (1 + rtol)
