"""Prediction intervals by jackknife+-after-bootstrap (Kim, Xu and Barber 2020), from the fitted trees."""

import numpy as np

from ..core.types import Array, ArrayLike
from ..engine.context import EvaluationContext
from ..sources.ensemble import EnsembleSource
from ..utils.checks import check_level
from ..utils.progress import ProgressBar
from ..utils.ranges import ceil_div, split_range
from .conformal import calibrate, get_calibration_weights
from .new_cases import iter_tree_predictions, prepare_new_cases, require_predictor

WORD_BITS = 64


def _pack_oob_masks(source: EnsembleSource, rows: Array) -> Array:
    """Return int64 (n_words, len(rows)), with a bit for each tree for which the case is OOB."""
    backend, memory_bytes, _ = source.resources
    xp = backend.xp
    masks = xp.zeros((ceil_div(source.n_trees, WORD_BITS), len(rows)), np.int64)
    batch_size = min(memory_bytes // 4, backend.tile_sizes.copy_bytes // 4) // (32 * source.n_cases)
    for word in range(len(masks)):
        trees = range(source.n_trees)[word * WORD_BITS : (word + 1) * WORD_BITS]
        for bits in split_range(len(trees), batch_size):
            inbag_counts = backend.count_inbag(source.ensemble.inbag, trees[bits], source.n_cases)
            is_oob = (source.mask_groups(inbag_counts, backend) == 0).take(rows, axis=1)
            masks[word] |= (is_oob << xp.arange(bits.start, bits.stop)[:, None]).sum(axis=0)
    return masks


def predict_jackknife_interval(context: EvaluationContext, X_new: ArrayLike, level: float) -> Array:
    """Return (2, n_new, n_outputs): the lower and the upper bounds."""
    check_level(level)
    source = require_predictor(context, "predict_interval")
    X_new = prepare_new_cases(context, X_new)
    backend, memory_bytes, show_progress = source.resources
    xp = backend.xp
    n_new = X_new.shape[0]
    n_outputs = context.target.n_outputs
    calibration = calibrate(context, get_calibration_weights(context, "predict_interval"), level)
    bounds = xp.empty((2, n_new, n_outputs))
    bounds[0] = -np.inf
    bounds[1] = np.inf
    if not calibration.is_bounded:
        return bounds
    residuals = abs(context.target.y_true - context.compute_means())[calibration.rows].T
    shifts = xp.ascontiguousarray(xp.stack([-residuals, residuals], axis=1))
    ranks = backend.asarray(np.array([calibration.low_rank, calibration.high_rank]))
    masks = _pack_oob_masks(source, calibration.rows)
    scales = 1.0 / context.oob_sums.counts[calibration.rows]
    tile_bytes = min(memory_bytes // 16, backend.tile_sizes.copy_bytes // 8)
    buffer = xp.empty((min(max(tile_bytes // residuals[0].nbytes, 1), n_new), len(calibration.rows)))
    with ProgressBar(show_progress, "Predicting intervals", n_new * n_outputs) as progress_bar:
        for rows, predictions in iter_tree_predictions(context, "predict_interval", X_new):
            for tile in split_range(rows.stop - rows.start, len(buffer)):
                means = buffer[: tile.stop - tile.start]
                for output in range(n_outputs):
                    backend.average_subsets(xp.ascontiguousarray(predictions[:, tile, output].T), masks, scales, means)
                    selected = backend.select_order_statistic(means, shifts[output], ranks, calibration.weights)
                    bounds[:, rows][:, tile, output] = selected
                    progress_bar.advance(len(means))
    return bounds
