"""What every method that predicts new cases shares: its preconditions, and the ensemble's predictions in tiles."""

import re
from collections.abc import Iterator

from ..backends import CPU
from ..backends.forest_types import Features
from ..backends.portable.cases import compute_means, predict_classes
from ..core.sums import OOBSums
from ..core.types import Array, ArrayLike
from ..engine.context import EvaluationContext
from ..engine.reducers import make_zero_sums
from ..errors import InputError
from ..sources.base import SourceView
from ..sources.ensemble import EnsembleSource
from ..sources.features import is_sparse, take_rows
from ..sources.forest import ForestSource, TreeBatch
from ..utils.progress import ProgressBar
from ..utils.ranges import ceil_div, split_range
from .ensembles import check_model_unchanged, get_model_input, require_ensemble
from .validity import check_valid_estimate

MAX_TILE_BYTES = 1 << 28
# The parameter name X, or a quoted value, which is the user's text even if it contains an X.
_X_OR_QUOTED_VALUE = re.compile(r"""\bX\b|(?<!\w)(['"])(?:\\.|[^\\])*?\1""")


def require_predictor(context: EvaluationContext, analysis: str) -> EnsembleSource:
    """Return the ensemble, or raise InputError unless the method named `analysis` has a valid answer."""
    task = context.task
    if analysis not in task.prediction_methods:
        alternatives = f" These do: {', '.join(task.prediction_methods)}." if task.prediction_methods else ""
        raise InputError(f"{analysis} does not apply where the task is {task.name}.{alternatives}")
    source = require_ensemble(context, analysis)
    check_valid_estimate(context, analysis)
    return source


def prepare_new_cases(context: EvaluationContext, X_new: ArrayLike) -> ArrayLike:
    """Validate `X_new`, and return it as the base learners read it."""
    prepare = get_model_input(context).prepare
    try:
        return prepare(X_new)
    except InputError as error:  # the checks, including those of the model's library, are shared with X
        error.args = (_X_OR_QUOTED_VALUE.sub(lambda match: "X_new" if match[0] == "X" else match[0], str(error)),)
        raise


def get_feature_bytes(X: ArrayLike) -> int:
    """Return the memory per row of selecting rows of X and converting them for the trees."""
    return 24 * ceil_div(X.nnz, X.shape[0]) + 16 if is_sparse(X) else 12 * int(X.shape[1])


