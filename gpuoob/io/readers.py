"""Read the arrays of an evaluation from one file or several."""

__lazy_modules__ = ["difflib", "gpuoob.io.r_objects"]

import difflib
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from ..errors import InputError
from ..utils.formatting import format_values
from .access import PathLike, get_format, translate_errors
from .alignment import find_row_orders
from .numpy_files import open_npz, read_npy
from .parsed import ParsedArray
from .r_objects import read_r_object
from .tokens import find_name

# Rows are aligned to the first of these that has IDs, so that the largest array is not copied.
BUNDLE_ENTRIES = ("predictions", "inbag", "y", "sample_weight", "groups", "classes")


def read_bundle(path: PathLike) -> dict[str, ParsedArray]:
    """Read the arrays named in `BUNDLE_ENTRIES` from a .npz, .rds or .RData file, and warn about other names."""
    if get_format(path) not in ("npz", "R"):
        raise InputError(
            f"BUNDLE must be a .npz, .rds or .RData file, got {path}. "
            "Pass separate files as --inbag, --predictions and --y."
        )
    with _open_entries(path, is_bundle=True) as entries:
        names = list(entries)
        roles = {role: names[indices[0]] for role in BUNDLE_ENTRIES if (indices := find_name(names, role))}
        for role in ("predictions", "y"):
            if role not in roles:
                raise InputError(
                    f"{path} must have an entry named {role!r}, got {format_values(filter(None, names)) or 'no names'}."
                )
        if unknown := [name for name in names if name not in roles.values()]:
            hints = [
                f" Rename {name!r} to {match!r} to use it."
                for name in unknown[:8]
                for match in difflib.get_close_matches(name.lower(), sorted({*BUNDLE_ENTRIES} - {*roles}), 1, 0.5)
            ]
            hint = "".join(hints) or f" The known names are {format_values(BUNDLE_ENTRIES)}."
            warnings.warn(
                f"{path} has unknown entries, which are ignored: {format_values(unknown)}.{hint}", stacklevel=2
            )
        return {role: entries[name]() for role, name in roles.items()}


def read_arrays(
    paths: Mapping[str, PathLike],
    column_names: Mapping[str, str] | None = None,
    known_arrays: Mapping[str, ParsedArray] | None = None,
    align: str | None = None,
) -> dict[str, ParsedArray]:
    """Read one file per role, in any formats, and align the rows.

    Parameters
    ----------
    paths : mapping of role to path
        "inbag" and "predictions" have shape (n_cases, n_trees[, K]). Any other role has one value per case.
    column_names : mapping of role to str, optional
        The column to select from a table that has several candidates.
    known_arrays : mapping of role to ParsedArray, optional
        Arrays from a bundle or a data table. They fix the number and the order of the cases.
    align : {"id", "position"}, optional
        See `find_row_orders`.

    Returns
    -------
    dict of role to ParsedArray
        `known_arrays`, updated with the arrays that were read.
    """
    known = {role: array for role, array in (known_arrays or {}).items() if role not in paths}
    classes = {role: known.pop(role) for role in ["classes"] if role in known}  # not one value per case
    table_paths = {role: path for role, path in paths.items() if get_format(path) in ("CSV", "Parquet", "Excel")}
    for role in set(column_names or ()).difference(table_paths):
        raise InputError(f"A column can be selected only from a text, Parquet or Excel table, got {paths[role]}.")
    arrays = known | {role: _read_single_array(path) for role, path in paths.items() if role not in table_paths}
    if table_paths:
        from .resolution import read_tables  # imports Polars

        arrays |= read_tables(table_paths, column_names or {}, arrays)
    arrays = {role: arrays[role] for role in (*known, *BUNDLE_ENTRIES, *arrays) if role in arrays}
    for role, order in find_row_orders(arrays, align).items():
        arrays[role] = arrays[role].take_rows(order)
    return arrays | classes


@contextmanager
def _open_entries(path: PathLike, is_bundle: bool) -> Iterator[dict[str, Callable[[], ParsedArray]]]:
    if get_format(path) == "npz":
        with open_npz(path) as entries:
            yield entries
        return
    with translate_errors(path, "an R file"):
        root = read_r_object(path)
        root = root.find_list("predictions") if is_bundle else root
        if is_bundle and root.classes and not all(find_name(list(root.entries), role) for role in ("predictions", "y")):
            raise InputError(f"{root.source} must be list(inbag, predictions, y) with names, got {root.description}.")
        objects = root.entries if is_bundle or root.kind == "LIST" else {"": root}
        yield {name: entry.to_array for name, entry in objects.items()}


def _read_single_array(path: PathLike) -> ParsedArray:
    if get_format(path) == "npy":
        return read_npy(path)
    with _open_entries(path, is_bundle=False) as entries:
        if len(entries) != 1:
            raise InputError(
                f"{path} must contain one array, got {len(entries)}: {format_values(entries)}. "
                "A bundle with inbag, predictions and y is passed without an option."
            )
        return entries.popitem()[1]()
