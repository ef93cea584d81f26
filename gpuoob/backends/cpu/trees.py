"""Host operations on node records, for both backends.

A packed tree is a sixth of the size of its records or less, and packing takes about as long as copying them. So the
GPU's trees are packed here too, directly into pinned memory.
"""

from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np

from ...core.ensemble import BaseLearner
from ...core.prediction_format import PredictionFormat, PredictionKind
from ...core.tree import Tree
from ...core.types import Array
from ...errors import InputError
from ..forest_types import Features, PackedTrees
from ..scalar.columns import get_unrolled_columns
from ..specialize import Constants
from .compiler import launch
from .forest_intrinsics import FOREST_PRIMITIVES
from .kernels import packing
from .workers import count_workers

type Allocator = Callable[[str, tuple[int, ...], Any], Array]

OPERATIONS_PER_NODE = 24
OPERATIONS_PER_CACHE_MISS = 100


class TreeTable:
    """The addresses and sizes of the learners' arrays, in the columns of `kernels.packing`.

    The kernels do not check bounds, so shapes and indices are checked here. Keep the table while a kernel runs.
    """

    def __init__(self, learners: Sequence[BaseLearner], n_features: int, n_columns: int) -> None:
        self._index_arrays: list[Array] = []
        self._trees = [cast(Tree, learner.model) for learner in learners]
        rows = []
        words = [np.zeros(1, np.uint32)]
        n_words = 1
        for tree, (_, feature_indices, class_indices) in zip(self._trees, learners, strict=True):
            n_tree_features = n_features if feature_indices is None else len(feature_indices)
            n_value_columns = n_columns if class_indices is None else len(class_indices)
            if tree.max_feature >= n_tree_features or tree.values.shape != (len(tree.nodes), n_value_columns):
                raise InputError(
                    f"The model does not match X and y: expected a tree with {n_tree_features} features and "
                    f"{n_value_columns} outputs or classes, got one that splits on feature {tree.max_feature} and has "
                    f"values of shape {tree.values.shape}."
                )
            rows.append(
                (
                    tree.nodes.ctypes.data,
                    tree.nodes.itemsize,
                    len(tree.nodes),
                    tree.values.ctypes.data,
                    n_value_columns,
                    0 if feature_indices is None else self._pin_indices(feature_indices, n_features, "feature"),
                    n_tree_features,
                    0 if class_indices is None else self._pin_indices(class_indices, n_columns, "class", -1),
                    -1 if tree.category_words is None else n_words,
                )
            )
            if tree.category_words is not None:
                words.append(tree.category_words)
                n_words += len(tree.category_words)
        self.rows = np.array(rows, np.int64)
        self.category_words = np.concatenate(words)
        self.max_depth = max(tree.depth for tree in self._trees)

    def _pin_indices(self, indices: Array, n_values: int, name: str, min_index: int = 0) -> int:
        """Keep the indices alive as int64, and return their address."""
        indices = np.ascontiguousarray(indices, np.int64)
        if indices.max() >= n_values or indices.min() < min_index:
            raise InputError(
                f"The model's {name} indices must be in [0, {n_values}), got {indices.min()} to {indices.max()}."
            )
        self._index_arrays.append(indices)
        return int(indices.ctypes.data)


