"""The labels that divide the cases into subgroups."""

__lazy_modules__ = ["pandas"]

from typing import NamedTuple

import numpy as np
import pandas as pd

from ..backends import CPU
from ..core.types import Array, ArrayLike
from ..errors import InputError
from .alignment import check_index_alignment
from .arrays import as_case_array

MAX_SUBGROUPS = 10_000  # more are probably IDs or a continuous column


class Subgroups(NamedTuple):
    labels: "pd.Index"  # (n_subgroups,), sorted; a MultiIndex for several columns
    indices: Array  # each case's subgroup, (n_cases,) on the host


def _make_label_frame(labels: ArrayLike) -> "pd.DataFrame":
    if hasattr(labels, "to_pandas"):
        labels = labels.to_pandas()
    if isinstance(labels, pd.DataFrame):
        return labels
    if not isinstance(labels, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        # NumPy would convert a NaN among strings to "nan".
        is_sequence = isinstance(labels, list | tuple)
        labels = np.array(labels, object) if is_sequence else CPU.asarray(as_case_array(labels, "labels"))
        if labels.ndim == 2:
            return pd.DataFrame(labels).infer_objects().add_prefix("subgroup_")
        if labels.ndim != 1:
            raise InputError(f"labels must have shape (cases,) or (cases, columns), got {labels.shape}.")
    series = pd.Series(labels).infer_objects()
    return series.to_frame("subgroup" if series.name is None else series.name)


def _factorize_rows(frame: "pd.DataFrame") -> Subgroups:
    columns = [column for _, column in frame.items()]
    if len(columns) == 1:  # several times faster than groupby
        indices, labels = columns[0].factorize(sort=True, use_na_sentinel=False)
        return Subgroups(labels.rename(columns[0].name), indices)
    grouped = frame.groupby(columns, dropna=False, observed=True)
    return Subgroups(grouped.size().index, grouped.ngroup().to_numpy())


def encode_subgroups(labels: ArrayLike, n_cases: int, case_index: ArrayLike) -> Subgroups:
    """Encode one label per case, or a table whose distinct rows are the subgroups. Missing labels form a subgroup."""
    if isinstance(labels, str):
        raise InputError(f"labels must hold one label per case, got the string {labels!r}. Pass X[{labels!r}].")
    frame = _make_label_frame(labels)
    if len(frame) != n_cases or not frame.shape[1]:
        raise InputError(f"labels must have a row for each of the {n_cases} cases, got shape {frame.shape}.")
    if isinstance(case_index, pd.Index) and hasattr(labels, "iloc"):
        check_index_alignment(**{"labels": frame, "the evaluated input": pd.DataFrame(index=case_index)})
    try:
        subgroups = _factorize_rows(frame.reset_index(drop=True))
    except TypeError as error:
        raise InputError(f"labels must be hashable, got an {error}.") from error
    if len(subgroups.labels) > MAX_SUBGROUPS:
        raise InputError(
            f"labels must form at most {MAX_SUBGROUPS:,} subgroups, got {len(subgroups.labels):,}. Bin a continuous "
            "column first, for example with pandas.qcut."
        )
    return subgroups
