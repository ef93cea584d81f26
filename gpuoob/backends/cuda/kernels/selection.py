"""A weighted order statistic per row: a thread block bisects the row's range of values."""

import numpy as np
from cupyx import jit

from ....core.types import Array, Scalar
from ...scalar.primitives import fmax
from ...scalar.selection import get_pivot
from ..intrinsics import make_range
from .collectives import FULL_MASK, THREADS_PER_BLOCK, WARP_SIZE, get_thread_index

N_WARPS = THREADS_PER_BLOCK // WARP_SIZE
MAX_FLOAT = float(np.finfo(np.float64).max)


def combine_values(first: Scalar, second: Scalar, is_sum: Scalar) -> Scalar:
    return first + second if is_sum else fmax(first, second)


def block_reduce(warp_values: Array, value: Scalar, is_sum: Scalar) -> Scalar:
    """Return the sum or the maximum over the block to every thread."""
    distance = np.int32(WARP_SIZE // 2)
    while distance > 0:
        value = combine_values(value, jit.shfl_xor_sync(FULL_MASK, value, distance), is_sum)
        distance >>= np.int32(1)
    thread = get_thread_index()
    jit.syncthreads()
    if thread & (WARP_SIZE - 1) == 0:
        warp_values[thread >> 5] = value
    jit.syncthreads()
    value = warp_values[0]
    for warp in jit.range(1, N_WARPS, unroll=True):
        value = combine_values(value, warp_values[warp], is_sum)
    return value


def select_order_statistics(
    values: Array, shifts: Array, weights: Array, n_columns: int, ranks: Array, selected: Array
) -> None:
    warp_values = jit.shared_memory(np.float64, N_WARPS)
    row = np.int64(jit.blockIdx.x) // np.int64(len(ranks))
    bound = np.int64(jit.blockIdx.x) - row * np.int64(len(ranks))
    rank = ranks[bound]
    thread = get_thread_index()
    negated_low = np.float64(-MAX_FLOAT)
    high = np.float64(-MAX_FLOAT)
    for column in make_range(thread, n_columns, THREADS_PER_BLOCK, dtype=np.int64, unroll=4):
        value = values[row * n_columns + column] + shifts[bound * n_columns + column]
        negated_low = fmax(-value, negated_low)
        high = fmax(value, high)
    low = -block_reduce(warp_values, negated_low, False)
    high = block_reduce(warp_values, high, False)
    while low < high:
        pivot = get_pivot(low, high)
        weight_below = np.float64(0)
        max_below = low
        negated_min_above = -high
        for column in make_range(thread, n_columns, THREADS_PER_BLOCK, dtype=np.int64, unroll=4):
            value = values[row * n_columns + column] + shifts[bound * n_columns + column]
            weight = weights[column]
            weight_below += weight if value <= pivot else np.float64(0)
            max_below = fmax(value if value <= pivot else low, max_below)
            negated_min_above = fmax(-high if value <= pivot else -value, negated_min_above)
        if block_reduce(warp_values, weight_below, True) > rank:
            high = block_reduce(warp_values, max_below, False)
        else:
            low = -block_reduce(warp_values, negated_min_above, False)
    if thread == 0:
        selected[bound, row] = low
