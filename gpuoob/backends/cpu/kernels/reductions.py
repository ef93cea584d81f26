"""Kernels that reduce over cases. Each worker adds to its own row of `totals`."""

import numpy as np

from ....core.sums import ClassTotal
from ....core.types import Array
from ...scalar.columns import get_n_columns
from ...scalar.elements import get_label_index
from ...scalar.losses import get_weight
from ...scalar.primitives import fabs, floor, fmax, get_worker_range
from ...scalar.totals import add_class_terms, add_regression_terms

CHUNK_N_CASES = 2048  # a chunk stays in the cache while each output is reduced


def sum_regression_totals(
    worker_id: int, n_workers: int, sums: Array, counts: Array, y: Array, weights: Array, centers: Array, totals: Array
) -> None:
    """`totals` is (n_workers, n_outputs or more, len(RegressionTotal))."""
    start, stop, _ = get_worker_range(worker_id, n_workers, len(counts))
    n_outputs = get_n_columns(len(sums) // len(counts))
    for first_row in range(start, stop, CHUNK_N_CASES):
        for output in range(n_outputs):
            center = centers[output] if len(centers) > 0 else 0.0
            total = totals[worker_id, output]
            for row in range(first_row, min(first_row + CHUNK_N_CASES, stop)):
                offset = row * n_outputs + output
                weight = get_weight(weights, row)
                add_regression_terms(total, sums, offset, counts[np.uint64(row)], y[np.uint64(offset)], weight, center)


def sum_class_totals(
    worker_id: int,
    n_workers: int,
    sums: Array,
    counts: Array,
    y: Array,
    weights: Array,
    n_classes: int,
    threshold: float,
    totals: Array,
) -> None:
    """`totals` is (n_workers, n_classes or more, len(ClassTotal))."""
    start, stop, _ = get_worker_range(worker_id, n_workers, len(counts))
    n_columns = get_n_columns(len(sums) // len(counts))
    for row in range(start, stop):
        offset = row * n_columns
        count = counts[np.uint64(row)]
        y_true = y[np.uint64(row)]
        weight = get_weight(weights, row)
        class_index = get_label_index(y_true, 0, n_classes)
        if class_index < 0:
            totals[worker_id, 0, ClassTotal.N_INVALID.value] += 1
        else:
            add_class_terms(totals[worker_id, class_index], sums, offset, n_columns, count, y_true, weight, threshold)


def scan_values(worker_id: int, n_workers: int, values: Array, bounds: Array, flags: Array) -> None:
    """Store the worker's minimum and maximum in `bounds`; is_finite, has_fraction and the presence bits in `flags`."""
    start, stop, _ = get_worker_range(worker_id, n_workers, len(values))
    minimum = np.inf
    maximum = -np.inf
    is_finite = True
    has_fraction = False
    presence_bits = np.uint64(0)
    for index in range(start, stop):
        value = np.float64(values[np.uint64(index)])
        minimum = -fmax(-minimum, -value)
        maximum = fmax(maximum, value)
        is_finite &= fabs(value) < np.inf
        has_fraction |= value != floor(value)
        bit_index = get_label_index(value, 0, 64)
        presence_bits |= np.uint64(bit_index >= 0) << np.uint64(bit_index & 63)
    bounds[worker_id, 0] = minimum
    bounds[worker_id, 1] = maximum
    flags[worker_id, 0] = is_finite
    flags[worker_id, 1] = has_fraction
    flags[worker_id, 2] = presence_bits