def _iter_tiles(source: EnsembleSource, X_new: ArrayLike, bytes_per_row: int) -> Iterator[tuple[slice, EnsembleSource]]:
    tile_bytes = min(source.resources.memory_bytes // 8, MAX_TILE_BYTES)
    for rows in split_range(X_new.shape[0], tile_bytes // (bytes_per_row + get_feature_bytes(X_new))):
        yield rows, source.for_new_cases(take_rows(X_new, rows))


def _check_finite(source: EnsembleSource, predictions: Array, rows: slice) -> None:
    """`predictions` is (n_rows, n_columns)."""
    is_finite = source.resources.backend.xp.isfinite(predictions).all(axis=1)
    if not bool(is_finite.all()):
        row = rows.start + int((~is_finite).argmax())
        raise InputError(f"The model's predictions must be finite, but those for row {row} of X_new are not.")


def apply_to_new_cases(source: ForestSource, batch: TreeBatch, features: Features) -> Array:
    """Return the leaves (n_trees, n_new) of other `features`. They are numbered as in `batch.trees`."""
    backend = source.resources.backend
    trees = batch.trees
    if features.is_sparse != source.features.is_sparse or features.may_have_missing > source.features.may_have_missing:
        learners = [source.ensemble.learners[index] for index in batch.tree_indices]
        trees = backend.pack_trees(learners, features, source.prediction_format)
    return backend.apply_trees(features, trees, slice(0, features.shape[0]))


def _fill_checked_predictions(
    context: EvaluationContext, source: ForestSource, features: Features, predictions: Array
) -> None:
    """Make the check of `check_model_unchanged` in the same pass, so that the trees are packed once."""
    backend, memory_bytes, _ = source.resources
    rows = slice(0, source.n_cases)
    oob_sums = make_zero_sums(backend, source.n_cases, source.prediction_format.n_columns)
    for batch in source.iter_batches(memory_bytes // 4):
        oob_leaves = backend.apply_trees(source.features, batch.trees, rows, batch.inbag, batch.workspace)
        backend.accumulate(source.make_block(batch, rows, oob_leaves, memory_bytes // 8), oob_sums)
        trees = slice(batch.tree_indices[0], batch.tree_indices[-1] + 1)
        predictions[trees] = batch.trees.leaf_values.take(apply_to_new_cases(source, batch, features), axis=0)
    context.check_inputs_unchanged(oob_sums, rows)


def iter_tree_predictions(context: EvaluationContext, analysis: str, X_new: ArrayLike) -> Iterator[tuple[slice, Array]]:
    """Yield consecutive rows of `X_new`, and every tree's predictions (n_trees, n_rows, n_columns) for them.

    Raise InputError if the model has changed since it was evaluated.
    """
    source = require_ensemble(context, analysis)
    backend, memory_bytes, _ = source.resources
    n_columns = source.prediction_format.n_columns
    for rows, tile_source in _iter_tiles(source, X_new, 8 * source.n_trees * n_columns):
        predictions = backend.xp.empty((source.n_trees, tile_source.n_cases, n_columns))
        if rows.start == 0 and isinstance(source, ForestSource) and isinstance(tile_source, ForestSource):
            _fill_checked_predictions(context, source, tile_source.features, predictions)
        else:
            if rows.start == 0:
                check_model_unchanged(context, analysis)
            for block in tile_source.iter_blocks(slice(0, tile_source.n_cases), memory_bytes // 4):
                trees = slice(block.first_tree, block.first_tree + block.n_trees)
                predictions[trees] = block.gather_leaf_values().predictions.swapaxes(0, 1)
        _check_finite(source, predictions.sum(axis=0), rows)
        yield rows, predictions


def iter_ensemble_sums(source: EnsembleSource, X_new: ArrayLike) -> Iterator[tuple[slice, OOBSums]]:
    """Yield consecutive rows of `X_new`, and their sums over all the trees."""
    backend, memory_bytes, show_progress = source.resources
    n_columns = source.prediction_format.n_columns
    with ProgressBar(show_progress, "Predicting", X_new.shape[0] * source.n_trees) as progress_bar:
        for rows, tile_source in _iter_tiles(source, X_new, 32 * (n_columns + 1)):
            sums = make_zero_sums(backend, tile_source.n_cases, n_columns)
            for block in tile_source.iter_blocks(slice(0, tile_source.n_cases), memory_bytes // 4):
                backend.accumulate(block, sums)
                progress_bar.advance(block.inbag.size)
            _check_finite(source, sums.sums, rows)
            yield rows, sums


def predict_new_cases(context: EvaluationContext, X_new: ArrayLike) -> tuple[Array, Array | None]:
    """Return the means over all the trees, (n_new, n_columns), and a classifier's labels on the host."""
    if not context.task.prediction_methods:
        raise InputError(f"predict does not apply where the task is {context.task.name}.")
    context = context.get_view(SourceView.RUNNING)
    source = require_ensemble(context, "predict")
    check_valid_estimate(context, "predict")
    backend = context.backend
    X_new = prepare_new_cases(context, X_new)
    all_sums = make_zero_sums(backend, X_new.shape[0], context.prediction_format.n_columns)
    for rows, sums in iter_ensemble_sums(source, X_new):
        all_sums.sums[rows] = sums.sums
        all_sums.counts[rows] = sums.counts
    means = compute_means(backend, all_sums)
    if context.target.classes is None:
        return means, None
    return means, context.target.classes[CPU.asarray(predict_classes(backend, all_sums, context.decision_threshold))]
