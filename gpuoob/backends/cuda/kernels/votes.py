"""Counts one-byte labels against uint8 in-bag counts, four elements to a 32-bit word.

Every label is from 0 to MAX_LABEL. A word is loaded whole only where it lies inside the array.
"""

import numpy as np
from cupyx import jit

from ....core.block import MAX_UNROLLED_COLUMNS
from ....core.types import Array, Scalar
from ...scalar.columns import N_COLUMNS
from ...specialize import declare_constant
from ..intrinsics import add_byte_products, load_vector, make_local_array, make_range
from .collectives import get_thread_index
from .elements import IS_ALIGNED, UNROLL_FACTOR
from .structures import Layout, Schedule
from .tiles import finish_block, locate_block, store_case

LABEL_BYTES = declare_constant("LABEL_BYTES")  # the first 8 labels, from the least significant byte on

MAX_LABEL = 127
MAX_TREES_PER_SPLIT = 1 << 15  # keeps every counter within its bits
LOW_BITS = np.uint32(0x01010101)
LOW_7_BITS = np.uint32(0x7F7F7F7F)
HIGH_BITS = np.uint32(0x80808080)
EVEN_BYTES = np.uint32(0x00FF00FF)
ALL_BITS = np.uint32(0xFFFFFFFF)


def get_pattern(column: Scalar) -> Scalar:
    """Return a word with the column's label in each byte. As constants, the patterns take no registers."""
    if N_COLUMNS > MAX_UNROLLED_COLUMNS:
        return np.uint32((LABEL_BYTES & 0xFF) + column) * LOW_BITS
    else:
        return np.uint32((LABEL_BYTES >> 8 * column) & 0xFF) * LOW_BITS


def find_matches(matches: Array, inbag_word: Scalar, vote_word: Scalar) -> None:
    """Set the high bit of each OOB byte: in `matches[k]` if it is label k, and always in `matches[N_COLUMNS]`."""
    is_oob = ~(((inbag_word & LOW_7_BITS) + LOW_7_BITS) | inbag_word) & HIGH_BITS
    is_candidate = is_oob & ~vote_word
    for column in jit.range(N_COLUMNS, unroll=True):
        matches[column] = ~(((vote_word ^ get_pattern(column)) & LOW_7_BITS) + LOW_7_BITS) & is_candidate
    matches[N_COLUMNS] = is_oob


def get_byte_mask(n_bytes: Scalar) -> Scalar:
    """Return a word whose first `n_bytes` bytes are set; `n_bytes` may be negative or above 4."""
    return np.uint32(
        (np.uint64(1) << np.uint64(8 * min(max(np.int32(n_bytes), np.int32(0)), np.int32(4)))) - np.uint64(1)
    )


def load_word(array: Array, index: Scalar) -> Scalar:
    word = make_local_array(np.uint32, 1)
    load_vector(word, 1, array, index)
    return word[0]


def gather_word(array: Array, index: Scalar) -> Scalar:
    """Load a word byte by byte. Bytes outside the array are undefined."""
    word = np.uint32(0)
    for byte in jit.range(4, unroll=True):
        word |= np.uint32(np.uint8(array[min(max(index + byte, 0), array.size - 1)])) << np.uint32(8 * byte)
    return word


def load_unaligned_word(array: Array, index: Scalar, phase: Scalar) -> Scalar:
    """Unless IS_ALIGNED, up to 3 bytes before the word and 4 after it are read too."""
    if IS_ALIGNED:
        return load_word(array, index)
    else:
        misalignment = (np.uint32(index) + np.uint32(phase)) & np.uint32(3)
        low_word = np.uint64(load_word(array, index - misalignment))
        high_word = np.uint64(load_word(array, index - misalignment + 4))
        return np.uint32(((high_word << np.uint64(32)) | low_word) >> np.uint64(misalignment << np.uint32(3)))


def add_row_word(totals: Array, inbag_word: Scalar, vote_word: Scalar, byte_mask: Scalar) -> None:
    """Add 128 to `totals` for each of the matches, and add the draws to its last item."""
    matches = make_local_array(np.uint32, N_COLUMNS + 1)
    weights = byte_mask & LOW_BITS
    find_matches(matches, inbag_word, vote_word)
    for column in jit.range(N_COLUMNS + 1, unroll=True):
        totals[column] = add_byte_products(matches[column], weights, totals[column])
    totals[N_COLUMNS + 1] = add_byte_products(inbag_word, weights, totals[N_COLUMNS + 1])


