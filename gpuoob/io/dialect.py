"""Locate the table in the first lines of a text file: its delimiter, its first row and its header."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from enum import IntEnum
from itertools import pairwise

from .tokens import MISSING_TOKENS, find_name, is_default_index, is_number, is_text

SAMPLE_LINES = 60  # that are searched for the table
QUOTED_CELL = re.compile(r'"[^"]*"')
_COMMA_NUMBER = re.compile(r"-?\d+(,\d+)?([eE][+-]?\d+)?|NA")
_INVALID_NUMBER = re.compile(r"^\W|\b\d")

csv.field_size_limit(2**31 - 1)  # split at the wrong delimiter, a wide row is one field


class Confidence(IntEnum):
    """The evidence in one file that its first row, or first column, contains names rather than data."""

    NO = -2
    UNLIKELY = -1
    UNKNOWN = 0
    LIKELY = 1
    YES = 2


def find_delimiter(lines: list[str]) -> str:
    """Return the delimiter that gives most rows one length. A single column gets a tab, which splits nothing."""

    def score_delimiter(delimiter: str) -> tuple[int, int]:
        rows = list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
        n_columns = _count_columns(rows)
        cells = [cell for row in rows if len(row) == n_columns for cell in row[:50]]
        n_rows = sum(len(row) == n_columns for row in rows)
        return (n_rows, sum(map(is_number, cells))) if n_columns > 1 else (0, 0)

    lines = [line for line in lines if line.strip()]
    body = [QUOTED_CELL.sub("0", line) for line in lines[len(lines) // 2 :]]  # below any title
    scores = {delimiter: score_delimiter(delimiter) for delimiter in "\t;|," if delimiter in "".join(body)}
    delimiter = max(scores, key=scores.__getitem__, default="\t")
    if any(scores.get(delimiter, ())):
        return "\t" if delimiter == "," and _is_decimal_comma_column([line.strip() for line in lines]) else delimiter
    # Spaces also occur inside labels, so they separate only numbers and quoted cells.
    return " " if all(len(cells := line.split()) > 1 and not any(map(is_text, cells)) for line in body) else "\t"


def find_first_row(rows: list[list[str]], column_names: Sequence[str] = ()) -> tuple[int, bool]:
    """Return the index of the table's first row, and whether it is a header without a cell for the row names.

    `rows` includes blank rows and titles. `column_names` are expected in the header.
    """
    indices = [index for index, row in enumerate(rows) if any(row)]
    n_columns = _count_columns([rows[index] for index in indices])
    for index in indices[: len(indices) // 2 + 1]:
        if len(rows[index]) >= n_columns - 1 and any(find_name(rows[index], name) for name in column_names):
            return index, len(rows[index]) == n_columns - 1

    def is_title(row: list[str]) -> bool:  # a spreadsheet pads a title with empty cells
        return n_columns > 1 and sum(map(bool, row)) == 1 and is_text(row[0])

    def is_heading(row: list[str]) -> bool:
        return all(is_text(cell) or not cell for cell in row)

    full = [index for index in indices if len(rows[index]) == n_columns]
    full = full[next((rank for rank, index in enumerate(full) if not is_title(rows[index])), 0) :]
    last_cells = [next((cell for cell in rows[index][::-1] if cell not in MISSING_TOKENS), "") for index in full]
    is_numeric = not any(map(is_text, last_cells[len(full) // 2 :]))
    # Above numbers the last of several headings is the header, but one invalid number is not a heading.
    while is_numeric and len(full) > 2 and is_heading(rows[full[0]]) and is_heading(rows[full[1]]):
        if n_columns == 1 and _INVALID_NUMBER.search(rows[full[1]][0]):
            break
        del full[0]
    if n_columns == 1:  # a title above labels does not recur, and a blank line follows it
        for previous, index in pairwise(full[: min(6, len(full) // 2)]):
            if any(rows.count(rows[line]) > 1 or not is_text(rows[line][0]) for line in (previous, index)):
                break
            if index > previous + 1:
                return index, False
    previous = max((index for index in indices if index < full[0]), default=full[0])
    row_names = {rows[index][0] for index in full} - {""}
    has_short_header = len(rows[previous]) == n_columns - 1 and len(row_names) == len(full)
    return (previous, True) if has_short_header and not (is_numeric and is_heading(rows[full[0]])) else (full[0], False)


def guess_header(first_row: list[str], body: list[list[str]]) -> Confidence:
    """Return the evidence that `first_row` is a header, given a sample of the rows below it."""
    columns = [set(cells).difference(MISSING_TOKENS) for cells in zip(*body, strict=True)] or [set()] * len(first_row)
    last_column = next((cells for cells in reversed(columns) if cells), ())  # represents the empty columns
    if any(
        is_text(name) and not any(map(is_text, cells or last_column))
        for name, cells in zip(first_row, columns, strict=True)
    ):
        return Confidence.YES
    if any(map(is_text, last_column)):
        return Confidence.UNKNOWN  # decided once all labels are read
    # pandas numbers unnamed columns, and leaves the cell above the index empty.
    has_corner = len(first_row) > 1 and not first_row[0]
    if not is_default_index(first_row[has_corner or any(map(is_text, columns[0])) :]) or first_row == ["1"]:
        return Confidence.NO
    if len(first_row) > 5 or (has_corner and all(row[0] for row in body)):
        return Confidence.YES
    return Confidence.LIKELY if len(first_row) > 2 else Confidence.UNKNOWN


def _count_columns(rows: list[list[str]]) -> int:
    return Counter(map(len, rows[len(rows) // 2 :])).most_common(1)[0][0]


def _is_decimal_comma_column(lines: list[str]) -> bool:
    """Distinguish 21,6 from two columns: some line has no comma, and the integer parts are not row numbers."""
    return (
        all(_COMMA_NUMBER.fullmatch(line) for line in lines["," not in lines[0] :])
        and any("," not in line for line in lines)
        and not is_default_index([line.partition(",")[0] for line in lines[1:]])
    )
