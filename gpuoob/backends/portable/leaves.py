"""The training cases in each leaf, and the forest weights that a query's leaves give them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...core.types import Array
from ..base import Backend
from ..scalar.primitives import get_worker_range

ELEMENT_MASK = (1 << 32) - 1
BYTES_PER_ENTRY = 12


class LeafTable(NamedTuple):
    """The in-bag cases of a batch of trees. There is an entry per distinct case, sorted by leaf and then by rank."""

    leaf_starts: Array  # int32, (n_leaves + 2,); leaf 0 is empty
    ranks: Array  # int32, (n_entries,): the index of the case in sorted y
    cumulative_draws: Array  # int64, (n_entries + 1,): the draws of all the earlier entries


# A table, and the leaves (n_trees, n_rows) of the queries in its trees, with 0 for a tree to skip.
type QueryBatch = tuple[LeafTable, Array]


class Neighbors(NamedTuple):
    """The entries of all the leaves of each query: a sparse matrix of forest weights, with duplicates."""

    query_starts: Array  # int64, (n_queries + 1,)
    ranks: Array  # int32, (n_entries,)
    weights: Array  # (n_entries,); those from one tree sum to 1


def _make_keys(worker_id: int, n_workers: int, leaves: Array, inbag_counts: Array, ranks: Array, keys: Array) -> None:
    n_cases = np.int64(len(ranks))
    start, stop, step = get_worker_range(worker_id, n_workers, n_cases)
    for tree in range(leaves.shape[0]):
        for row in range(start, stop, step):
            key = (np.int64(leaves[np.uint64(tree), np.uint64(row)]) << 32) + tree * n_cases + ranks[np.uint64(row)]
            is_drawn = inbag_counts[np.uint64(tree), np.uint64(row)] > 0
            keys[np.uint64(tree * n_cases + row)] = key if is_drawn else np.int64(0)


def _decode_keys(
    worker_id: int,
    n_workers: int,
    keys: Array,
    inbag_counts: Array,
    order: Array,
    leaf_starts: Array,
    ranks: Array,
    draws: Array,
) -> None:
    n_cases = np.uint32(len(order))
    start, stop, step = get_worker_range(worker_id, n_workers, len(keys))
    for entry in range(start, stop, step):
        key = keys[np.uint64(entry)]
        element = np.uint32(key & ELEMENT_MASK)
        tree = np.uint32(element // n_cases)
        rank = np.uint32(element - tree * n_cases)
        ranks[np.uint64(entry)] = np.int32(rank)
        draws[np.uint64(entry + 1)] = np.int64(inbag_counts[tree, np.uint64(order[rank])])
        previous_leaf = np.int64(-1)
        if entry > 0:
            previous_leaf = keys[np.uint64(entry - 1)] >> 32
        for leaf in range(previous_leaf + 1, (key >> 32) + 1):
            leaf_starts[np.uint64(leaf)] = np.int32(entry)


def build_leaf_table(
    backend: Backend, leaves: Array, inbag_counts: Array, n_leaves: int, order: Array, ranks: Array
) -> LeafTable:
    """`leaves` and `inbag_counts` are (n_trees, n_cases). `order` sorts y, and `ranks` is its inverse."""
    xp = backend.xp
    keys = xp.empty(leaves.size, np.int64)
    n_workers = backend.count_workers(len(ranks), len(leaves))
    backend.launch_portable(_make_keys, n_workers, leaves, inbag_counts, ranks, keys)
    keys.sort()
    n_entries = int(xp.count_nonzero(inbag_counts))
    leaf_starts = xp.full(n_leaves + 2, n_entries, np.int32)
    table = LeafTable(leaf_starts, xp.empty(n_entries, np.int32), xp.zeros(n_entries + 1, np.int64))
    if n_entries:
        n_workers = backend.count_workers(n_entries, 8)
        backend.launch_portable(_decode_keys, n_workers, keys[-n_entries:], inbag_counts, order, *table)
    return table._replace(cumulative_draws=xp.cumsum(table.cumulative_draws))


def _count_neighbors(
    worker_id: int, n_workers: int, leaf_starts: Array, query_leaves: Array, first_query: int, counts: Array
) -> None:
    start, stop, step = get_worker_range(worker_id, n_workers, len(counts))
    for tree in range(query_leaves.shape[0]):
        for query in range(start, stop, step):
            leaf = np.int64(query_leaves[np.uint64(tree), np.uint64(first_query + query)])
            counts[np.uint64(query)] += leaf_starts[np.uint64(leaf + 1)] - leaf_starts[np.uint64(leaf)]


def _append_neighbors(
    worker_id: int,
    n_workers: int,
    leaf_starts: Array,
    leaf_ranks: Array,
    cumulative_draws: Array,
    query_leaves: Array,
    first_query: int,
    write_indices: Array,
    ranks: Array,
    weights: Array,
) -> None:
    start, stop, step = get_worker_range(worker_id, n_workers, len(write_indices))
    for query in range(start, stop, step):
        write_index = write_indices[np.uint64(query)]
        for tree in range(query_leaves.shape[0]):
            leaf = np.int64(query_leaves[np.uint64(tree), np.uint64(first_query + query)])
            if leaf == 0:
                continue
            entry = np.int64(leaf_starts[np.uint64(leaf)])
            stop_entry = np.int64(leaf_starts[np.uint64(leaf + 1)])
            if stop_entry - entry == 1:  # as in a fully fitted tree; this saves a cache miss
                ranks[np.uint64(write_index)] = leaf_ranks[np.uint64(entry)]
                weights[np.uint64(write_index)] = 1.0
                write_index += 1
                continue
            scale = 1.0 / (cumulative_draws[np.uint64(stop_entry)] - cumulative_draws[np.uint64(entry)])
            while entry < stop_entry:
                n_draws = cumulative_draws[np.uint64(entry + 1)] - cumulative_draws[np.uint64(entry)]
                ranks[np.uint64(write_index)] = leaf_ranks[np.uint64(entry)]
                weights[np.uint64(write_index)] = scale * n_draws
                write_index += 1
                entry += 1
        write_indices[np.uint64(query)] = write_index


def gather_neighbors(
    backend: Backend, batches: Sequence[QueryBatch], queries: slice, max_entries: int
) -> Neighbors | None:
    """Return the neighbors of `queries`, or None if they have more than `max_entries`."""
    xp = backend.xp
    n_queries = queries.stop - queries.start
    counts = xp.zeros(n_queries + 1, np.int64)
    for table, query_leaves in batches:
        n_workers = backend.count_workers(n_queries, 8 * len(query_leaves))
        backend.launch_portable(_count_neighbors, n_workers, table.leaf_starts, query_leaves, queries.start, counts[1:])
    query_starts = xp.cumsum(counts)
    n_entries = int(query_starts[-1])
    if n_entries > max_entries:
        return None
    neighbors = Neighbors(query_starts, xp.empty(n_entries, np.int32), xp.empty(n_entries))
    write_indices = query_starts[:-1].copy()
    for table, query_leaves in batches:
        n_workers = backend.count_workers(n_queries, 32 * len(query_leaves))
        arguments = (query_leaves, queries.start, write_indices, neighbors.ranks, neighbors.weights)
        backend.launch_portable(_append_neighbors, n_workers, *table, *arguments)
    return neighbors
