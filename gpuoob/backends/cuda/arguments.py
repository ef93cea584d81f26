"""Arrays and blocks in the form that the CUDA kernels take."""

from functools import lru_cache
from typing import Any, NamedTuple

import cupy
import numpy as np

from ...core.block import Block
from ...core.prediction_format import PredictionKind
from ...core.types import Array
from .kernels.structures import Layout

MAX_ALIGNMENT = 16


class BlockDescription(NamedTuple):
    """Everything about a block that its launch plan depends on."""

    layout: Layout
    kind: PredictionKind
    labels: tuple[Any, ...]
    inbag_dtype: np.dtype[Any]
    value_dtype: np.dtype[Any]
    n_values: int  # per element, in `predictions` or in a row of `leaf_values`
    is_tree_major: bool
    is_masked: bool
    has_leaf_values: bool

    @property
    def is_planar(self) -> bool:
        return self.n_values > 1 and self.layout.column_stride != 1

    @property
    def element_constants(self) -> dict[str, Any]:
        return {
            "IS_MASKED": self.is_masked,
            "IS_SELF_MASKED": self.is_masked,
            "HAS_FLOAT_COUNTS": self.inbag_dtype.kind == "f",
            "IS_LABELS": self.kind is PredictionKind.LABELS,
            "IS_HARD": self.kind is PredictionKind.HARD,
            "IS_PLANAR": self.is_planar,
            "HAS_LEAF_VALUES": self.has_leaf_values,
        }


def flatten_input(array: Any) -> Array:
    """Return the memory that `array` spans as one axis. Its strides must not be negative."""
    if array.flags.c_contiguous:
        return array.ravel()
    span_bytes = sum((length - 1) * stride for length, stride in zip(array.shape, array.strides, strict=True))
    return cupy.ndarray((span_bytes // array.itemsize + 1,), array.dtype, array.data)


def flatten_optional(array: Array | None, unused: Array) -> Array:
    """Return `array` as flat float64, or if it is None the array `unused`, which the kernel does not read."""
    return unused if array is None else array.astype(np.float64, copy=False).ravel()


def get_element_strides(array: Array) -> list[int]:
    itemsize = array.itemsize
    return [stride // itemsize if length > 1 else 0 for length, stride in zip(array.shape, array.strides, strict=True)]


def flatten_block(block: Block) -> tuple[Array, Array, BlockDescription]:
    """Return the flat in-bag counts, the flat predictions and the description of both."""
    kind, n_columns, labels = block.prediction_format
    values: Any = flatten_input(block.predictions)
    value_strides = get_element_strides(block.predictions)
    inbag: Any = values if block.is_masked else flatten_input(block.inbag)
    inbag_strides = value_strides[:2] if block.is_masked else get_element_strides(block.inbag)
    n_cases, n_trees, n_values = block.predictions.shape
    if block.leaf_values is not None:
        n_values = block.leaf_values.shape[1]
        value_strides[2] = 1
    phases = (inbag.data.ptr % MAX_ALIGNMENT, values.data.ptr % MAX_ALIGNMENT)
    description = BlockDescription(
        Layout._make((n_cases, n_trees, n_columns, *inbag_strides, *value_strides, *phases)),
        kind,
        labels,
        inbag.dtype,
        values.dtype,
        n_values,
        block.is_tree_major,
        block.is_masked,
        block.leaf_values is not None,
    )
    return inbag, values, description


def get_label_array(block: Block, unused: Array) -> Array:
    if block.prediction_format.kind is not PredictionKind.LABELS:
        return unused
    values = block.predictions if block.leaf_values is None else block.leaf_values
    return _upload_labels(block.prediction_format.labels, values.dtype, cupy.cuda.runtime.getDevice())


@lru_cache(maxsize=16)
def _upload_labels(labels: tuple[Any, ...], dtype: np.dtype[Any], device_id: int) -> Array:
    return cupy.asarray(np.array(labels, dtype), blocking=True)  # later calls may use another stream
