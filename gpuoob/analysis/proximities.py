"""OOB proximities (Breiman 2001): each case's nearest cases, and the outlier score."""

__lazy_modules__ = ["pandas"]

import math
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd

from ..backends import CPU
from ..backends.portable.proximity import LeafIndex, ProximityTotals, sort_neighbors
from ..core.types import Array
from ..engine.context import EvaluationContext, cache_in_context
from ..engine.reducers import ChecksumReducer
from ..errors import InputError
from ..sources.forest import ForestSource
from ..utils.checks import check_integer
from ..utils.progress import ProgressBar
from ..utils.ranges import split_range
from .ensembles import require_trees

MAD_TO_STANDARD_DEVIATION = 1.4826
RTOL = 1e-12  # smaller relative differences between sums are rounding error


@dataclass(frozen=True)
class Neighbors:
    """Each case's nearest cases, nearest first, with ties in the order of the cases.

    Attributes
    ----------
    indices : array, (n_cases, n_neighbors)
        Row indices; -1 once no other case shares an OOB leaf with the case.
    proximities : array, (n_cases, n_neighbors)
        Among the trees for which both cases are OOB, the fraction that put them in one leaf; 0 for an index of -1.
    """

    indices: Array
    proximities: Array

    def get_columns(self) -> dict[str, Array]:
        """Return the columns of `to_frame` as host arrays."""
        indices = CPU.asarray(self.indices)
        cases, ranks = np.nonzero(indices >= 0)
        proximities = CPU.asarray(self.proximities)[cases, ranks]
        return {"case": cases, "rank": ranks + 1, "neighbor": indices[cases, ranks], "proximity": proximities}

    def to_frame(self) -> "pd.DataFrame":
        """Return a row per pair, sorted by `case` and `rank`, with the `neighbor` and its `proximity`."""
        return pd.DataFrame(self.get_columns())


@dataclass(frozen=True)
class OutlierScores:
    """How far each case is from the other cases of its class, in robust standard deviations.

    Attributes
    ----------
    scores : array, (n_cases,)
        NaN for a case with no OOB tree or no weight, and in a class whose median absolute deviation is zero.
    labels : ndarray, (n_cases,), or None
        The classes of the cases, if the model is a classifier with one output.
    """

    scores: Array
    labels: Array | None

    def get_columns(self) -> dict[str, Array]:
        """Return `case` and the columns of `to_frame` as host arrays."""
        scores = CPU.asarray(self.scores)
        order = np.argsort(-scores, kind="stable")
        return {"case": order, "score": scores[order]} | ({} if self.labels is None else {"class": self.labels[order]})

    def to_frame(self) -> "pd.DataFrame":
        """Return `score`, and `class` if there are labels, indexed by case, with the highest score first."""
        return pd.DataFrame(self.get_columns()).set_index("case")


def _get_class_indices(context: EvaluationContext, source: ForestSource) -> Array:
    if source.ensemble.is_classifier:
        return context.target.y_true[:, 0].astype(np.int32)
    return context.backend.xp.zeros(source.n_cases, np.int32)


def _split_cases(context: EvaluationContext, source: ForestSource) -> list[slice]:
    """Return ranges of cases, any two of which can be indexed in half of the memory."""
    case_bytes = 4.25 * source.n_trees + 8 * context.summary.n_oob / source.n_cases + 32
    return split_range(source.n_cases, math.floor(source.resources.memory_bytes / 2 / case_bytes))


def _compute_totals(context: EvaluationContext, source: ForestSource, n_neighbors: int) -> ProximityTotals:
    backend, memory_bytes, show_progress = source.resources
    xp = backend.xp
    shape = (source.n_cases, n_neighbors)
    totals = ProximityTotals(xp.zeros(shape, np.int64), xp.zeros(shape), xp.zeros(source.n_cases))
    weights = context.get_case_weights()
    class_indices = _get_class_indices(context, source)
    table_bytes = min(memory_bytes // 4, 4 * backend.tile_sizes.copy_bytes)
    ranges = _split_cases(context, source)
    with ProgressBar(show_progress, "Computing proximities", len(ranges) ** 2 * source.n_trees) as progress_bar:
        for queries, candidates in product(ranges, ranges):
            index = LeafIndex(backend, queries, candidates, source.n_trees)
            checksum = ChecksumReducer(backend)
            for batch in source.iter_batches(memory_bytes // 8):
                leaves = backend.apply_trees(source.features, batch.trees, queries, batch.inbag, batch.workspace)
                candidate_leaves = leaves
                if queries == candidates:
                    checksum.update(source.make_block(batch, queries, leaves, memory_bytes // 8))
                else:
                    candidate_leaves = backend.apply_trees(source.features, batch.trees, candidates, batch.inbag)
                if context.target.weights is not None:
                    candidate_leaves = candidate_leaves * (weights[candidates] > 0)
                index.add_trees(batch.tree_indices[0], len(batch.trees.leaf_values) - 1, leaves, candidate_leaves)
                progress_bar.advance(len(leaves))
            if queries == candidates:
                context.check_inputs_unchanged(checksum.finalize()[0], queries)
            index.add_proximities(class_indices, weights, totals, table_bytes)
            del index  # before the next is allocated
    return totals


def find_neighbors(context: EvaluationContext, n_neighbors: int) -> Neighbors:
    """Return new arrays on the backend."""
    source = require_trees(context, "find_neighbors")
    check_integer(n_neighbors, "n_neighbors", min_value=1)
    if n_neighbors >= source.n_cases:
        raise InputError(f"n_neighbors must be less than the number of cases, {source.n_cases}, got {n_neighbors}.")
    return Neighbors(*sort_neighbors(context.backend, _compute_totals(context, source, int(n_neighbors))))


def _compute_median(values: Array, weights: Array) -> float:
    """An integer weight counts as that many copies of its value."""
    order = np.argsort(values)
    cumulative_weights = np.cumsum(weights[order] / weights.max())
    halves = cumulative_weights[-1] / 2 * np.array([1 - RTOL, 1 + RTOL])
    return float(values[order[np.searchsorted(cumulative_weights, halves)]].mean())


@cache_in_context
def compute_outlier_scores(context: EvaluationContext) -> OutlierScores:
    """Return host arrays."""
    source = require_trees(context, "compute_outlier_scores")
    weights = CPU.asarray(context.get_case_weights())
    squared_sums = CPU.asarray(_compute_totals(context, source, 0).squared_sums) + weights
    class_indices = CPU.asarray(_get_class_indices(context, source))
    rows = np.flatnonzero(weights > 0)
    rows = rows[np.argsort(class_indices[rows], kind="stable")]
    scores = np.full(source.n_cases, np.nan)
    for class_rows in np.split(rows, np.flatnonzero(np.diff(class_indices[rows])) + 1):
        distances = 1 / squared_sums[class_rows]  # Breiman's factor, the number of cases, cancels below
        median = _compute_median(distances, weights[class_rows])
        deviation = _compute_median(abs(distances - median), weights[class_rows])
        if deviation > RTOL * median:
            scores[class_rows] = (distances - median) / (MAD_TO_STANDARD_DEVIATION * deviation)
    return OutlierScores(scores, context.task.decode_y(context.target) if source.ensemble.is_classifier else None)
