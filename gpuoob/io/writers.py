"""Write tables in the format that the file extension names."""

import gzip
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl

from ..errors import InputError
from .access import PathLike, get_format

# Text that a spreadsheet would run as a formula.
_FORMULA_PATTERN = r"^(\s*[=+\-@]|[\t\r\n])"


def check_table_format(path: PathLike) -> None:
    """Raise InputError if the extension of `path` names a format that tables are not written in."""
    name = str(path).lower().removesuffix(".gz")
    if get_format(name) not in ("CSV", "Parquet") or Path(name).suffix in (".zip", ".bz2", ".xz", ".feather", ".arrow"):
        raise InputError(f"An output table must be .csv, .tsv, .parquet, .json or .jsonl, got {path}.")


def write_table(file: IO[bytes], path: PathLike, columns: Mapping[str, np.ndarray]) -> None:
    """Write `columns`, each of shape (n_rows,), to `file` in the format of `path`. NaN and masked cells are null."""
    frame = pl.DataFrame({name: _to_series(column) for name, column in columns.items()})
    name = str(path).lower()
    stream: Any
    with gzip.GzipFile("", "wb", 6, file) if name.endswith(".gz") else nullcontext(file) as stream:
        match Path(name.removesuffix(".gz")).suffix:
            case ".parquet" | ".pq":
                frame.write_parquet(stream)
            case ".json":
                frame.write_json(stream)
            case ".jsonl" | ".ndjson":
                frame.write_ndjson(stream)
            case suffix:
                frame.columns = pl.Series(frame.columns).str.replace(_FORMULA_PATTERN, "'$1").to_list()
                frame = frame.with_columns(pl.col(pl.String).str.replace(_FORMULA_PATTERN, "'$1"))
                frame.write_csv(stream, separator="\t" if suffix == ".tsv" else ",")


def _to_series(column: np.ndarray) -> pl.Series:
    values = np.asarray(np.ma.getdata(column))
    if values.dtype.kind in "biuf":
        series = pl.Series(values.astype(values.dtype.newbyteorder("="), copy=False), nan_to_null=True)
    else:
        series = pl.Series(values.tolist(), strict=False)
    return series.set(pl.Series(np.ma.getmaskarray(column)), None) if np.ma.is_masked(column) else series
