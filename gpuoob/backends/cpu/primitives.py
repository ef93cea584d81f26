"""The CPU's implementations of `scalar.primitives`."""

import numpy as np

from ...core.types import Scalar
from .intrinsics import fmax, select_or_zero


def get_worker_range(worker_id: int, n_workers: int, n_items: Scalar) -> tuple[Scalar, Scalar, Scalar]:
    return n_items * worker_id // n_workers, n_items * (worker_id + 1) // n_workers, np.int64(1)


def get_worker_index(worker_id: int) -> Scalar:
    return worker_id


PRIMITIVES = {
    "get_worker_range": get_worker_range,
    "get_worker_index": get_worker_index,
    "select_or_zero": select_or_zero,
    "fmax": fmax,
    "fabs": np.fabs,
    "floor": np.floor,
    "sqrt": np.sqrt,
    "log": np.log,
    "exp": np.exp,
}
