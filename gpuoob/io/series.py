"""Conversion of Polars columns to NumPy numbers, labels and IDs."""

import numpy as np
import polars as pl

from ..errors import InputError
from .parsed import ParsedArray
from .tokens import MISSING_LABELS, MISSING_TOKENS

SAMPLE_CELLS = 1000
THOUSANDS_PATTERN = r"^[+-]?[1-9]\d{0,2},\d{3}$"


def strip_text(text: pl.Series, missing_tokens: tuple[str, ...] = ("",)) -> pl.Series:
    """Remove outer whitespace, and replace `missing_tokens` with null."""
    text = text.str.strip_chars()
    return text.set(text.is_in(missing_tokens).fill_null(False), None)


def parse_numbers(source: str, text: pl.Series, has_decimal_comma: bool) -> pl.Series | None:
    """Convert text to Int64 or Float64, or return None if a cell is neither a number nor missing."""
    if len(text) > SAMPLE_CELLS:  # the first cells reject labels early, and give the dtype of clean numbers
        sample = parse_numbers(source, text[:SAMPLE_CELLS], True)
        if sample is None:
            return None
        if (numbers := _cast_exactly(text, sample.dtype)) is not None:
            return numbers
    text = strip_text(text, MISSING_TOKENS)
    commas = text.filter(text.str.contains(",", literal=True))
    if len(commas) and not text.str.contains(".", literal=True).any():
        text = text.str.replace(",", ".", literal=True)
    numbers = _cast_exactly(text, pl.Int64(), pl.Float64())
    if numbers is not None and len(commas) and not has_decimal_comma and commas.str.contains(THOUSANDS_PATTERN).all():
        raise InputError(
            f"{source}: the comma in {commas[0]!r} may mark thousands or decimals. "
            "Save the numbers with a decimal point and no thousands separator."
        )
    return numbers


def _cast_exactly(text: pl.Series, *dtypes: pl.DataType) -> pl.Series | None:
    attempts = (text.cast(dtype, strict=False) for dtype in dtypes)
    return next((numbers for numbers in attempts if numbers.null_count() == text.null_count()), None)


def encode_text(source: str, text: pl.Series, missing_tokens: tuple[str, ...] = ("",)) -> ParsedArray:
    """Dictionary-encode a column as labels without outer whitespace."""
    categories = pl.Categories.random()
    categorical = text.cast(pl.String).cast(pl.Categorical(categories))  # keeps the entries of `categories` alive
    labels = [*strip_text(categories.to_series(), missing_tokens), None]
    return ParsedArray(source, categorical.to_physical().fill_null(len(labels) - 1).to_numpy(), labels)


def convert_frame(source: str, frame: pl.DataFrame, has_decimal_comma: bool | None = None) -> ParsedArray:
    """Convert columns to one column-major array of shape (n_rows, n_columns).

    Text is parsed as numbers where possible, unless `has_decimal_comma` is None, as for a typed format.
    """
    dtypes = {type(dtype): dtype for dtype in frame.dtypes}.values()
    if nested := [dtype for dtype in dtypes if dtype.is_nested()]:
        raise InputError(f"{source} must have one number or label per cell, got a column of {nested[0]}.")
    if all(map(is_numeric_dtype, dtypes)):
        array = frame.to_numpy()
        return ParsedArray(source, frame.cast(pl.Float64).to_numpy() if array.dtype == object else array)
    text = pl.concat(frame.cast(pl.String).get_columns())
    numbers = None if has_decimal_comma is None else parse_numbers(source, text, has_decimal_comma)
    if numbers is not None:
        return ParsedArray(source, numbers.to_numpy().reshape(frame.shape, order="F"))
    parsed = encode_text(source, text, ("",) if has_decimal_comma is None else MISSING_LABELS)
    return ParsedArray(source, parsed.array.reshape(frame.shape, order="F"), parsed.labels)


def convert_ids(source: str, column: pl.Series) -> ParsedArray:
    """Convert row or group IDs. Text becomes numbers, which sort numerically, only if no two IDs merge."""
    if column.dtype == pl.String:
        column = strip_text(column, MISSING_LABELS)
        numbers = parse_numbers(source, column, True)
        if numbers is not None and not numbers.null_count() and numbers.n_unique() == column.n_unique():
            column = numbers
    return convert_frame(source, column.to_frame()).squeeze_column()


def get_id_values(column: pl.Series) -> np.ndarray:
    """Return row IDs as numbers or text, of shape (n_rows,). A missing ID is an empty string."""
    parsed = convert_ids("", column.cast(pl.String).fill_null("") if column.null_count() else column)
    return parsed.array if parsed.labels is None else np.array([label or "" for label in parsed.labels])[parsed.array]


def is_numeric_dtype(dtype: pl.DataType) -> bool:
    """Return whether a column of `dtype` converts to NumPy numbers, as Booleans and an empty column also do."""
    return dtype.is_numeric() or dtype in (pl.Boolean, pl.Null)


def is_identifier(column: pl.Series) -> bool:
    """Return whether the column contains unique text or unique integers, with no missing value."""
    if column.null_count() or column.dtype.is_nested() or column.n_unique() < len(column):
        return False
    numbers = parse_numbers("", column, True) if column.dtype == pl.String else column
    return numbers is None or not numbers.dtype.is_numeric() or (numbers % 1 == 0).all(ignore_nulls=False) is True


def is_blank(column: pl.Series) -> np.ndarray:
    """Return the mask of empty cells, of shape (n_rows,)."""
    return (strip_text(column) if column.dtype == pl.String else column).is_null().to_numpy()
