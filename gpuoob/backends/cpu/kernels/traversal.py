"""Traversal of packed trees.

Each of 64 slots holds a case, and a pass advances them all by one level, so that many loads are in flight and no branch
depends on the data. A bit mask then names the slots that reached a leaf, and these take the next cases.
"""

import numpy as np

from ....core.types import Array, Scalar
from ...scalar.primitives import get_worker_range
from ...scalar.splits import get_child, get_feature_value, get_split_feature, prefetch_elements, prefetch_row
from ..intrinsics import count_trailing_zeros

N_SLOTS = 64
PREFETCH_ROWS = 16
ROW, NODE, KEY, SLOT_WORDS = range(0, 4 * N_SLOTS, N_SLOTS)  # offsets into `slots`, and its size


def select_rows(inbag: Array, start: Scalar, stop: Scalar, selects_inbag: bool, selected_rows: Array) -> Scalar:
    n_selected = 0
    for first_row in range(start, stop, 32):
        bits = np.uint32(0)
        for offset in range(min(32, stop - first_row)):
            is_selected = (inbag[np.uint64(first_row + offset)] != 0) == selects_inbag
            bits = np.uint32(bits | np.uint32(np.uint32(is_selected) << np.uint32(offset)))
        while bits:
            selected_rows[np.uint64(n_selected)] = first_row + count_trailing_zeros(bits)
            n_selected += 1
            bits = np.uint32(bits & (bits - np.uint32(1)))
    return n_selected


def traverse_rows(
    values: Array,
    indices: Array,
    row_starts: Array,
    nodes: Array,
    category_words: Array,
    rows: Array,
    n_rows: Scalar,
    first_row: Scalar,
    slots: Array,
    leaves: Array,
) -> None:
    n_slots = min(N_SLOTS, n_rows)
    for slot in range(n_slots):
        slots[ROW + slot] = rows[slot]
        slots[NODE + slot] = 0
        prefetch_row(values, rows[slot])
    n_started = n_slots
    while n_slots > 0:
        leaf_bits = np.uint64(0)
        for slot in range(n_slots):
            node = np.int64(slots[NODE + slot])
            key = nodes[np.uint64(2 * node)]
            link = nodes[np.uint64(2 * node + 1)]
            value = get_feature_value(values, indices, row_starts, slots[ROW + slot], get_split_feature(link))
            child = get_child(key, link, value, category_words)
            prefetch_elements(nodes, 2 * child, 1)
            slots[NODE + slot] = child
            slots[KEY + slot] = key
            leaf_bits = leaf_bits + leaf_bits + np.uint64(link < 0)
        last_slot = n_slots - 1
        while leaf_bits:  # from the last slot to the first
            slot = last_slot - count_trailing_zeros(leaf_bits)
            leaf_bits &= leaf_bits - np.uint64(1)
            leaves[np.uint64(slots[np.uint64(ROW + slot)] - first_row)] = slots[np.uint64(KEY + slot)]
            if n_started < n_rows:
                slots[np.uint64(ROW + slot)] = rows[np.uint64(n_started)]
                slots[np.uint64(NODE + slot)] = 0
                prefetch_row(values, rows[np.uint64(n_started + PREFETCH_ROWS)])
                n_started += 1
            else:
                n_slots -= 1
                slots[np.uint64(ROW + slot)] = slots[np.uint64(ROW + n_slots)]
                slots[np.uint64(NODE + slot)] = slots[np.uint64(NODE + n_slots)]


def apply_trees(
    worker_id: int,
    n_workers: int,
    values: Array,
    indices: Array,
    row_starts: Array,
    nodes: Array,
    roots: Array,
    category_words: Array,
    inbag: Array,
    selects_inbag: bool,
    first_row: int,
    tile_rows: int,
    selections: Array,
    slots: Array,
    leaves: Array,
) -> None:
    """`selections` (n_workers, tile_rows + PREFETCH_ROWS) and `slots` (n_workers, SLOT_WORDS) are uint32 scratch."""
    n_trees, n_rows = leaves.shape
    rows = selections[worker_id]
    n_tiles = (n_rows + tile_rows - 1) // tile_rows
    first_item, last_item, _ = get_worker_range(worker_id, n_workers, n_tiles * n_trees)
    for work_item in range(first_item, last_item):
        tile, tree = divmod(work_item, n_trees)  # a tile of X stays in the cache from tree to tree
        start = tile * tile_rows
        stop = min(start + tile_rows, n_rows)
        for row in range(start, stop):
            leaves[np.uint64(tree), np.uint64(row)] = 0
        counts = inbag[min(tree, len(inbag) - 1)]  # one row may serve every tree
        n_selected = select_rows(counts, first_row + start, first_row + stop, selects_inbag, rows)
        traverse_rows(
            values, indices, row_starts, nodes[2 * roots[tree] :], category_words,
            rows, n_selected, first_row, slots[worker_id], leaves[tree],
        )  # fmt: skip
