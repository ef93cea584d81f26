"""Forests from R's ranger and randomForest packages, verified against the OOB predictions that they store."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial

import numpy as np

from ...backends import CPU
from ...core.ensemble import BaseLearner, Ensemble
from ...core.finding import Finding
from ...core.inbag import InbagMatrix
from ...core.sums import OOBSums
from ...core.target import Target
from ...core.types import Array, ArrayLike
from ...engine.reducers import accumulate_source
from ...errors import InputError
from ...sources.features import is_sparse
from ...sources.forest import ForestSource
from ...utils.formatting import format_values
from ...validation.labels import encode_labels, is_categorical
from ..features import as_host_matrix, is_table
from ..imported import ImportedModel, VerifiedSums
from ..inbag import check_no_inbag
from ..leaf_risks import complete_leaf_risks
from ..named_columns import NamedColumns, NewCategories
from ..r_forest import MissingValues, RForest
from ..registry import register_adapter
from ..verification import accumulate_verified

RTOL = 1e-11  # of the largest prediction; only the order of summation differs from R's
Y_RTOL = 1e-9  # y may have passed through a text file
ERROR_RTOL = 1e-6
ADVICE = (
    "Pass the data that the forest was fitted on, with rows in the same order and y as the formula transforms it. "
    "write.csv rounds computed columns, which can move a value across a split: save such data with saveRDS."
)


def _infer_levels(columns: NamedColumns, X: ArrayLike) -> dict[int, list[str]]:
    """Return the levels of the text columns for which the fit has none. The verification confirms their order."""
    levels = {}
    for feature, dtype in enumerate(X.dtypes if is_table(X) else ()):
        if feature in columns.categories or dtype.kind != "O":
            continue
        column = X.iloc[:, feature]
        if is_categorical(column):
            levels[feature] = column.cat.categories.tolist()
            continue
        labels = column.dropna().unique().tolist()
        if all(isinstance(label, str) for label in labels):
            levels[feature] = sorted(labels, key=lambda label: (label.casefold(), label.swapcase()))  # as R sorts
    return levels


def _find_missing(X: ArrayLike) -> tuple[Array, Array]:
    """Return the rows and columns of NaN."""
    X = as_host_matrix(X)
    if not is_sparse(X):
        return np.divmod(np.flatnonzero(np.isnan(X)), X.shape[1])
    elements = X.tocoo()
    return elements.row[np.isnan(elements.data)], elements.col[np.isnan(elements.data)]


def _find_fitted_rows(forest: RForest, columns: NamedColumns, X: ArrayLike) -> Array | None:
    """Return a mask of the rows that `na.omit` kept, if X also has the others."""
    n_cases = forest.inbag_counts.shape[1]
    if X.shape[0] <= n_cases:
        return None
    incomplete_rows = _find_missing(columns.prepare(X))[0]
    omitted_rows = incomplete_rows if forest.omitted_rows is None else forest.omitted_rows
    is_fitted_row = ~np.isin(np.arange(X.shape[0]), omitted_rows)
    if is_fitted_row.sum() != n_cases:
        return None
    if len(unexpected_rows := incomplete_rows[is_fitted_row[incomplete_rows]]):
        raise InputError(
            f"X must have missing values only in the rows that the fit omitted, got one at index "
            f"{unexpected_rows.min()}. {ADVICE}"
        )
    return is_fitted_row


def _compute_fill_values(columns: NamedColumns, X: Array) -> dict[int, float]:
    """Return what `na.roughfix` imputes in each column."""
    fill_values = {}
    for feature, column in enumerate(X.T):
        observed = column[~np.isnan(column)]
        if len(observed) and feature in columns.categories:
            codes, counts = np.unique(observed, return_counts=True)
            fill_values[feature] = float(codes[counts.argmax()])
        elif len(observed):
            fill_values[feature] = float(np.median(observed))
    return fill_values


def _prepare_complete(columns: NamedColumns, fill_values: Mapping[int, float], X: ArrayLike) -> ArrayLike:
    X = columns.prepare(X)
    rows, features = _find_missing(X)
    if not len(rows):
        return X
    if unfilled := [columns.get_name(feature) for feature in np.unique(features) if feature not in fill_values]:
        raise InputError(
            f"X must have no missing value for a randomForest fit, got some in {format_values(unfilled)}. Impute them "
            "as for the fit."
        )
    X = as_host_matrix(X).copy()
    X[rows, features] = np.array([fill_values.get(feature, np.nan) for feature in range(X.shape[1])])[features]
    return X


def _check_stored_y(forest: RForest, y: Array, class_columns: Array | None, advice: str) -> None:
    assert forest.y is not None
    expected = forest.y if class_columns is None else class_columns[forest.y]
    is_mismatch = abs(y - expected) > Y_RTOL * (abs(expected) + abs(expected - expected.mean()).mean())
    if is_mismatch.any():
        raise InputError(
            f"y differs from the y that the fit stores in {is_mismatch.sum():,} of {len(y):,} cases, the first at "
            f"index {is_mismatch.argmax()}. {advice}"
        )


def _check_stored_predictions(forest: RForest, oob_sums: OOBSums, class_columns: Array | None, advice: str) -> None:
    sums = CPU.asarray(oob_sums.sums)
    sums = sums if class_columns is None else sums.take(class_columns, axis=1)
    if (predicted_classes := forest.oob_class_indices) is not None:
        predicted_votes = sums[np.arange(len(sums)), np.nan_to_num(predicted_classes).astype(np.intp)]
        is_mismatch = (sums > predicted_votes[:, None]) & ~np.isnan(predicted_classes)[:, None]
    elif (expected := forest.oob_predictions) is not None:
        counts = CPU.asarray(oob_sums.counts)[:, None]
        is_mismatch = abs(sums - counts * expected) > counts * RTOL * np.fmax.reduce(abs(expected), axis=None)
    else:
        return
    if is_mismatch.any():
        rows = np.flatnonzero(is_mismatch.any(axis=1))
        raise InputError(
            f"X does not match the fitted trees: the OOB predictions of {len(rows):,} of {len(sums):,} cases differ "
            f"from those that the fit stores, the first at index {rows[0]}. {advice}"
        )


def _check_stored_error(forest: RForest, y: Array, class_columns: Array | None, advice: str) -> None:
    """Compare ranger's mean squared error, error rate or Brier score with the one that y gives its OOB predictions."""
    is_true_class = None if class_columns is None else np.equal.outer(y, class_columns)
    if (predicted_classes := forest.oob_class_indices) is not None and is_true_class is not None:
        losses = np.where(np.isnan(predicted_classes), np.nan, predicted_classes != is_true_class.argmax(axis=1))
    elif (predictions := forest.oob_predictions) is None or forest.task_name == "survival":
        return
    elif is_true_class is None:
        losses = (predictions[:, 0] - y) ** 2
    else:
        losses = (1 - (predictions * is_true_class).sum(axis=1)) ** 2
    if np.isfinite(forest.oob_error) and not np.isclose(np.nanmean(losses), forest.oob_error, ERROR_RTOL, atol=0):
        raise InputError(
            f"y does not match the fit: it gives the stored OOB predictions an error of {np.nanmean(losses):.6g}, but "
            f"prediction.error is {forest.oob_error:.6g}. {advice}"
        )


