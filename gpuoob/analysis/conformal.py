"""Conformal calibration on the OOB cases, and the prediction sets that it gives."""

from typing import NamedTuple

import numpy as np

from ..backends import Backend
from ..backends.portable.keys import sum_by_key
from ..core.types import Array, ArrayLike
from ..engine.context import EvaluationContext
from ..sources.base import SourceView
from ..tasks.class_totals import get_class_indices
from ..utils.checks import check_choice, check_level
from .ensembles import check_model_unchanged
from .new_cases import iter_ensemble_sums, prepare_new_cases, require_predictor
from .validity import get_estimation_weights


class Calibration(NamedTuple):
    """The cases that calibrate a bound, and the ranks of the bounds among their scores."""

    backend: Backend
    rows: Array
    weights: Array  # positive, in units of the weight of a new case, or of a new group
    low_rank: float  # negative if there are too few cases for a finite bound
    high_rank: float

    @property
    def is_bounded(self) -> bool:
        return self.low_rank >= 0

    def compute_upper_bound(self, scores: Array) -> float:
        """Return the score that a new case exceeds with probability 1 - level. There is a score per row."""
        if not self.is_bounded:
            return np.inf
        xp = self.backend.xp
        shifts = xp.zeros((1, len(scores)))
        return self.backend.select_order_statistic(
            scores[None], shifts, xp.full(1, self.high_rank), self.weights
        ).item()


def get_calibration_weights(context: EvaluationContext, analysis: str) -> Array:
    """Return (n_cases,). With groups, the rows of a group share the weight of one case (Lee, Barber, Willett 2023)."""
    weights = get_estimation_weights(context, analysis)
    groups = context.target.groups
    if groups is None:
        return weights
    return weights / sum_by_key(context.backend, groups, (weights > 0) * 1.0, context.target.n_groups).clip(1)[groups]


def calibrate(context: EvaluationContext, weights: Array, level: float) -> Calibration:
    """Calibrate on the cases whose `weights` are positive. With equal weights, a rank is that of split conformal."""
    backend = context.backend
    rows = backend.xp.flatnonzero(weights > 0)
    if len(rows) == 0:
        return Calibration(backend, rows, weights[rows], -1.0, 0.0)
    weights = weights / weights.max()
    groups = context.target.groups
    cluster_weights = weights if groups is None else sum_by_key(backend, groups, weights, context.target.n_groups)
    # A new cluster is drawn in proportion to the weights, so this is its expected weight.
    weights = weights[rows] / ((cluster_weights**2).sum() / cluster_weights.sum())
    total = float(weights.sum())
    # The tolerance keeps a product such as 0.1 * 50 from rounding to the wrong side of an integer.
    low_rank = (1 - float(level)) * (total + 1) - 1 + (1e-9 + 1e-12 * total)
    return Calibration(backend, rows, weights, low_rank, max(total - low_rank, 0.0))


def _compute_min_probabilities(context: EvaluationContext, level: float, per_class: bool) -> Array:
    """Return the probability from which a class is in the set: (n_classes,), or (1,) for all of them."""
    xp = context.backend.xp
    weights = get_calibration_weights(context, "predict_set")
    y_encoded = get_class_indices(context)
    scores = -context.oob_sums.sums[xp.arange(len(y_encoded)), y_encoded] / context.oob_sums.counts
    masks = (y_encoded == index for index in range(context.target.n_classes)) if per_class else [True]
    calibrations = (calibrate(context, weights * mask, level) for mask in masks)
    bounds = np.array([calibration.compute_upper_bound(scores[calibration.rows]) for calibration in calibrations])
    return context.backend.asarray(-bounds * (1 - 2 * context.rtol))  # a tie includes the class


def predict_set(context: EvaluationContext, X_new: ArrayLike, level: float, per_class: bool) -> Array:
    """Return a Boolean (n_new, n_classes)."""
    check_level(level)
    check_choice(per_class, "per_class", (False, True))
    context = context.get_view(SourceView.RUNNING)
    source = require_predictor(context, "predict_set")
    X_new = prepare_new_cases(context, X_new)
    check_model_unchanged(context, "predict_set")
    min_probabilities = _compute_min_probabilities(context, level, per_class)
    is_included = context.backend.xp.empty((X_new.shape[0], context.target.n_classes), np.bool_)
    for rows, sums in iter_ensemble_sums(source, X_new):
        is_included[rows] = sums.sums / source.n_trees >= min_probabilities
    return is_included
