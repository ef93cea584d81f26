"""Quantiles under the forest weights, by radix selection on the rank of y.

Each pass adds a query's weights to a histogram of the next digit of the rank, so its state is small and fixed, however
many training cases share its leaves. A bin holds the ranks that are equal after `>> shift`.
"""

from collections.abc import Callable, Iterable

import numpy as np

from ...core.types import Array, Scalar
from ...utils.ranges import ceil_div
from ..base import Backend
from ..scalar.primitives import get_worker_range
from .leaves import Neighbors, QueryBatch

MAX_DIGIT_BITS = 6
WEIGHT_RTOL = 1e-11  # a cumulative weight this close to a quantile level reaches it

type ForestWeights = Neighbors | Callable[[], Iterable[QueryBatch]]


def _find_entry(ranks: Array, start: Scalar, stop: Scalar, min_rank: Scalar) -> Scalar:
    """Return the first entry in [start, stop) whose rank is at least `min_rank`, or `stop`."""
    while start < stop:
        middle = (start + stop) >> 1
        if ranks[np.uint64(middle)] < min_rank:
            start = middle + 1
        else:
            stop = middle
    return start


def _add_leaf_weights(
    worker_id: int,
    n_workers: int,
    leaf_starts: Array,
    ranks: Array,
    cumulative_draws: Array,
    query_leaves: Array,
    first_query: int,
    first_bins: Array,
    shift: int,
    histograms: Array,
) -> None:
    """Search each leaf for the bounds of the bins, in time that is logarithmic in its size."""
    n_bins = np.int64(histograms.shape[2])
    start, stop, step = get_worker_range(worker_id, n_workers, histograms.shape[0])
    for query in range(start, stop, step):
        for tree in range(query_leaves.shape[0]):
            leaf = np.int64(query_leaves[tree, first_query + query])
            first_entry = np.int64(leaf_starts[leaf])
            stop_entry = np.int64(leaf_starts[leaf + 1])
            if first_entry == stop_entry:
                continue
            scale = 1.0 / (cumulative_draws[stop_entry] - cumulative_draws[first_entry])
            for index in range(histograms.shape[1]):
                first_bin = first_bins[query, index]
                entry = _find_entry(ranks, first_entry, stop_entry, first_bin << shift)
                last_entry = _find_entry(ranks, entry, stop_entry, (first_bin + n_bins) << shift) - 1
                while entry <= last_entry:
                    rank_bin = np.int64(ranks[np.uint64(entry)]) >> shift
                    next_entry = _find_entry(ranks, entry + 1, last_entry + 1, (rank_bin + 1) << shift)
                    n_draws = cumulative_draws[np.uint64(next_entry)] - cumulative_draws[np.uint64(entry)]
                    histograms[query, index, rank_bin - first_bin] += scale * n_draws
                    entry = next_entry


def _add_neighbor_weights(
    worker_id: int,
    n_workers: int,
    query_starts: Array,
    ranks: Array,
    weights: Array,
    first_bins: Array,
    shift: int,
    histograms: Array,
) -> None:
    n_bins = np.uint64(histograms.shape[2])
    start, stop, step = get_worker_range(worker_id, n_workers, histograms.shape[0])
    for query in range(start, stop, step):
        for index in range(histograms.shape[1]):
            first_bin = first_bins[query, index]
            for entry in range(query_starts[query], query_starts[query + 1]):
                digit = np.uint64((np.int64(ranks[np.uint64(entry)]) >> shift) - first_bin)
                if digit < n_bins:
                    histograms[np.uint64(query), np.uint64(index), digit] += weights[np.uint64(entry)]


def _select_digits(
    worker_id: int, n_workers: int, histograms: Array, is_first_pass: bool, remainders: Array, first_bins: Array
) -> None:
    """Move each of `first_bins` to the bin in which its remainder is reached; it is negative without any weight.

    In the first pass the quantiles share a histogram, and `remainders` are their levels.
    """
    n_bins = np.int64(histograms.shape[2])
    start, stop, step = get_worker_range(worker_id, n_workers, histograms.shape[0])
    for query in range(start, stop, step):
        total = np.float64(0)
        if is_first_pass:
            for digit in range(n_bins):
                total += histograms[np.uint64(query), 0, np.uint64(digit)]
        for index in range(first_bins.shape[1]):
            remainder = remainders[query, index]
            histogram = np.int64(index)
            if is_first_pass:
                remainder = (remainder - WEIGHT_RTOL) * total
                histogram = np.int64(0)
            selected_digit = np.int64(-1)
            selected_remainder = remainder
            for digit in range(n_bins):
                weight = histograms[np.uint64(query), np.uint64(histogram), np.uint64(digit)]
                selected_digit = np.int64(digit) if weight > 0 else selected_digit
                selected_remainder = remainder if weight > 0 else selected_remainder
                if (weight > 0) & (weight >= remainder):
                    break
                remainder -= weight
            remainders[query, index] = selected_remainder
            first_bins[query, index] = (
                first_bins[query, index] + selected_digit if selected_digit >= 0 else np.int64(-1)
            )


def plan_digits(n_cases: int) -> tuple[int, int]:
    """Return the number of digits in a rank, and the bits per digit."""
    n_bits = max(n_cases - 1, 1).bit_length()
    n_digits = ceil_div(n_bits, MAX_DIGIT_BITS)
    return n_digits, ceil_div(n_bits, n_digits)


def get_bytes_per_query(n_cases: int, n_quantiles: int) -> int:
    """Return the working memory of `select_quantile_ranks`."""
    return 8 * n_quantiles * ((1 << plan_digits(n_cases)[1]) + 6)


def select_quantile_ranks(
    backend: Backend,
    weights: ForestWeights,
    queries: slice,
    quantiles: Array,
    n_cases: int,
) -> Array:
    """Return (n_queries, n_quantiles): the smallest rank whose cumulative weight reaches each quantile level.

    `weights` are the neighbors of `queries`, or a function that is called in each pass. A query without any gets -1.
    """
    xp = backend.xp
    n_queries = queries.stop - queries.start
    n_digits, digit_bits = plan_digits(n_cases)
    first_bins = xp.zeros((n_queries, len(quantiles)), np.int64)
    remainders = xp.empty(first_bins.shape)
    remainders[:] = quantiles
    for pass_index in range(n_digits):
        first_bins *= 1 << digit_bits
        histograms = xp.zeros((n_queries, len(quantiles) if pass_index else 1, 1 << digit_bits))
        arguments = (first_bins, (n_digits - 1 - pass_index) * digit_bits, histograms)
        if isinstance(weights, Neighbors):
            n_workers = backend.count_workers(n_queries, 4 * len(quantiles) * len(weights.ranks) // n_queries)
            backend.launch_portable(_add_neighbor_weights, n_workers, *weights, *arguments)
        else:
            for table, query_leaves in weights():
                n_workers = backend.count_workers(n_queries, 64 * len(query_leaves) * len(quantiles))
                backend.launch_portable(_add_leaf_weights, n_workers, *table, query_leaves, queries.start, *arguments)
        n_workers = backend.count_workers(n_queries, 4 * len(quantiles) << digit_bits)
        backend.launch_portable(_select_digits, n_workers, histograms, pass_index == 0, remainders, first_bins)
        del histograms, arguments  # before the next pass allocates
    return first_bins
