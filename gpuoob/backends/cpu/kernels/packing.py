"""Kernels that read node records in place, through the addresses in a tree table."""

import numpy as np

from ....core.types import Array, Scalar
from ...scalar.columns import get_n_columns
from ...scalar.elements import get_hard_vote
from ...scalar.primitives import get_worker_range
from ...scalar.splits import (
    FEATURE_BITS,
    HAS_CATEGORIES,
    HAS_MISSING,
    get_child,
    get_feature_value,
    get_float_bits,
    get_split_feature,
    make_link,
)
from ..forest_intrinsics import load_float64, load_int64, load_uint8, prefetch_address

# The columns of a tree table. An address is 0 where the tree has no such array.
(
    RECORDS_ADDRESS,
    RECORD_BYTES,
    N_NODES,
    VALUES_ADDRESS,
    N_VALUE_COLUMNS,
    FEATURE_INDICES_ADDRESS,
    N_TREE_FEATURES,
    CLASS_INDICES_ADDRESS,
    FIRST_CATEGORY_WORD,  # -1 if the tree has no categorical split
) = range(9)
# The words of a node record, from its start and from its end.
LEFT_CHILD, RIGHT_CHILD, FEATURE, THRESHOLD = range(4)
N_SAMPLES, WEIGHT = -3, -2
MISSING_GO_TO_LEFT_BYTE, SPLIT_KIND_BYTE = -8, -7

PREFETCH_RECORDS = 24
SAMPLE_GROUP_SIZE = 16


def get_threshold_key(threshold: Scalar) -> Scalar:
    """Rounding down keeps `value <= threshold` exact for every float32 value."""
    bits = np.int64(get_float_bits(threshold))
    return bits - np.int64(np.float32(threshold) > threshold) * (1 + 2 * (bits >> 63))


def pack_split(tree: Array, record: Scalar, first_child: Scalar) -> tuple[Scalar, Scalar]:
    """Return the key and the link for the record at this address. A feature out of range is clamped."""
    record_end = record + tree[RECORD_BYTES]
    feature = np.int64(min(np.uint64(load_int64(record, FEATURE)), np.uint64(tree[N_TREE_FEATURES] - 1)))
    if tree[FEATURE_INDICES_ADDRESS] != 0:
        feature = load_int64(tree[FEATURE_INDICES_ADDRESS], feature)
    threshold = load_float64(record, THRESHOLD)
    key = get_threshold_key(threshold)
    is_categorical = 0
    if HAS_CATEGORIES and tree[FIRST_CATEGORY_WORD] >= 0 and load_uint8(record_end, SPLIT_KIND_BYTE) != 0:
        is_categorical = 1
        key = tree[FIRST_CATEGORY_WORD] + np.int64(threshold)
    missing_goes_right = np.int64(0)
    if HAS_MISSING:
        missing_goes_right = np.int64(load_uint8(record_end, MISSING_GO_TO_LEFT_BYTE) == 0)
    return key, make_link(first_child, missing_goes_right, is_categorical, feature)


def copy_node_values(tree: Array, node: Scalar, values: Array, offset: Scalar, n_columns: Scalar) -> None:
    """Write a node's prediction, in the ensemble's columns, at `values[offset]`."""
    width = get_n_columns(n_columns)
    if tree[CLASS_INDICES_ADDRESS] == 0:
        for column in range(width):
            values[np.uint64(offset + column)] = load_float64(tree[VALUES_ADDRESS], node * width + column)
    else:
        for column in range(width):
            values[np.uint64(offset + column)] = 0
        for column in range(tree[N_VALUE_COLUMNS]):
            destination = load_int64(tree[CLASS_INDICES_ADDRESS], column)
            if destination >= 0:
                value = load_float64(tree[VALUES_ADDRESS], node * tree[N_VALUE_COLUMNS] + column)
                values[np.uint64(offset + destination)] = value


