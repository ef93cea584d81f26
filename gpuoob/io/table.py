"""One table: which of its rows and columns are data, and which column identifies the rows."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from ..errors import InputError
from ..utils.formatting import format_values
from .access import PathLike, get_format, translate_errors
from .delimited import CsvFile
from .dialect import Confidence
from .parquet import ParquetFile
from .parsed import ParsedArray, RowIds, encode_labels, is_consecutive
from .r_frame import RFrameFile
from .series import convert_frame, convert_ids, encode_text, get_id_values, is_blank, is_identifier, parse_numbers
from .tokens import ID_NAME, MISSING_LABELS, REMARKS_NAME, ROW_NUMBER_NAME, UNNAMED, find_name

# A tree has fewer leaves than cases, so with this many rows a column of unique integers is not a tree.
MIN_ROWS_FOR_UNIQUE_IDS = 12
LABEL_ROLES = ("groups", "by")  # their values name sets of cases, like IDs


class RawTable:
    """A table whose first row and first column may each be names or data.

    With `is_matrix`, the columns that appear to be data are read into `matrix`, and the rest into `columns`.
    Otherwise all are in `columns`. `rows` are the indices of the selected rows in both.
    """

    def __init__(self, path: PathLike, is_matrix: bool = False, column_names: Sequence[str] = ()) -> None:
        self.source = str(path)
        self.matrix: ParsedArray | None = None
        with translate_errors(path, get_format(path)):
            self.file = _open_table(path, column_names)
            self.first_row = self.file.first_row
            self.header = self.file.header
            if is_matrix:
                self._matrix_indices = self._guess_matrix_columns()
                self.matrix, self.columns = self._matrix_file.read_matrix(self._matrix_indices)
            else:
                self.columns = dict(enumerate(self.file.read_frame()))
        self.n_read_rows = len(self.columns[0] if self.matrix is None else self.matrix.array)
        self.rows = np.flatnonzero(~self._find_blank_rows())
        self.n_header_rows = int(self.header is Confidence.YES)  # already skipped by the reader
        self.names = self.first_row if self.n_header_rows else None
        # Spreadsheets save empty columns next to a table.
        empty = {
            index for index, column in self.columns.items() if not self.first_row[index] and is_blank(column).all()
        }
        self.indices = [index for index in range(len(self.first_row)) if index not in empty] or [0]
        if self.header is Confidence.UNKNOWN:
            self.header = self._guess_header_of_labels()

    @property
    def _matrix_file(self) -> CsvFile | ParquetFile:
        assert not isinstance(self.file, RFrameFile)  # R matrices are read as arrays
        return self.file

    def set_row_count(self, n_cases: int) -> None:
        """Treat the first row as the header if there is one row more than `n_cases`."""
        if len(self.rows) > n_cases:
            self.rows = self.rows[1:]
            self.names = self.first_row

    def get_column(self, index: int) -> pl.Series:
        """Return the selected rows of a column that is not part of the matrix."""
        column = self.columns[index]
        return column if len(self.rows) == len(column) else column.gather(self.rows)

    def get_name(self, index: int) -> str:
        """Return a column's name or, without a header, its number from 1."""
        return self.names[index] if self.names else str(index + 1)

    def has_name(self, index: int, pattern: re.Pattern[str]) -> bool:
        """Return whether there is a header, and the column's name matches `pattern`."""
        return self.names is not None and pattern.fullmatch(self.names[index]) is not None

    def get_row_ids(self, indices: Iterable[int]) -> RowIds | None:
        """Return the most informative of the saved index and the ID columns `indices`."""
        candidates = (
            [self.file.saved_index._replace(values=self.file.saved_index.values[self.rows])]
            if self.file.saved_index
            else []
        )
        for index in indices:
            candidates.append(RowIds(self.names[index] if self.names else "", get_id_values(self.get_column(index))))
        if len(candidates) > 1:
            candidates.sort(key=lambda ids: (len(np.unique(ids.values)), not ROW_NUMBER_NAME.fullmatch(ids.name)))
        return candidates[-1] if candidates else None

    def get_matrix_columns(self) -> tuple[list[int], Confidence]:
        """Return the columns not named as IDs or remarks, and the evidence that the first contains row names."""
        excluded = {
            index for index in self.columns if self.has_name(index, ID_NAME) or self.has_name(index, REMARKS_NAME)
        }
        indices = [index for index in self.indices if index not in excluded] or self.indices[-1:]
        if len(indices) == 1 or indices[0] not in self.columns or not is_identifier(self.get_column(indices[0])):
            return indices, Confidence.NO
        values = get_id_values(self.get_column(indices[0]))
        if self.names is None and values.dtype.kind != "U" and (np.diff(values) < 0).any():
            # Unsorted integers may be predictions, and 1250,5 may be one number with a decimal comma.
            is_plausible = len(indices) > 2 and len(values) >= MIN_ROWS_FOR_UNIQUE_IDS
            return indices, Confidence.LIKELY if is_plausible else Confidence.NO
        is_text_next_to_numbers = values.dtype.kind == "U" and self.matrix is not None and self.matrix.labels is None
        if is_text_next_to_numbers or len(values) >= MIN_ROWS_FOR_UNIQUE_IDS:
            return indices, Confidence.YES
        return indices, Confidence.UNKNOWN if is_consecutive(values) else Confidence.UNLIKELY

    def to_matrix(self, indices: list[int]) -> ParsedArray:
        """Return the columns `indices`, with shape (n_cases, len(indices))."""
        matrix = self.matrix
        if matrix is None or indices != self._matrix_indices:
            with translate_errors(self.source, get_format(self.source)):
                matrix = self._matrix_file.read_matrix(indices)[0]
        is_slice = len(self.rows) and self.rows[-1] - self.rows[0] + 1 == len(self.rows)
        array = matrix.array[self.rows[0] : self.rows[-1] + 1] if is_slice else matrix.array.T.take(self.rows, 1).T
        others = set(self.indices).intersection(self.columns).difference(indices)
        return replace(
            matrix,
            array=array,
            names=self.names and [self.names[index] for index in indices],
            row_ids=self.get_row_ids(index for index in sorted(others) if not self.has_name(index, REMARKS_NAME)),
            is_quoted=not set(indices).isdisjoint(self.file.quoted_columns),
        )

    def to_vector(self, role: str, name: str | None, n_outputs: int, known_ids: Sequence[RowIds]) -> ParsedArray:
        """Return the column `name`, or else the only candidate for `role`. y may have `n_outputs` columns."""
        indices = self.indices
        id_indices = []

        def is_unnamed(index: int) -> bool:
            return self.has_name(index, UNNAMED)

        def is_free_text(index: int) -> bool:
            column = self.get_column(index)
            return bool(is_blank(column).all()) or (
                column.dtype == pl.String and parse_numbers("", column, True) is None
            )

        def is_remarks(index: int) -> bool:
            return self.has_name(index, REMARKS_NAME) and is_free_text(index)

        def is_sparse_text(index: int) -> bool:
            return is_blank(self.get_column(index)).mean() > 0.5 and is_free_text(index)

        def is_id_column(index: int) -> bool:
            if not self.has_name(index, ID_NAME):
                return False
            # Repeated IDs are candidates for groups, and "case" can be a binary outcome.
            return is_identifier(self.get_column(index)) or (
                role not in LABEL_ROLES and self.first_row[index].lower() != "case"
            )

        def is_row_names(index: int) -> bool:
            if index != indices[0] or self._has_numbered_names(indices) or not is_identifier(self.get_column(index)):
                return False
            values = get_id_values(self.get_column(index))
            is_known = any(np.array_equal(np.sort(values), np.sort(ids.values)) for ids in known_ids)
            return values.dtype.kind == "U" or is_consecutive(values) or is_known or len(indices) - 1 == n_outputs > 1

        requested = [] if name is None else [self.find_column(name)]
        for is_excluded in (is_unnamed, is_remarks, is_id_column, is_sparse_text, is_row_names):
            excluded = [
                index for index in indices if len(indices) > 1 and index not in requested and is_excluded(index)
            ]
            if len(excluded) < len(indices):
                indices = [index for index in indices if index not in excluded]
                id_indices += [] if is_excluded in (is_remarks, is_sparse_text) else excluded
        first_name = self.first_row[indices[0]]
        if (
            not requested
            and role not in LABEL_ROLES
            and first_name.lower().endswith("id")
            and is_id_column(indices[0])
            and is_identifier(self.get_column(indices[0]))
        ):
            raise InputError(f"{self.source} must have a column for {role}, got only the IDs {first_name!r}.")
        indices = requested or indices
        if len(indices) not in (1, n_outputs):
            names = map(self.get_name, indices)
            raise InputError(
                f"{self.source} must have one column for {role}, got {len(indices)}: {format_values(names)}. Use "
                f"--{role.replace('_', '-')} {self.source}:COLUMN. A column with decimal commas needs a header."
            )
        vector = self.convert_columns(indices, role)
        vector.check_formula_errors()
        return replace(vector, row_ids=self.get_row_ids(id_indices))

    def find_column(self, name: str) -> int:
        """Return the index of the column `name`."""
        names = list(map(self.get_name, range(len(self.first_row))))
        indices = find_name(names, name)
        if len(indices) != 1:
            raise InputError(
                f"{self.source} has {len(indices) or 'no'} columns named {name!r}. It has {format_values(names, 20)}."
            )
        return indices[0]

    def convert_columns(self, indices: list[int], role: str) -> ParsedArray:
        """Parse columns as the values of `role`, with shape (n_cases,) or (n_cases, len(indices))."""
        column = self.get_column(indices[0])
        if role in LABEL_ROLES:
            return convert_ids(self.source, column)
        frame = pl.DataFrame([self.get_column(index) for index in indices])
        parsed = convert_frame(self.source, frame, self.file.has_decimal_comma).squeeze_column()
        if isinstance(self.file, ParquetFile) and (levels := self.file.read_levels(indices[0])) and parsed.labels:
            label_indices = {level: rank for rank, level in enumerate(dict.fromkeys(map(str.strip, levels)))}
            codes = encode_labels(parsed.labels, label_indices)[parsed.array]
            return replace(parsed, array=codes, labels=list(label_indices), is_factor=True)
        is_quoted = indices[0] in self.file.quoted_columns
        if is_quoted and role == "y" and parsed.labels is None and parsed.array.ndim == 1:
            spellings = pl.DataFrame({"text": column.str.strip_chars(), "number": parsed.array}).unique(
                maintain_order=True
            )
            if len(merged := spellings.filter(pl.col("number").is_duplicated()).sort("number")["text"]):
                raise InputError(
                    f"{self.source} has both {merged[0]!r} and {merged[1]!r} in quotes, which are two labels but one "
                    "number. Use one spelling or, if they are two classes, save y as Parquet or .rds."
                )
        return replace(parsed, names=self.names and [self.names[index] for index in indices], is_quoted=is_quoted)

    def _has_numbered_names(self, indices: Sequence[int]) -> bool:
        """Return whether the first two columns are named like V1 and V2, so that they are of one kind."""
        names = {self.first_row[index] for index in indices[:2]}
        return (
            self.file.header is Confidence.YES
            and len(names) == 2
            and len({re.sub(r"[\d.]", "", name) for name in names}) == 1
        )

    def _guess_matrix_columns(self) -> list[int]:
        def is_data(index: int, name: str) -> bool:
            if self.header is not Confidence.NO and (ID_NAME.fullmatch(name) or REMARKS_NAME.fullmatch(name)):
                return False
            return bool(name) or not is_blank(self._matrix_file.get_sample(index)).all()

        indices = [index for index, name in enumerate(self.first_row) if is_data(index, name)] or [
            len(self.first_row) - 1
        ]
        if (
            len(indices) > 1
            and not self._has_numbered_names(indices)
            and is_identifier(self._matrix_file.get_sample(indices[0]))
        ):
            return indices[1:]
        return indices

    def _find_blank_rows(self) -> np.ndarray:
        mask = np.full(self.n_read_rows, len(self.first_row) > 1)
        for column in self.columns.values():
            if mask.any():
                mask &= is_blank(column)
        if self.matrix is not None:
            is_missing = np.array([label is None for label in self.matrix.labels or ()])
            for values in self.matrix.array.T:
                if not mask.any():
                    break
                mask &= is_missing[values] if self.matrix.labels else values != values
        return mask

    def _guess_header_of_labels(self) -> Confidence:
        """Labels recur in a column, but names do not."""
        if self.matrix is not None:
            labels = replace(self.matrix, array=self.matrix.array[self.rows, -3:])
        else:
            indices = [
                index for index in self.indices if not REMARKS_NAME.fullmatch(self.first_row[index])
            ] or self.indices
            column = self.get_column(indices[-1])
            if parse_numbers("", column, True) is not None:
                return Confidence.UNKNOWN if indices == self.indices else Confidence.YES
            labels = encode_text(self.source, column, MISSING_LABELS)
        if labels.labels is None:
            return Confidence.UNKNOWN
        id_columns = [
            index for index in self.columns if index in self.indices and ID_NAME.fullmatch(self.first_row[index])
        ]
        if len(self.indices) > 1 and any(is_identifier(self.get_column(index)[1:]) for index in id_columns):
            return Confidence.YES
        codes = encode_labels(labels.labels, {None: 0})[labels.array].reshape(len(self.rows), -1)
        counts = np.bincount(codes.ravel())
        if not codes[0].all() or (counts[codes[0]] > 1).any():
            return Confidence.UNLIKELY if len(self.first_row) == 1 else Confidence.NO
        # If other labels occur only once too, the first row may be such a label.
        return Confidence.LIKELY if (counts[1:] == 1).sum() > codes.shape[1] else Confidence.YES


def _open_table(path: PathLike, column_names: Sequence[str]) -> CsvFile | ParquetFile | RFrameFile:
    match get_format(path):
        case "Parquet":
            return ParquetFile(path)
        case "R":
            return RFrameFile(path, column_names)
        case "npy" | "npz":
            raise InputError(f"--data must be a text, Excel, Parquet or R table with column names, got {path}.")
    return CsvFile(path, column_names)
