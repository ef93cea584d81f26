"""X in the forms that learners take."""

from typing import NamedTuple

import numpy as np

from ..backends import CPU, is_device_array
from ..core.types import Array, ArrayLike
from ..errors import InputError
from ..sources.features import is_sparse
from ..utils.formatting import format_values
from ..validation.arrays import NUMERIC_KINDS, as_array, as_native_numbers, as_numbers, compute_if_dask, is_masked_array


def is_table(X: ArrayLike) -> bool:
    return hasattr(X, "columns")


def get_column_names(X: ArrayLike) -> list[str] | None:
    columns = list(getattr(X, "columns", ()))
    return columns if columns and all(isinstance(name, str) for name in columns) else None


def _check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2 or 0 in shape:
        raise InputError(f"X must have shape (n_cases, n_features) with no empty axis, got {shape}.")


def count_rows(X: ArrayLike) -> int:
    shape = tuple(getattr(X, "shape", ())) or as_array(X, "X").shape
    _check_shape(shape)
    return int(shape[0])


def as_numeric_matrix(X: ArrayLike) -> ArrayLike:
    """Return X as a CSR matrix, or as a numeric array on its own device with NaN for missing values."""
    if not is_sparse(X):
        X = as_array(compute_if_dask(X), "X")
        X = as_native_numbers(X, "X") if is_masked_array(X) else as_numbers(X, "X")
    _check_shape(X.shape)
    return X.tocsr() if is_sparse(X) else X


def as_host_matrix(X: ArrayLike) -> ArrayLike:
    """Return X on the host, with its text columns. A DataFrame is returned unchanged."""
    if is_table(X):
        return X
    if is_sparse(X):
        return (X.get() if is_device_array(X.data) else X).tocsr()
    if is_masked_array(X):
        return as_numeric_matrix(X)
    array = CPU.asarray(as_array(compute_if_dask(X), "X"))
    # NumPy converts the numbers in a list to text if the list also holds text.
    return np.array(X, object) if isinstance(X, list) and array.dtype.kind == "U" else array


def encode_columns(X: ArrayLike) -> ArrayLike:
    """Return a numeric matrix whose elements are equal where those of X are."""
    array = np.asarray(X) if is_table(X) else X
    if array.dtype.kind in NUMERIC_KINDS:
        return array
    return np.column_stack([_encode_column(column) for column in array.T])


def _encode_column(column: Array) -> Array:
    return np.unique(column.astype(np.dtypes.StringDType()), return_inverse=True)[1]


class FeatureSchema(NamedTuple):
    """The columns that a model was fitted on, where it records them."""

    n_features: int | None
    names: list[str] | None

    def check_columns(self, X: ArrayLike) -> None:
        """Raise InputError unless X has these columns, in this order."""
        names = get_column_names(X)
        if names is not None and self.names is not None and names != self.names:
            if sorted(names) == sorted(self.names):
                raise InputError(
                    f"X must have the model's column order, {format_values(self.names)}, got another order: "
                    f"{format_values(names)}. Pass X[model.feature_names_in_]."
                )
            differences = format_values(sorted(set(names) ^ set(self.names)))
            raise InputError(f"X must have the model's columns, but they differ in {differences}.")
        _check_shape(X.shape)
        if self.n_features not in (None, X.shape[1]):
            raise InputError(f"X has {X.shape[1]} features, but the model was fitted on {self.n_features}.")

    def prepare_numeric(self, X: ArrayLike) -> ArrayLike:
        """Return X as trees take it."""
        matrix = X if is_table(X) else as_numeric_matrix(X)
        self.check_columns(matrix)
        return as_numeric_matrix(matrix)

    def prepare_host(self, X: ArrayLike) -> ArrayLike:
        """Return X as a library's own routines take it."""
        X = as_host_matrix(X)
        self.check_columns(X)
        return X

    def prepare_indexable(self, X: ArrayLike) -> ArrayLike:
        """Return X on the host, as a pandas DataFrame or a matrix, whose rows and columns can be selected."""
        X = self.prepare_host(X)
        return np.asarray(X) if is_table(X) and not hasattr(X, "iloc") else X
