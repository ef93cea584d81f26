"""R data frames as tables."""

from collections.abc import Collection, Sequence

import numpy as np
import polars as pl

from ..errors import InputError
from .access import PathLike
from .dialect import Confidence
from .parsed import RowIds
from .r_objects import read_r_object


class RFrameFile:
    """The data frame in an R file. In a workspace, it is the one that has the first of `column_names`."""

    header = Confidence.YES
    has_decimal_comma = None
    quoted_columns: Collection[int] = ()

    def __init__(self, path: PathLike, column_names: Sequence[str]) -> None:
        root = read_r_object(path).find_list(column_names[0])
        is_frame = not root.classes or "data.frame" in root.classes
        self._columns = [entry.to_array().squeeze_column() for entry in root.entries.values()] if is_frame else []
        if len({column.array.shape for column in self._columns}) != 1 or self._columns[0].array.ndim != 1:
            raise InputError(f"{path} must be a data frame with a column {column_names[0]!r}, got {root.description}.")
        self.first_row = list(root.entries)
        self.saved_index = None
        if "row.names" in root.attributes:  # R stores default row names as c(NA, -n)
            row_names = root.attributes["row.names"].to_array().to_values()
            if len(row_names) == len(self._columns[0].array) and row_names.dtype.kind != "f":
                self.saved_index = RowIds("", row_names)

    def read_levels(self, index: int) -> list[str] | None:
        """Return the levels of a factor, in order."""
        column = self._columns[index]
        return [label for label in column.labels or () if label is not None] if column.is_factor else None

    def read_frame(self) -> pl.DataFrame:
        """Return all columns. Factors become text."""
        return pl.DataFrame(
            {
                name: pl.Series(np.asarray(column.array), nan_to_null=True)
                if column.labels is None
                else pl.Series(column.labels, dtype=pl.String).gather(column.array)
                for name, column in zip(self.first_row, self._columns, strict=True)
            }
        )
