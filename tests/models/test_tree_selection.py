"""The trees on which checks run."""

import pytest

from gpuoob.models.tree_selection import select_checked_trees


@pytest.mark.parametrize("max_trees", [3, 9])
def test_selection_is_distinct_and_includes_first_middle_and_last_tree(max_trees):
    for n_trees in range(1, 40):
        indices = select_checked_trees(n_trees, max_trees)
        assert len(set(indices)) == len(indices) == min(n_trees, max_trees)
        assert {0, n_trees // 2, n_trees - 1} <= set(indices) <= set(range(n_trees))
