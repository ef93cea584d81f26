"""Which columns of a table a new model may be fitted on. Identifiers and copies of y would leak into its OOB error."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from ..errors import InputError
from .data import DataTable
from .parsed import is_integral
from .series import strip_text
from .tokens import ID_NAME, MISSING_TOKENS, REMARKS_NAME, fold_label, is_number

MIN_DISTINCT_NUMBERS = 8  # fewer, as in 0, 1, 2, 3+, are categories
MIN_DISTINCT_VALUES = 10  # for the values alone to show that a column holds IDs or dates
MAX_TYPO_FRACTION = 0.05  # of the errors that a constant prediction makes
MAX_REPEATED_ID_FRACTION = 0.05
MAX_FEATURE_VALUE = float(np.finfo(np.float32).max)
CAMEL_CASE_ID_NAME = re.compile(r".*[a-z](Id|ID)|(?i:.*-id|[ug]uid)")
SERIAL_NAME = re.compile(r"(?i).*(id|no|nr|num|number|key|code|serial|#)\.?")  # an ID only if its values are unique
DATE_PATTERN = r"^(\d{4}[-/.]\d{1,2}[-/.]\d{1,2}|\d{1,2}[-/. ](\d{1,2}|[[:alpha:]]{3,9})[-/. ](\d\d|\d{4}))([T ].*)?$"
# Matches a name in lower case, with spaces between its words. "Sales to date" is an amount.
DATE_NAME = re.compile(r"(?<!\bto )\b(date|datetime|timestamp|birthdate|dob|datum|fecha)\b")
MIN_NAMED_DATE = 3000  # a column that is named like a date, but has smaller numbers, holds durations or years
# Few measurements stay within one of these ranges, which end in 2040.
DATE_RANGES = {
    "spreadsheet serial dates": (32_874, 51_136),  # from 1990
    "Unix times in seconds": (1e9, 2.21e9),  # from 2001
    "Unix times in milliseconds": (1e12, 2.21e12),
    "dates as YYYYMMDD": (1900_01_01, 2040_01_01),
}
FORMATTED_NUMBER_PATTERN = r"^[-+−(]?\p{Sc}?\s?[-+]?[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?\s?[%\p{Sc}]?\)?$"  # noqa: RUF001


class FeatureSelection(NamedTuple):
    """The columns other than the targets, groups and weights."""

    names: list[str]
    categories: dict[str, list[str | None]]  # of the text features; None is a missing value
    excluded: dict[str, str]  # name to reason


def select_features(
    table: DataTable, target_names: Sequence[str], extras: Sequence[str], include: Sequence[str], exclude: Sequence[str]
) -> FeatureSelection:
    """Select the features. `extras` name the groups and weights; `include` and `exclude` override the rules."""
    raw_table = table.raw_table
    target_indices, extra_indices, included, excluded = (
        set(map(raw_table.find_column, names)) for names in (target_names, extras, include, exclude)
    )
    for index in included & (target_indices | excluded):
        raise InputError(f"--include must not name a target or an excluded column, got {raw_table.get_name(index)!r}.")
    targets = [table.parse_feature(index) for index in target_indices]
    selection = FeatureSelection([], {}, {})
    for index in raw_table.indices:
        name = raw_table.get_name(index)
        if index in target_indices or index in extra_indices - included:
            continue
        reason = "--exclude" if index in excluded else None
        if index not in included:
            reason = reason or _find_reason_in_cells(name, raw_table.get_column(index))
        if reason is None:
            column = _read_feature(table, index, index in included)
            reason = None if index in included else _find_reason_in_values(name, column, targets)
        if reason is not None:
            selection.excluded[name] = reason
            continue
        selection.names.append(name)
        if column.dtype == pl.String:
            selection.categories[name] = column.unique().sort(nulls_last=True).to_list()
    if not selection.names:
        reasons = "".join(f" {name!r} is left out ({reason})." for name, reason in selection.excluded.items())
        raise InputError(f"{raw_table.source} must have a feature besides the target, got none.{reasons}")
    selection.names.sort(key=fold_label)  # so that the forest does not depend on the order of the columns
    return selection


def find_invalid_number(text: pl.Series) -> int | None:
    """If the cells are numbers but for a few, such as "?", or for their format, return the first such cell's index."""
    cells = text.drop_nulls().unique()
    n_numbers = int(cells.str.contains(FORMATTED_NUMBER_PATTERN).sum())
    if n_numbers < MIN_DISTINCT_NUMBERS or len(cells) - n_numbers > max(2, len(cells) // 20):
        return None
    return text.is_in([cell for cell in cells if not is_number(cell)]).arg_true().first()  # type: ignore[return-value]


def _find_reason_in_cells(name: str, column: pl.Series) -> str | None:
    """Apply the rules that need no parsing, so that an invalid cell in such a column is harmless."""
    if column.dtype == pl.String:
        column = strip_text(column, MISSING_TOKENS)
    n_distinct = column.n_unique()
    if n_distinct == 1:
        return "constant" if column.count() else "empty"
    if n_distinct > 2 and (ID_NAME.fullmatch(name.strip().lower()) or CAMEL_CASE_ID_NAME.fullmatch(name.strip())):
        has_repeats = column.drop_nulls().is_duplicated().any()
        return "a repeated ID: if new cases will have other IDs, name it in --groups" if has_repeats else "an ID"
    if column.dtype.is_temporal() or (column.dtype == pl.String and _is_date_text(column)):
        return "dates"
    if REMARKS_NAME.fullmatch(name.strip()) and column.dtype == pl.String and column.str.contains(r"\pL").any():
        return "free text"
    return None


def _is_date_text(text: pl.Series) -> bool:
    return 2 * int(text.str.contains(DATE_PATTERN).sum()) > text.count()


def _read_feature(table: DataTable, index: int, is_included: bool) -> pl.Series:
    """Return numbers, Booleans, or text without outer whitespace and no-break spaces."""
    column = table.parse_feature(index)
    location = table.describe_column(index)
    if column.dtype.is_nested() or column.dtype == pl.Binary:
        raise InputError(f"{location} must hold numbers or text, got {column.dtype}. Name it in --exclude.")
    if column.dtype.is_numeric() or column.dtype == pl.Boolean:
        row = (column.cast(pl.Float64).fill_nan(None).abs() > MAX_FEATURE_VALUE).arg_true().first()
        requirement = f"a number of magnitude at most {MAX_FEATURE_VALUE:.1e}"
    else:
        column = strip_text(column.cast(pl.String)).str.replace_all("\N{NO-BREAK SPACE}", " ", literal=True)
        row = None if is_included else find_invalid_number(column)
        requirement = "a number, with no unit or thousands separator,"
    if isinstance(row, int):
        raise InputError(
            f"{location}, data row {row + 1}: expected {requirement} or an empty cell, got {column[row]!r}. "
            "Correct such cells, or name the column in --exclude."
        )
    return column


def _find_reason_in_values(name: str, column: pl.Series, targets: list[pl.Series]) -> str | None:
    if any(_is_copy(column, target) for target in targets):
        return "a copy of the target"
    if column.dtype == pl.String:
        n_distinct = column.drop_nulls().n_unique()
        return "free text or IDs" if n_distinct >= MIN_DISTINCT_VALUES and 2 * n_distinct > column.count() else None
    numbers = column.cast(pl.Float64).drop_nulls().drop_nans()
    values = numbers.to_numpy()
    if len(values) and _has_date_name(name) and np.median(values) >= MIN_NAMED_DATE:
        return "dates"
    n_distinct = numbers.n_unique()
    if n_distinct < MIN_DISTINCT_VALUES:
        return None
    if 2 * n_distinct > len(column) and _is_id_column(name, values, n_distinct):
        return "row numbers or IDs"
    for description, (low, high) in DATE_RANGES.items():
        if low <= values.min() and values.max() <= high:
            return f"probably {description}"
    return None


def _has_date_name(name: str) -> bool:
    words = re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))
    return DATE_NAME.search(" ".join(words).lower()) is not None


