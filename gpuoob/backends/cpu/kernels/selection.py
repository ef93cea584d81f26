"""A weighted order statistic per row: a sample brackets it, so that one pass leaves few candidates to bisect."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from ....core.types import Array, Scalar
from ...scalar.primitives import fmax, get_worker_range, select_or_zero, sqrt
from ...scalar.selection import get_pivot
from ..intrinsics import count_trailing_zeros, intrinsic
from ..vector import make_zeros, sum_lanes, where
from ..vector_memory import load_planar

SAMPLE_SIZE = 1024
BRACKET_STANDARD_ERRORS = 2.5  # a bracket that misses costs a few more passes, in about 1% of the rows
N_LANES = 16
WORD_BITS = 64


@intrinsic
def pack_bits(typing_context: Any, mask: Any) -> Any:
    """Return a uint64 with a bit per lane of a Boolean vector."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        bits = builder.bitcast(builder.extract_value(arguments[0], 0), ir.IntType(mask.n_lanes))
        return builder.zext(bits, ir.IntType(WORD_BITS))

    return types.uint64(mask), generate


def bisect_values(values: Array, weights: Array, n_values: Scalar, rank: Scalar) -> Scalar:
    """Return the smallest of the first `n_values` whose cumulative weight exceeds `rank`, or else the largest.

    Each step overwrites the arrays with the side of the pivot that holds it.
    """
    while True:
        negated_low = -np.inf
        high = -np.inf
        for index in range(n_values):
            negated_low = fmax(negated_low, -values[np.uint64(index)])
            high = fmax(high, values[np.uint64(index)])
        if not -negated_low < high:
            return high
        pivot = get_pivot(-negated_low, high)
        weight_below = 0.0
        for index in range(n_values):
            weight_below += select_or_zero(values[np.uint64(index)] <= pivot, weights[np.uint64(index)])
        is_below = weight_below > rank
        if not is_below:
            rank -= weight_below
        n_remaining = 0
        for index in range(n_values):
            value = values[np.uint64(index)]
            values[np.uint64(n_remaining)] = value
            weights[np.uint64(n_remaining)] = weights[np.uint64(index)]
            n_remaining += (value <= pivot) == is_below
        n_values = n_remaining


def estimate_bound(
    values: Array, shifts: Array, weights: Array, fraction: Scalar, side: Scalar, sample: Array, sample_weights: Array
) -> Scalar:
    """Return a value that is probably below (`side` is -1) or above (1) the quantile at `fraction`."""
    stride = len(values) // SAMPLE_SIZE
    if stride < 2:
        return side * np.inf
    total = 0.0
    squared_total = 0.0
    for index in range(SAMPLE_SIZE):
        column = np.uint64(index * stride)
        sample[np.uint64(index)] = values[column] + shifts[column]
        sample_weights[np.uint64(index)] = weights[column]
        total += weights[column]
        squared_total += weights[column] * weights[column]
    standard_error = sqrt(fraction * (1 - fraction) * squared_total) + squared_total / total
    rank = fraction * total + side * BRACKET_STANDARD_ERRORS * standard_error
    return bisect_values(sample, sample_weights, SAMPLE_SIZE, rank) if 0 < rank < total else side * np.inf


def collect_candidates(
    values: Array, shifts: Array, weights: Array, low: Scalar, high: Scalar, candidates: Array, candidate_weights: Array
) -> tuple[Scalar, Scalar]:
    """Copy the shifted values in [low, high]. Return their number, and the weight of those below `low`."""
    n_candidates = np.int64(0)
    lane_weights = make_zeros(np.float64, 1, N_LANES)
    weight_below = 0.0
    for start in range(0, len(values), WORD_BITS):
        bits = np.uint64(0)
        if start + WORD_BITS <= len(values):
            for lane in range(0, WORD_BITS, N_LANES):
                offset = start + lane
                lanes = load_planar(values, offset, 0, 1, N_LANES) + load_planar(shifts, offset, 0, 1, N_LANES)
                lane_weights = lane_weights + where(lanes < low, load_planar(weights, offset, 0, 1, N_LANES), 0.0)
                bits |= pack_bits((lanes >= low) & (lanes <= high)) << np.uint64(lane)
        else:
            for offset in range(start, len(values)):
                value = values[offset] + shifts[offset]
                weight_below += select_or_zero(value < low, weights[offset])
                bits |= np.uint64((value >= low) & (value <= high)) << np.uint64(offset - start)
        while bits:
            column = np.uint64(start + count_trailing_zeros(bits))
            candidates[np.uint64(n_candidates)] = values[column] + shifts[column]
            candidate_weights[np.uint64(n_candidates)] = weights[column]
            n_candidates += 1
            bits &= bits - np.uint64(1)
    return n_candidates, weight_below + sum_lanes(lane_weights)[0]


def select_order_statistics(
    worker_id: int,
    n_workers: int,
    values: Array,
    shifts: Array,
    weights: Array,
    ranks: Array,
    fractions: Array,
    scratch: Array,
    selected: Array,
) -> None:
    """`scratch` is (n_workers, 2, n_columns)."""
    candidates = scratch[worker_id, 0]
    candidate_weights = scratch[worker_id, 1]
    start, stop, _ = get_worker_range(worker_id, n_workers, len(values))
    for row in range(start, stop):
        for bound in range(len(ranks)):
            low = estimate_bound(
                values[row], shifts[bound], weights, fractions[bound], -1.0, candidates, candidate_weights
            )
            high = estimate_bound(
                values[row], shifts[bound], weights, fractions[bound], 1.0, candidates, candidate_weights
            )
            while True:
                n_candidates, weight_below = collect_candidates(
                    values[row], shifts[bound], weights, low, high, candidates, candidate_weights
                )
                rank = ranks[bound] - weight_below
                weight_within = 0.0
                for index in range(n_candidates):
                    weight_within += candidate_weights[np.uint64(index)]
                if (rank < 0) & (low > -np.inf):
                    high = low
                    low = -np.inf
                elif (rank >= weight_within) & (high < np.inf):
                    high = np.inf
                else:
                    selected[bound, row] = bisect_values(candidates, candidate_weights, n_candidates, rank)
                    break
