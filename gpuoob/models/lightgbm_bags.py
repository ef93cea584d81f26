"""LightGBM's bags, regenerated from its seed.

Rows form blocks of 1,024. Block k has a linear congruential generator that starts at `seed + k`, gives one draw per row
of the block, and continues from bag to bag. A row is in bag if its 15-bit draw is below the cutoff.
"""

import math
from collections.abc import Mapping
from itertools import product

import numpy as np

from ..core.types import Array
from ..errors import InputError
from ..utils.ranges import ceil_div

BLOCK_ROWS = 1024
MULTIPLIER = 214013
INCREMENT = 2531011
N_DRAW_VALUES = 1 << 15
FRACTION_RTOL = 5e-6  # a model stores six significant digits


def _make_jumps() -> tuple[Array, Array]:
    """Return (a, c) such that j + 1 steps take a state s to `a[j] * s + c[j]`, modulo 2**32."""
    multipliers = np.cumprod(np.full(BLOCK_ROWS, MULTIPLIER, np.uint32), dtype=np.uint32)
    return multipliers, np.cumsum([1, *multipliers[:-1]], dtype=np.uint32) * np.uint32(INCREMENT)


class LightGBMBags:
    """An `InbagProvider`. `trees_per_bag` consecutive trees share a bag. `cutoffs` is one number, or one per case."""

    def __init__(self, seed: int, cutoffs: Array, n_cases: int, n_trees: int, trees_per_bag: int) -> None:
        multipliers, increments = _make_jumps()
        block_starts = np.arange(0, n_cases, BLOCK_ROWS)
        last_rows = np.minimum(n_cases - block_starts, BLOCK_ROWS) - 1
        self._states = np.empty((ceil_div(n_trees, trees_per_bag), len(block_starts), 1), np.uint32)
        states = (seed + np.arange(len(block_starts))).astype(np.uint32)
        for bag_states in self._states:
            bag_states[:, 0] = states
            states = multipliers[last_rows] * states + increments[last_rows]
        # A draw is bits 16 to 30 of the state. Doubling drops bit 31, so that one comparison suffices.
        self._multipliers = 2 * multipliers
        self._increments = 2 * increments
        self._max_states = ((np.asarray(cutoffs, np.int64) << 17) - 1).astype(np.uint32)
        self._trees_per_bag = trees_per_bag
        self._n_cases = n_cases

    def __call__(self, estimator_index: int, inbag_counts: Array, /) -> None:
        inbag_counts[:] = self.draw_mask(estimator_index)

    def draw_mask(self, estimator_index: int) -> Array:
        states = self._states[estimator_index // self._trees_per_bag] * self._multipliers
        states += self._increments
        return states.reshape(-1)[: self._n_cases] <= self._max_states


def get_class_fractions(parameters: Mapping[str, str]) -> list[float]:
    """Return the fraction of the rows in a bag: one number, or one for each of two classes."""
    fractions = [float(parameters.get(f"{name}_bagging_fraction", 1)) for name in ("neg", "pos")]
    if parameters["objective"] != "binary" or min(fractions) >= 1:
        fractions = [float(parameters["bagging_fraction"])]
    if int(parameters["bagging_freq"]) <= 0 or not 0 < min(fractions) < 1:
        raise InputError(
            f"A LightGBM forest has OOB cases only with bagging_freq > 0 and bagging_fraction < 1 (subsample_freq and "
            f"subsample), got {parameters['bagging_freq']} and {parameters['bagging_fraction']}."
        )
    return fractions


def list_cutoffs(fractions: list[float]) -> list[tuple[int, ...]]:
    """Return the cutoffs of the stored fractions, and then any others that their unrounded values could have."""
    candidates = [
        dict.fromkeys(
            min(math.ceil(fraction * factor * N_DRAW_VALUES), N_DRAW_VALUES)
            for factor in (1, 1 - FRACTION_RTOL, 1 + FRACTION_RTOL)
        )
        for fraction in fractions
    ]
    return list(product(*candidates))
