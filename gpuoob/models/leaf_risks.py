"""Verifies y against the risks that a survival forest stores, and fills in those that its adapter did not read."""

import numpy as np

from ..core.types import Array
from ..errors import InputError
from ..sources.forest import ForestSource
from ..tasks.survival.leaves import iter_leaf_risks
from .tree_selection import select_checked_trees

N_RISK_CHECKED_TREES = 9  # a case is in none of their bags with probability 0.0001
RTOL = 1e-9


def complete_leaf_risks(source: ForestSource, y_true: Array, advice: str, times: Array | None = None) -> None:
    """Write the risks of the trees whose values are NaN. Raise InputError if stored risks differ from those of y."""
    is_missing = np.array([np.isnan(tree.values[-1, 0]) for tree in source.trees])  # the last node is a leaf
    stored_trees = np.flatnonzero(~is_missing)
    checked_trees = stored_trees[select_checked_trees(len(stored_trees), N_RISK_CHECKED_TREES)]
    tree_indices = [*checked_trees.tolist(), *np.flatnonzero(is_missing).tolist()]
    for index, nodes, risks in iter_leaf_risks(source, y_true, tree_indices, times):
        values = source.trees[index].values
        if is_missing[index]:
            values[nodes, 0] = risks
        elif n_mismatches := np.count_nonzero(~np.isclose(values[nodes, 0], risks, rtol=RTOL, atol=0)):
            raise InputError(
                f"X, y and the bags do not match the fitted trees: the in-bag cases of tree {index} contradict its "
                f"stored risks at {n_mismatches:,} of its {len(nodes):,} leaves. {advice}"
            )