def _round_up_times(y_true: Array, time_grid: Array) -> Array:
    """ranger counts a case at the first time of its grid that is not earlier, or else as censored at the last."""
    indices = np.searchsorted(time_grid, y_true[:, 0])
    return np.column_stack([time_grid.take(indices, mode="clip"), y_true[:, 1] * (indices < len(time_grid))])


def _accumulate(forest: RForest, advice: str, source: ForestSource, target: Target) -> VerifiedSums:
    classes = source.ensemble.classes
    class_columns = None if classes is None or target.classes is None else encode_labels(classes, target.classes)
    if forest.y is not None:
        _check_stored_y(forest, target.y_true[:, 0], class_columns, advice)
    checks_risks = forest.time_grid is not None and forest.invariants.leaves_nonempty
    if forest.time_grid is not None and checks_risks:
        complete_leaf_risks(source, _round_up_times(target.y_true, forest.time_grid), advice, forest.time_grid)
    verified = accumulate_verified(source, target.y_true, lambda: False, advice)
    oob_sums = verified.oob_sums
    if source.groups is not None:  # R knows no groups
        ungrouped = ForestSource(source.ensemble, source.X, source.prediction_format, source.resources, None)
        oob_sums = accumulate_source(ungrouped).oob_sums
    _check_stored_predictions(forest, oob_sums, class_columns, advice)
    if verified.unverified_reason:
        _check_stored_error(forest, target.y_true[:, 0], class_columns, advice)
    is_verified = checks_risks or (forest.y is not None and forest.oob_predictions is not None)
    return verified._replace(unverified_reason=None) if is_verified else verified


