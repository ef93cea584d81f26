"""Data tables: the features, targets and row IDs for a model."""

__lazy_modules__ = ["pandas"]

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from ..errors import InputError
from ..utils.formatting import format_values
from .access import PathLike
from .parquet import ParquetFile
from .parsed import ParsedArray, RowIds
from .r_frame import RFrameFile
from .schema import ModelSchema
from .series import convert_frame, encode_text, is_numeric_dtype, parse_numbers, strip_text
from .table import RawTable
from .tokens import (
    BOOLEANS,
    ID_NAME,
    MISSING_TOKENS,
    REMARKS_NAME,
    UNNAMED,
    fold_label,
    is_formula_error,
    is_number,
    is_text,
    normalize_label,
)

MIN_WORD_FRACTION = 0.1  # of the distinct cells, for a column with decimals to hold categories


class DataTable:
    """A table with a header, from a text, Excel, Parquet or R file.

    Parameters
    ----------
    path : path, or "-" for stdin
    column_names : sequence of str
        One or more names that are expected in the header. They locate it below any title.
    """

    def __init__(self, path: PathLike, column_names: Sequence[str]) -> None:
        self.raw_table = RawTable(path, column_names=column_names)

    def describe_column(self, index: int) -> str:
        """Return the name of a column and of its file, for messages."""
        return f"column {self.raw_table.get_name(index)!r} of {self.raw_table.source}"

    def get_row_ids(self) -> RowIds | None:
        """Return the ID column or the saved index, if there is one."""
        table = self.raw_table
        return table.get_row_ids(index for index in table.indices if table.has_name(index, ID_NAME))

    def get_id_columns(self, names: Sequence[str] = ()) -> dict[str, np.ndarray]:
        """Return the columns `names`, by default every ID column and the saved index, with their cells unchanged."""
        table = self.raw_table
        indices = map(table.find_column, names) if names else (i for i in table.indices if table.has_name(i, ID_NAME))
        columns = {table.first_row[index]: table.get_column(index) for index in indices}
        if not names and (saved_index := table.get_row_ids(())):
            levels = table.file.read_index_levels() if isinstance(table.file, ParquetFile) else []
            saved_columns = {level.name: level.gather(table.rows) for level in levels}
            columns = (saved_columns or {saved_index.name: pl.Series(saved_index.values)}) | columns
        return {name or "index": np.array(column.to_list(), object) for name, column in columns.items()}

    def get_column(self, name: str, role: str, classes: Sequence[Any] = ()) -> ParsedArray:
        """Return a column of shape (n_rows,) for `role`, such as "y" or "groups", spelled like a model's `classes`."""
        index = self.raw_table.find_column(name)
        source = self.describe_column(index)
        if any(isinstance(label, str) for label in classes):
            return replace(_match_labels(source, self.raw_table.get_column(index), classes), is_factor=True)
        column = replace(self.raw_table.convert_columns([index], role), source=source)
        column.check_formula_errors()
        return column

    def find_features(self, schema: ModelSchema, targets: Sequence[str] = (), extras: Sequence[str] = ()) -> list[int]:
        """Return the indices of the columns that are the model's features, in its order.

        Without feature names in `schema`, the features are the columns other than `targets`. Their number in
        `schema` decides whether IDs and the `extras`, such as groups or weights, are features too.
        """
        table = self.raw_table
        target_indices = set(map(table.find_column, targets))
        if schema.feature_names is None:
            return self._select_features(target_indices, set(map(table.find_column, extras)), schema.n_features)
        spellings = {schema.normalize_name(name): name for name in table.first_row}
        spellings |= {name: name for name in table.first_row}
        indices = [table.find_column(spellings.get(name, name)) for name in schema.feature_names]
        for index in target_indices.intersection(indices):
            raise InputError(f"--target must not be one of the model's features, got {table.get_name(index)!r}.")
        return indices

    def get_features(self, schema: ModelSchema, indices: Sequence[int]) -> "np.ndarray | pd.DataFrame":
        """Return X, of shape (n_rows, len(indices)), with each column parsed as `schema` expects.

        X is an array if the model has no feature names, or needs neither names nor categories.
        """
        table = self.raw_table
        columns = {}
        for feature, index in enumerate(indices):
            column = self.parse_feature(index, schema.categories.get(feature, ()))
            needs_levels = schema.needs_level_order and feature not in schema.categories
            if needs_levels and isinstance(table.file, ParquetFile | RFrameFile):
                levels = table.file.read_levels(index)
                column = column.cast(pl.Enum(list(dict.fromkeys(levels)))) if levels else column
            columns[str(feature)] = column
        frame = pl.DataFrame(columns)
        needs_names = schema.feature_names is not None and schema.needs_column_names
        if not needs_names and not schema.categories and all(map(is_numeric_dtype, frame.dtypes)):
            return convert_frame(table.source, frame).array  # without the time to import pandas
        X = frame.to_pandas()
        return X.to_numpy() if schema.feature_names is None else X.set_axis(schema.feature_names, axis="columns")

    def _select_features(self, targets: set[int], extras: set[int], n_features: int | None) -> list[int]:
        table = self.raw_table
        named = [index for index in table.indices if index not in targets and not table.has_name(index, UNNAMED)]
        without_remarks = [index for index in named if not table.has_name(index, REMARKS_NAME)]
        for indices in (named, without_remarks):
            without_extras = [index for index in indices if index not in extras]
            without_ids = [index for index in without_extras if not table.has_name(index, ID_NAME)]
            for candidates in (without_extras, without_ids, indices):
                if n_features in (None, len(candidates)):
                    return candidates
        raise InputError(
            f"The model has {n_features} features, but {table.source} has {len(named)} columns besides the target: "
            f"{format_values((table.first_row[index] for index in named), 20)}. Keep its training columns, in order."
        )

    def parse_feature(self, index: int, categories: Sequence[Any] = ()) -> pl.Series:
        """Return a column as numbers, Booleans or text, spelled like a model's `categories`."""
        table = self.raw_table
        column = table.get_column(index)
        if any(isinstance(category, str) for category in categories):
            labels = _match_labels(self.describe_column(index), column, categories)
            return pl.Series(labels.labels, dtype=pl.String).gather(labels.array)
        if table.file.has_decimal_comma is None:  # the format has types
            if column.dtype == pl.String:
                encode_text(self.describe_column(index), column).check_formula_errors()
            return column
        if (numbers := parse_numbers(table.source, column, table.file.has_decimal_comma)) is not None:
            return numbers
        text = strip_text(column, MISSING_TOKENS)
        cells = text.drop_nulls().unique().to_list()
        if all(cell.lower() in BOOLEANS for cell in cells):
            return text.str.to_lowercase() == "true"
        # Decimals mixed with cells such as (1.5) or #DIV/0!, or with rare words, are invalid numbers, not categories.
        has_decimals = any(is_number(cell) and not cell.lstrip("+-").isdigit() for cell in cells)
        if has_decimals and sum(map(_is_word, cells)) < MIN_WORD_FRACTION * len(cells):
            encode_text(self.describe_column(index), text).to_numbers()
        if any(map(is_formula_error, cells)):
            encode_text(self.describe_column(index), text).check_formula_errors()
        return column.set(text.is_null(), None)


