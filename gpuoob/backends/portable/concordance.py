"""Weighted counts of concordant pairs in O(n log n), for many sequences at once.

The counts are range queries on a wavelet matrix (Claude and Navarro 2012). Unlike a Fenwick tree, it has no serial
dependence within a level, so one sequence fills a GPU. Only the current level is stored.
"""

import numpy as np

from ...core.types import Array, Scalar
from ..base import Backend
from ..scalar.primitives import get_worker_range

TIE_ATOL = 1e-8  # scikit-survival's; it is relative to the largest magnitude where that is below 1
BYTES_PER_ELEMENT = 200  # the scratch memory of `sum_concordant_pairs`


def _search_sorted(values: Array, start: Scalar, stop: Scalar, limit: Scalar, skips_equal: Scalar) -> Scalar:
    """Return the first index in the sorted range from `start` to `stop` whose value exceeds or equals `limit`."""
    low = np.int64(start)
    size = np.int64(stop - start)
    while size > 0:
        half = size >> 1
        value = values[np.uint64(low + half)]
        is_below = np.int64((value < limit) | (skips_equal & (value == limit)))
        low += is_below * (size - half)
        size = half
    return low


def _rank_risks(
    worker_id: int,
    n_workers: int,
    sorted_risks: Array,
    order: Array,
    atols: Array,
    length: int,
    ranks: Array,
    n_lower: Array,
    n_not_higher: Array,
) -> None:
    start, stop, step = get_worker_range(worker_id, n_workers, len(order))
    for index in range(start, stop, step):
        sequence = index // length
        first = sequence * length
        low_limit = sorted_risks[np.uint64(index)] - atols[np.uint64(sequence)]
        high_limit = sorted_risks[np.uint64(index)] + atols[np.uint64(sequence)]
        low = np.int64(index)
        high = np.int64(index + 1)
        if low > first and sorted_risks[np.uint64(low - 1)] >= low_limit:
            low = _search_sorted(sorted_risks, first, low, low_limit, False)
        if high < first + length and sorted_risks[np.uint64(high)] <= high_limit:
            high = _search_sorted(sorted_risks, high, first + length, high_limit, True)
        element = np.uint64(first + order[np.uint64(index)])
        ranks[element] = index - first
        n_lower[element] = low - first
        n_not_higher[element] = high - first


def _partition_level(
    worker_id: int,
    n_workers: int,
    bit: int,
    ranks: Array,
    weights: Array,
    zero_counts: Array,
    zero_weights: Array,
    next_ranks: Array,
    next_weights: Array,
    starts: Array,
    stops: Array,
    limits: Array,
    totals: Array,
) -> None:
    """Partition the elements stably by one bit of their ranks, and move each query's range to its limit's side."""
    n_zeros = np.int64(zero_counts[len(ranks)])
    start, stop, step = get_worker_range(worker_id, n_workers, len(ranks))
    for index in range(start, stop, step):
        is_one = (np.int64(ranks[np.uint64(index)]) >> bit) & 1
        n_before = np.int64(zero_counts[np.uint64(index)])
        destination = np.uint64(n_before + is_one * (n_zeros + index - 2 * n_before))
        next_ranks[destination] = ranks[np.uint64(index)]
        next_weights[destination] = weights[np.uint64(index)]
    start, stop, step = get_worker_range(worker_id, n_workers, len(totals))
    for index in range(start, stop, step):
        query = np.uint64(index)
        is_one = (np.int64(limits[query]) >> bit) & 1
        low = np.int64(starts[query])
        high = np.int64(stops[query])
        totals[query] += is_one * (zero_weights[np.uint64(high)] - zero_weights[np.uint64(low)])
        n_before = np.int64(zero_counts[np.uint64(low)])
        starts[query] = n_before + is_one * (n_zeros + low - 2 * n_before)
        n_before = np.int64(zero_counts[np.uint64(high)])
        stops[query] = n_before + is_one * (n_zeros + high - 2 * n_before)