def pack_nodes(tree: Array, root: Scalar, first_leaf: Scalar, slots: Array, nodes: Array, leaf_nodes: Array) -> bool:
    """Return False if a subtree was detached by editing the records; the writes are then clamped to this tree.

    Masks replace branches on the kind of node, which would be mispredicted half of the time.
    """
    n_nodes = tree[N_NODES]
    last_leaf = first_leaf + n_nodes // 2
    slots[0] = 0
    first_child = 1
    leaf = first_leaf
    for node in range(n_nodes):
        record = tree[RECORDS_ADDRESS] + node * tree[RECORD_BYTES]
        prefetch_address(record + PREFETCH_RECORDS * tree[RECORD_BYTES])
        left_child = load_int64(record, LEFT_CHILD)
        leaf_mask = left_child >> 63
        slot = np.uint64(2 * (root + min(np.int64(slots[np.uint64(node)]), n_nodes - 1)))
        # A leaf overwrites slots[0], which is no longer needed.
        slots[np.uint64(left_child & ~leaf_mask)] = first_child
        slots[np.uint64(load_int64(record, RIGHT_CHILD) & ~leaf_mask)] = first_child + 1
        key, link = pack_split(tree, record, first_child)
        nodes[slot] = (key & ~leaf_mask) | (leaf & leaf_mask)
        nodes[slot + np.uint64(1)] = (link & ~leaf_mask) | ((-4 << FEATURE_BITS) & leaf_mask)
        leaf_nodes[np.uint64(min(leaf, last_leaf))] = node  # the next leaf overwrites a branch's entry
        first_child += 2 & ~leaf_mask
        leaf -= leaf_mask
    return bool(first_child == n_nodes)


def pack_trees(
    worker_id: int,
    n_workers: int,
    trees: Array,
    roots: Array,
    first_leaves: Array,
    n_columns: int,
    is_hard: bool,
    slots: Array,
    nodes: Array,
    leaf_nodes: Array,
    leaf_values: Array,
    leaf_sizes: Array,
    is_connected: Array,
) -> None:
    """`slots` is uint32 scratch, (n_workers, n_nodes). `leaf_values` is flat. `leaf_sizes` may be empty."""
    width = get_n_columns(n_columns)
    start, stop, _ = get_worker_range(worker_id, n_workers, len(trees))
    for index in range(start, stop):
        tree = trees[index]
        is_connected[index] = pack_nodes(tree, roots[index], first_leaves[index], slots[worker_id], nodes, leaf_nodes)
        for leaf in range(first_leaves[index], first_leaves[index + 1]):
            copy_node_values(tree, np.int64(leaf_nodes[np.uint64(leaf)]), leaf_values, leaf * width, width)
            if is_hard:
                vote = get_hard_vote(leaf_values, leaf * width, 1, width)
                for column in range(width):
                    leaf_values[np.uint64(leaf * width + column)] = column == vote
        if len(leaf_sizes) > 0:
            for leaf in range(first_leaves[index], first_leaves[index + 1]):
                record_end = tree[RECORDS_ADDRESS] + (leaf_nodes[leaf] + 1) * tree[RECORD_BYTES]
                leaf_sizes[leaf, 0] = load_int64(record_end, N_SAMPLES)
                leaf_sizes[leaf, 1] = load_float64(record_end, WEIGHT)


def read_roots(worker_id: int, n_workers: int, trees: Array, root_sizes: Array, root_values: Array) -> None:
    for index in range(len(trees)):
        tree = trees[index]
        root_sizes[index, 0] = load_int64(tree[RECORDS_ADDRESS] + tree[RECORD_BYTES], N_SAMPLES)
        root_sizes[index, 1] = load_float64(tree[RECORDS_ADDRESS] + tree[RECORD_BYTES], WEIGHT)
        copy_node_values(tree, 0, root_values[index], 0, root_values.shape[1])


def apply_records(
    worker_id: int,
    n_workers: int,
    values: Array,
    indices: Array,
    row_starts: Array,
    trees: Array,
    category_words: Array,
    leaf_nodes: Array,
    predictions: Array,
) -> None:
    """Traverse unpacked trees. `leaf_nodes` is zeros, (n_trees, n_rows); `predictions` also has a column axis."""
    n_rows = leaf_nodes.shape[1]
    start, stop, _ = get_worker_range(worker_id, n_workers, len(trees))
    for index in range(start, stop):
        tree = trees[index]
        for first_row in range(0, n_rows, SAMPLE_GROUP_SIZE):  # a group advances together, so its cache misses overlap
            is_active = True
            while is_active:
                is_active = False
                for row in range(first_row, min(first_row + SAMPLE_GROUP_SIZE, n_rows)):
                    record = tree[RECORDS_ADDRESS] + leaf_nodes[index, row] * tree[RECORD_BYTES]
                    if load_int64(record, LEFT_CHILD) >= 0:
                        key, link = pack_split(tree, record, 0)
                        value = get_feature_value(values, indices, row_starts, row, get_split_feature(link))
                        child = load_int64(record, LEFT_CHILD + get_child(key, link, value, category_words))
                        prefetch_address(tree[RECORDS_ADDRESS] + child * tree[RECORD_BYTES])
                        leaf_nodes[index, row] = child
                        is_active = True
        for row in range(n_rows):
            copy_node_values(tree, leaf_nodes[index, row], predictions[index, row], 0, predictions.shape[2])
