"""Launch planning for the metrics and for `Backend.summarize_values`."""

from functools import reduce

import numpy as np

from ...core.sums import ClassTotal, OOBSums, RegressionTotal, ValueSummary
from ...core.types import Array, PartialSums
from ...utils.ranges import split_range
from ...utils.threads import parallel_map
from ..scalar.columns import get_unrolled_columns
from .arguments import flatten_input, flatten_optional
from .compiler import launch
from .kernels.reductions import scan_values, sum_class_totals, sum_regression_totals
from .workers import count_workers

N_REGRESSION_TOTALS = len(RegressionTotal)
N_CLASS_TOTALS = len(ClassTotal)
N_PADDING_ROWS = 2  # keeps the totals of different threads in different cache lines
SCAN_CHUNK_SIZE = 1 << 16


def reduce_regression_metrics(oob_sums: OOBSums, y: Array, weights: Array | None, centers: Array | None) -> PartialSums:
    n_cases, n_outputs = oob_sums.sums.shape
    n_workers = count_workers(n_cases, 4 * n_outputs)
    totals = np.zeros((n_workers, n_outputs + N_PADDING_ROWS, N_REGRESSION_TOTALS))
    launch(
        sum_regression_totals,
        n_workers,
        oob_sums.sums.ravel(),
        oob_sums.counts,
        y.ravel(),
        flatten_optional(weights),
        flatten_optional(centers),
        totals,
        N_COLUMNS=int(n_outputs == 1),
        IS_WEIGHTED=weights is not None,
    )
    return totals[:, :n_outputs].swapaxes(1, 2)


def reduce_classification_metrics(
    oob_sums: OOBSums, y: Array, weights: Array | None, n_classes: int, decision_threshold: float
) -> PartialSums:
    n_cases, n_columns = oob_sums.sums.shape
    n_workers = count_workers(n_cases, 16 + n_columns)
    totals = np.zeros((n_workers, n_classes + N_PADDING_ROWS, N_CLASS_TOTALS))
    launch(
        sum_class_totals,
        n_workers,
        oob_sums.sums.ravel(),
        oob_sums.counts,
        y.ravel(),
        flatten_optional(weights),
        int(n_classes),
        float(decision_threshold),
        totals,
        N_COLUMNS=get_unrolled_columns(n_columns),
        IS_WEIGHTED=weights is not None,
    )
    return totals[:, :n_classes].swapaxes(1, 2)


def summarize_values(values: Array) -> ValueSummary:
    if values.size <= SCAN_CHUNK_SIZE:
        return _scan_chunk(values)
    chunks = [values[rows] for rows in split_range(len(values), SCAN_CHUNK_SIZE * len(values) // values.size)]
    return reduce(_merge_summaries, parallel_map(_scan_chunk, chunks, count_workers(values.size, 4)))


def _scan_chunk(values: Array) -> ValueSummary:
    # Converting a chunk is fast, and lets every dtype share one compiled kernel.
    values = values.astype(np.float64, copy=False).ravel("K")
    bounds = np.empty((1, 2))
    flags = np.empty((1, 3), np.uint64)
    launch(scan_values, 1, flatten_input(values), bounds, flags)
    is_finite, has_fraction, presence_bits = flags.tolist()[0]
    minimum, maximum = bounds.tolist()[0]
    return ValueSummary(bool(is_finite), bool(has_fraction), minimum, maximum, presence_bits)


def _merge_summaries(first: ValueSummary, second: ValueSummary) -> ValueSummary:
    return ValueSummary(
        first.is_finite and second.is_finite,
        first.has_fraction or second.has_fraction,
        min(first.minimum, second.minimum),
        max(first.maximum, second.maximum),
        first.presence_bits | second.presence_bits,
    )
