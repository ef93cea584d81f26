"""The tables and the launch of `kernels.leaf_bitsets`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...core.tree import Tree
from ...core.types import Array
from ...utils.ranges import ceil_div
from .compiler import launch
from .kernels import leaf_bitsets
from .kernels.leaf_bitsets import TILE_ROWS, TILE_WORDS
from .workers import count_workers

MAX_TABLE_ROWS = 1 << 16
OPERATIONS_PER_BRANCH = 4 * TILE_WORDS


class SplitTables(NamedTuple):
    # Per feature: its index, its smallest value, its number of values, its first table row, and whether it is numeric.
    # It has a table row per value, then one for all other values, then one for NaN. Row 0 of the table is empty.
    features: Array
    # Per branch: its node, its children, and the table rows that go left: two, and a range of `category_rows`.
    branches: Array
    category_rows: Array
    leaf_nodes: Array  # the node indices of each tree's leaves in turn
    branch_starts: Array  # (n_trees + 1,); a tree has one leaf more than it has branches


def _list_categories(trees: Sequence[Tree]) -> tuple[Array, Array]:
    """Return the number of left categories of each categorical split, and those categories."""
    counts = [np.empty(0, np.int64)]
    categories = [np.empty(0, np.int64)]
    for tree in trees:
        if tree.category_words is not None:
            starts = 32 * (tree.nodes["threshold"][tree.nodes["split_kind"] != 0].astype(np.int64) + 1)
            words = tree.category_words.astype("<u4")
            words[starts // 32 - 1] = 0  # the lengths
            bits = np.flatnonzero(np.unpackbits(words.view(np.uint8), bitorder="little"))
            counts.append(np.diff(np.searchsorted(bits, starts), append=len(bits)))
            categories.append(bits - np.repeat(starts, counts[-1]))
    return np.concatenate(counts), np.concatenate(categories)


def _build_split_tables(trees: Sequence[Tree]) -> SplitTables | None:
    """Take trees with integer thresholds, and bitsets in node order."""
    nodes = np.concatenate([tree.nodes.view(np.uint8) for tree in trees]).view(trees[0].nodes.dtype)
    node_indices = np.concatenate([np.arange(len(tree.nodes), dtype=np.int32) for tree in trees])
    is_branch = nodes["left_child"] >= 0
    used_features, slots = np.unique(nodes["feature"][is_branch], return_inverse=True)
    is_numeric = nodes["split_kind"][is_branch] == 0
    thresholds = nodes["threshold"][is_branch].astype(np.int64)
    category_counts = np.zeros(len(slots), np.int64)
    category_counts[~is_numeric], categories = _list_categories(trees)
    category_slots = np.repeat(slots, category_counts)

    min_values, max_values = np.zeros((2, len(used_features)), np.int64)
    np.minimum.at(min_values, slots[is_numeric], thresholds[is_numeric])
    np.maximum.at(max_values, slots[is_numeric], thresholds[is_numeric])
    np.maximum.at(max_values, category_slots, categories)
    n_values = max_values - min_values + 1
    if (n_values + 2).sum() > MAX_TABLE_ROWS:
        return None
    first_rows = np.cumsum(n_values + 2) - n_values - 1
    is_numeric_feature = np.bincount(slots[is_numeric], minlength=len(used_features)) > 0
    features = np.column_stack([used_features, min_values, n_values, first_rows, is_numeric_feature])
    category_stops = np.cumsum(category_counts)
    columns = (
        node_indices[is_branch],
        nodes["left_child"][is_branch],
        nodes["right_child"][is_branch],
        is_numeric * (thresholds + (first_rows - min_values)[slots]),
        nodes["missing_go_to_left"][is_branch] * (first_rows + n_values + 1)[slots],
        category_stops - category_counts,
        category_stops,
    )
    return SplitTables(
        features,
        np.stack(columns, axis=1, dtype=np.int32, casting="unsafe"),
        first_rows[category_slots] + categories,
        node_indices[~is_branch],
        np.cumsum([0, *(tree.n_leaves - 1 for tree in trees)]),
    )


def count_leaf_cases(X: Array, trees: Sequence[Tree], bags: Array) -> Array | None:
    tables = _build_split_tables(trees)
    if tables is None:
        return None
    n_tiles = ceil_div(len(X), TILE_ROWS)
    words = np.pad(bags, ((0, 0), (0, n_tiles * TILE_ROWS // 8 - bags.shape[1]))).view("<u8")
    n_workers = count_workers(n_tiles, OPERATIONS_PER_BRANCH * len(tables.branches))
    n_table_rows = int((tables.features[:, 2] + 2).sum()) + 1
    max_nodes = max(len(tree.nodes) for tree in trees)
    scratch = [np.empty((n_workers, n_rows * TILE_WORDS), np.uint64) for n_rows in (n_table_rows, max_nodes)]
    counts = np.zeros((n_workers, len(tables.leaf_nodes)), np.int64)
    launch(leaf_bitsets.count_leaf_cases, n_workers, X, words, *tables, *scratch, counts)
    return counts.sum(axis=0)
