"""Providers of each estimator's in-bag counts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from .types import Array


class InbagProvider(Protocol):
    """Any callable with this signature. The backends recognize `SeededBootstrap`, and regenerate it faster."""

    def __call__(self, estimator_index: int, inbag_counts: Array, /) -> None:
        """Write how often the estimator drew each case into a host int32 array (n_cases,). Must be thread-safe."""


@dataclass(frozen=True)
class SeededBootstrap:
    """Estimator k drew `RandomState(seeds[k]).randint(0, n_cases, n_draws)`."""

    seeds: Sequence[int] | Array  # each in [0, 2**32)
    n_draws: int

    def __call__(self, estimator_index: int, inbag_counts: Array, /) -> None:
        rows = np.random.RandomState(self.seeds[estimator_index]).randint(0, len(inbag_counts), self.n_draws)
        inbag_counts[:] = np.bincount(rows, minlength=len(inbag_counts))


@dataclass(frozen=True)
class DrawnRows:
    get_rows: Callable[[int], Array]  # the row indices that an estimator drew; for a list, its `__getitem__`

    def __call__(self, estimator_index: int, inbag_counts: Array, /) -> None:
        inbag_counts[:] = np.bincount(self.get_rows(estimator_index), minlength=len(inbag_counts))


@dataclass(frozen=True)
class InbagMatrix:
    """Counts that a user gave. Unless the roots can verify them, the leaves of every tree are checked."""

    counts: Array  # host, (n_cases, n_estimators), already validated as integers in [0, 2**31)
    is_recorded: bool = False  # the model itself stored them, so a few trees suffice

    def __call__(self, estimator_index: int, inbag_counts: Array, /) -> None:
        inbag_counts[:] = self.counts[:, estimator_index]
