"""Launch planning for the metrics and for `Backend.summarize_values`."""

from functools import lru_cache
from typing import Any

import cupy
import numpy as np

from ...core.sums import ClassTotal, OOBSums, RegressionTotal, ValueSummary
from ...core.types import Array, PartialSums
from ...utils.ranges import ceil_div, get_even_size
from ..scalar.columns import get_unrolled_columns
from .arguments import flatten_optional
from .compiler import launch
from .kernels.collectives import THREADS_PER_BLOCK, WARP_SIZE
from .kernels.reductions import scan_values, sum_class_totals, sum_regression_totals
from .kernels.structures import ColumnSchedule
from .schedule import MAX_REGISTERS, count_resident_blocks

N_REGRESSION_TOTALS = len(RegressionTotal)
N_CLASS_TOTALS = len(ClassTotal)
MAX_COLUMNS_PER_BLOCK = 32
MAX_PARTIAL_BYTES = 1 << 19  # the host copies and adds them
MIN_VALUES_PER_THREAD = 16


@lru_cache(maxsize=256)
def _plan_reduction(
    n_threads: int, n_totals: int, n_columns: int, n_multiprocessors: int
) -> tuple[int, ColumnSchedule]:
    """Return the number of workers and the schedule, for up to `n_threads` threads per block of columns."""
    columns_per_block = get_even_size(n_columns, MAX_COLUMNS_PER_BLOCK)
    schedule = ColumnSchedule(
        ceil_div(n_columns, columns_per_block), columns_per_block, THREADS_PER_BLOCK // columns_per_block
    )
    max_blocks = count_resident_blocks(n_multiprocessors, THREADS_PER_BLOCK)
    max_workers = min(max_blocks // schedule.n_column_blocks, MAX_PARTIAL_BYTES // (8 * n_totals * n_columns))
    return max(1, min(ceil_div(n_threads, THREADS_PER_BLOCK), max_workers)), schedule


def reduce_regression_metrics(
    oob_sums: OOBSums, y: Array, weights: Array | None, centers: Array | None, n_multiprocessors: int
) -> PartialSums:
    n_cases, n_outputs = oob_sums.sums.shape
    n_threads = n_cases * min(n_outputs, MAX_COLUMNS_PER_BLOCK)
    n_workers, schedule = _plan_reduction(n_threads, N_REGRESSION_TOTALS, n_outputs, n_multiprocessors)
    partial_sums = cupy.empty((n_workers, N_REGRESSION_TOTALS, n_outputs))
    sums = oob_sums.sums.ravel()
    launch(
        sum_regression_totals,
        n_workers * schedule.n_column_blocks,
        sums,
        oob_sums.counts,
        y.ravel(),
        flatten_optional(weights, unused=sums),
        flatten_optional(centers, unused=sums),
        centers is not None,
        partial_sums,
        schedule,
        block_size=THREADS_PER_BLOCK,
        max_registers=MAX_REGISTERS,
        IS_WEIGHTED=weights is not None,
    )
    return partial_sums


def reduce_classification_metrics(
    oob_sums: OOBSums,
    y: Array,
    weights: Array | None,
    n_classes: int,
    decision_threshold: float,
    n_multiprocessors: int,
) -> PartialSums:
    n_cases, n_columns = oob_sums.sums.shape
    n_workers, schedule = _plan_reduction(n_cases, N_CLASS_TOTALS, int(n_classes), n_multiprocessors)
    partial_sums = cupy.empty((n_workers, N_CLASS_TOTALS, n_classes))
    sums = oob_sums.sums.ravel()
    launch(
        sum_class_totals,
        n_workers * schedule.n_column_blocks,
        sums,
        oob_sums.counts,
        y.ravel(),
        flatten_optional(weights, unused=sums),
        n_columns,
        float(decision_threshold),
        partial_sums,
        schedule,
        block_size=THREADS_PER_BLOCK,
        max_registers=MAX_REGISTERS,
        N_COLUMNS=get_unrolled_columns(n_columns),
        IS_WEIGHTED=weights is not None,
    )
    return partial_sums


def summarize_values(values: Any, n_multiprocessors: int) -> ValueSummary:
    if values.dtype == np.float16:
        values = values.astype(np.float32)
    max_blocks = count_resident_blocks(n_multiprocessors, THREADS_PER_BLOCK)
    n_blocks = min(ceil_div(values.size, THREADS_PER_BLOCK * MIN_VALUES_PER_THREAD), max_blocks)
    summaries = cupy.empty((6, n_blocks * THREADS_PER_BLOCK // WARP_SIZE))
    flat_values = (values.T if values.flags.f_contiguous else values).ravel()
    launch(scan_values, n_blocks, flat_values, summaries, block_size=THREADS_PER_BLOCK)
    host_summaries = summaries.get()
    has_non_finite, has_fraction, minima, maxima, _, _ = host_summaries
    low_bits, high_bits = np.bitwise_or.reduce(host_summaries[4:].astype(np.int64), axis=1).tolist()
    return ValueSummary(
        is_finite=not has_non_finite.any(),
        has_fraction=bool(has_fraction.any()),
        minimum=float(minima.min()),
        maximum=float(maxima.max()),
        presence_bits=high_bits << 32 | low_bits,
    )