def _is_word(cell: str) -> bool:
    return is_text(cell) and re.match(r"(?!#).*[^\W\d]", cell) is not None


def _match_labels(source: str, column: pl.Series, known_labels: Sequence[Any]) -> ParsedArray:
    """Map each cell to the known label that it spells. A missing-value token is missing only if it is no label."""
    labels = [label for label in known_labels if isinstance(label, str)]
    key_counts = Counter(normalize_label(fold_label(label)) for label in labels)
    spellings: dict[str, str | None] = dict.fromkeys(MISSING_TOKENS)
    if len(labels) < len(known_labels):  # the model has seen missing values, and pandas reads "None" as one
        spellings["None"] = None
    variants = {key: label for label in labels if key_counts[key := normalize_label(fold_label(label))] == 1}
    spellings |= {label.strip(): label for label in labels} | {label: label for label in labels}
    text = column.cast(pl.String).fill_null("")
    cells = text.unique()
    codes = text.replace_strict(cells, np.arange(len(cells))).to_numpy()
    matches = [
        spellings.get(cell, spellings.get(cell.strip(), variants.get(normalize_label(fold_label(cell)), cell)))
        for cell in cells
    ]
    parsed = ParsedArray(source, codes, matches)
    parsed.check_formula_errors(labels)
    return parsed
