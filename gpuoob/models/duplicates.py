"""Rows that repeat more often than chance explains. An in-bag copy gives a tree the target of its OOB duplicate."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from ..backends import CPU
from ..core.types import Array, ArrayLike
from ..sources.features import is_sparse
from ..utils.ranges import ceil_div, split_range
from ..validation.arrays import NUMERIC_KINDS
from .features import as_host_matrix, encode_columns, is_table

MIN_REPEATS = 3
MIN_REPEAT_FRACTION = 0.02
MIN_RATIO_TO_CHANCE = 4.0
MIN_PAIR_RATIO_TO_CHANCE = 2.5
MIN_STANDARD_DEVIATIONS = 6.0
MAX_CHANCE_RATE = 3.0
MAX_MEAN_MULTIPLICITY = 50  # rows that recur more often than this, on average, are categories
MIN_PEAK_ROWS = 20
MIN_PEAK_RATIO = 5  # to the two neighboring multiplicities together; chance gives about one half
N_DEFAULT_ROWS = 2  # the most frequent feature vectors, such as all zero and all missing, are not counted
MAX_SEGMENTS = 32  # adjacent columns are hashed together, so that the cost per row is bounded
N_NEIGHBOR_SEARCHES = 12
MIN_EXPECTED_SAMPLED_PAIRS = 20  # fewer than MIN_REPEATS then occur with probability 5e-7
SCREENING_COLUMN_COUNTS = (2, 16)
TILE_ELEMENTS = 1 << 16
GOLDEN_RATIO_64 = np.uint64(0x9E3779B97F4A7C15)


def count_duplicate_rows(X: ArrayLike, y: Array, groups: Array | None) -> int:
    """Return how many rows repeat the X and y of a row in another group, or 0 if chance explains the repeats.

    Parameters
    ----------
    X : array on any backend, DataFrame or sparse matrix, of shape (n_cases, n_features)
    y : host array of shape (n_cases, n_outputs)
    groups : host array of shape (n_cases,), or None. Copies within a group are OOB together, so they are harmless.
    """
    n_cases, n_features = X.shape
    min_repeats = max(MIN_REPEATS, MIN_REPEAT_FRACTION * n_cases)
    if not _may_have_repeats(X, y):
        return 0
    X = as_host_matrix(X) if is_sparse(X) else encode_columns(X)
    y_hashes = _hash_target(y)
    hashes = _hash_segments(X, 1)[0] + y_hashes
    group_hashes = hashes if groups is None else _mix_bits(hashes) + groups.astype(np.uint64)
    candidate_rows = np.arange(n_cases) if groups is None else np.unique(group_hashes, return_index=True)[1]
    _, first_indices, counts = np.unique(hashes[candidate_rows], return_index=True, return_counts=True)
    n_repeats = len(candidate_rows) - len(counts)
    if n_repeats < min_repeats or len(candidate_rows) > MAX_MEAN_MULTIPLICITY * len(counts):
        return 0
    if _has_common_multiplicity(counts, min_repeats):
        return n_repeats

    rows = candidate_rows[first_indices]
    segments = _hash_segments(X, min(n_features, MAX_SEGMENTS))[:, rows]
    _, vector_indices = np.unique(segments.sum(axis=0), return_inverse=True)
    vector_repeats = np.bincount(vector_indices, counts - 1)
    is_counted = ~np.isin(vector_indices, np.argsort(vector_repeats)[-N_DEFAULT_ROWS:])
    is_y_determined = len(rows) - len(vector_repeats) < 0.02 * np.count_nonzero(vector_repeats)
    is_y_discrete = _count_repeats(y_hashes[rows]) > len(rows) / 2
    if n_features == 1 and (is_y_determined or is_y_discrete) and _is_on_grid(X):
        return 0
    subsets = list(_generate_subsets(segments, counts))
    if not is_y_determined:  # otherwise equal targets are no further coincidence
        segments = np.vstack([segments, y_hashes[rows]])
        subsets = [*(np.append(subset, False) for subset in subsets), np.arange(len(segments)) == len(segments) - 1]
    return n_repeats if _exceeds_chance(segments, subsets, counts, is_counted, min_repeats) else 0


def _has_common_multiplicity(counts: Array, min_repeats: float) -> bool:
    """Chance gives a smooth distribution of multiplicities, however few the possible rows. Copying gives a spike."""
    frequencies = np.bincount(counts, minlength=counts.max() + 2)
    multiplicity = int(frequencies[2:].argmax()) + 2
    n_at_peak = frequencies[multiplicity]
    n_beside_peak = frequencies[multiplicity - 1] + frequencies[multiplicity + 1]
    return bool(n_at_peak >= max(MIN_PEAK_ROWS, min_repeats) and n_at_peak > MIN_PEAK_RATIO * n_beside_peak)


def _may_have_repeats(X: ArrayLike, y: Array) -> bool:
    """Screen a sample of rows. Those that differ in y or in a few columns are distinct, so little of X is read."""
    n_cases, n_features = X.shape
    # Both rows of a pair are sampled with probability (n_sampled / n_cases) ** 2.
    n_sampled = int(np.sqrt(n_cases * MIN_EXPECTED_SAMPLED_PAIRS / MIN_REPEAT_FRACTION))
    rows = slice(None) if 2 * n_sampled > n_cases else _sample_rows(n_cases, n_sampled)
    y_hashes = _hash_target(y[rows])
    if _count_repeats(y_hashes) < MIN_REPEATS:
        return False
    if is_sparse(X) or is_table(X) or X.dtype.kind not in NUMERIC_KINDS:
        return True
    strides = sorted({ceil_div(n_features, count) for count in SCREENING_COLUMN_COUNTS}, reverse=True)
    return all(_count_repeats(_hash_segments(X[rows, ::stride], 1)[0] + y_hashes) >= MIN_REPEATS for stride in strides)


@lru_cache(maxsize=1)
def _sample_rows(n_cases: int, n_sampled: int) -> Array:
    """The sample is random, since a regular one could skip every copy."""
    return np.sort(np.random.default_rng(0).choice(n_cases, n_sampled, replace=False, shuffle=False))


def _exceeds_chance(
    segments: Array, subsets: list[Array], counts: Array, is_counted: Array, min_repeats: float
) -> bool:
    """Return whether the counted rows repeat significantly more often than the independence of any subset implies."""
    n_neighbors, odds = np.stack([_count_neighbors(segments, subset, counts) for subset in subsets], axis=1)
    # Rows in dense regions repeat by chance, and would hide the copies elsewhere.
    is_counted = is_counted & ((n_neighbors * np.minimum(odds, 1)).max(axis=0) < MAX_CHANCE_RATE)
    rates = np.maximum((n_neighbors * odds)[:, is_counted], 1e-9)  # the expected number of other copies
    counts = counts[is_counted]
    # A row with k other copies adds k / (k + 1) repeats; this is the expectation for k ~ Poisson(rate).
    n_expected = ((1 + np.expm1(-rates) / rates) * counts).sum(axis=1).max()
    min_significant = MIN_RATIO_TO_CHANCE * n_expected + MIN_STANDARD_DEVIATIONS * np.sqrt(n_expected)
    # That saturates where a rare value gives a few rows very large rates. The number of equal pairs does not.
    has_excess_pairs = (counts * (counts - 1)).sum() > MIN_PAIR_RATIO_TO_CHANCE * (rates * counts).sum(axis=1).max()
    return bool(has_excess_pairs and (counts - 1).sum() >= max(min_repeats, min_significant))


def _count_repeats(hashes: Array) -> int:
    ordered = np.sort(hashes)
    return int(np.count_nonzero(ordered[1:] == ordered[:-1]))


def _mix_bits(values: Array) -> Array:
    values = values * GOLDEN_RATIO_64
    values ^= values >> np.uint64(32)
    return values * GOLDEN_RATIO_64


def _hash_target(y: Array) -> Array:
    hashes = np.zeros(len(y), np.uint64)
    for column in y.T:
        bits = np.add(column, 0.0, dtype=np.float64).view(np.uint64)  # adding zero turns -0.0 into 0.0
        hashes = _mix_bits(hashes + (bits ^ (bits >> np.uint64(32))))
    return hashes


def _get_float32_bits(values: Array) -> Array:
    with np.errstate(over="ignore"):
        return np.add(values, np.float32(0), dtype=np.float32, casting="unsafe").view(np.uint32).astype(np.uint64)


def _hash_segments(X: ArrayLike, n_segments: int) -> Array:
    """Return (n_segments, n_cases) hashes of column ranges. They are linear, so a sum hashes a union of ranges."""
    n_cases, n_features = X.shape
    multipliers = _mix_bits(np.arange(1, n_features + 1, dtype=np.uint64)) | np.uint64(1)
    starts = np.arange(n_segments) * n_features // n_segments
    hashes = np.zeros((n_segments, n_cases), np.uint64)
    if is_sparse(X):
        entries = X.tocoo()
        segment_indices = np.searchsorted(starts, entries.col, side="right") - 1
        np.add.at(hashes, (segment_indices, entries.row), _get_float32_bits(entries.data) * multipliers[entries.col])
        return hashes
    for rows in split_range(n_cases, TILE_ELEMENTS // n_features):
        bits = _get_float32_bits(CPU.asarray(X[rows]))
        hashes[:, rows] = bits @ multipliers if n_segments == 1 else np.add.reduceat(bits * multipliers, starts, 1).T
    return hashes


def _is_on_grid(X: ArrayLike) -> bool:
    """Return whether a single feature has so few possible values that they repeat by chance."""
    values = np.unique(X.data if is_sparse(X) else CPU.asarray(X)).astype(np.float64)
    gaps = np.diff(values[np.isfinite(values)])
    return not len(gaps) or bool(gaps.sum() < 50 * X.shape[0] * gaps.min())


def _generate_subsets(segments: Array, counts: Array) -> Iterator[Array]:
    """Yield masks of segments that may be nearly independent of the others."""
    indices = np.arange(len(segments))
    yield indices < len(indices) // 2
    # Columns that change together, such as those of a one-hot encoding, are those in which neighbors differ.
    repeated_rows = np.flatnonzero(counts > 1)
    for row in repeated_rows[:: ceil_div(len(repeated_rows), N_NEIGHBOR_SEARCHES)]:
        is_different = segments != segments[:, row, None]
        distances = is_different.sum(axis=0)
        distances[distances == 0] = len(segments) + 1
        yield is_different[:, distances.argmin()]


def _count_neighbors(segments: Array, is_in_subset: Array, counts: Array) -> tuple[Array, Array]:
    """Return, per distinct row, how many rows agree with it on only one part, and the odds of agreeing on the other.

    The parts are the subset and the remaining segments; the first is the one on which fewer rows agree. If they are
    independent, the product of the two results is the expected number of rows that agree on both.
    """

    def count_agreeing_rows(is_selected: Array) -> Array:
        _, inverse = np.unique(segments.sum(axis=0, where=is_selected[:, None]), return_inverse=True)
        return np.bincount(inverse, counts)[inverse] - counts

    n_subset_only = count_agreeing_rows(is_in_subset)
    n_rest_only = count_agreeing_rows(~is_in_subset)
    n_neither = counts.sum() - counts - n_subset_only - n_rest_only
    return np.minimum(n_subset_only, n_rest_only), np.maximum(n_subset_only, n_rest_only) / np.maximum(n_neither, 1)
