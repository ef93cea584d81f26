"""Trees from arrays over all the nodes of a forest, converted without a loop over nodes."""

from typing import NamedTuple

import numpy as np

from ..core.tree import NODE_DTYPE, SplitKind, Tree
from ..core.types import Array
from ..errors import InputError
from .ranks import RankEncoder, rank_thresholds


class NodeArrays(NamedTuple):
    """The nodes of each tree in turn, with parents before their children. Arrays are (n_nodes,) unless noted."""

    node_counts: Array  # (n_trees,)
    left_child: Array  # an index within the tree; negative at a leaf
    right_child: Array
    feature: Array
    threshold: Array  # left if x <= threshold, in float64
    missing_go_to_left: Array
    values: Array  # float64, (n_nodes, n_columns); NaN where the library stores none
    categorical_nodes: Array  # ascending indices of the categorical splits
    word_counts: Array  # per categorical split: the length of its bitset of the categories that go left, at least 1
    words: Array  # uint32, those bitsets in turn
    n_node_samples: Array | None = None


def check_model(is_valid: bool | np.bool_, expected: str) -> None:
    """Raise InputError for a file whose arrays are inconsistent. The kernels do not check bounds."""
    if not is_valid:
        raise InputError(f"The model is corrupt: expected {expected}.")


def _compute_depths(arrays: NodeArrays, branches: Array, starts: Array) -> Array:
    """Check that the nodes form binary trees, and return the depth of each."""
    n_nodes = len(arrays.left_child)
    offsets = np.repeat(starts[:-1], arrays.node_counts)[branches]
    stops = np.repeat(starts[1:], arrays.node_counts)[branches]
    children = np.stack([arrays.left_child[branches], arrays.right_child[branches]]).astype(np.int64) + offsets
    check_model(((children > branches) & (children < stops)).all(), "children that follow their parent in its tree")
    n_parents = np.bincount(children.ravel(), minlength=n_nodes)
    n_parents[starts[:-1]] += 1
    check_model((n_parents == 1).all(), "one parent for every node but the root")
    branch_ranks = np.full(n_nodes, -1)
    branch_ranks[branches] = np.arange(len(branches))
    node_depths = np.zeros(n_nodes, np.int32)
    level = starts[:-1]
    depth = 0
    while len(level):
        node_depths[level] = depth
        parents = branch_ranks[level]
        level = children.take(parents[parents >= 0], axis=1).T.ravel()
        depth += 1
    return np.maximum.reduceat(node_depths, starts[:-1])


def _attach_categories(arrays: NodeArrays, nodes: Array, starts: Array) -> list[Array | None]:
    """Point the categorical splits at their bitsets, and return each tree's `category_words`."""
    word_starts = np.cumsum([0, *arrays.word_counts], dtype=np.int64)
    check_model((arrays.word_counts > 0).all() and word_starts[-1] == len(arrays.words), "a set per categorical split")
    words = np.insert(arrays.words, word_starts[:-1], arrays.word_counts)
    word_starts += np.arange(len(word_starts))
    first_splits = np.searchsorted(arrays.categorical_nodes, starts)
    tree_starts = word_starts[first_splits]
    nodes["split_kind"][arrays.categorical_nodes] = SplitKind.BITSET
    nodes["threshold"][arrays.categorical_nodes] = word_starts[:-1] - np.repeat(tree_starts[:-1], np.diff(first_splits))
    return [tree_words if len(tree_words) else None for tree_words in np.split(words, tree_starts[1:-1])]


def build_trees(arrays: NodeArrays, n_features: int) -> tuple[list[Tree], RankEncoder]:
    """Return trees that are views of one array of records, and the encoder of the X that they take."""
    starts = np.cumsum([0, *arrays.node_counts], dtype=np.int64)
    n_nodes = int(starts[-1])
    check_model(n_features > 0 and n_nodes > 0 and arrays.node_counts.min() > 0, "features, and trees with nodes")
    columns = (arrays.left_child, arrays.right_child, arrays.feature, arrays.threshold, arrays.values)
    check_model(all(len(column) == n_nodes for column in columns), f"{n_nodes:,} nodes in every array")
    is_branch = arrays.left_child >= 0
    branches = np.flatnonzero(is_branch)
    depths = _compute_depths(arrays, branches, starts)
    features = np.where(is_branch, arrays.feature, 0).astype(np.int64)
    check_model(features.min() >= 0 and features.max() < n_features, f"feature indices below {n_features}")
    is_branch[arrays.categorical_nodes] = False
    numeric_splits = np.flatnonzero(is_branch)
    ranks, encoder = rank_thresholds(features[numeric_splits], arrays.threshold[numeric_splits], n_features)
    encoder = encoder._replace(categorical_features=np.unique(features[arrays.categorical_nodes]))

    nodes = np.zeros(n_nodes, NODE_DTYPE)
    nodes["left_child"] = arrays.left_child
    nodes["right_child"] = arrays.right_child
    nodes["feature"] = features
    nodes["threshold"][numeric_splits] = ranks
    nodes["missing_go_to_left"] = arrays.missing_go_to_left
    has_statistics = arrays.n_node_samples is not None
    if has_statistics:
        nodes["n_node_samples"] = arrays.n_node_samples
        nodes["weighted_n_node_samples"] = arrays.n_node_samples
    category_words = _attach_categories(arrays, nodes, starts)
    values = np.ascontiguousarray(arrays.values, np.float64)
    trees = [
        Tree(nodes[start:stop], values[start:stop], depth, has_statistics, words)
        for start, stop, depth, words in zip(starts[:-1], starts[1:], depths.tolist(), category_words, strict=True)
    ]
    return trees, encoder
