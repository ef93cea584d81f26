"""Kernels that reduce over cases. A thread has one column, an output or a true class, and its totals in registers."""

import numpy as np
from cupyx import jit

from ....core.sums import ClassTotal, RegressionTotal
from ....core.types import Array, Scalar
from ...scalar.columns import get_n_columns
from ...scalar.elements import get_label_index
from ...scalar.losses import get_weight
from ...scalar.primitives import fabs, floor
from ...scalar.totals import add_class_terms, add_regression_terms
from ..intrinsics import make_local_array, make_range
from .collectives import FULL_MASK, THREADS_PER_BLOCK, WARP_SIZE, block_reduce_rows, get_thread_index
from .structures import ColumnSchedule

N_TOTALS = max(len(RegressionTotal), len(ClassTotal))


def clear_totals(totals: Array) -> None:
    for total in jit.range(N_TOTALS, unroll=True):
        totals[total] = 0


def locate_thread(schedule: ColumnSchedule) -> tuple[Scalar, Scalar, Scalar, Scalar]:
    """Return the block's worker and first column, and the thread's column and rank among the threads of that column."""
    worker = np.int32(jit.blockIdx.x // np.uint32(schedule.n_column_blocks))
    first_column = np.int32((jit.blockIdx.x - worker * schedule.n_column_blocks) * schedule.columns_per_block)
    rank = np.int32(jit.threadIdx.x // np.uint32(schedule.columns_per_block))
    column = np.int32(first_column + jit.threadIdx.x - rank * schedule.columns_per_block)
    return worker, first_column, column, rank


def store_totals(partial_sums: Array, totals: Array, buffer: Array, schedule: ColumnSchedule) -> None:
    """Add up the `totals` of each column's threads, through `buffer` in shared memory."""
    worker, _, column, rank = locate_thread(schedule)
    thread_totals = buffer + get_thread_index() * N_TOTALS
    for total in jit.range(N_TOTALS, unroll=True):
        thread_totals[total] = totals[total]
    block_reduce_rows(buffer, np.int32(schedule.threads_per_column), np.int32(schedule.columns_per_block * N_TOTALS))
    if (rank == 0) & (column < partial_sums.shape[2]):
        for index in make_range(partial_sums.shape[1], dtype=np.int32):
            partial_sums[worker, index, column] = thread_totals[index]


def sum_regression_totals(
    sums: Array,
    counts: Array,
    y: Array,
    weights: Array,
    centers: Array,
    has_centers: bool,
    partial_sums: Array,
    schedule: ColumnSchedule,
) -> None:
    buffer = jit.shared_memory(np.float64, THREADS_PER_BLOCK * N_TOTALS)
    totals = make_local_array(np.float64, N_TOTALS)
    clear_totals(totals)
    n_outputs = np.int64(partial_sums.shape[2])
    worker, _, output, rank = locate_thread(schedule)
    if (output < n_outputs) & (rank < schedule.threads_per_column):
        center = centers[output] if has_centers else 0.0
        row_step = partial_sums.shape[0] * schedule.threads_per_column
        for row in make_range(worker * schedule.threads_per_column + rank, counts.size, row_step, dtype=np.int64):
            offset = row * n_outputs + output
            add_regression_terms(
                totals, sums, offset, counts[row], np.float64(y[offset]), get_weight(weights, row), center
            )
    store_totals(partial_sums, totals, buffer, schedule)


def sum_class_totals(
    sums: Array,
    counts: Array,
    y: Array,
    weights: Array,
    n_columns: int,
    threshold: float,
    partial_sums: Array,
    schedule: ColumnSchedule,
) -> None:
    """Each thread stages one case's terms in shared memory, and then collects those of its class."""
    buffer = jit.shared_memory(np.float64, THREADS_PER_BLOCK * N_TOTALS)
    tile_classes = jit.shared_memory(np.int32, THREADS_PER_BLOCK)
    totals = make_local_array(np.float64, N_TOTALS)
    clear_totals(totals)
    worker, first_class, thread_class, rank = locate_thread(schedule)
    thread = get_thread_index()
    terms = buffer + thread * np.int32(N_TOTALS)
    row_step = partial_sums.shape[0] * THREADS_PER_BLOCK
    for first_row in make_range(worker * THREADS_PER_BLOCK, counts.size, row_step, dtype=np.int64):
        row = min(first_row + thread, counts.size - 1)
        count = counts[row]
        y_true = np.float64(y[row])
        class_index = np.int32(get_label_index(y_true, 0, partial_sums.shape[2]))
        tile_classes[thread] = max(class_index, np.int32(0)) if first_row + thread < counts.size else -1
        clear_totals(terms)
        if class_index < 0:
            terms[ClassTotal.N_INVALID.value] = 1
        elif (class_index >= first_class) & (class_index - first_class < schedule.columns_per_block):
            weight = get_weight(weights, row)
            add_class_terms(terms, sums, row * n_columns, get_n_columns(n_columns), count, y_true, weight, threshold)
        jit.syncthreads()
        if rank < schedule.threads_per_column:
            for slot in make_range(rank, THREADS_PER_BLOCK, schedule.threads_per_column, dtype=np.int32):
                if tile_classes[slot] == thread_class:
                    for total in jit.range(N_TOTALS, unroll=True):
                        totals[total] += buffer[slot * N_TOTALS + total]
        jit.syncthreads()
    store_totals(partial_sums, totals, buffer, schedule)


def scan_values(values: Array, summaries: Array) -> None:
    """Store a `ValueSummary` per warp as six float64; the presence bits take the last two, 32 in each."""
    minimum = np.float64(np.inf)
    maximum = np.float64(-np.inf)
    flags = np.uint32(0)  # 1 for a non-finite value, 2 for a fraction
    presence_bits = np.uint64(0)
    thread = np.int64(jit.grid(1))
    for index in range(thread, values.size, np.int64(jit.gridsize(1))):
        value = np.float64(values[index])
        minimum = value if value < minimum else minimum
        maximum = value if value > maximum else maximum
        flags |= np.uint32(not fabs(value) < np.inf) | np.uint32(2 * (value != floor(value)))
        bit_index = get_label_index(value, 0, 64)
        presence_bits |= np.uint64(bit_index >= 0) << np.uint64(bit_index & 63)
    for level in jit.range(5, unroll=True):
        distance = np.int32(1 << level)
        other_minimum = jit.shfl_xor_sync(FULL_MASK, minimum, distance)
        other_maximum = jit.shfl_xor_sync(FULL_MASK, maximum, distance)
        minimum = other_minimum if other_minimum < minimum else minimum
        maximum = other_maximum if other_maximum > maximum else maximum
        flags |= jit.shfl_xor_sync(FULL_MASK, flags, distance)
        presence_bits |= jit.shfl_xor_sync(FULL_MASK, presence_bits, distance)
    if thread & (WARP_SIZE - 1) == 0:
        warp = thread >> 5
        summaries[0, warp] = np.float64(flags & 1)
        summaries[1, warp] = np.float64(flags & 2)
        summaries[2, warp] = minimum
        summaries[3, warp] = maximum
        summaries[4, warp] = np.float64(np.uint32(presence_bits))
        summaries[5, warp] = np.float64(presence_bits >> np.uint64(32))
