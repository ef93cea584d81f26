"""Classification of cell text and column names."""

import re
import unicodedata
from collections.abc import Sequence

# In a column of labels only these are missing values: "None" or "null" can be a class.
MISSING_LABELS = ("", "NA", "#N/A")
MISSING_TOKENS = (*MISSING_LABELS, "NaN", "nan", "N/A", "n/a", "<NA>", "NULL", "null")
BOOLEANS = {"false": False, "true": True}

_NUMBER = re.compile(r"(?ai)[+-]?((\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|inf|infinity)")
# #DIV/0! and #NAME?, in any language of Excel, and LibreOffice's Err:502.
_FORMULA_ERROR = re.compile(r"#[¡¿]?[^\W\d_a-z][^\sa-z]*[!?]|Err:5\d\d")
# The names that R, pandas, readr and Parquet give to an unnamed index.
UNNAMED = re.compile(r"(?i)|unnamed: \d+(\.\d+)?|\.\.\.1|__index_level_\d+__|row[._ ]?names?")
ROW_NUMBER_NAME = re.compile(UNNAMED.pattern + r"|index|level_0|row")
ID_NAME = re.compile(ROW_NUMBER_NAME.pattern + r"|case|(.*[._ ])?id")
REMARKS_NAME = re.compile(r"(?i)(remark|note|comment)s?")


def is_number(cell: str) -> bool:
    """Return whether `cell` is a number, with either decimal mark."""
    return _NUMBER.fullmatch(cell) is not None


def is_text(cell: str) -> bool:
    """Return whether `cell` is neither a number nor a missing value."""
    return cell not in MISSING_TOKENS and not is_number(cell)


def is_formula_error(label: object) -> bool:
    """Return whether `label` is what a spreadsheet shows for a failed formula. #N/A is a missing value instead."""
    return isinstance(label, str) and _FORMULA_ERROR.fullmatch(label.strip()) is not None


def is_default_index(cells: Sequence[str]) -> bool:
    """Return whether `cells` are 0, 1, 2, ... or 1, 2, 3, ..., like default row and column names."""
    return any(all(cell == str(index) for index, cell in enumerate(cells, start)) for start in (0, 1))


def normalize_label(label: object) -> object:
    """Map the spellings of one label to one value: 5, 5.0 and "5"; True and "TRUE"."""
    if not isinstance(label, str):
        return label
    if is_number(label) and "," not in label:
        return int(label) if label.lstrip("+-").isdigit() else float(label)
    return BOOLEANS.get(label.lower(), unicodedata.normalize("NFC", label))


def fold_label(label: object) -> str:
    """Remove differences in letter case, character width, outer spaces and a final period."""
    return unicodedata.normalize("NFKC", str(label)).strip().casefold().rstrip(".")


def find_name(names: Sequence[str], name: str) -> list[int]:
    """Return the indices of `name`. Without an exact match, letter case and outer spaces are ignored."""
    key = name.strip().casefold()
    indices = [index for index, candidate in enumerate(names) if candidate == name]
    return indices or [index for index, candidate in enumerate(names) if candidate.strip().casefold() == key]
