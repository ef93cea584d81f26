"""The feature matrix X: dense in any layout, a DataFrame, or sparse."""

import numpy as np

from ..backends import Backend, is_device_array
from ..backends.forest_types import Features
from ..core.types import Array, ArrayLike
from ..errors import InputError
from ..validation.arrays import as_numbers


def is_sparse(X: ArrayLike) -> bool:
    return hasattr(X, "tocsr")


def take_rows(X: ArrayLike, rows: slice | Array) -> ArrayLike:
    return X.iloc[rows] if hasattr(X, "iloc") else X[rows]


def load_features(X: ArrayLike, backend: Backend, memory_bytes: int) -> Features:
    """`X` is a 2-D array or a sparse matrix. The CPU reads it in place if a float32 copy exceeds `memory_bytes`."""
    csr_arrays = None
    if is_sparse(X):
        X = (X.get() if is_device_array(X.data) else X).tocsr()
        if not X.has_canonical_format:
            X = X.copy()
            X.sum_duplicates()
        values = np.concatenate([X.data[: X.nnz], [0]], dtype=np.float32, casting="unsafe")[None]
        csr_arrays = X.indices, X.indptr
    else:
        values = as_numbers(X, "X")
    try:
        return backend.load_features(values, csr_arrays, memory_bytes)._replace(shape=X.shape)
    except Exception as error:
        if not backend.is_out_of_memory(error):
            raise
        raise InputError(
            f"X, of shape {X.shape}, does not fit in the memory of backend={backend.name!r}. With backend='numpy' and "
            "a memory_limit, dense X is read in place."
        ) from error
