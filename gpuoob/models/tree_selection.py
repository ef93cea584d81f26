"""The trees on which a check runs, if it is too slow to run on all of them."""


def select_checked_trees(n_trees: int, max_trees: int) -> list[int]:
    """Return evenly spaced indices. They include the first and the last tree, and the middle if `max_trees` is odd."""
    if n_trees <= max_trees:
        return list(range(n_trees))
    return [min(index * n_trees // (max_trees - 1), n_trees - 1) for index in range(max_trees)]
