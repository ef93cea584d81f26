"""Resolve the headers and row names of several tables, so that all have the same cases and trees."""

from collections.abc import Mapping, Sequence

import numpy as np

from ..errors import InputError
from ..utils.formatting import format_values
from .access import PathLike
from .dialect import Confidence
from .parsed import MATRIX_ROLES, ParsedArray
from .table import RawTable


def read_tables(
    paths: Mapping[str, PathLike], column_names: Mapping[str, str], arrays: Mapping[str, ParsedArray]
) -> dict[str, ParsedArray]:
    """Read a table for each role in `paths`, consistent with the `arrays` that are already read."""
    tables = {role: RawTable(path, is_matrix=role in MATRIX_ROLES) for role, path in paths.items()}
    _resolve_headers(tables, arrays)
    indices = _resolve_tree_columns(tables, arrays)
    parsed = {role: tables[role].to_matrix(indices[role]) for role in indices}
    known_ids = [array.row_ids for array in (*arrays.values(), *parsed.values()) if array.row_ids]
    shape = arrays["predictions"].array.shape if "predictions" in arrays else ()
    for role, table in tables.items():
        if role not in MATRIX_ROLES:
            n_outputs = 1 if role != "y" or len(shape) < 3 else shape[2]
            if n_outputs > 1 and arrays["predictions"].is_from_r and shape[1] <= len(table.indices) < shape[2]:
                n_outputs = shape[1]  # R's layout is (n_cases, n_outputs, n_trees)
            parsed[role] = table.to_vector(role, column_names.get(role), n_outputs, known_ids)
    return parsed


def get_consistent_sizes(observations: Sequence[tuple[int, Confidence]]) -> set[int]:
    """Return the sizes, excluding names, that fit every file: none for a conflict, and two without evidence."""
    n_names = {Confidence.NO: [0], Confidence.YES: [1]}
    sizes = set.intersection(*({size - n for n in n_names.get(evidence, [0, 1])} for size, evidence in observations))
    has_names = {evidence > 0 for _, evidence in observations if evidence}
    if len(sizes) == 2 and len(has_names) == 1:
        return {min(sizes) if has_names.pop() else max(sizes)}
    return sizes


def _resolve_headers(tables: Mapping[str, RawTable], arrays: Mapping[str, ParsedArray]) -> None:
    def get_row_counts() -> set[int]:
        observations = [(len(table.rows) + table.n_header_rows, table.header) for table in tables.values()]
        return get_consistent_sizes(observations + [(len(array.array), Confidence.NO) for array in arrays.values()])

    descriptions = [f"{array.source} has {len(array.array)}" for array in arrays.values()] + [
        f"{table.source} has {len(table.rows) + table.n_header_rows - 1} below the header "
        + format_values(table.first_row, 3)
        if table.header is Confidence.YES
        else f"{table.source} has {len(table.rows)} including its first line"
        for table in tables.values()
    ]
    row_counts = get_row_counts()
    unlikely_counts = {len(table.rows) - 1 for table in tables.values() if table.header is Confidence.UNLIKELY}
    if row_counts <= unlikely_counts and (predictions := tables.get("predictions")):
        rows = predictions.rows
        predictions.rows = np.arange(predictions.n_read_rows)  # an empty row can be a case that is in every bag
        if not get_row_counts():
            predictions.rows = rows
        row_counts = get_row_counts()
    if not row_counts or row_counts == {0}:
        raise InputError(
            f"The files must have the same number of cases, but {'; '.join(descriptions)}. "
            "Look for a truncated or transposed file, a title or a row of totals."
        )
    if len(row_counts) > 1:
        first_rows = " and ".join(f"{table.source} ({format_values(table.first_row, 3)})" for table in tables.values())
        raise InputError(f"The first lines of {first_rows} may be headers or data. Give one file a header of words.")
    for table in tables.values():
        table.set_row_count(min(row_counts))


def _resolve_tree_columns(tables: Mapping[str, RawTable], arrays: Mapping[str, ParsedArray]) -> dict[str, list[int]]:
    candidates = {role: tables[role].get_matrix_columns() for role in MATRIX_ROLES if role in tables}
    observations = {role: (len(indices), evidence) for role, (indices, evidence) in candidates.items()}
    for role in MATRIX_ROLES:
        if role in arrays and arrays[role].array.ndim > 1:
            observations[role] = (arrays[role].array.shape[1], Confidence.NO)
    columns = {}
    for role, (indices, _) in candidates.items():
        sizes = get_consistent_sizes(list(observations.values())) or get_consistent_sizes([observations[role]])
        if len(sizes) > 1:
            raise InputError(
                f"{tables[role].source}: the first column is consecutive, so it may be row names or data. "
                "Add a header line, with an empty cell above any row names."
            )
        columns[role] = indices[-sizes.pop() :]
    if len(columns) == 2 and (inbag_names := tables["inbag"].names) and (names := tables["predictions"].names):
        index_of = {names[index]: index for index in columns["predictions"]}
        tree_names = [inbag_names[index] for index in columns["inbag"]]
        if len(index_of) == len(columns["predictions"]) and sorted(index_of) == sorted(tree_names):
            columns["predictions"] = [index_of[name] for name in tree_names]
    return columns
