"""Marks the groups that each tree drew from."""

import numpy as np
from cupyx import jit

from ....core.types import Array
from ...scalar.elements import is_oob


def mark_groups(inbag: Array, groups: Array, is_tree_major: bool, is_drawn: Array) -> None:
    """Set `is_drawn[group, tree]`, which starts at zero. `inbag` is (slow axis, fast axis)."""
    n_fast = np.int64(inbag.shape[1])
    for index in range(np.int64(jit.grid(1)), inbag.size, np.int64(jit.gridsize(1))):
        slow = np.int64(np.uint64(index) // np.uint64(n_fast))
        fast = index - slow * n_fast
        if not is_oob(inbag[slow, fast]):
            is_drawn[groups[fast if is_tree_major else slow], slow if is_tree_major else fast] = np.uint8(1)
