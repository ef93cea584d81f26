"""Quantiles from the forest weights (Meinshausen 2006), and conformalized intervals (Romano et al. 2019)."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from numbers import Real

import numpy as np

from ..backends import CPU
from ..backends.forest_types import Features
from ..backends.portable.leaves import BYTES_PER_ENTRY, QueryBatch, build_leaf_table, gather_neighbors
from ..backends.portable.quantiles import ForestWeights, get_bytes_per_query, plan_digits, select_quantile_ranks
from ..core.types import Array, ArrayLike
from ..engine.context import EvaluationContext, cache_in_context
from ..engine.reducers import make_zero_sums
from ..errors import InputError
from ..sources.features import take_rows
from ..sources.forest import ForestSource
from ..utils.checks import check_level
from ..utils.progress import ProgressBar
from ..utils.ranges import split_range
from ..validation.arrays import as_array
from .conformal import calibrate, get_calibration_weights
from .new_cases import apply_to_new_cases, get_feature_bytes, prepare_new_cases, require_predictor
from .validity import get_estimation_weights

MAX_GATHERED_LEAF_SIZE = 48  # on average


@dataclass(frozen=True)
class QuantileScores:
    """How well the OOB quantiles fit y. With K outputs, every field but `quantiles` has a last axis of length K.

    Attributes
    ----------
    quantiles : ndarray, (n_quantiles,)
    pinball_loss : ndarray, (n_quantiles,)
        The mean of `max(q * e, (q - 1) * e)`, where e is y minus its quantile at level q.
    fraction_below : ndarray, (n_quantiles,)
        The fraction of the cases whose y is at most that quantile.
    coverage : float
        The fraction of the cases whose y is between the lowest and the highest quantile, inclusive.
    width : float
        The mean distance between those two.
    """

    quantiles: np.ndarray
    pinball_loss: np.ndarray
    fraction_below: np.ndarray
    coverage: float | np.ndarray
    width: float | np.ndarray


def check_quantiles(quantiles: ArrayLike) -> tuple[float, ...]:
    """Return one level or a sequence of levels as a tuple."""
    levels = np.atleast_1d(
        CPU.asarray(as_array([quantiles] if isinstance(quantiles, Real) else quantiles, "quantiles"))
    )
    if (
        levels.ndim != 1
        or not levels.size
        or levels.dtype.kind not in "iuf"
        or not ((levels >= 0) & (levels <= 1)).all()
    ):
        raise InputError(f"quantiles must be one or more numbers from 0 to 1, got {quantiles!r}.")
    return tuple(map(float, levels))


def _require_forest(context: EvaluationContext, analysis: str) -> ForestSource:
    source = require_predictor(context, analysis)
    if not isinstance(source, ForestSource):
        raise InputError(
            f"{analysis} needs the leaves of decision trees for quantiles, but this model's estimators run their own "
            "predict. Use predict_interval with method='jackknife+'."
        )
    return source


class QuantileForest:
    """The quantiles of one output. The leaf tables are kept if they fit in memory, and else rebuilt for each pass."""

    def __init__(
        self, context: EvaluationContext, source: ForestSource, output: int, progress_bar: ProgressBar
    ) -> None:
        xp = context.backend.xp
        self._context = context
        self._source = source
        self._progress_bar = progress_bar
        y = context.target.y_true[:, output].copy()
        self._order = xp.argsort(y)
        self._ranks = xp.empty_like(self._order)
        self._ranks[self._order] = xp.arange(len(y))
        self._sorted_y = xp.concatenate([y[self._order], xp.full(1, np.nan)])  # rank -1 is a query without a tree

    def _iter_tables(self, rows: slice, new_features: Features | None, progress_per_tree: int) -> Iterator[QueryBatch]:
        """Yield each batch's table with the leaves of the new cases, or else with the OOB leaves of `rows`."""
        source = self._source
        backend, memory_bytes, _ = source.resources
        all_rows = slice(0, source.n_cases)
        oob_sums = make_zero_sums(backend, source.n_cases, source.prediction_format.n_columns)
        for batch in source.iter_batches(memory_bytes // 8):
            leaves = backend.apply_trees(source.features, batch.trees, all_rows, workspace=batch.workspace)
            oob_leaves = leaves * (batch.inbag == 0)
            backend.accumulate(source.make_block(batch, all_rows, oob_leaves, memory_bytes // 8), oob_sums)
            n_leaves = len(batch.trees.leaf_values) - 1
            table = build_leaf_table(backend, leaves, batch.inbag_counts, n_leaves, self._order, self._ranks)
            if new_features is None:
                yield table, backend.xp.ascontiguousarray(oob_leaves[:, rows])
            else:
                yield table, apply_to_new_cases(source, batch, new_features)
            self._progress_bar.advance(progress_per_tree * len(leaves))
        self._context.check_inputs_unchanged(oob_sums, all_rows)

    def fill_quantiles(self, X_new: ArrayLike | None, quantiles: Array, destination: Array) -> None:
        """Fill `destination` (n_queries, n_quantiles). Without `X_new`, the queries are the training cases."""
        source = self._source
        memory_bytes = source.resources.memory_bytes
        n_nodes = sum(len(tree.nodes) for tree in source.trees)
        is_kept = BYTES_PER_ENTRY * source.n_cases * source.n_trees + 2 * n_nodes <= memory_bytes // 4
        query_bytes = get_bytes_per_query(source.n_cases, len(quantiles))
        row_bytes = 4 * source.n_trees + (0 if is_kept else query_bytes)
        row_bytes += 0 if X_new is None else get_feature_bytes(X_new)
        n_passes = plan_digits(source.n_cases)[0]
        for rows in split_range(len(destination), memory_bytes // (4 * row_bytes)):
            n_rows = rows.stop - rows.start
            features = None if X_new is None else source.for_new_cases(take_rows(X_new, rows)).features
            iter_tables = partial(self._iter_tables, rows, features, n_rows * n_passes if is_kept else n_rows)
            if is_kept:
                self._fill_from_tables(list(iter_tables()), quantiles, destination[rows])
            else:
                self._fill_from_weights(iter_tables, slice(0, n_rows), quantiles, destination[rows])

    def _fill_from_tables(self, batches: list[QueryBatch], quantiles: Array, destination: Array) -> None:
        """Gather small leaves, whose passes then read contiguous memory, and search large ones in place."""
        source = self._source
        backend, memory_bytes, _ = source.resources
        mean_leaf_size = sum(len(table.ranks) for table, _ in batches) / sum(tree.n_leaves for tree in source.trees)
        entry_bytes = int(BYTES_PER_ENTRY * source.n_trees * min(mean_leaf_size, MAX_GATHERED_LEAF_SIZE))
        query_bytes = get_bytes_per_query(source.n_cases, len(quantiles)) + entry_bytes
        tile_bytes = min(memory_bytes // 8, 4 * backend.tile_sizes.scratch_bytes)
        for queries in split_range(len(destination), tile_bytes // query_bytes):
            n_leaves = (queries.stop - queries.start) * source.n_trees
            max_entries = min(MAX_GATHERED_LEAF_SIZE * n_leaves, memory_bytes // (4 * BYTES_PER_ENTRY))
            weights = gather_neighbors(backend, batches, queries, max_entries) or (lambda: batches)
            self._fill_from_weights(weights, queries, quantiles, destination)
            del weights  # before the next tile allocates

    def _fill_from_weights(self, weights: ForestWeights, queries: slice, quantiles: Array, destination: Array) -> None:
        source = self._source
        ranks = select_quantile_ranks(source.resources.backend, weights, queries, quantiles, source.n_cases)
        destination[queries] = self._sorted_y[ranks]
        self._progress_bar.advance(len(ranks) * source.n_trees * plan_digits(source.n_cases)[0])


def _compute_quantiles(
    context: EvaluationContext, source: ForestSource, X_new: ArrayLike | None, quantiles: tuple[float, ...]
) -> Array:
    backend = context.backend
    n_queries = source.n_cases if X_new is None else X_new.shape[0]
    n_outputs = context.target.n_outputs
    values = backend.xp.empty((n_queries, len(quantiles), n_outputs))
    levels = backend.asarray(np.array(quantiles))
    # Half of the work is building the tables, and half is reading them.
    total = 2 * n_queries * source.n_trees * n_outputs * plan_digits(source.n_cases)[0]
    with ProgressBar(source.resources.progress, "Computing quantiles", total) as progress_bar:
        for output in range(n_outputs):
            QuantileForest(context, source, output, progress_bar).fill_quantiles(X_new, levels, values[:, :, output])
    return values


@cache_in_context
def _get_oob_quantiles(context: EvaluationContext, quantiles: tuple[float, ...]) -> Array:
    assert isinstance(context.source, ForestSource)  # the callers check it
    return _compute_quantiles(context, context.source, None, quantiles)


def predict_quantiles(context: EvaluationContext, X_new: ArrayLike, quantiles: ArrayLike) -> Array:
    """Return (n_new, n_quantiles, n_outputs)."""
    levels = check_quantiles(quantiles)
    source = _require_forest(context, "predict_quantiles")
    return _compute_quantiles(context, source, prepare_new_cases(context, X_new), levels)


def compute_oob_quantiles(context: EvaluationContext, quantiles: ArrayLike) -> Array:
    """Return (n_cases, n_quantiles, n_outputs); NaN where a case has no OOB tree."""
    levels = check_quantiles(quantiles)
    _require_forest(context, "compute_oob_quantiles")
    return _get_oob_quantiles(context, levels).copy()


def score_oob_quantiles(context: EvaluationContext, quantiles: ArrayLike) -> QuantileScores:
    levels = check_quantiles(quantiles)
    _require_forest(context, "score_oob_quantiles")
    xp = context.backend.xp
    weights = get_estimation_weights(context, "score_oob_quantiles")
    rows = xp.flatnonzero(weights > 0)
    weights = weights[rows, None] / weights.sum()
    values = _get_oob_quantiles(context, levels)
    y = context.target.y_true[rows]

    def average(case_values: Array) -> Array:
        means = CPU.asarray((weights * case_values).sum(axis=0))
        return means if context.target.is_matrix else means[0].item()

    pinball_losses = []
    fractions_below = []
    for index, level in enumerate(levels):
        residuals = y - values[:, index][rows]
        pinball_losses.append(average(xp.maximum(level * residuals, (level - 1) * residuals)))
        fractions_below.append(average(residuals <= 0))
    low = values[:, levels.index(min(levels))][rows]
    high = values[:, levels.index(max(levels))][rows]
    coverage = average((low <= y) & (y <= high))
    return QuantileScores(
        np.array(levels), np.array(pinball_losses), np.array(fractions_below), coverage, average(high - low)
    )


def predict_quantile_interval(context: EvaluationContext, X_new: ArrayLike, level: float) -> Array:
    """Return (2, n_new, n_outputs): the lower and the upper bounds."""
    check_level(level)
    source = _require_forest(context, "predict_interval")
    X_new = prepare_new_cases(context, X_new)
    xp = context.backend.xp
    levels = ((1 - float(level)) / 2, (1 + float(level)) / 2)
    calibration = calibrate(context, get_calibration_weights(context, "predict_interval"), level)
    oob_quantiles = _get_oob_quantiles(context, levels)[calibration.rows]
    y = context.target.y_true[calibration.rows]
    scores = xp.maximum(oob_quantiles[:, 0] - y, y - oob_quantiles[:, 1]).T.copy()
    margins = context.backend.asarray(np.array([calibration.compute_upper_bound(row) for row in scores]))
    low, high = _compute_quantiles(context, source, X_new, levels).swapaxes(0, 1)
    centers = low / 2 + high / 2  # a negative margin shrinks an interval at most to this point
    return xp.stack([xp.minimum(low - margins, centers), xp.maximum(high + margins, centers)])
