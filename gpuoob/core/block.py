"""A tile of in-bag counts and predictions, in a dtype and layout that every backend reads in place."""

from dataclasses import dataclass, replace
from typing import Self

from .prediction_format import PredictionFormat
from .types import Array

# Above this many classes, the labels of a LABELS block are consecutive integers.
MAX_UNROLLED_COLUMNS = 8


@dataclass(slots=True)
class Block:
    """Both arrays have native, aligned, non-Boolean dtypes and non-negative strides.

    Along the fast axis (cases if `is_tree_major`, else trees) their elements are adjacent; the slow axis has any
    stride. The columns of an element are either adjacent too, or in separate planes. An axis of length 1 has any
    stride.
    """

    prediction_format: PredictionFormat
    first_tree: int
    inbag: Array  # (n_cases, n_trees)
    predictions: Array  # (n_cases, n_trees, n_columns or 1)
    is_tree_major: bool
    is_masked: bool  # `inbag` is a view of the predictions, and NaN marks an in-bag element
    memory_bytes: int  # the most scratch memory that an operation on this block may allocate
    # (n_leaves, n_columns). If set, the block is tree-major and `predictions` holds row indices into this table, with
    # 0, a row of zeros, for in-bag elements.
    leaf_values: Array | None = None

    @property
    def n_cases(self) -> int:
        return int(self.inbag.shape[0])

    @property
    def n_trees(self) -> int:
        return int(self.inbag.shape[1])

    def get_oob_mask(self) -> Array:
        return self.inbag == (self.inbag if self.is_masked else 0)

    def select_trees(self, start: int, stop: int) -> Self:
        return replace(
            self,
            first_tree=self.first_tree + start,
            inbag=self.inbag[:, start:stop],
            predictions=self.predictions[:, start:stop],
        )

    def gather_leaf_values(self) -> Self:
        """Return a block whose `predictions` are values, not indices into `leaf_values`."""
        if self.leaf_values is None:
            return self
        predictions = self.leaf_values.take(self.predictions[:, :, 0].T, axis=0).swapaxes(0, 1)
        return replace(self, predictions=predictions, leaf_values=None)
