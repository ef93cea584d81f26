"""OOB proximities from the lists of the cases in each leaf. Only pairs that share a leaf are visited.

A query counts the trees that it shares with each candidate in a worker's own table: indexed by the candidate if it has
a slot for each, and else a hash table. The trees in which both are OOB come from their bit sets.
"""

from typing import NamedTuple

import numpy as np

from ...core.types import Array, Scalar
from ...utils.ranges import ceil_div
from ..base import Backend
from ..scalar.primitives import get_worker_index, get_worker_range
from .leaves import build_leaf_table

# A neighbor's key has its proximity in 31 fractional bits, above bits that prefer the lower index. Zero is no neighbor.
INDEX_MASK = (1 << 31) - 1
PROXIMITY_SCALE = float(1 << 31)
HASH_MULTIPLIER = 0x9E3779B1
COUNTS, OCCUPANTS, USED_SLOTS = range(3)  # the rows of a worker's table
MAX_TABLE_RATIO = 2  # a table indexed by the candidate is used if it is at most this much larger than a hash table


class ProximityTotals(NamedTuple):
    """What has been found for each case among the candidates so far."""

    neighbor_keys: Array  # int64, (n_cases, n_neighbors): a min-heap, until `sort_neighbors`
    proximities: Array  # (n_cases, n_neighbors), in the same order
    squared_sums: Array  # (n_cases,): of weight * proximity**2 over the rest of its class, if n_neighbors is 0


def _set_oob_bits(worker_id: int, n_workers: int, leaves: Array, first_tree: int, oob_bits: Array) -> None:
    start, stop, step = get_worker_range(worker_id, n_workers, oob_bits.shape[0])
    for tree in range(leaves.shape[0]):
        word = np.uint64((first_tree + tree) >> 6)
        shift = np.uint64((first_tree + tree) & 63)
        for row in range(start, stop, step):
            oob_bits[np.uint64(row), word] |= np.uint64(leaves[np.uint64(tree), np.uint64(row)] != 0) << shift


def _locate_leaves(
    worker_id: int, n_workers: int, leaves: Array, leaf_starts: Array, first_members: Array, member_counts: Array
) -> None:
    start, stop, step = get_worker_range(worker_id, n_workers, len(member_counts))
    for tree in range(leaves.shape[0]):
        for query in range(start, stop, step):
            leaf = np.int64(leaves[np.uint64(tree), np.uint64(query)])
            first_member = leaf_starts[np.uint64(leaf)]
            n_members = leaf_starts[np.uint64(leaf + 1)] - first_member
            first_members[np.uint64(tree), np.uint64(query)] = first_member if n_members > 0 else np.int32(-1)
            member_counts[np.uint64(query)] += n_members


def _flag_last_members(worker_id: int, n_workers: int, leaf_starts: Array, members: Array) -> None:
    start, stop, step = get_worker_range(worker_id, n_workers, np.int64(len(leaf_starts)) - 1)
    for leaf in range(start, stop, step):
        if leaf_starts[leaf + 1] > leaf_starts[leaf]:
            members[leaf_starts[leaf + 1] - 1] |= np.int32(-INDEX_MASK - 1)


