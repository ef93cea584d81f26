"""Counts the in-bag cases of every leaf with one bit per case.

For a tile of cases, a table holds the set that is at or below each threshold. A split is then an intersection, so the
cost per tile is proportional to the nodes, and for small trees it is a fraction of that of a traversal.
"""

import numpy as np

from ....core.types import Array, Scalar
from ...scalar.primitives import get_worker_range
from ..vector_memory import load_planar, store_planar

TILE_WORDS = 16
TILE_ROWS = 64 * TILE_WORDS


def count_bits(word: Scalar) -> Scalar:
    """LLVM recognizes this as one instruction."""
    word = word - ((word >> np.uint64(1)) & np.uint64(0x5555555555555555))
    word = (word & np.uint64(0x3333333333333333)) + ((word >> np.uint64(2)) & np.uint64(0x3333333333333333))
    word = (word + (word >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return np.int64((word * np.uint64(0x0101010101010101)) >> np.uint64(56))


def load_set(sets: Array, index: Scalar) -> Array:
    return load_planar(sets, np.int64(index) * TILE_WORDS, 0, 1, TILE_WORDS)


def store_set(sets: Array, index: Scalar, words: Array) -> None:
    store_planar(sets, np.int64(index) * TILE_WORDS, 0, words)


def fill_table(X: Array, first_case: Scalar, features: Array, table: Array) -> None:
    for index in range(len(table)):
        table[index] = 0
    for slot in range(len(features)):
        feature, min_value, n_values, first_row, is_numeric = features[slot]
        for case in range(min(TILE_ROWS, len(X) - first_case)):
            value = X[np.uint64(first_case + case), np.uint64(feature)]
            row = n_values + 1
            if value == value:
                row = min(np.int64(value) - min_value, n_values)
                if row < 0:
                    row = 0 if is_numeric else n_values
            table[np.uint64((first_row + row) * TILE_WORDS + (case >> 6))] |= np.uint64(1) << np.uint64(case & 63)
        for row in range(first_row + 1, first_row + n_values * is_numeric):
            store_set(table, row, load_set(table, row) | load_set(table, row - 1))


def count_leaf_cases(
    worker_id: int,
    n_workers: int,
    X: Array,
    bags: Array,
    features: Array,
    branches: Array,
    category_rows: Array,
    leaf_nodes: Array,
    branch_starts: Array,
    tables: Array,
    node_sets: Array,
    counts: Array,
) -> None:
    """The arguments are those of `SplitTables`, and scratch and zero `counts` with a row per worker."""
    table = tables[worker_id]
    cases = node_sets[worker_id]
    start, stop, _ = get_worker_range(worker_id, n_workers, bags.shape[1] // TILE_WORDS)
    for tile in range(start, stop):
        fill_table(X, tile * TILE_ROWS, features, table)
        for tree in range(len(bags)):
            store_set(cases, 0, load_set(bags[tree], tile))
            for index in range(branch_starts[tree], branch_starts[tree + 1]):
                node, left_child, right_child, value_row, missing_row, first, last = branches[np.uint64(index)]
                left = load_set(table, value_row) | load_set(table, missing_row)
                for category in range(first, last):
                    left = left | load_set(table, category_rows[category])
                parent = load_set(cases, node)
                left = left & parent
                store_set(cases, left_child, left)
                store_set(cases, right_child, parent - left)
            for leaf in range(branch_starts[tree] + tree, branch_starts[tree + 1] + tree + 1):
                offset = np.int64(leaf_nodes[np.uint64(leaf)]) * TILE_WORDS
                count = 0
                for word in range(TILE_WORDS):
                    count += count_bits(cases[np.uint64(offset + word)])
                counts[worker_id, np.uint64(leaf)] += count
