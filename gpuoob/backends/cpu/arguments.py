"""Arrays and blocks in the form that the CPU's kernels take."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from ...core.block import Block
from ...core.prediction_format import PredictionKind
from ...core.sums import OOBSums
from ...core.types import Array
from ..scalar.columns import get_unrolled_columns
from .intrinsics import CACHE_LINE_BYTES
from .kernels.block import FlatBlock

VECTOR_BYTES = 32
UNSIGNED_DTYPES = {1: np.uint8, 2: np.uint16, 4: np.uint32, 8: np.uint64}
DRAW_DTYPES = {1: np.uint16, 2: np.int32, 4: np.int64, 8: np.int64}  # by the item size of integer counts
# The argument for an array that a kernel's constants rule out. Like every input it is read-only, which saves compiling.
UNUSED = np.frombuffer(b"")


def flatten_input(array: Array) -> Array:
    """Return the memory that `array` spans as one read-only axis. Its strides must not be negative."""
    if array.flags.c_contiguous:
        view = array.ravel()
    else:
        span_bytes = sum((length - 1) * stride for length, stride in zip(array.shape, array.strides, strict=True))
        view = np.lib.stride_tricks.as_strided(array, (span_bytes // array.itemsize + 1,), (array.itemsize,))
    view.setflags(write=False)  # so that read-only and writable inputs share one compiled kernel
    return view


def flatten_optional(array: Array | None) -> Array:
    return UNUSED if array is None else flatten_input(np.ascontiguousarray(array, np.float64))


def make_aligned(shape: tuple[int, ...], dtype: Any) -> Array:
    """Return zeros that start at a cache line, so that no vector store spans two lines."""
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(n_bytes + CACHE_LINE_BYTES, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % CACHE_LINE_BYTES)


def count_sums(block: Block, has_centers: bool) -> int:
    return block.prediction_format.n_columns * (1 + has_centers)


def make_oob_sums(block: Block, has_centers: bool = False) -> OOBSums:
    n_cases = len(block.inbag)
    return OOBSums(np.zeros((n_cases, count_sums(block, has_centers))), np.zeros(n_cases, np.int32))


@lru_cache(maxsize=16)
def _make_label_array(labels: tuple[Any, ...], dtype: np.dtype[Any]) -> Array:
    return np.array(labels, dtype)


def flatten_block(block: Block) -> tuple[FlatBlock, dict[str, Any]]:
    """Return a block as a kernel argument, and the shared constants that describe it."""
    inbag = block.inbag
    values = block.predictions
    kind, n_columns, labels = block.prediction_format
    n_cases, n_trees = inbag.shape
    slow_axis = int(block.is_tree_major)
    itemsize = values.itemsize
    flat_block = FlatBlock(
        flatten_input(inbag),
        inbag.strides[slow_axis] // inbag.itemsize,
        flatten_input(values),
        values.strides[slow_axis] // itemsize,
        values.strides[2] // itemsize,
        _make_label_array(labels, values.dtype) if kind is PredictionKind.LABELS else UNUSED,
        n_cases,
        n_trees,
        n_columns,
    )
    constants = {
        "IS_TREE_MAJOR": block.is_tree_major,
        "IS_PLANAR": values.shape[2] == 1 or values.strides[2] != itemsize,
        "IS_MASKED": block.is_masked,
        "HAS_FLOAT_COUNTS": inbag.dtype.kind == "f",
        "IS_LABELS": kind is PredictionKind.LABELS,
        "IS_HARD": kind is PredictionKind.HARD,
        "N_COLUMNS": get_unrolled_columns(n_columns),
        "N_VALUES": get_unrolled_columns(values.shape[2]),
    }
    return flat_block, constants


def get_lane_constants(block: Block, n_adjacent: int, has_centers: bool = False) -> dict[str, Any]:
    """Return the constants of `kernels.lanes`, given that each worker has `n_adjacent` elements of the fast axis."""
    count_dtype = block.inbag.dtype
    itemsize = block.predictions.itemsize
    is_votes = block.prediction_format.is_votes
    if is_votes and itemsize == count_dtype.itemsize == 1 and n_adjacent >= VECTOR_BYTES:
        n_lanes = VECTOR_BYTES
    elif (itemsize == 8 or has_centers) and block.prediction_format.n_columns > 1:
        n_lanes = VECTOR_BYTES // 8  # more would spill registers
    else:
        n_lanes = VECTOR_BYTES // 4
    return {
        "N_LANES": n_lanes if n_lanes <= n_adjacent else min(n_adjacent, 2),
        "N_SUMS": count_sums(block, has_centers),
        # Counters are as wide as the predictions, so that one bit mask serves both.
        "SUM_DTYPE": UNSIGNED_DTYPES[itemsize] if is_votes else np.float64,
        "COUNTER_DTYPE": UNSIGNED_DTYPES[itemsize],
        "DRAW_DTYPE": np.float64 if count_dtype.kind == "f" else DRAW_DTYPES[count_dtype.itemsize],
    }
