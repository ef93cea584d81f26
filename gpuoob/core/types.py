"""Type aliases."""

from typing import Any

import numpy as np

# An array on any backend. CuPy has no type stubs, and its arrays have NumPy's interface.
type Array = np.ndarray[Any, np.dtype[Any]]
# Whatever a user may pass as an array: lists, pandas objects, tensors, Dask arrays.
type ArrayLike = Any
# A number inside a kernel. Its type is decided when the kernel is compiled.
type Scalar = Any
# Shape (n_workers, ...), on the backend. `Backend.fetch_totals` adds up the first axis.
type PartialSums = Array
