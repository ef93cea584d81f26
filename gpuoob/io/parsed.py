"""An array as read from a file, independent of the format."""

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, NamedTuple, Self

import numpy as np

from ..errors import InputError
from .tokens import BOOLEANS, MISSING_TOKENS, is_formula_error, is_text, normalize_label

MATRIX_ROLES = ("inbag", "predictions")  # any other role has one value per case


class RowIds(NamedTuple):
    """The name and the values, of shape (n_rows,), of an ID column or a saved index."""

    name: str
    values: np.ndarray


@dataclass(frozen=True)
class ParsedArray:
    """Numbers or dictionary-encoded labels, with the metadata that their file records."""

    source: str  # for messages
    array: np.ndarray  # indices into `labels`, if there are any
    labels: Sequence[Any] | None = None  # None is a missing label
    names: Sequence[str] | None = None  # of the second axis
    row_ids: RowIds | None = None
    is_factor: bool = False  # the file declares the order of the labels
    is_quoted: bool = False  # R quotes labels, but not numbers
    is_from_r: bool = False

    def squeeze_column(self) -> Self:
        """Convert shape (n_rows, 1) to (n_rows,)."""
        return replace(self, array=self.array[:, 0]) if self.array.shape[1:] == (1,) else self

    def take_rows(self, order: np.ndarray) -> Self:
        """Reorder the rows and their IDs."""
        row_ids = self.row_ids and self.row_ids._replace(values=self.row_ids.values[order])
        return replace(self, array=self.array.T.take(order, axis=-1).T, row_ids=row_ids)

    def get_used_labels(self) -> list[Any]:
        """Return the labels that occur in `array`, which excludes unused levels and column names."""
        is_used = np.zeros(len(self.labels or ()), bool)
        is_used[self.array] = True
        return list(compress(self.labels or (), is_used))

    def check_labels(self, is_invalid: Iterable[bool], requirement: str, row_offset: int = 0) -> None:
        """Raise InputError for the first element whose label is flagged in `is_invalid`, of shape (n_labels,)."""
        flags = np.fromiter(is_invalid, bool)
        if self.labels is None or not flags.any() or not (mask := flags[self.array]).any():
            return
        index = np.unravel_index(mask.argmax(), mask.shape)
        location = f"{self.source}, data row {row_offset + index[0] + 1}"
        if len(index) > 1:
            location += f", column {self.names[index[1]]!r}" if self.names else f", column {index[1] + 1}"
        label = self.labels[int(self.array[index])]
        raise InputError(f"{location}: expected {requirement}, got {'no value' if label is None else repr(label)}.")

    def check_formula_errors(self, known_labels: Container[Any] = ()) -> None:
        """Raise InputError for a cell such as #REF!, which would become a label, unless a model has that label."""
        is_invalid = (is_formula_error(label) and label not in known_labels for label in self.labels or ())
        self.check_labels(is_invalid, "a value instead of a formula error")

    def to_numbers(self, row_offset: int = 0) -> np.ndarray:
        """Return the elements as numbers, or raise InputError for one that is not a number."""
        if self.labels is None:
            return self.array
        keys = [np.nan if label is None or label in MISSING_TOKENS else normalize_label(label) for label in self.labels]
        # Next to an invalid cell, decimal commas remain text as well, but they are not the cause.
        self.check_labels((isinstance(key, str) and is_text(key) for key in keys), "a number", row_offset)
        self.check_labels((isinstance(key, str) for key in keys), "one decimal mark for all numbers", row_offset)
        return np.array([np.nan if isinstance(key, str) else key for key in keys])[self.array]

    def to_values(self) -> np.ndarray:
        """Return the decoded elements. TRUE and FALSE become Booleans, and a missing label raises InputError."""
        if self.labels is None:
            return np.char.decode(self.array, "utf-8", "replace") if self.array.dtype.kind == "S" else self.array
        self.check_labels((label is None for label in self.labels), "a label")
        labels = [label for label in self.labels if label is not None] or [""]
        if not self.is_factor and all(str(label).lower() in BOOLEANS for label in self.get_used_labels()):
            return self.to_numbers().astype(bool)
        return np.array([labels[0] if label is None else label for label in self.labels])[self.array]


def encode_labels(labels: Iterable[Any], indices: dict[Any, int]) -> np.ndarray:
    """Return the index of each label in the narrowest dtype, and add new labels to `indices`."""
    codes = [indices.setdefault(label, len(indices)) for label in labels]
    return np.array(codes, np.min_scalar_type(len(indices)))


def is_consecutive(values: np.ndarray) -> bool:
    """Return whether `values` are numbers that increase by 1."""
    return values.dtype.kind in "iuf" and bool((np.diff(values) == 1).all())


def is_integral(array: np.ndarray) -> bool:
    """Return whether every element other than NaN has an integer value."""
    if array.dtype.kind != "f":
        return array.dtype.kind in "iu"
    # A fraction nearly always occurs in the first rows, which saves the pass over the rest.
    return not any((np.floor(part) < part).any() for part in (array[:16], array))
