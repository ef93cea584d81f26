"""Finds and describes the first invalid element. It runs only after a pass has shown that there is one."""

__lazy_modules__ = ["pandas"]

from collections.abc import Iterator
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..backends import Backend
from ..backends.scalar.elements import MAX_COUNT, RANGE_ATOL, SUM_ATOL
from ..core.block import Block
from ..core.prediction_format import PredictionFormat, PredictionKind
from ..core.types import Array
from ..sources.base import BlockReducer, Source
from ..utils.formatting import format_values
from ..utils.ranges import split_range
from ..validation.arrays import find_first_true

MAX_SCRATCH_BYTES = 1 << 26
SCRATCH_BYTES_PER_VALUE = 32
CODE_BASE_HINT = (
    "If predictions are indices into the classes, pass code_base=1 (--code-base 1), as for ranger, or code_base=0"
)


class Cause(Enum):
    COUNT = auto()
    LABEL = auto()
    NOT_FINITE = auto()
    RANGE = auto()
    SUM = auto()


class InvalidElement(NamedTuple):
    row: int
    tree: int
    cause: Cause


class InvalidElementFinder(BlockReducer[InvalidElement | None]):
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._element: InvalidElement | None = None

    def update(self, block: Block) -> None:
        bytes_per_tree = SCRATCH_BYTES_PER_VALUE * block.n_cases * block.prediction_format.n_columns
        for trees in split_range(block.n_trees, min(block.memory_bytes, MAX_SCRATCH_BYTES) // bytes_per_tree):
            self._element = self._element or self._search(block.select_trees(trees.start, trees.stop))

    def _search(self, block: Block) -> InvalidElement | None:
        for mask, cause in _iter_invalid_masks(self._backend, block.gather_leaf_values()):
            if index := find_first_true(mask):
                return InvalidElement(index[0], block.first_tree + index[1], cause)
        return None

    def finalize(self) -> InvalidElement | None:
        return self._element


def _iter_invalid_masks(backend: Backend, block: Block) -> Iterator[tuple[Array, Cause]]:
    xp = backend.xp
    inbag = block.inbag
    values = block.predictions
    is_oob = block.get_oob_mask()
    kind, n_columns, labels = block.prediction_format
    if not block.is_masked:
        yield ~((inbag >= 0) & (inbag < MAX_COUNT) & (inbag == xp.floor(inbag))), Cause.COUNT
    if kind == PredictionKind.LABELS:
        yield is_oob & ~xp.isin(values[:, :, 0], backend.asarray(np.array(labels, values.dtype))), Cause.LABEL
        return
    yield is_oob & ~xp.isfinite(values).all(axis=2), Cause.NOT_FINITE
    if kind != PredictionKind.NUMBERS:
        values = values.astype(np.float32)
        yield is_oob & ((values < -RANGE_ATOL) | (values > 1 + RANGE_ATOL)).any(axis=2), Cause.RANGE
        if n_columns > 1:  # slightly stricter than the kernels, which may add in another order
            yield is_oob & (abs(values.sum(axis=2) - 1) > SUM_ATOL * 0.999), Cause.SUM


def describe_invalid_element(source: Source) -> str:
    for rows, element in source.reduce(lambda rows: InvalidElementFinder(source.resources.backend)):
        if element:
            row = rows.start + element.row
            count, value = source.get_input_element(row, element.tree) or (None, None)
            location = f"case {row}, tree {element.tree} (counting from 0)"
            if element.cause == Cause.COUNT:
                problem = _describe_invalid_count(count)
                return f"inbag is {count!r} at {location}. Counts of draws cannot be {problem}."
            detail = _describe_expected_prediction(element.cause, value, source.prediction_format)
            return f"The OOB prediction at {location} is {value!r}, {detail}"
    return "The OOB predictions are too large to add up in float64. Rescale them and y."


def _describe_invalid_count(count: object) -> str:
    if isinstance(count, int | float) and count < 0:
        return "negative"
    return "that large" if isinstance(count, int | float) and count >= MAX_COUNT else "fractional or missing"


def _describe_expected_prediction(cause: Cause, value: Any, prediction_format: PredictionFormat) -> str:
    if cause == Cause.NOT_FINITE or (np.ndim(value) == 0 and pd.isna(value)):
        return "but must be finite. Only in-bag elements may be missing or NaN."
    if cause == Cause.SUM:
        return "but class probabilities must sum to 1."
    if cause == Cause.RANGE:
        hint = f" {CODE_BASE_HINT}." if prediction_format.n_columns == 1 else ""
        return f"but probabilities must lie in [0, 1].{hint}"
    if isinstance(value, float) and 0 < value < 1:
        return (
            "which is not a class. A matrix is read as (cases, trees); class probabilities need "
            "(cases, trees, classes). If y has unused categories beside two classes, pass classes."
        )
    return (
        f"which is not a class: expected one of {format_values(prediction_format.labels)}. "
        f"Pass classes if y lacks some. {CODE_BASE_HINT}."
    )
