"""Alignment of labeled inputs. Rows are matched by position, and tree columns by name."""

from itertools import combinations

from ..core.types import ArrayLike
from ..errors import InputError


def check_index_alignment(**inputs: ArrayLike) -> None:
    """Raise InputError if two pandas objects have the same index values in different orders."""
    indices = {name: value.index for name, value in inputs.items() if _has_pandas_index(value)}
    for (first_name, first), (second_name, second) in combinations(indices.items(), 2):
        if len(first) == len(second) and not first.equals(second) and set(first) == set(second):
            pair = next((pair for pair in zip(first, second, strict=True) if pair[0] != pair[1]), None)
            if pair is not None:
                raise InputError(
                    f"{first_name} and {second_name} must have their index in the same order, got the same cases in "
                    f"different orders: {pair[0]!r} is beside {pair[1]!r}. Rows are matched by position, so sort them "
                    "alike; if they already match, pass arrays (to_numpy())."
                )


def find_case_index(*inputs: ArrayLike) -> ArrayLike:
    """Return the first pandas index among `inputs` other than the default RangeIndex, without a copy; or None."""
    for value in inputs:
        if _has_pandas_index(value) and (getattr(value.index, "start", 1), getattr(value.index, "step", 1)) != (0, 1):
            return value.index
    return None


def _has_pandas_index(value: ArrayLike) -> bool:
    return hasattr(value, "iloc") and hasattr(value.index, "get_indexer")  # Dask's index has none


def align_tree_columns(inbag: ArrayLike, predictions: ArrayLike) -> ArrayLike:
    """Return `inbag` with its columns in the order of those of `predictions`, if both frames have the same names."""
    if not (hasattr(inbag, "columns") and hasattr(predictions, "columns")):
        return inbag
    inbag_names = list_column_names(inbag)
    tree_names = list_column_names(predictions)
    if inbag_names == tree_names or set(inbag_names) != set(tree_names):
        return inbag
    if len(set(tree_names)) < max(len(tree_names), len(inbag_names)):
        raise InputError(
            "inbag and predictions must have their tree columns in the same order or with unique names, got repeated "
            "names in different orders."
        )
    return inbag.select(tree_names) if hasattr(inbag, "column_names") else inbag[tree_names]


def list_column_names(frame: ArrayLike) -> list[object]:
    return list(getattr(frame, "column_names", frame.columns))  # an Arrow table's `columns` are its data