def _sum_weights_below(
    backend: Backend, ranks: Array, weights: Array, starts: Array, stops: Array, limits: Array, max_limit: int
) -> Array:
    """Return, per query, the sum of `weights[start:stop]` where `ranks < limit`. It overwrites its inputs."""
    xp = backend.xp
    totals = xp.zeros(len(limits))
    zero_counts = xp.zeros(len(ranks) + 1, np.int32)
    zero_weights = xp.zeros(len(ranks) + 1)
    next_ranks = xp.empty_like(ranks)
    next_weights = xp.empty_like(weights)
    n_workers = backend.count_workers(len(ranks), 16)
    for bit in reversed(range(max_limit.bit_length())):
        is_zero = (ranks & (1 << bit)) == 0
        xp.cumsum(is_zero, dtype=np.int32, out=zero_counts[1:])
        # Without `axis`, CuPy uses CUB's scan, whose order of addition varies from run to run.
        xp.cumsum(weights * is_zero, axis=0, out=zero_weights[1:])
        level = (bit, ranks, weights, zero_counts, zero_weights, next_ranks, next_weights)
        backend.launch_portable(_partition_level, n_workers, *level, starts, stops, limits, totals)
        ranks, next_ranks = next_ranks, ranks
        weights, next_weights = next_weights, weights
    return totals


def sum_partner_weights(backend: Backend, weights: Array, first_partners: Array) -> Array:
    """Return `weights[s, first_partners[s, i]:].sum()` for each element i of each sequence s."""
    xp = backend.xp
    n_sequences, length = weights.shape
    suffix_sums = xp.zeros((n_sequences, length + 1))
    suffix_sums[:, :length] = xp.cumsum(weights[:, ::-1], axis=1)[:, ::-1]
    return suffix_sums.ravel()[first_partners + (length + 1) * xp.arange(n_sequences)[:, None]]


def sum_concordant_pairs(
    backend: Backend, risks: Array, weights: Array, first_partners: Array, is_queried: Array
) -> Array:
    """Return the weight of each queried element's partners that have a lower risk, plus half of those that tie.

    All arrays are (n_sequences, length), and `first_partners` may have one row for all. The partners of element i are
    those from `first_partners[s, i]` on. `risks` must be finite. The result is zero where `is_queried` is False.
    """
    xp = backend.xp
    n_sequences, length = risks.shape
    result = xp.zeros(risks.size)
    queries = xp.flatnonzero(is_queried)
    if not len(queries):
        return result.reshape(risks.shape)
    offsets = length * xp.arange(n_sequences)[:, None]
    order = xp.ascontiguousarray(xp.argsort(risks, axis=1))
    sorted_risks = risks.ravel()[order + offsets]
    scales = xp.maximum(abs(sorted_risks[:, 0]), abs(sorted_risks[:, -1]))
    atols = TIE_ATOL * xp.where((scales > 0) & (scales < 1), scales, 1.0)
    ranks, n_lower, n_not_higher = xp.empty((3, risks.size), np.int32)
    arguments = (sorted_risks.ravel(), order.ravel(), atols, length, ranks, n_lower, n_not_higher)
    backend.launch_portable(_rank_risks, backend.count_workers(risks.size, 32), *arguments)
    starts = (first_partners + offsets).ravel()[queries].astype(np.int32)
    stops = ((queries // length + 1) * length).astype(np.int32)
    totals = _sum_weights_below(
        backend,
        ranks,
        weights.astype(np.float64, order="C").ravel(),
        xp.concatenate([starts, starts]),
        xp.concatenate([stops, stops]),
        xp.concatenate([n_lower[queries], n_not_higher[queries]]),
        length,
    )
    result[queries] = (totals[: len(queries)] + totals[len(queries) :]) / 2
    return result.reshape(risks.shape)
