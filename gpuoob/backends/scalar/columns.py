"""The number of columns of the OOB sums, as a compile-time constant where it is small."""

import numpy as np

from ...core.block import MAX_UNROLLED_COLUMNS
from ...core.types import Scalar
from ..specialize import declare_constant

N_COLUMNS = declare_constant("N_COLUMNS")  # from `get_unrolled_columns`


def get_unrolled_columns(n_columns: int) -> int:
    """Return the value of N_COLUMNS: `n_columns` if loops over columns are unrolled, else 0."""
    return n_columns if n_columns <= MAX_UNROLLED_COLUMNS else 0


def get_n_columns(n_columns: Scalar) -> Scalar:
    """Numba optimizes each function before it inlines it, so each one that loops over columns calls this."""
    if N_COLUMNS > 0:
        return np.int64(N_COLUMNS)
    else:
        return np.int64(n_columns)
