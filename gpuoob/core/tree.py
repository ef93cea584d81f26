"""A fitted tree as node records, which the kernels read by address."""

from collections.abc import Mapping, Sequence
from enum import IntEnum
from functools import cache
from typing import NamedTuple, Self

import numpy as np

from ..errors import InputError
from .types import Array

# The kernels read a record as 64-bit words: the first four and the last three. scikit-learn's records have these
# fields in the same words, with others between them, so they are read in place.
NODE_DTYPE = np.dtype(
    [
        ("left_child", np.int64),  # negative at a leaf
        ("right_child", np.int64),
        ("feature", np.int64),
        ("threshold", np.float64),  # for a categorical split, its offset in `Tree.category_words`
        ("n_node_samples", np.int64),
        ("weighted_n_node_samples", np.float64),
        ("missing_go_to_left", np.uint8),
        ("split_kind", np.int8),  # read only if the tree has `category_words`
    ],
    align=True,
)
_COMMON_FIELDS = list(NODE_DTYPE.names or ())[:-1]


class SplitKind(IntEnum):
    """The values are those of scikit-learn. NaN follows `missing_go_to_left` in every kind of split."""

    NUMERIC = 0  # left if float32(x) <= threshold
    BITSET = 1  # left if bit int(x) of the set is 1; a category outside the set's range goes right
    HASH = 2  # left if lowbias32(seed ^ int(x)) is odd


@cache
def _is_readable_in_place(dtype: np.dtype[np.void]) -> bool:
    offsets = [0, 8, 16, 24, dtype.itemsize - 24, dtype.itemsize - 16, dtype.itemsize - 8]
    fields = dtype.fields
    return (
        fields is not None
        and dtype.itemsize % 8 == 0
        and all(
            fields[name][:2] == (NODE_DTYPE[name], offset) for name, offset in zip(_COMMON_FIELDS, offsets, strict=True)
        )
    )


def _copy_records(records: Array) -> Array:
    nodes = np.zeros(len(records), NODE_DTYPE)
    for name in _COMMON_FIELDS:
        nodes[name] = records[name]
    return nodes


def _order_parents_first(left_child: Array, right_child: Array) -> tuple[Array, int]:
    """Return the nodes in breadth-first order, and the depth. Raise InputError unless they form one binary tree."""
    n_nodes = len(left_child)
    is_branch = left_child >= 0
    children = np.concatenate([left_child[is_branch], right_child[is_branch]])
    levels = [np.zeros(1, np.int64)]
    if n_nodes and np.array_equal(np.sort(children), np.arange(1, n_nodes)):
        while len(parents := levels[-1][is_branch[levels[-1]]]):
            levels.append(np.concatenate([left_child[parents], right_child[parents]]))
    order = np.concatenate(levels)
    if len(order) != n_nodes or len(children) != n_nodes - 1:
        raise InputError(f"The model is corrupt: a tree's {n_nodes} nodes do not form a binary tree rooted at node 0.")
    return order, len(levels) - 1


class Tree(NamedTuple):
    """A binary tree whose root is node 0 and whose parents precede their children. Use one of the constructors."""

    nodes: Array  # (n_nodes,) C-contiguous records with the fields of NODE_DTYPE
    values: Array  # float64, C-contiguous, (n_nodes, n_outputs or the tree's own classes)
    depth: int
    has_statistics: bool = True  # `n_node_samples` and `weighted_n_node_samples` are known
    # uint32. Per categorical split: the number of bitset words, then those words; or 0, then the hash seed.
    category_words: Array | None = None
    original_indices: Array | None = None  # the library's index of each node, if `from_arrays` renumbered them
    max_feature: int = -1  # set by `from_arrays`, whose input may come from a corrupt file

    @classmethod
    def from_records(cls, records: Array, values: Array, depth: int, *, has_categories: bool = False) -> Self:
        """Wrap "nodes", "values" and "max_depth" of scikit-learn's `tree_.__getstate__()`, normally without a copy.

        The records' `split_kind` and `left_cat_bitset` are read only if `has_categories`, since that takes a pass.
        """
        values = np.ascontiguousarray(values, np.float64).reshape(len(records), -1)
        if not has_categories:
            is_readable = _is_readable_in_place(records.dtype) and records.flags.c_contiguous
            return cls(records if is_readable else _copy_records(records), values, depth)
        nodes = _copy_records(records)
        indices = np.flatnonzero((records["split_kind"] > SplitKind.NUMERIC) & (nodes["left_child"] >= 0))
        kinds = records["split_kind"][indices]
        bitsets = records["left_cat_bitset"][indices]
        words = np.column_stack([np.where(kinds == SplitKind.HASH, 0, bitsets.shape[1]), bitsets]).astype(np.uint32)
        nodes["split_kind"][indices] = kinds
        nodes["threshold"][indices] = np.arange(len(indices)) * words.shape[1]
        return cls(nodes, values, depth, category_words=words.reshape(-1))

    @classmethod
    def from_arrays(
        cls,
        left_child: Array,
        right_child: Array,
        feature: Array,
        threshold: Array,
        missing_go_to_left: Array,
        values: Array,
        *,
        n_node_samples: Array | None = None,
        weighted_n_node_samples: Array | None = None,
        left_categories: Mapping[int, Sequence[int] | Array] | None = None,
    ) -> Self:
        """Build a tree from arrays over its nodes, which may be in any order that starts with the root.

        `left_child` is negative at a leaf. `weighted_n_node_samples` defaults to `n_node_samples`. `left_categories`
        maps each categorical node to the non-negative integers that go left. Other rules, such as zero as a missing
        value, belong in `Ensemble.encode`.
        """
        nodes = np.zeros(len(left_child), NODE_DTYPE)
        nodes["left_child"] = left_child
        nodes["right_child"] = right_child
        nodes["feature"] = feature
        nodes["threshold"] = threshold
        nodes["missing_go_to_left"] = np.asarray(missing_go_to_left) != 0
        if n_node_samples is not None:
            nodes["n_node_samples"] = n_node_samples
            is_weighted = weighted_n_node_samples is not None
            nodes["weighted_n_node_samples"] = weighted_n_node_samples if is_weighted else n_node_samples
        words: list[int] = []
        for node, categories in (left_categories or {}).items():
            bits = sum(1 << category for category in set(map(int, categories)))
            n_words = bits.bit_length() // 32 + 1
            nodes["split_kind"][node] = SplitKind.BITSET
            nodes["threshold"][node] = len(words)
            words += [n_words, *((bits >> 32 * index) & 0xFFFFFFFF for index in range(n_words))]
        order, depth = _order_parents_first(nodes["left_child"], nodes["right_child"])
        nodes = nodes[order]
        is_branch = nodes["left_child"] >= 0
        new_indices = np.argsort(order)
        for name in ("left_child", "right_child"):
            nodes[name] = np.where(is_branch, new_indices.take(nodes[name], mode="clip"), -1)
        values = np.ascontiguousarray(np.asarray(values, np.float64).reshape(len(order), -1)[order])
        category_words = np.array(words, np.uint32) if words else None
        max_feature = int(nodes["feature"][is_branch].view(np.uint64).max()) if len(order) > 1 else -1
        return cls(nodes, values, depth, n_node_samples is not None, category_words, order, max_feature)

    @property
    def n_leaves(self) -> int:
        return (len(self.nodes) + 1) // 2
