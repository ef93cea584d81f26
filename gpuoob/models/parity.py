"""The comparison of imported trees with the library's own, which detects split rules that an adapter does not read."""

from dataclasses import replace

import numpy as np

from ..core.ensemble import Ensemble
from ..core.types import ArrayLike
from ..sources.forest import apply_sample
from ..utils.ranges import ceil_div
from .features import as_host_matrix
from .imported import NativeModel
from .tree_selection import select_checked_trees

N_COMPARED_TREES = 3
MAX_SAMPLE_ROWS = 32
MAX_SAMPLE_ELEMENTS = 1 << 20
RTOL = 1e-6  # a library may predict in float32


def _sample_rows(X: ArrayLike) -> ArrayLike:
    n_rows = min(MAX_SAMPLE_ROWS, ceil_div(MAX_SAMPLE_ELEMENTS, X.shape[1]))
    return as_host_matrix(X[:: ceil_div(X.shape[0], n_rows)])


def matches_native_model(ensemble: Ensemble, native: NativeModel, X: ArrayLike) -> bool:
    """Return whether the first, middle and last tree give the library's leaves and predictions on a sample of X."""
    indices = select_checked_trees(len(ensemble.learners), N_COMPARED_TREES)
    learners = [ensemble.learners[index] for index in indices]
    sample = _sample_rows(X)
    leaves, predictions = apply_sample(replace(ensemble, learners=learners), sample)
    for column, (learner, outputs) in enumerate(zip(learners, native.apply_trees(sample, indices), strict=True)):
        if outputs.leaves is not None and not np.array_equal(leaves[:, column], outputs.leaves):
            return False
        expected = learner.expand_classes(outputs.predictions.reshape(len(leaves), -1), ensemble.n_columns)
        actual = predictions[:, column]
        if actual.shape != expected.shape or not (abs(actual - expected) <= RTOL * abs(expected).max(axis=0)).all():
            return False
    return True