def count_votes_case_major(
    inbag: Array,
    votes: Array,
    leaf_values: Array,
    labels: Array,
    sums: Array,
    counts: Array,
    split_sums: Array,
    split_counts: Array,
    n_finished: Array,
    status: Array,
    layout: Layout,
    schedule: Schedule,
) -> None:
    """A lane group per case. The two rows of a case must have the same address modulo 16."""
    totals = make_local_array(np.uint32, N_COLUMNS + 2)
    inbag_words = make_local_array(np.uint32, UNROLL_FACTOR * 4)
    vote_words = make_local_array(np.uint32, UNROLL_FACTOR * 4)
    first_tile, split, first_tree, n_trees = locate_block(jit.blockIdx.x, layout, schedule)
    group_size = np.int32(1) << np.int32(schedule.group_shift)
    lane = get_thread_index() & (group_size - np.int32(1))
    n_draws = np.int64(0)
    for tile in make_range(first_tile, schedule.n_tiles, schedule.n_tile_workers, dtype=np.int32):
        row = tile * schedule.cases_per_tile + (get_thread_index() >> np.int32(schedule.group_shift))
        for column in jit.range(N_COLUMNS + 2, unroll=True):
            totals[column] = np.uint32(0)
        if row < layout.n_cases:
            # The trees are a head, aligned vectors of 16 bytes, and a tail. Offsets refer to the first vector.
            n_head_trees = np.int32(-(layout.inbag_phase + row * layout.inbag_case_stride + first_tree) & 15)
            inbag_offset = row * layout.inbag_case_stride + first_tree + n_head_trees
            vote_offset = row * layout.value_case_stride + first_tree + n_head_trees
            stop = n_trees - n_head_trees
            n_vectors = max(stop, np.int32(0)) >> np.int32(4)
            first_vector = lane
            while first_vector < n_vectors:
                for step in jit.range(UNROLL_FACTOR, unroll=True):
                    vector = np.uint32(min(first_vector + np.int32(step) * group_size, n_vectors - np.int32(1)))
                    load_vector(inbag_words + 4 * step, 4, inbag, inbag_offset + 16 * vector)
                    load_vector(vote_words + 4 * step, 4, votes, vote_offset + 16 * vector)
                for step in jit.range(UNROLL_FACTOR, unroll=True):
                    byte_mask = ALL_BITS if first_vector + np.int32(step) * group_size < n_vectors else np.uint32(0)
                    for word in jit.range(4, unroll=True):
                        index = 4 * step + word
                        add_row_word(totals, inbag_words[index], vote_words[index], byte_mask)
                first_vector += group_size * np.int32(UNROLL_FACTOR)
            edge_word = lane  # 0 to 3 are the vector that holds the head, and 4 to 7 that which holds the tail
            while edge_word < 8:
                tree = np.int32(4 * edge_word - 16 + (16 * n_vectors if edge_word >= 4 else 0))
                byte_mask = get_byte_mask(stop - tree) & ~get_byte_mask(-n_head_trees - tree)
                inbag_index = inbag_offset + tree
                vote_index = vote_offset + tree
                if byte_mask != 0:
                    has_whole_words = (inbag_index + 4 <= inbag.size) & (vote_index + 4 <= votes.size)
                    if has_whole_words & (min(inbag_index, vote_index) >= 0):
                        inbag_word, vote_word = load_word(inbag, inbag_index), load_word(votes, vote_index)
                    else:
                        inbag_word, vote_word = gather_word(inbag, inbag_index), gather_word(votes, vote_index)
                    add_row_word(totals, inbag_word, vote_word, byte_mask)
                edge_word += group_size
        n_draws += totals[N_COLUMNS + 1]
        for column in jit.range(N_COLUMNS + 1, unroll=True):
            totals[column] >>= np.uint32(7)
        store_case(totals, totals[N_COLUMNS], split_sums, split_counts, row, split, layout, schedule)
    finish_block(sums, counts, split_sums, split_counts, n_finished, status, n_draws, False, layout, schedule)


