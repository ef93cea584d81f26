"""From a user's model and X to an ensemble that predicts what the model does, in the columns of y."""

from dataclasses import replace

import numpy as np

from ..core.ensemble import Ensemble
from ..core.target import Target
from ..core.types import Array, ArrayLike
from ..errors import InputError
from ..sources.features import is_sparse, take_rows
from ..utils.formatting import format_values
from ..validation.arrays import NUMERIC_KINDS
from ..validation.labels import encode_labels, infer_label_dtype
from ..validation.target import TargetInput
from .imported import ImportedModel, Model
from .named_columns import parse_label
from .parity import matches_native_model
from .registry import get_adapter


def import_model(model: Model, X: ArrayLike, inbag: ArrayLike | None) -> tuple[ImportedModel, ArrayLike]:
    """Return the imported model, and X as its learners take it."""
    imported = get_adapter(model)(model, X, inbag)
    X_prepared = imported.prepare_features(select_fitted_rows(imported, X))
    if imported.native is None or matches_native_model(imported.ensemble, imported.native, X_prepared):
        return imported, X_prepared
    fallback = imported.native.build_fallback()
    return fallback, fallback.prepare_features(X)


def select_fitted_rows(imported: ImportedModel, values: ArrayLike) -> ArrayLike:
    """Drop the rows that the fit omitted from X or from another per-case input, if it has them."""
    is_fitted_row = imported.is_fitted_row
    if is_fitted_row is None or values is None:
        return values
    if (values.shape[0] if is_sparse(values) else len(values)) != len(is_fitted_row):
        return values
    rows = np.flatnonzero(is_fitted_row)
    return [values[row] for row in rows] if isinstance(values, list | tuple) else take_rows(values, rows)


def convert_classes(imported: ImportedModel, y: TargetInput) -> Array | None:
    """Return the model's classes in the type of y, which may be the numbers or Booleans that they spell."""
    classes = imported.ensemble.classes
    if classes is None or not imported.has_text_classes:
        return classes
    values: ArrayLike = y.array
    dtype = (values.dtype.categories if y.is_categorical else values).dtype
    labels = list(map(parse_label, classes.tolist()))
    if dtype.kind not in NUMERIC_KINDS or any(isinstance(label, str) for label in labels):
        return classes
    converted = np.array(labels).astype(getattr(dtype, "numpy_dtype", dtype))
    return converted if converted.tolist() == labels else np.array(labels)


def align_with_target(ensemble: Ensemble, target: Target, n_rows: int, n_columns: int) -> Ensemble:
    """Check the shape of y against the model, and return the ensemble with its classes in the target's order."""
    if n_rows != target.n_cases:
        raise InputError(f"X has {n_rows} rows, but y has {target.n_cases} cases.")
    if ensemble.n_cases not in (None, n_rows):
        raise InputError(f"X has {n_rows} rows, but the bags have {ensemble.n_cases} cases. Pass the training data.")
    if target.output_classes is not None and ensemble.classes is not None:
        for actual, expected in zip(target.output_classes, ensemble.classes, strict=False):
            if encode_labels(infer_label_dtype(expected), actual).tolist() != list(range(len(actual))):
                raise InputError(
                    f"With several outputs, classes must be the model's, {format_values(expected)}, got "
                    f"{format_values(actual)}."
                )
    if target.classes is None or ensemble.classes is None:
        if ensemble.n_columns not in (0, n_columns):
            column_kind = "classes" if ensemble.is_classifier else "outputs"
            raise InputError(f"The model predicts {ensemble.n_columns} {column_kind}, but y has {n_columns}.")
        return replace(ensemble, n_columns=n_columns)
    columns = encode_labels(infer_label_dtype(np.asarray(ensemble.classes)), target.classes)
    if columns.min() < 0:
        raise InputError(
            f"classes must include the model's classes, {format_values(ensemble.classes)}, got "
            f"{format_values(target.classes)}."
        )
    if np.array_equal(columns, np.arange(n_columns)):
        return ensemble
    learners = [
        learner._replace(class_indices=columns if learner.class_indices is None else columns[learner.class_indices])
        for learner in ensemble.learners
    ]
    return replace(ensemble, learners=learners, n_columns=n_columns)
