"""y, sample weights and groups."""

from functools import cached_property

import numpy as np

from ..backends import Backend, get_array_backend
from ..core.sums import ValueSummary
from ..core.target import Target
from ..core.types import Array, ArrayLike
from ..errors import InputError
from .alignment import list_column_names
from .arrays import (
    DATE_KINDS,
    NUMERIC_KINDS,
    as_case_array,
    as_native_numbers,
    as_numbers,
    check_elements,
    check_finite,
    compute_if_dask,
)
from .labels import factorize, get_category_codes, infer_label_dtype, is_categorical


class TargetInput:
    """y as the user passed it, before a task encodes it. A categorical stays one, to keep its order."""

    def __init__(self, y: ArrayLike) -> None:
        self.is_structured = isinstance(y, np.ndarray) and y.dtype.names is not None
        if self.is_structured:
            y = _stack_survival_fields(y)
        self._table: ArrayLike = None
        if type(y) is not np.ndarray:
            y = compute_if_dask(y)
            if _is_table(y):
                self._table = y
                if y.shape[1] == 1 and hasattr(column := _keep_declared_order(_list_columns(y)[0]), "iloc"):
                    y = column
            else:
                y = _keep_declared_order(y)
        self.is_categorical = is_categorical(y)
        array = y if self.is_categorical else as_case_array(y, "y")
        if array.size == 0:
            raise InputError(f"y is empty: its shape is {array.shape}.")
        if array.ndim > 2:
            raise InputError(f"y must have shape (cases,) or (cases, K), got {array.shape}.")
        if not self.is_categorical and array.dtype.kind == "O" and not isinstance(array.flat[0], str):
            array = infer_label_dtype(array.ravel()).reshape(array.shape)
        self.array: Array = array
        self.n_cases = len(array)
        self.is_numeric = not self.is_categorical and array.dtype.kind in NUMERIC_KINDS

    @property
    def column_names(self) -> tuple[str, ...]:
        """Empty unless y is a table."""
        return () if self._table is None else tuple(map(str, list_column_names(self._table)))

    @property
    def columns(self) -> list[ArrayLike]:
        """The columns of a table, each in its own dtype; empty for an array."""
        return [] if self._table is None else _list_columns(self._table)

    @cached_property
    def summary(self) -> ValueSummary:
        """Of numeric y. On a GPU it costs a synchronization."""
        return get_array_backend(self.array).summarize_values(as_native_numbers(self.array, "y"))


def _is_table(value: ArrayLike) -> bool:
    """Return whether `value` is a pandas, Polars or Arrow table."""
    return hasattr(type(value), "columns") and len(getattr(value, "shape", ())) == 2


def _list_columns(table: ArrayLike) -> list[ArrayLike]:
    if hasattr(table, "iloc"):
        return [table.iloc[:, index] for index in range(table.shape[1])]
    return list(table.columns if hasattr(table, "column_names") else table.get_columns())


def _stack_survival_fields(y: Array) -> Array:
    """Return (n_cases, 2): the event, which is the Boolean field or else the first, and the time."""
    names = sorted(y.dtype.names or (), key=lambda name: y.dtype[name].kind != "b")
    if y.ndim != 1 or len(names) != 2 or any(y.dtype[name].kind not in NUMERIC_KINDS for name in names):
        raise InputError(
            "A structured y must have shape (cases,) and two numeric fields, the event and the time, got shape "
            f"{y.shape} and dtype {y.dtype}."
        )
    return np.column_stack([as_case_array(y[name], "y") for name in names]).astype(np.float64)


def _keep_declared_order(y: ArrayLike) -> ArrayLike:
    """Convert a Polars Enum or an ordered Arrow dictionary to a pandas categorical; NumPy would drop the order."""
    dtype: ArrayLike = getattr(y, "dtype", getattr(y, "type", None))
    if type(dtype).__name__ == "Enum":
        return y.to_arrow().to_pandas().cat.set_categories(dtype.categories.to_list())
    if getattr(getattr(dtype, "pyarrow_dtype", dtype), "ordered", False) and not is_categorical(y):
        return (y if hasattr(y, "to_pandas") else y.array.__arrow_array__()).to_pandas()
    return y


def copy_weights(sample_weight: ArrayLike, n_cases: int, backend: Backend) -> Array | None:
    """Return a private float64 copy, whose values the first pass validates."""
    if sample_weight is None:
        return None
    weights = _check_one_per_case(as_case_array(sample_weight, "sample_weight"), "sample_weight", n_cases)
    return backend.asarray(as_numbers(weights, "sample_weight").astype(np.float64, order="C"))


def encode_groups(groups: ArrayLike, n_cases: int) -> tuple[Array, Array]:
    """Return a key for each group that occurs, and each case's index among those keys."""
    groups = compute_if_dask(groups)
    if is_categorical(groups):  # its unused categories are not groups
        groups = get_category_codes(groups, "groups")
    elif getattr(getattr(groups, "dtype", None), "tz", None):  # faster than an array of Timestamp objects
        groups = groups.to_numpy("datetime64[ns]")
    keys = _check_one_per_case(as_case_array(groups, "groups", allow_dates=True), "groups", n_cases)
    if keys.dtype.kind in DATE_KINDS:
        check_elements(keys, "groups", invalid_mask=np.isnat(keys), requirement="free of missing values")
        keys = keys.view(np.int64)
    return factorize(keys, "groups")


def _check_one_per_case(array: Array, name: str, n_cases: int) -> Array:
    if array.size != n_cases or len(array) != n_cases:
        raise InputError(f"{name} has shape {array.shape}, but y has {n_cases} cases.")
    return array.reshape(-1)


def check_weights(weights: Array | None) -> None:
    if weights is not None:
        check_finite(weights, "sample_weight")
        check_elements(weights, "sample_weight", invalid_mask=weights < 0, requirement="non-negative")


def find_target_difference(first: Target, second: Target) -> str | None:
    """Return the name of the first parameter in which two targets differ."""
    if not _are_equal(first.classes, second.classes) or _list_output_classes(first) != _list_output_classes(second):
        return "y or classes"
    pairs = {
        "y": (first.values, second.values),
        "sample_weight": (first.weights, second.weights),
        "groups": (first.groups, second.groups),
    }
    return next((name for name, pair in pairs.items() if not _are_equal(*pair)), None)


def _list_output_classes(target: Target) -> list[list[object]] | None:
    return None if target.output_classes is None else [classes.tolist() for classes in target.output_classes]


def _are_equal(first: Array | None, second: Array | None) -> bool:
    if first is None or second is None:
        return first is second
    return first.shape == second.shape and bool((first == get_array_backend(first).asarray(second)).all())
