"""A selection of cases."""

import numpy as np

from ..backends import CPU
from ..core.types import Array, ArrayLike
from ..errors import InputError
from .arrays import as_case_array


def check_rows(rows: ArrayLike, n_cases: int, *, require_unique: bool = False) -> slice | Array:
    """Return a slice as it is, and an index, indices or a Boolean mask as non-negative host indices."""
    if isinstance(rows, slice):
        try:
            n_selected = len(range(n_cases)[rows])
        except (TypeError, ValueError) as error:
            raise InputError(f"rows must be a slice of integers with a nonzero step, got {rows}.") from error
        if not n_selected:
            raise InputError(f"rows must select at least one of the {n_cases} cases, got {rows}, which selects none.")
        return rows
    indices = CPU.asarray(as_case_array([rows] if np.isscalar(rows) else rows, "rows"))
    if indices.dtype == bool and indices.shape == (n_cases,):
        indices = np.flatnonzero(indices)
    if indices.ndim != 1 or not len(indices) or indices.dtype.kind not in "iu":
        raise InputError(
            f"rows must be a slice, one or more indices, or a mask over all {n_cases} cases, "
            f"got shape {indices.shape} and dtype {indices.dtype}."
        )
    if indices.min() < -n_cases or indices.max() >= n_cases:
        raise InputError(f"rows must index {n_cases} cases, got indices from {indices.min()} to {indices.max()}.")
    indices = indices.astype(np.int64) % n_cases
    if require_unique and (n_repeats := len(indices) - len(np.unique(indices))):
        raise InputError(f"rows must not select a case twice, got {n_repeats} repeated indices.")
    return indices
