"""CUDA's implementations of `scalar.primitives`."""

import cupy
import numpy as np
from cupyx import jit

from ...core.types import Scalar


def get_worker_index(worker_id: int) -> Scalar:
    return np.int64(jit.grid(1))


def get_worker_range(worker_id: int, n_workers: int, n_items: Scalar) -> tuple[Scalar, Scalar, Scalar]:
    """Neighboring threads take neighboring items, so that their loads coalesce."""
    return get_worker_index(worker_id), np.int64(n_items), np.int64(n_workers)


def select_or_zero(condition: Scalar, value: Scalar) -> Scalar:
    return np.float64(value if condition else 0)


def fmax(first: Scalar, second: Scalar) -> Scalar:
    return first if first > second else second


PRIMITIVES = {
    "get_worker_range": get_worker_range,
    "get_worker_index": get_worker_index,
    "select_or_zero": select_or_zero,
    "fmax": fmax,
    "fabs": cupy.absolute,
    "floor": cupy.floor,
    "sqrt": cupy.sqrt,
    "log": cupy.log,
    "exp": cupy.exp,
}