def _select_node_format(n_features: int, max_nodes: int, has_categories: bool) -> tuple[int, Any]:
    """Return FEATURE_BITS and the dtype of a key and a link. Each format is compiled separately, so there are few."""
    min_bits = (n_features - 1).bit_length()
    max_bits = 30 - has_categories - max_nodes.bit_length()
    if min_bits > max_bits:
        return 31 - has_categories, np.int64
    return min(min_bits // 6 * 6 + 6, max_bits), np.int32


def pack_trees(
    learners: Sequence[BaseLearner],
    features: Features,
    prediction_format: PredictionFormat,
    with_sizes: bool,
    allocate: Allocator,
) -> PackedTrees:
    """Return packed trees on the host, with their large arrays from `allocate(name, shape, dtype)`."""
    n_columns = prediction_format.n_columns
    table = TreeTable(learners, features.shape[1], n_columns)
    node_counts = table.rows[:, packing.N_NODES]
    node_starts = np.zeros(len(learners) + 1, np.int64)
    np.cumsum(node_counts, out=node_starts[1:])
    first_leaves = (node_starts + np.arange(len(node_starts))) // 2 + 1
    n_nodes = int(node_starts[-1])
    n_leaf_rows = int(first_leaves[-1])
    max_nodes = int(node_counts.max())
    has_categories = len(table.category_words) > 1
    feature_bits, node_dtype = _select_node_format(features.shape[1], max_nodes, has_categories)
    constants: Constants = {
        "FEATURE_BITS": feature_bits,
        "HAS_CATEGORIES": has_categories,
        "HAS_MISSING": features.may_have_missing,
        "IS_SPARSE": features.is_sparse,
    }
    packed = PackedTrees(
        nodes=allocate("nodes", (2 * n_nodes,), node_dtype),
        roots=node_starts[:-1],
        category_words=table.category_words,
        leaf_values=allocate("leaf_values", (n_leaf_rows, n_columns), np.float64),
        first_leaves=first_leaves,
        leaf_nodes=allocate("leaf_nodes", (n_leaf_rows,), np.int32),
        leaf_sizes=allocate("leaf_sizes", (n_leaf_rows, 2), np.float64) if with_sizes else np.empty((0, 2)),
        max_depth=table.max_depth,
        constants=constants,
    )
    packed.leaf_values[0] = 0
    packed.leaf_nodes[0] = -1
    packed.leaf_sizes[:1] = 0
    n_workers = count_workers(len(learners), OPERATIONS_PER_NODE * n_nodes // len(learners))
    is_connected = np.empty(len(learners), bool)
    launch(
        packing.pack_trees,
        n_workers,
        table.rows,
        packed.roots,
        first_leaves,
        n_columns,
        prediction_format.kind == PredictionKind.HARD,
        allocate("slots", (n_workers, max_nodes), np.uint32),
        packed.nodes,
        packed.leaf_nodes,
        packed.leaf_values.reshape(-1),
        packed.leaf_sizes,
        is_connected,
        shared_constants={**FOREST_PRIMITIVES, **constants},
        N_COLUMNS=get_unrolled_columns(n_columns),
    )
    if not is_connected.all():
        raise InputError(
            "Expected trees whose nodes are all reachable from the root, got one with detached nodes, as after "
            "editing children_left. Refit the model with ccp_alpha or max_depth to prune it."
        )
    return packed


def read_roots(learners: Sequence[BaseLearner], n_features: int, n_columns: int) -> tuple[Array, Array]:
    table = TreeTable(learners, n_features, n_columns)
    root_sizes = np.empty((len(learners), 2))
    root_values = np.empty((len(learners), n_columns))
    launch(packing.read_roots, 1, table.rows, root_sizes, root_values, N_COLUMNS=0)
    return root_sizes, root_values


def apply_records(learners: Sequence[BaseLearner], features: Features, n_columns: int) -> tuple[Array, Array]:
    n_rows, n_features = features.shape
    table = TreeTable(learners, n_features, n_columns)
    leaf_nodes = np.zeros((len(learners), n_rows), np.int64)
    predictions = np.empty((len(learners), n_rows, n_columns))
    launch(
        packing.apply_records,
        count_workers(len(learners), OPERATIONS_PER_CACHE_MISS * n_rows * table.max_depth),
        *features.arrays,
        table.rows,
        table.category_words,
        leaf_nodes,
        predictions,
        shared_constants=FOREST_PRIMITIVES,
        FEATURE_BITS=32,
        HAS_CATEGORIES=True,
        HAS_MISSING=True,
        IS_SPARSE=features.is_sparse,
        N_COLUMNS=0,
    )
    return leaf_nodes, predictions
