"""Match the rows of several files by their IDs."""

from collections.abc import Mapping

import numpy as np

from ..errors import InputError
from .parsed import ParsedArray, RowIds, is_consecutive
from .tokens import ROW_NUMBER_NAME


def find_row_orders(arrays: Mapping[str, ParsedArray], align: str | None = None) -> dict[str, np.ndarray]:
    """Return the row indices that bring each array into the order of the first one that has IDs.

    Parameters
    ----------
    arrays : mapping of role to ParsedArray
        Arrays with the same number of rows. Those that are already in order are omitted from the result.
    align : {"id", "position"} or None
        With None, IDs are used, except for unnamed row numbers, which R and pandas generate by default.
    """
    all_ids = {role: array.row_ids for role, array in arrays.items() if array.row_ids and align != "position"}
    row_ids = {role: ids.values for role, ids in all_ids.items() if align == "id" or not _is_row_numbers(ids)}
    if not row_ids:
        return {}
    reference = next(iter(row_ids))
    orders = {}
    for role, ids in all_ids.items():
        expected, actual = row_ids[reference], ids.values
        if (expected.dtype.kind == "U") != (actual.dtype.kind == "U"):
            expected, actual = expected.astype(str), actual.astype(str)
        is_mismatch = expected != actual
        if not is_mismatch.any():
            continue
        sources = f"{arrays[reference].source} and {arrays[role].source}"
        row = is_mismatch.argmax()
        mismatch = f"data row {row + 1} has {expected[row].item()!r} and {actual[row].item()!r}"
        is_permutation = np.array_equal(np.sort(expected), np.sort(actual))
        if role not in row_ids:
            if is_permutation:  # R numbers the rows of a vector, whether or not its data frame was shuffled
                raise InputError(
                    f"The IDs in {arrays[reference].source} are a permutation of the row numbers in "
                    f"{arrays[role].source}, as when a data frame was shuffled. Pass --align id to match rows by these "
                    "numbers, or --align position if the rows are already in the same order."
                )
        elif is_permutation:
            if len(np.unique(actual)) < len(actual):
                raise InputError(f"{sources} have repeated IDs in different orders ({mismatch}). Use unique IDs.")
            orders[role] = np.argsort(actual)[np.argsort(np.argsort(expected))]
        elif align == "id" or (
            np.isin(actual[is_mismatch], expected).any()
            and not (_is_range(ids.values) or _is_range(row_ids[reference]))
        ):
            raise InputError(f"{sources} must have the same IDs, but {mismatch}. To ignore IDs, pass --align position.")
    unmatched = [
        role for role in arrays if role not in orders and not np.array_equal(row_ids.get(role, ()), row_ids[reference])
    ]
    if orders and unmatched:
        raise InputError(
            f"{arrays[reference].source} and {arrays[next(iter(orders))].source} have the same IDs in different "
            f"orders, and {arrays[unmatched[0]].source} lacks these IDs, so its order is ambiguous. Add them to it."
        )
    return orders


def find_case_ids(arrays: Mapping[str, ParsedArray]) -> np.ndarray | None:
    """Return the IDs of aligned arrays, preferably y's, and row numbers only if there are no others."""
    all_ids = [array.row_ids for array in (arrays["y"], *arrays.values()) if array.row_ids]
    return min(all_ids, key=_is_row_numbers).values if all_ids else None


def _is_range(values: np.ndarray) -> bool:
    return is_consecutive(values) and values[0] in (0, 1)


def _is_row_numbers(ids: RowIds) -> bool:
    return ROW_NUMBER_NAME.fullmatch(ids.name) is not None and _is_range(ids.values)
