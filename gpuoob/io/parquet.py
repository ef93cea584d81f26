"""Parquet files, read by Polars."""

__lazy_modules__ = ["pyarrow.parquet"]

import json
import os
from collections.abc import Collection
from itertools import batched
from typing import Any

import numpy as np
import polars as pl
import pyarrow.parquet as pq

from ..errors import InputError
from .access import PathLike, check_size
from .dialect import Confidence
from .parsed import ParsedArray, RowIds, encode_labels
from .series import convert_frame, get_id_values, is_numeric_dtype

MAX_UNBATCHED_CELLS = 1 << 24
BATCH_CELLS = 1 << 22


class ParquetFile:
    """A Parquet table. A pandas index is `saved_index`, and not one of the columns."""

    header = Confidence.YES
    has_decimal_comma = None
    quoted_columns: Collection[int] = ()

    def __init__(self, path: PathLike) -> None:
        self.source = str(path)
        index_columns = _read_index_columns(path)
        self._scan = pl.scan_parquet(os.path.abspath(path), glob=False, hive_partitioning=False)
        self._schema = self._scan.collect_schema()
        self._n_rows = self._scan.select(pl.len()).collect().item()
        check_size(path, max(os.path.getsize(path), 8 * self._n_rows * len(self._schema)))
        if any(isinstance(dtype, pl.String | pl.Binary) for dtype in self._schema.values()):  # cells of any size
            metadata = pq.read_metadata(path)
            check_size(path, sum(metadata.row_group(index).total_byte_size for index in range(metadata.num_row_groups)))
        self.first_row = [name for name in self._schema if name not in index_columns]
        if not self._n_rows or not self.first_row:
            raise InputError(f"{path} has no data rows.")
        self.saved_index = None
        self._index_names = [name for name in index_columns if isinstance(name, str)]
        if index_columns and isinstance(index := index_columns[0], dict):
            values = index["start"] + index["step"] * np.arange(self._n_rows)
            self.saved_index = RowIds(str(index["name"] or ""), values)
        elif index_columns:
            levels = self._scan.select(pl.concat_str(index_columns, separator="/")).collect()
            self.saved_index = RowIds(str(index_columns[0]), get_id_values(levels.to_series()))

    def read_index_levels(self) -> list[pl.Series]:
        """Return the stored levels of the index, with their cells unchanged. A range index has none."""
        return self._scan.select(self._index_names).collect().get_columns()

    def get_sample(self, index: int) -> pl.Series:
        """Return the first cells of a column."""
        return self._select_columns([self.first_row[index]]).head(64).collect().to_series()

    def read_levels(self, index: int) -> list[str] | None:
        """Return the declared categories of a column, in order. Polars does not preserve them."""
        name = self.first_row[index]
        dtype = self._schema[name]
        if dtype != pl.Categorical:
            return dtype.categories.to_list() if isinstance(dtype, pl.Enum) else None
        with pq.ParquetFile(self.source) as file:
            return [level for chunk in file.read([name]).column(0).chunks for level in chunk.dictionary.to_pylist()]

    def read_frame(self) -> pl.DataFrame:
        """Read all columns."""
        return self._select_columns(self.first_row).collect()

    def read_matrix(self, indices: list[int]) -> tuple[ParsedArray, dict[int, pl.Series]]:
        """Read the columns `indices` into one column-major array, and return the other columns separately."""
        other_indices = sorted(set(range(len(self.first_row))).difference(indices))
        others = self._select_columns([self.first_row[index] for index in other_indices]).collect()
        columns = dict(zip(other_indices, others, strict=True))
        names = [self.first_row[index] for index in indices]
        if self._n_rows * len(names) <= MAX_UNBATCHED_CELLS:
            return convert_frame(self.source, self._select_columns(names).collect()), columns
        # Batches of columns keep Polars' copy small.
        is_numeric = all(is_numeric_dtype(self._schema[name]) for name in names)
        matrix = np.empty((self._n_rows, 0), bool)
        label_indices: dict[str | None, int] = {}
        start = 0
        for batch in batched(names, max(1, BATCH_CELLS // self._n_rows), strict=False):
            frame = self._select_columns(list(batch)).collect()
            block = convert_frame(self.source, frame if is_numeric else frame.cast(pl.String))
            array = block.array if block.labels is None else encode_labels(block.labels, label_indices)[block.array]
            if not start or not np.can_cast(array.dtype, matrix.dtype):
                previous = matrix[:, :start]
                matrix = np.empty((self._n_rows, len(names)), np.result_type(matrix, array), order="F")
                matrix[:, :start] = previous
                del previous
            matrix[:, start : start + len(batch)] = array
            start += len(batch)
        return ParsedArray(self.source, matrix, list(label_indices) or None), columns

    def _select_columns(self, names: list[str]) -> pl.LazyFrame:
        if not names:
            return pl.LazyFrame()
        return self._scan if names == self._schema.names() else self._scan.select(pl.selectors.by_name(names))


def _read_index_columns(path: PathLike) -> list[Any]:
    # Parsing the footer of a wide file takes a third of the read, so it is first searched for pandas' metadata.
    with open(path, "rb") as file:
        file.seek(-8, os.SEEK_END)
        footer_bytes = int.from_bytes(file.read(4), "little")
        file.seek(-8 - footer_bytes, os.SEEK_END)
        if b"index_columns" not in file.read():
            return []
    with open(path, "rb") as file:
        return json.loads(pl.read_parquet_metadata(file).get("pandas", "{}")).get("index_columns", [])
