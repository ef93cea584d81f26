"""How the losses of each case differ among disjoint subforests."""

import numpy as np

from ...core.types import Array, PartialSums, Scalar
from ..base import Backend
from ..scalar.columns import get_n_columns
from ..scalar.primitives import get_worker_index, get_worker_range, select_or_zero
from ..specialize import declare_constant

N_PARTS = declare_constant("N_PARTS")  # subforests per split
MAX_WORKERS = 4096  # each has totals for every subforest


def _get_deviation(
    losses: Array, counts: Array, output_weights: Array, mean_loss: Scalar, layer: Scalar, row: Scalar
) -> Scalar:
    n_outputs = get_n_columns(len(output_weights))
    offset = (layer * np.int64(counts.shape[1]) + row) * n_outputs
    deviation = -mean_loss
    for output in range(n_outputs):
        deviation += output_weights[np.uint64(output)] * losses[np.uint64(offset + output)]
    return select_or_zero(counts[np.uint64(layer), np.uint64(row)] > 0, deviation)


def _sum_split_deviations(
    worker_id: int,
    n_workers: int,
    losses: Array,
    counts: Array,
    weights: Array,
    output_weights: Array,
    mean_loss: float,
    totals: Array,
) -> None:
    worker = get_worker_index(worker_id)
    start, stop, step = get_worker_range(worker_id, n_workers, len(weights))
    for layer in range(counts.shape[0]):
        first_layer = np.int64(layer) // N_PARTS * N_PARTS
        deviation_sum = np.float64(0)
        weight_sum = np.float64(0)
        square_sum = np.float64(0)
        for row in range(start, stop, step):
            split_sum = np.float64(0)
            for part in range(N_PARTS):
                split_sum += _get_deviation(losses, counts, output_weights, mean_loss, first_layer + part, row)
            weight = weights[np.uint64(row)]
            deviation = _get_deviation(losses, counts, output_weights, mean_loss, layer, row)
            difference = weight * (deviation - split_sum / N_PARTS)
            deviation_sum += weight * deviation
            weight_sum += select_or_zero(counts[np.uint64(layer), np.uint64(row)] > 0, weight)
            square_sum += difference * difference
        totals[worker, layer, 0] = deviation_sum
        totals[worker, layer, 1] = weight_sum
        totals[worker, layer, 2] = square_sum


def sum_split_deviations(
    backend: Backend,
    losses: Array,
    counts: Array,
    weights: Array,
    output_weights: Array,
    mean_loss: float,
    n_parts: int,
) -> PartialSums:
    """Sum over the covered cases, given (n_splits * n_parts, n_cases, n_outputs) losses and their OOB tree counts.

    The totals are (n_splits, n_parts, 3): the weighted deviations from `mean_loss`, the weights, and the squared
    differences of the weighted deviations from their mean over the split's parts.
    """
    n_workers = backend.count_workers(len(weights), 2 * len(losses), MAX_WORKERS)
    totals = backend.xp.empty((n_workers, len(losses), 3))
    arguments = (losses.ravel(), counts, weights, output_weights, float(mean_loss), totals)
    backend.launch_portable(
        _sum_split_deviations, n_workers, *arguments, N_PARTS=n_parts, N_COLUMNS=int(len(output_weights) == 1)
    )
    return totals.reshape(n_workers, -1, n_parts, 3)
