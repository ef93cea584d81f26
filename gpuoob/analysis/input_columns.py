"""The columns of X before a Pipeline transforms them: how to permute them, and which features depend on each."""

__lazy_modules__ = ["pandas", "scipy.sparse"]

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse

from ..backends import CPU
from ..core.types import Array, ArrayLike
from ..engine.context import EvaluationContext, ModelInput, cache_in_context
from ..errors import InputError
from ..sources.features import is_sparse, take_rows
from ..sources.forest import ForestSource
from .ensembles import get_model_input, require_ensemble

TRANSFORM_RTOL = 1e-5  # of a column's largest value; a float32 matrix product is rounded differently in another batch


class InputColumns(NamedTuple):
    names: tuple[str, ...]
    # For each of the model's features, the one column that it depends on. None if some feature depends on several,
    # or if the learners are not trees; a permuted X must then be transformed again.
    feature_columns: Array | None


def replace_columns(X: ArrayLike, X_donors: ArrayLike, is_replaced: Array) -> ArrayLike:
    """Return a copy of host X whose columns come from `X_donors` where `is_replaced`."""
    indices = np.arange(len(is_replaced)) + len(is_replaced) * is_replaced
    if hasattr(X, "iloc"):
        return pd.concat([X, X_donors.set_axis(X.index)], axis=1).iloc[:, indices]
    if hasattr(X, "with_columns"):
        return X.with_columns(X_donors[:, np.flatnonzero(is_replaced).tolist()].get_columns())
    if is_sparse(X):
        return scipy.sparse.hstack([X, X_donors], format="csr")[:, indices]
    return np.where(is_replaced, X_donors, X)


def concatenate_rows(matrices: Sequence[ArrayLike]) -> ArrayLike:
    if hasattr(matrices[0], "iloc"):
        return pd.concat(matrices, ignore_index=True)
    if hasattr(matrices[0], "with_columns"):
        return reduce(lambda first, second: first.vstack(second), matrices)
    return scipy.sparse.vstack(matrices, format="csr") if is_sparse(matrices[0]) else np.concatenate(matrices)


def _as_comparable(X: ArrayLike) -> ArrayLike:
    if not is_sparse(X):
        return CPU.asarray(X)
    X = X.tocsr(copy=True)
    X.data = np.nan_to_num(X.data, nan=np.inf)
    return X


def _compare_columns(first: ArrayLike, second: ArrayLike) -> Array:
    """Return whether each column is equal, with missing values equal to each other."""
    if is_sparse(first):
        return np.asarray((first != second).sum(axis=0)).ravel() == 0
    if first.dtype == object:  # `pandas.NA` has no truth value
        first = np.where(pd.isna(first), None, first)
        second = np.where(pd.isna(second), None, second)
    return ((first == second) | ((first != first) & (second != second))).all(axis=0)


def _is_close(actual: ArrayLike, expected: ArrayLike) -> bool:
    if actual.shape != expected.shape:
        return False
    is_unequal = ~_compare_columns(actual, expected)
    if not is_unequal.any() or is_sparse(actual) or actual.dtype.kind != "f":
        return not is_unequal.any()
    expected = expected[:, is_unequal]
    atols = TRANSFORM_RTOL * np.nan_to_num(abs(expected)).max(axis=0)
    return bool(np.isclose(actual[:, is_unequal], expected, 0, atols, equal_nan=True).all())


def check_input_unchanged(context: EvaluationContext, X: ArrayLike) -> None:
    """Raise InputError unless the Pipeline transforms X to the features that were evaluated."""
    features = require_ensemble(context, "importance").X
    X_copy = take_rows(X, np.arange(X.shape[0]))  # a step may work in place
    if not _is_close(_as_comparable(get_model_input(context).prepare(X_copy)), _as_comparable(features)):
        raise InputError(
            "The inputs have changed since they were evaluated: the Pipeline transforms X to other features. Evaluate "
            "the modified inputs again, or pass feature_groups='transformed' if a step modifies X in place."
        )


def _trace_features(model_input: ModelInput, X: ArrayLike, features: ArrayLike, donors: Array) -> Array | None:
    """Find one bit of every feature's column per transformation, by permuting the columns that have that bit set.

    `donors` is a single cycle, so a feature that is not constant cannot equal both its original and permuted values.
    """
    X_donors = take_rows(X, donors)
    donor_features = features[donors]
    feature_columns = np.zeros(features.shape[1], np.int64)
    for bit in range((X.shape[1] - 1).bit_length()):
        is_replaced = (np.arange(X.shape[1]) >> bit) % 2 == 1
        transformed = _as_comparable(model_input.prepare(replace_columns(X, X_donors, is_replaced)))
        is_changed = ~_compare_columns(transformed, features)
        if (is_changed & ~_compare_columns(transformed, donor_features)).any():
            return None
        feature_columns |= is_changed.astype(np.int64) << bit
    return feature_columns if feature_columns.max() < X.shape[1] else None


@cache_in_context
def find_input_columns(context: EvaluationContext) -> InputColumns | None:
    """Return None if the features are the columns of X, or if X is not a table that is transformed row by row."""
    source = require_ensemble(context, "importance")
    model_input = get_model_input(context)
    if model_input.get_untransformed is None:
        return None
    X = model_input.get_untransformed()
    is_table = isinstance(X, np.ndarray | pd.DataFrame) or is_sparse(X) or hasattr(X, "with_columns")
    if not is_table or len(X.shape) != 2:
        return None
    check_input_unchanged(context, X)
    features = _as_comparable(source.X)
    order = np.random.default_rng(0).permutation(source.n_cases)
    donors = np.empty_like(order)
    donors[order] = np.roll(order, 1)
    rows = order[: source.n_cases // 2 + 1]
    try:
        if not _is_close(_as_comparable(model_input.prepare(take_rows(X, rows))), features[rows]):
            return None
        is_forest = isinstance(source, ForestSource)
        feature_columns = _trace_features(model_input, X, features, donors) if is_forest else None
    except InputError:  # a step rejects combinations of values that were not in X
        return None
    names = list(getattr(X, "columns", ()))
    if not names or not all(isinstance(name, str) for name in names):
        names = [f"x{index}" for index in range(X.shape[1])]
    return InputColumns(tuple(names), feature_columns)
