"""Sums over the threads of a lane group or a thread block. Every thread calls them, and their order is fixed."""

import numpy as np
from cupyx import jit

from ....core.types import Array, Scalar
from ..intrinsics import get_item_type, make_range

FULL_MASK = 0xFFFFFFFF
WARP_SIZE = 32
THREADS_PER_BLOCK = 256


def get_thread_index() -> Scalar:
    return np.int32(jit.threadIdx.x)


def group_reduce_sum(value: Scalar, group_size: Scalar) -> Scalar:
    """Return the sum over `group_size` adjacent lanes, a power of two up to 32, to each of them."""
    distance = np.int32(group_size) >> np.int32(1)
    while distance > 0:
        value += jit.shfl_xor_sync(FULL_MASK, value, distance)
        distance >>= np.int32(1)
    return value


def block_reduce_rows(matrix: Array, n_rows: Scalar, n_columns: Scalar) -> None:
    """Replace the first row of a matrix in shared memory by the sum of its rows."""
    jit.syncthreads()
    while n_rows > 1:
        n_remaining = (n_rows + np.int32(1)) >> np.int32(1)
        n_additions = (n_rows - n_remaining) * n_columns
        for index in make_range(get_thread_index(), n_additions, THREADS_PER_BLOCK, dtype=np.int32):
            matrix[index] += matrix[index + n_remaining * n_columns]
        n_rows = n_remaining
        jit.syncthreads()


def store_block_sum(partial_sums: Array, column: Scalar, value: Scalar) -> None:
    """Store the sum of `value` over the block in `partial_sums[block, column]`."""
    warp_sums = jit.shared_memory(get_item_type(partial_sums), THREADS_PER_BLOCK // WARP_SIZE)
    thread = get_thread_index()
    value = group_reduce_sum(value, WARP_SIZE)
    jit.syncthreads()
    if thread & (WARP_SIZE - 1) == 0:
        warp_sums[thread >> 5] = value
    jit.syncthreads()
    if thread == 0:
        for warp in jit.range(1, THREADS_PER_BLOCK // WARP_SIZE, unroll=True):
            value += warp_sums[warp]
        partial_sums[jit.blockIdx.x, column] = value