def _count_bits(word: Scalar) -> Scalar:
    word = word - ((word >> np.uint64(1)) & np.uint64(0x5555555555555555))
    word = (word & np.uint64(0x3333333333333333)) + ((word >> np.uint64(2)) & np.uint64(0x3333333333333333))
    word = (word + (word >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return np.int64((word * np.uint64(0x0101010101010101)) >> np.uint64(56))


def _count_members(members: Array, index: Scalar, table: Array, is_hashed: Scalar, n_used: Scalar) -> Scalar:
    """Count the members of the leaf that starts at `index`, and return the number of slots in use."""
    slot_mask = np.int64(table.shape[1]) - 2
    member = np.int64(0)
    while member >= 0:
        member = np.int64(members[np.uint64(index)])
        candidate = member & INDEX_MASK
        slot = candidate
        if is_hashed:
            slot = ((candidate * HASH_MULTIPLIER) >> 16) & slot_mask
            while (table[COUNTS, np.uint64(slot)] != 0) & (table[OCCUPANTS, np.uint64(slot)] != candidate):
                slot = (slot + 1) & slot_mask
            table[OCCUPANTS, np.uint64(slot)] = candidate
        count = table[COUNTS, np.uint64(slot)]
        table[COUNTS, np.uint64(slot)] = count + 1
        table[USED_SLOTS, np.uint64(n_used)] = slot
        n_used += np.int64(count == 0)
        index += 1
    return n_used


def _replace_minimum(keys: Array, proximities: Array, size: Scalar, key: Scalar, proximity: Scalar) -> None:
    """Replace the root of the min-heap in the first `size` elements."""
    parent = np.int64(0)
    while 2 * parent + 1 < size:
        child = 2 * parent + 1
        if child + 1 < size:
            child += np.int64(keys[child + 1] < keys[child])
        if keys[child] >= key:
            break
        keys[parent] = keys[child]
        proximities[parent] = proximities[child]
        parent = child
    keys[parent] = key
    proximities[parent] = proximity


def _add_proximities(
    worker_id: int,
    n_workers: int,
    members: Array,
    member_offsets: Array,
    first_members: Array,
    query_bits: Array,
    candidate_bits: Array,
    first_query: int,
    first_candidate: int,
    class_indices: Array,
    weights: Array,
    is_hashed: bool,
    tables: Array,
    neighbor_keys: Array,
    proximities: Array,
    squared_sums: Array,
) -> None:
    n_neighbors = np.int64(neighbor_keys.shape[1])
    start, stop, step = get_worker_range(worker_id, n_workers, query_bits.shape[0])
    for query in range(start, stop, step):
        table = tables[get_worker_index(worker_id)]
        row = first_query + query
        n_used = np.int64(0)
        for tree in range(first_members.shape[0]):
            first_member = first_members[np.uint64(tree), np.uint64(query)]
            if first_member >= 0:
                n_used = _count_members(members, member_offsets[tree] + first_member, table, is_hashed, n_used)
        squared_sum = np.float64(0)
        for index in range(n_used):
            slot = table[USED_SLOTS, np.uint64(index)]
            n_shared = table[COUNTS, np.uint64(slot)]
            table[COUNTS, np.uint64(slot)] = 0
            candidate = table[OCCUPANTS, np.uint64(slot)] if is_hashed else slot
            other_row = first_candidate + candidate
            if other_row == row:
                continue
            n_both_oob = np.int64(0)
            for word in range(query_bits.shape[1]):
                candidate_word = candidate_bits[np.uint64(candidate), np.uint64(word)]
                n_both_oob += _count_bits(query_bits[np.uint64(query), np.uint64(word)] & candidate_word)
            proximity = np.float64(n_shared) / n_both_oob
            if n_neighbors == 0:
                is_same_class = class_indices[np.uint64(other_row)] == class_indices[np.uint64(row)]
                squared_sum += np.float64(is_same_class) * weights[np.uint64(other_row)] * proximity * proximity
                continue
            key = (np.int64(proximity * PROXIMITY_SCALE) << 31) + INDEX_MASK - other_row
            if key > neighbor_keys[np.uint64(row), 0]:
                _replace_minimum(neighbor_keys[row], proximities[row], n_neighbors, key, proximity)
        squared_sums[row] += squared_sum


def _sort_heaps(worker_id: int, n_workers: int, neighbor_keys: Array, proximities: Array) -> None:
    n_neighbors = np.int64(neighbor_keys.shape[1])
    start, stop, step = get_worker_range(worker_id, n_workers, neighbor_keys.shape[0])
    for row in range(start, stop, step):
        for n_sorted in range(1, n_neighbors):
            last = n_neighbors - n_sorted
            key = neighbor_keys[row, last]
            proximity = proximities[row, last]
            neighbor_keys[row, last] = neighbor_keys[row, 0]
            proximities[row, last] = proximities[row, 0]
            _replace_minimum(neighbor_keys[row], proximities[row], last, key, proximity)


def sort_neighbors(backend: Backend, totals: ProximityTotals) -> tuple[Array, Array]:
    """Return the indices and the proximities, nearest first, with -1 and 0 after a case's last neighbor."""
    keys = totals.neighbor_keys
    backend.launch_portable(_sort_heaps, backend.count_workers(len(keys), 32 * keys.shape[1]), keys, totals.proximities)
    return backend.xp.where(keys > 0, INDEX_MASK - (keys & INDEX_MASK), -1), totals.proximities


class LeafIndex:
    """For a range of queries and a range of candidates: the candidates in each query's OOB leaves."""

    def __init__(self, backend: Backend, queries: slice, candidates: slice, n_trees: int) -> None:
        xp = backend.xp
        n_queries = queries.stop - queries.start
        self._backend = backend
        self._first_rows = (queries.start, candidates.start)
        self._candidate_indices = xp.arange(candidates.stop - candidates.start)
        self._query_bits = xp.zeros((n_queries, ceil_div(n_trees, 64)), np.uint64)
        self._candidate_bits = xp.zeros((len(self._candidate_indices), ceil_div(n_trees, 64)), np.uint64)
        self._members: list[Array] = []  # per batch, by leaf; the last of a leaf has its sign bit set
        self._member_offsets = np.zeros(n_trees, np.int64)  # of each tree's batch
        self._first_members = xp.empty((n_trees, n_queries), np.int32)  # within the batch, or -1
        self._member_counts = xp.zeros(n_queries, np.int64)

    def add_trees(self, first_tree: int, n_leaves: int, query_leaves: Array, candidate_leaves: Array) -> None:
        """The leaves are (n_trees, n_rows), with 0 for a case to skip."""
        backend = self._backend
        trees = slice(first_tree, first_tree + len(query_leaves))
        indices = self._candidate_indices
        leaf_starts, members, _ = build_leaf_table(backend, *(candidate_leaves,) * 2, n_leaves, indices, indices)
        backend.launch_portable(_flag_last_members, backend.count_workers(n_leaves + 1, 4), leaf_starts, members)
        self._member_offsets[trees] = sum(map(len, self._members))
        self._members.append(members)
        for leaves, oob_bits in ((candidate_leaves, self._candidate_bits), (query_leaves, self._query_bits)):
            n_workers = backend.count_workers(len(oob_bits), 4 * len(leaves))
            backend.launch_portable(_set_oob_bits, n_workers, leaves, first_tree, oob_bits)
        arguments = (query_leaves, leaf_starts, self._first_members[trees], self._member_counts)
        backend.launch_portable(_locate_leaves, n_workers, *arguments)

    def add_proximities(self, class_indices: Array, weights: Array, totals: ProximityTotals, memory_bytes: int) -> None:
        """Call this once, after the last tree. `class_indices` and `weights` are of all the cases."""
        backend = self._backend
        n_candidates = len(self._candidate_indices)
        max_members = int(self._member_counts.max())
        n_hash_slots = 2 << max_members.bit_length()
        is_hashed = MAX_TABLE_RATIO * n_hash_slots < n_candidates
        n_slots = (n_hash_slots if is_hashed else n_candidates) + 1  # the last is for a store that is not kept
        n_operations = 8 * max_members + len(self._first_members)
        n_workers = backend.count_workers(len(self._query_bits), n_operations, max(1, memory_bytes // (12 * n_slots)))
        backend.launch_portable(
            _add_proximities,
            n_workers,
            *(backend.xp.concatenate(self._members), backend.asarray(self._member_offsets), self._first_members),
            *(self._query_bits, self._candidate_bits, *self._first_rows, class_indices, weights, is_hashed),
            backend.xp.zeros((n_workers, 3, n_slots), np.int32),
            *totals,
        )
