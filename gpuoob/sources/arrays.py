"""Matrices in memory, on a device or mapped from a file, read in place wherever the kernels can."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from ..backends import get_array_backend
from ..core.block import Block
from ..core.prediction_format import PredictionFormat
from ..core.types import Array
from ..utils.formatting import to_python_scalar
from ..utils.ranges import sample_range, split_range
from ..validation.arrays import as_native_numbers, has_native_dtype
from . import tiles
from .base import LocalSource, Resources

# In a tree-major tile that cannot hold all the cases. With fewer, updating the sums would outweigh reading the tile.
MIN_TREES_PER_TILE = 32


class Matrices(NamedTuple):
    """The user's arrays, and the groups that decide with them which elements are OOB."""

    inbag: Array | None
    predictions: Array  # (n_cases, n_trees, K or 1)
    groups: Array | None = None
    n_groups: int = 0


class ArraySource(LocalSource):
    def __init__(
        self, matrices: Matrices, prediction_format: PredictionFormat, resources: Resources, first_tree: int = 0
    ) -> None:
        predictions = matrices.predictions
        self.matrices = matrices
        self.prediction_format = prediction_format
        self.resources = resources
        self.first_tree = first_tree
        self.n_cases, self.n_trees, n_columns = predictions.shape
        self.dtype = predictions.dtype
        self._is_tree_major = tiles.is_tree_major(predictions)
        self._needs_encoding = tiles.needs_label_encoding(predictions, prediction_format)
        self._is_native = has_native_dtype(predictions) and not self._needs_encoding
        # A float matrix in which NaN marks in-bag elements serves as its own mask.
        is_float_matrix = self._is_native and n_columns == 1 and self.dtype.kind == "f"
        self._is_masked = is_float_matrix and matrices.inbag is None and matrices.groups is None
        inbag_bytes = 1 if matrices.inbag is None else matrices.inbag.itemsize
        prediction_bytes = predictions.itemsize * n_columns
        self._input_bytes_per_element = inbag_bytes + prediction_bytes
        self._copy_bytes_per_element = self._estimate_copy_bytes(inbag_bytes, prediction_bytes)

    def _is_readable_in_place(self, array: Array) -> bool:
        return (
            get_array_backend(array) is self.resources.backend
            and has_native_dtype(array)
            and tiles.has_block_layout(array, self._is_tree_major)
        )

    def _estimate_copy_bytes(self, inbag_bytes: int, prediction_bytes: int) -> int:
        """Return the working memory per element, which is zero if nothing is copied."""
        inbag, predictions, groups, _ = self.matrices
        n_bytes = 0
        if not (self._is_native and self._is_readable_in_place(predictions)):
            n_bytes += 4 * prediction_bytes + 40 * (not self._is_native)
        if not (self._is_masked or (inbag is not None and self._is_readable_in_place(inbag))):
            n_bytes += 4 * inbag_bytes + 2 * predictions.shape[2] * (inbag is None)
        elif groups is not None:
            n_bytes += 4
        return n_bytes

    def _get_max_elements(self, memory_bytes: int) -> int:
        tile_sizes = self.resources.backend.tile_sizes
        if self._copy_bytes_per_element == 0:
            return tile_sizes.view_bytes // self._input_bytes_per_element
        return min(memory_bytes, tile_sizes.copy_bytes) // self._copy_bytes_per_element

    def get_max_rows(self, memory_bytes: int) -> int:
        if self.matrices.groups is not None:
            return self.n_cases  # a group's rows may be anywhere
        min_trees = min(MIN_TREES_PER_TILE, self.n_trees) if self._is_tree_major else self.n_trees
        return self._get_max_elements(memory_bytes) // min_trees

    def get_input_element(self, row: int, tree: int) -> tuple[Any, Any]:
        inbag = self.matrices.inbag
        count = None if inbag is None else to_python_scalar(inbag[row, tree])
        values = self.matrices.predictions[row, tree].tolist()
        return count, values[0] if len(values) == 1 else values

    def _convert_tile(self, rows: slice, trees: slice) -> list[Array]:
        """Return the predictions and, unless they are their own mask, the in-bag counts, in native dtypes."""
        inbag, predictions, groups, n_groups = self.matrices
        if self._needs_encoding:
            values = tiles.encode_label_tile(predictions[rows, trees], self.prediction_format)
        else:
            values = as_native_numbers(predictions[rows, trees], "predictions")
        if self._is_masked:
            return [values]
        inbag_rows = rows if groups is None else slice(None)
        if inbag is None:
            counts = tiles.find_missing_elements(predictions[inbag_rows, trees])
        else:
            counts = inbag[inbag_rows, trees]
        if groups is not None:
            counts = tiles.mask_groups(counts, groups, n_groups)[rows]
        return [values, as_native_numbers(counts, "inbag")]

    def _get_block_format(self) -> PredictionFormat:
        if self._needs_encoding:
            return self.prediction_format._replace(labels=tuple(range(self.prediction_format.n_columns)))
        return self.prediction_format

    def sample_elements(self, max_rows: int, max_trees: int) -> tuple[slice, Block] | None:
        if self.matrices.inbag is None or self.matrices.groups is not None:
            return None
        rows = sample_range(self.n_cases, max_rows)
        tile = self._convert_tile(rows, sample_range(self.n_trees, max_trees))
        values, inbag = map(self.resources.backend.asarray, tile)
        return rows, Block(self._get_block_format(), 0, inbag, values, self._is_tree_major, False, 0)

    def iter_blocks(self, rows: slice, memory_bytes: int) -> Iterator[Block]:
        backend = self.resources.backend
        prediction_format = self._get_block_format()
        n_rows = rows.stop - rows.start if self.matrices.groups is None else self.n_cases
        tree_ranges = split_range(self.n_trees, self._get_max_elements(memory_bytes) // n_rows)
        converted = ((trees, self._convert_tile(rows, trees)) for trees in tree_ranges)
        for trees, arrays in backend.transfer_tiles(converted):
            values = tiles.to_block_layout(arrays[0], self._is_tree_major, backend)
            if self._is_masked:
                inbag = values[:, :, 0]
            else:
                inbag = tiles.to_block_layout(arrays[1], self._is_tree_major, backend)
            first_tree = self.first_tree + trees.start
            yield Block(
                prediction_format, first_tree, inbag, values, self._is_tree_major, self._is_masked, memory_bytes
            )
