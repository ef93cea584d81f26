"""The `inbag` parameter, for models that do not record their bags."""

from typing import NamedTuple

import numpy as np

from ..backends import CPU
from ..core.ensemble import TreeInvariants
from ..core.inbag import InbagMatrix
from ..core.tree import Tree
from ..core.types import Array, ArrayLike
from ..errors import InputError
from ..utils.ranges import split_range
from ..validation.arrays import as_array, as_numbers
from .imported import Model

TILE_ELEMENTS = 1 << 18


class UserInbag(NamedTuple):
    provider: InbagMatrix
    n_draws: Array  # (n_estimators,)
    n_distinct: Array  # (n_estimators,)

    @property
    def n_cases(self) -> int:
        return len(self.provider.counts)

    def infer_invariants(self, trees: list[Tree]) -> TreeInvariants:
        """How the trees were fitted is unknown, so a count is checked at the leaves if it matches most roots."""
        if not trees or not all(tree.has_statistics for tree in trees):
            return TreeInvariants()
        root_samples = [tree.nodes["n_node_samples"][0] for tree in trees]
        root_weights = [tree.nodes["weighted_n_node_samples"][0] for tree in trees]
        # A tree that was fitted on repeated rows counts draws as samples.
        has_repeated_rows = np.array_equal(self.n_draws, root_samples)
        return TreeInvariants(
            samples_are_distinct_cases=bool(np.mean(self.n_distinct == root_samples) > 0.5 and not has_repeated_rows),
            weights_are_draws=bool(np.mean(self.n_draws == root_weights) > 0.5),
            leaves_nonempty=True,
        )


def read_inbag(inbag: ArrayLike | None, model: Model, n_estimators: int) -> UserInbag:
    """Validate the counts that `model` needs because it does not record its bags."""
    if inbag is None:
        raise InputError(
            f"This {type(model).__name__} keeps no record of its bags, and inbag is None. "
            f"Pass inbag, of shape (n_cases, {n_estimators})."
        )
    counts = as_numbers(CPU.asarray(as_array(inbag, "inbag")), "inbag")
    if counts.ndim != 2 or counts.shape[1] != n_estimators:
        hint = " It may be transposed: cases go on the first axis." if len(counts) == n_estimators else ""
        raise InputError(f"inbag must have shape (n_cases, {n_estimators}) for this model, got {counts.shape}.{hint}")
    n_draws, n_distinct = np.zeros((2, n_estimators), np.int64)
    for rows in split_range(max(len(counts), 1), TILE_ELEMENTS // n_estimators):
        tile = counts[rows]
        is_valid = (tile >= 0) & (tile < 2**31) & (tile == np.floor(tile))
        if not is_valid.all():
            row, column = np.argwhere(~is_valid)[0]
            raise InputError(
                f"inbag must hold non-negative integers, got {tile[row, column]} at case {rows.start + row}, "
                f"tree {column} (counting from 0)."
            )
        n_draws += tile.sum(axis=0, dtype=np.int64)
        n_distinct += np.count_nonzero(tile, axis=0)
    return UserInbag(InbagMatrix(counts), n_draws, n_distinct)


def check_no_inbag(inbag: ArrayLike | None, model: Model) -> None:
    if inbag is not None:
        raise InputError(
            f"A {type(model).__name__} records its own bags, so inbag must be None, got {type(inbag).__name__}."
        )