def add_tree_words(pair_counts: Array, inbag_words: Array, vote_words: Array, n_steps: Scalar) -> None:
    """Count `n_steps` trees of four cases.

    `pair_counts` is (N_COLUMNS + 1, 2): 16-bit counters of cases 0 and 2, and of cases 1 and 3.
    """
    matches = make_local_array(np.uint32, N_COLUMNS + 1)
    byte_counts = make_local_array(np.uint32, N_COLUMNS + 1)
    for column in jit.range(N_COLUMNS + 1, unroll=True):
        byte_counts[column] = np.uint32(0)
    for step in jit.range(UNROLL_FACTOR, unroll=True):
        if step < n_steps:
            find_matches(matches, inbag_words[step], vote_words[step])
            for column in jit.range(N_COLUMNS + 1, unroll=True):
                byte_counts[column] += matches[column] >> np.uint32(7)
    for column in jit.range(N_COLUMNS + 1, unroll=True):
        pair_counts[2 * column] += byte_counts[column] & EVEN_BYTES
        pair_counts[2 * column + 1] += (byte_counts[column] >> np.uint32(8)) & EVEN_BYTES


def count_votes_tree_major(
    inbag: Array,
    votes: Array,
    leaf_values: Array,
    labels: Array,
    sums: Array,
    counts: Array,
    split_sums: Array,
    split_counts: Array,
    n_finished: Array,
    status: Array,
    layout: Layout,
    schedule: Schedule,
) -> None:
    """A thread per four adjacent cases."""
    pair_counts = make_local_array(np.uint32, (N_COLUMNS + 1) * 2)
    totals = make_local_array(np.uint32, N_COLUMNS + 1)
    inbag_words = make_local_array(np.uint32, UNROLL_FACTOR)
    vote_words = make_local_array(np.uint32, UNROLL_FACTOR)
    first_tile, split, first_tree, n_trees = locate_block(jit.blockIdx.x, layout, schedule)
    n_draws = np.int64(0)
    for tile in make_range(first_tile, schedule.n_tiles, schedule.n_tile_workers, dtype=np.int32):
        row = tile * schedule.cases_per_tile + get_thread_index() * 4
        n_rows = np.int32(min(layout.n_cases - row, 4))
        draw_weights = get_byte_mask(n_rows) & LOW_BITS
        for index in jit.range((N_COLUMNS + 1) * 2, unroll=True):
            pair_counts[index] = np.uint32(0)
        tile_draws = np.uint32(0)
        tree = first_tree
        while (tree < first_tree + n_trees) & (n_rows > 0):
            inbag_offset = row + tree * layout.inbag_tree_stride
            vote_offset = row + tree * layout.value_tree_stride
            # Words may extend past a tree's cases, and so past the array in its first and its last tree.
            stop_tree = tree + np.int32(UNROLL_FACTOR)
            if IS_ALIGNED:
                is_inside = (n_rows == 4) | (stop_tree < np.int32(layout.n_trees))
            else:
                is_inside = (tree > 0) & (stop_tree < np.int32(layout.n_trees))
            if is_inside & (stop_tree <= first_tree + n_trees):
                for step in jit.range(UNROLL_FACTOR, unroll=True):
                    inbag_words[step] = load_unaligned_word(inbag, inbag_offset, layout.inbag_phase)
                    vote_words[step] = load_unaligned_word(votes, vote_offset, layout.value_phase)
                    inbag_offset += layout.inbag_tree_stride
                    vote_offset += layout.value_tree_stride
                add_tree_words(pair_counts, inbag_words, vote_words, UNROLL_FACTOR)
                for step in jit.range(UNROLL_FACTOR, unroll=True):
                    tile_draws = add_byte_products(inbag_words[step], draw_weights, tile_draws)
                tree = stop_tree
            else:
                inbag_words[0] = gather_word(inbag, inbag_offset)
                vote_words[0] = gather_word(votes, vote_offset)
                add_tree_words(pair_counts, inbag_words, vote_words, 1)
                tile_draws = add_byte_products(inbag_words[0], draw_weights, tile_draws)
                tree += np.int32(1)
        n_draws += tile_draws
        for slot in jit.range(4, unroll=True):
            for column in jit.range(N_COLUMNS + 1, unroll=True):
                totals[column] = (pair_counts[2 * column + (slot & 1)] >> np.uint32(8 * (slot & 2))) & np.uint32(0xFFFF)
            store_case(totals, totals[N_COLUMNS], split_sums, split_counts, row + slot, split, layout, schedule)
    finish_block(sums, counts, split_sums, split_counts, n_finished, status, n_draws, False, layout, schedule)
