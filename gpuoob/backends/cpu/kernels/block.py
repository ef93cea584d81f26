"""Addressing of a block's elements. The fast axis is the one along which they are adjacent."""

from typing import NamedTuple

import numpy as np

from ....core.types import Array, Scalar
from ...scalar.columns import get_n_columns
from ...specialize import declare_constant

IS_TREE_MAJOR = declare_constant("IS_TREE_MAJOR")
IS_PLANAR = declare_constant("IS_PLANAR")  # an element is one value, or its columns are `column_stride` apart
IS_LABELS = declare_constant("IS_LABELS")
IS_HARD = declare_constant("IS_HARD")
HAS_CENTERS = declare_constant("HAS_CENTERS")
CHECKS_PROBABILITIES = declare_constant("CHECKS_PROBABILITIES")
IS_CUMULATIVE = declare_constant("IS_CUMULATIVE")  # as in `StagedLoss`
IS_BY_CLASS = declare_constant("IS_BY_CLASS")  # staged losses have a total per true class, not per output
N_OUTPUTS = declare_constant("N_OUTPUTS")  # columns of y, from `get_unrolled_columns`


class FlatBlock(NamedTuple):
    """A block as flat arrays, so that a tile of a larger array needs no copy. Strides count array items."""

    inbag: Array
    inbag_stride: int  # along the slow axis
    values: Array
    value_stride: int
    column_stride: int
    labels: Array
    n_cases: int
    n_trees: int
    n_columns: int


class Target(NamedTuple):
    """What a staged loss compares the sums with."""

    y_true: Array  # flat
    weights: Array
    threshold: float


def locate_values(block: FlatBlock, slow: Scalar, fast: Scalar) -> tuple[Scalar, Scalar]:
    """Return the offset of an element's first column in `block.values`, and the stride to the next column."""
    if IS_PLANAR:
        return slow * block.value_stride + fast, block.column_stride
    else:
        return slow * block.value_stride + fast * get_n_columns(block.n_columns), np.int64(1)
