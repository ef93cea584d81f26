"""The sampling variance of the ensemble's predictions (Wager, Hastie and Efron 2014).

Both methods are a quadratic form in the trees' deviations from their mean, minus its expectation were the trees
unrelated to their bags. Its matrix is (n_trees, n_trees), so the cost per new case does not depend on n_cases.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..backends import CPU
from ..backends.portable.keys import sum_by_key
from ..core.types import Array, ArrayLike
from ..engine.context import EvaluationContext
from ..errors import InputError
from ..sources.ensemble import EnsembleSource
from ..utils.checks import check_choice
from ..utils.progress import ProgressBar
from ..utils.ranges import split_range
from .new_cases import iter_tree_predictions, prepare_new_cases, require_predictor
from .validity import get_estimation_weights

# The sampling variance as a fraction of the variance among trees is assumed to be in this range, since its estimate
# is mostly noise when there are too few trees.
MIN_VARIANCE_RATIO = 0.02
MAX_VARIANCE_RATIO = 0.1
REQUIRED_SIGNAL_TO_NOISE = 6.0  # for a typical case; few cases then have a negative variance


class StandardErrors(NamedTuple):
    values: Array  # (n_new, n_columns); NaN where the variance is negative
    n_negative: int
    n_required_trees: int  # about how many trees would leave almost no negative variance

    def describe_negative_variances(self) -> str:
        return (
            f"{self.n_negative:,} of {self.values.size:,} standard errors are NaN, because the Monte Carlo correction "
            f"exceeds the variance; the others are noisy too. About {self.n_required_trees:,} trees would remove "
            "nearly all of them."
        )


class VarianceForm(NamedTuple):
    """For the trees' deviations d, the variance is `d @ matrix @ d - trace(matrix) * d @ d / degrees_of_freedom`."""

    matrix: Array  # (n_trees, n_trees), with centered rows and columns
    degrees_of_freedom: int


