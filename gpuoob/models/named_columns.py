"""X for a model that records column names and category labels: columns are found by name, and categories by label."""

__lazy_modules__ = ["pandas"]

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..core.types import Array, ArrayLike
from ..errors import InputError
from ..sources.features import is_sparse
from ..utils.formatting import format_values
from ..validation.arrays import NUMERIC_KINDS, as_array, as_numbers, compute_if_dask
from .features import FeatureSchema, as_host_matrix, get_column_names, is_table

BOOLEAN_LABELS = {"TRUE": True, "FALSE": False}


class NewCategories(Enum):
    """How a library reads a label that it was not fitted on."""

    REJECTED = auto()
    MISSING = auto()
    APPENDED = auto()  # as the code after the last


def parse_label(label: Any) -> Any:
    """Return the number or Boolean that a label of R spells, or else the label."""
    with suppress(ValueError, TypeError):
        return BOOLEAN_LABELS[label] if label in BOOLEAN_LABELS else float(label)
    return label


def as_table(X: ArrayLike) -> ArrayLike:
    """Return a table, or an array that holds text, as a pandas DataFrame; return any other X as an array or matrix."""
    X = compute_if_dask(X)
    if is_table(X):
        return X.to_pandas() if hasattr(X, "to_pandas") else X
    X = X if is_sparse(X) or hasattr(X, "dtype") else as_host_matrix(X)
    has_text = isinstance(X, np.ndarray) and X.dtype.kind in "OUT" and X.ndim == 2
    return pd.DataFrame(X).infer_objects() if has_text else X


class NamedColumns(NamedTuple):
    n_features: int
    names: list[str] | None
    normalize_name: Callable[[str], str]  # how the library rewrites a column name
    categories: Mapping[int, Sequence[Any]]  # by feature index: the labels, in the order of their codes
    first_code: int
    new_categories: NewCategories

    def select_columns(self, X: ArrayLike) -> ArrayLike:
        """Return the model's columns of X, in its order. Without names on both sides, X must have exactly those."""
        X = as_table(X)
        names = get_column_names(X)
        if names is None or self.names is None or names == self.names:
            FeatureSchema(self.n_features, None).check_columns(X)
            return X
        exact: dict[str, list[int]] = {}
        normalized: dict[str, list[int]] = {}
        for index, name in enumerate(names):
            exact.setdefault(name, []).append(index)
            normalized.setdefault(self.normalize_name(name), []).append(index)
        matches = [exact.get(name) or normalized.get(name, []) for name in self.names]
        if unmatched := [name for name, indices in zip(self.names, matches, strict=True) if len(indices) != 1]:
            raise InputError(
                f"X must have one column for each of the model's features, but has none or several for "
                f"{format_values(unmatched)}. Its columns are {format_values(names, 20)}."
            )
        return X.iloc[:, [indices[0] for indices in matches]]

    def prepare(self, X: ArrayLike) -> ArrayLike:
        """Return a numeric matrix with category codes. In a numeric array, categories are codes already."""
        X = self.select_columns(X)
        if not is_table(X) or (not self.categories and all(dtype.kind in NUMERIC_KINDS for dtype in X.dtypes)):
            return FeatureSchema(self.n_features, None).prepare_numeric(X)
        matrix = np.empty(X.shape, order="F")
        for feature, (_, column) in enumerate(X.items()):
            name = f"Column {self.get_name(feature)!r} of X"
            if feature in self.categories:
                matrix[:, feature] = self._encode_categories(column, self.categories[feature], name)
            else:
                matrix[:, feature] = as_numbers(as_array(column, name), name)
        return matrix

    def get_name(self, feature: int) -> str:
        return f"x{feature}" if self.names is None else self.names[feature]

    def _encode_categories(self, column: ArrayLike, labels: Sequence[Any], name: str) -> Array:
        # A reader may have parsed labels such as "4" or "TRUE". An exact match takes precedence.
        codes = {parse_label(label): code for code, label in enumerate(labels, self.first_code)}
        codes |= {label: code for code, label in enumerate(labels, self.first_code)}
        indices, observed = pd.factorize(column)
        observed = observed.tolist()
        unknown = [label for label in observed if label not in codes]
        if unknown and self.new_categories == NewCategories.REJECTED:
            raise InputError(
                f"{name} must hold the model's levels, {format_values(labels)}, got {format_values(unknown)}."
            )
        new_code = self.first_code + len(labels) if self.new_categories == NewCategories.APPENDED else np.nan
        return np.array([*(codes.get(label, new_code) for label in observed), np.nan])[indices]