def _is_id_column(name: str, values: np.ndarray, n_distinct: int) -> bool:
    """Return whether `values` are nearly unique integers that are sorted, named like IDs, or unique beyond chance."""
    n_repeats = len(values) - n_distinct
    if n_repeats > MAX_REPEATED_ID_FRACTION * len(values) or not is_integral(values):
        return False
    steps = np.diff(values)
    if SERIAL_NAME.fullmatch(name.strip()) or (steps > 0).all() or (steps < 0).all():
        return True
    # Measurements repeat by chance, and least often if they are uniform over their range (the birthday problem).
    value_range = np.ptp(values)
    n_expected_repeats = len(values) * (len(values) - 1) / (2 * (value_range + 1))
    return bool(value_range < 2 * n_distinct or n_expected_repeats >= 10 * (n_repeats + 1))


def _is_copy(column: pl.Series, target: pl.Series) -> bool:
    """Return whether the column equals the target, or renames its few values, apart from rare typos."""
    n_distinct = target.n_unique()
    if 2 * n_distinct > len(target):
        are_numeric = column.dtype.is_numeric() and target.dtype.is_numeric()
        return are_numeric and column.eq_missing(target).sum() >= (1 - MAX_TYPO_FRACTION) * len(target)
    pair_counts = pl.DataFrame({"column": column, "target": target}).group_by("column", "target").len()

    def is_determined(name: str, other_name: str) -> bool:
        n_errors = len(target) - pair_counts.group_by(other_name).agg(pl.max("len"))["len"].to_numpy().sum()
        n_baseline_errors = len(target) - pair_counts.group_by(name).agg(pl.sum("len"))["len"].to_numpy().max()
        return bool(n_errors <= MAX_TYPO_FRACTION * n_baseline_errors)

    return is_determined("column", "target") and is_determined("target", "column")