def _accumulate_or_explain(
    forest: RForest, advice: str, check_levels: Callable[[], object], source: ForestSource, target: Target
) -> VerifiedSums:
    try:
        return _accumulate(forest, advice, source, target)
    except InputError:
        check_levels()  # ranger accepts unknown levels, but in the training data they are the cause
        raise


def _collect_findings(forest: RForest, n_omitted: int) -> Iterator[Finding]:
    if n_omitted:
        yield Finding(
            "omitted_rows",
            f"The fit omitted {n_omitted:,} rows with missing values, so the results cover the other "
            f"{forest.inbag_counts.shape[1]:,}, in their order. They may not hold for incomplete cases.",
        )
    if forest.cutoff is not None:
        yield Finding(
            "differs_from_model",
            f"The fit divides the votes by cutoff = {format_values(forest.cutoff)} before it picks a class, and these "
            "results do not. With two classes, pass the second cutoff as threshold.",
        )


@register_adapter("gpuoob.RForest", description="a ranger or randomForest fit from load_model")
def import_r_forest(forest: RForest, X: ArrayLike, inbag: ArrayLike | None) -> ImportedModel:
    check_no_inbag(inbag, forest)
    X = forest.columns.select_columns(X)
    inferred_levels = _infer_levels(forest.columns, X)
    columns = forest.columns._replace(categories={**forest.columns.categories, **inferred_levels})
    is_fitted_row = _find_fitted_rows(forest, columns, X)
    advice = ADVICE
    if inferred_levels:
        advice = (
            f"The fit does not store the levels of {format_values(map(columns.get_name, inferred_levels))}, so their "
            "order was taken from X, or is alphabetical for text. If R's differs, pass a pandas Categorical in R's "
            f"order, the codes from as.integer, or the data frame as an .rds file. {ADVICE}"
        )
    prepare = columns.prepare
    if forest.missing_values != MissingValues.ROUTED:
        is_imputed = forest.missing_values == MissingValues.IMPUTED and not is_sparse(X)
        fill_values = _compute_fill_values(columns, as_host_matrix(columns.prepare(X))) if is_imputed else {}
        prepare = partial(_prepare_complete, columns, fill_values)
    ensemble = Ensemble(
        [BaseLearner(tree) for tree in forest.trees],
        InbagMatrix(forest.inbag_counts.T, is_recorded=True),
        n_columns=forest.trees[0].values.shape[1],
        is_classifier=forest.classes is not None,
        classes=forest.classes,
        n_cases=forest.inbag_counts.shape[1],
        n_features=columns.n_features,
        feature_names=columns.names,
        invariants=forest.invariants,
        encode=forest.encoder.encode,
    )
    check_levels = partial(columns._replace(new_categories=NewCategories.REJECTED).prepare, X)
    return ImportedModel(
        ensemble,
        prepare,
        forest.task_name,
        accumulate=partial(_accumulate_or_explain, forest, advice, check_levels),
        is_fitted_row=is_fitted_row,
        has_text_classes=forest.classes is not None and forest.classes.dtype.kind == "U",
        findings=tuple(_collect_findings(forest, 0 if is_fitted_row is None else int((~is_fitted_row).sum()))),
    )