def _split_trees(source: EnsembleSource) -> list[slice]:
    return split_range(source.n_trees, source.resources.memory_bytes // (96 * source.n_cases))


def _count_inbag(source: EnsembleSource, trees: slice) -> Array:
    return source.resources.backend.count_inbag(source.ensemble.inbag, range(trees.start, trees.stop), source.n_cases)


def _compute_centered_gram(source: EnsembleSource, get_rows: Callable[[slice], Array], weights: Array | None) -> Array:
    """Return `A * weights @ A.T` with the mean over trees removed from A, whose rows `get_rows` returns in batches."""
    backend, memory_bytes, show_progress = source.resources
    gram = backend.xp.zeros((source.n_trees, source.n_trees))
    batches = _split_trees(source)
    scales = None if weights is None else backend.xp.sqrt(weights)
    chunk_bytes = min(memory_bytes // 16, backend.tile_sizes.scratch_bytes)

    def convert_chunk(rows: Array, columns: slice) -> Array:
        return rows[:, columns].astype(np.float64) if scales is None else rows[:, columns] * scales[columns]

    with ProgressBar(show_progress, "Comparing bags", len(batches) * (len(batches) + 1) // 2) as progress_bar:
        for index, first_trees in enumerate(batches):
            first_rows = get_rows(first_trees)
            for second_trees in batches[index:]:
                is_diagonal = second_trees is first_trees
                second_rows = first_rows if is_diagonal else get_rows(second_trees)
                for columns in split_range(first_rows.shape[1], chunk_bytes // (8 * len(first_rows))):
                    first_chunk = convert_chunk(first_rows, columns)
                    second_chunk = first_chunk if is_diagonal else convert_chunk(second_rows, columns)
                    gram[first_trees, second_trees] += first_chunk @ second_chunk.T
                if not is_diagonal:
                    gram[second_trees, first_trees] = gram[first_trees, second_trees].T
                progress_bar.advance(1)
    gram -= gram.mean(axis=0)
    gram -= gram.mean(axis=1)[:, None]
    return gram


def _get_first_rows(context: EvaluationContext, source: EnsembleSource) -> Array:
    """Return the first row of each group; without groups, every row."""
    if source.groups is None:
        return context.backend.xp.arange(source.n_cases)
    return context.backend.asarray(np.unique(source.groups, return_index=True)[1])


def _build_jackknife_form(context: EvaluationContext, source: EnsembleSource) -> VarianceForm:
    """Delete each covered case or group in turn, by averaging the trees for which it is OOB."""
    backend = context.backend
    first_rows = _get_first_rows(context, source)
    rows = first_rows[context.oob_sums.counts[first_rows] > 0]
    if len(rows) < 2:
        raise InputError(f"method='jackknife' needs at least 2 cases or groups with an OOB tree, got {len(rows)}.")
    # Where coverage depends on y, a covered case also stands for the uncovered ones of its stratum.
    factors = get_estimation_weights(context, "predict_standard_error") / context.get_case_weights()
    factors = backend.xp.where(factors > 0, factors, 1.0)[rows]
    weights = factors * (1 - 1 / len(rows)) / context.oob_sums.counts[rows].astype(np.float64) ** 2

    def get_oob_mask(trees: slice) -> Array:
        return (source.mask_groups(_count_inbag(source, trees), backend) == 0).take(rows, axis=1)

    return VarianceForm(_compute_centered_gram(source, get_oob_mask, weights), source.n_trees - 1)


def _build_infinitesimal_form(context: EvaluationContext, source: EnsembleSource) -> VarianceForm:
    """Sum the squared covariances between the trees' predictions and the in-bag counts of each case or group."""
    backend = context.backend
    groups = context.target.groups
    first_rows = _get_first_rows(context, source)
    is_drawn_by_group = groups is not None and all(
        bool((counts == counts.take(first_rows[groups], axis=1)).all())
        for counts in (_count_inbag(source, trees) for trees in _split_trees(source))
    )
    batch_totals = {}

    def count_draws(trees: slice) -> Array:
        counts = _count_inbag(source, trees)
        if is_drawn_by_group:
            counts = counts.take(first_rows, axis=1)
        batch_totals[trees.start] = (int(counts.max()), float(counts.sum(dtype=np.int64)) / counts.shape[1])
        if groups is None or is_drawn_by_group:
            return counts
        keys = groups + len(first_rows) * backend.xp.arange(len(counts))[:, None]
        group_counts = sum_by_key(backend, keys.ravel(), counts.ravel() * 1.0, len(counts) * len(first_rows))
        return group_counts.reshape(len(counts), -1)

    matrix = _compute_centered_gram(source, count_draws, None)
    max_counts, mean_counts = zip(*batch_totals.values(), strict=True)
    matrix /= source.n_trees**2
    if max(max_counts) == 1:  # sampling without replacement (Wager and Athey 2018)
        matrix /= (1 - sum(mean_counts) / source.n_trees) ** 2
    return VarianceForm(matrix, source.n_trees)


FORM_BUILDERS = {"infinitesimal": _build_infinitesimal_form, "jackknife": _build_jackknife_form}


def _estimate_required_trees(form: VarianceForm, mean_variance_ratio: float) -> int:
    """The Monte Carlo error of the variance is inversely proportional to the number of trees."""
    n_trees = len(form.matrix)
    trace = float(form.matrix.trace())
    squared_norm = float(form.matrix.ravel() @ form.matrix.ravel())
    monte_carlo_error = math.sqrt(2 * max(squared_norm - trace**2 / (n_trees - 1), 0))
    signal_ratio = mean_variance_ratio - trace * (n_trees / (n_trees - 1) - n_trees / form.degrees_of_freedom)
    signal_ratio = min(max(signal_ratio, MIN_VARIANCE_RATIO), MAX_VARIANCE_RATIO)
    n_required = n_trees * max(REQUIRED_SIGNAL_TO_NOISE * monte_carlo_error / signal_ratio, 2)
    return int(float(f"{n_required:.1e}"))


def predict_standard_error(context: EvaluationContext, X_new: ArrayLike, method: str) -> StandardErrors:
    check_choice(method, "method", FORM_BUILDERS)
    source = require_predictor(context, "predict_standard_error")
    backend, memory_bytes, show_progress = source.resources
    xp = backend.xp
    n_trees = source.n_trees
    if n_trees < 3:
        raise InputError(f"predict_standard_error needs at least 3 trees, got {n_trees}.")
    if 24 * n_trees**2 > memory_bytes:
        raise InputError(
            f"predict_standard_error needs a memory_limit of at least {24 * n_trees**2:,} bytes for {n_trees:,} trees, "
            f"got {memory_bytes:,}."
        )
    X_new = prepare_new_cases(context, X_new)
    form = FORM_BUILDERS[method](context, source)
    correction = form.matrix.trace() / form.degrees_of_freedom
    variances = xp.empty((X_new.shape[0], source.prediction_format.n_columns))
    ratio_totals = xp.zeros(2)
    chunk_size = min(memory_bytes // 32, backend.tile_sizes.scratch_bytes) // (8 * n_trees)
    with ProgressBar(show_progress, "Computing standard errors", variances.size) as progress_bar:
        for rows, predictions in iter_tree_predictions(context, "predict_standard_error", X_new):
            predictions = predictions.reshape(n_trees, -1)
            for columns in split_range(predictions.shape[1], chunk_size):
                means = predictions[:, columns].mean(axis=0)
                deviations = predictions[:, columns] - means
                products = form.matrix @ deviations
                products *= deviations
                deviations *= deviations
                tree_variances = deviations.mean(axis=0)
                chunk = products.sum(axis=0) - correction * n_trees * tree_variances
                has_variance = tree_variances > (context.rtol * means) ** 2  # beyond rounding error
                variances[rows].reshape(-1)[columns] = xp.where(has_variance, chunk, 0.0)
                ratio_totals[0] += xp.where(has_variance, chunk / tree_variances, 0.0).sum()
                ratio_totals[1] += has_variance.sum()
                progress_bar.advance(len(chunk))
    ratio_sum, n_ratios = CPU.asarray(ratio_totals).tolist()
    n_required_trees = _estimate_required_trees(form, ratio_sum / max(n_ratios, 1))
    return StandardErrors(xp.sqrt(variances), int((variances < 0).sum()), n_required_trees)
