"""What the commands that report one analysis of a model share."""

from collections.abc import Mapping

import click
import numpy as np

import gpuoob

from ..core.types import Array
from ..io.output import check_outputs, open_atomic
from ..report.data import TableData
from ..report.json import table_report_to_dict
from ..report.text import render_table_report
from .options import InputOptions, echo_json


def check_case_table(path: str | None, options: InputOptions) -> None:
    """Raise InputError, before any work, if the table of --cases cannot be written."""
    if path:
        from ..io import writers  # imports Polars

        check_outputs([path], options.get_input_paths())
        writers.check_table_format(path)


def add_case_ids(result: "gpuoob.Evaluation", columns: Mapping[str, Array]) -> dict[str, Array]:
    """Return `columns` after each case's index. Any IDs of the input come last, so that no other column moves."""
    context = result._context
    ids = {} if context.case_index is None else {"id": context.case_index}
    return {"case": np.arange(context.target.n_cases), **columns, **ids}


def write_case_table(path: str, result: "gpuoob.Evaluation", columns: Mapping[str, Array]) -> None:
    """Write host columns of shape (n_cases,), with each case's index and ID."""
    from ..io import writers  # imports Polars

    with open_atomic(path) as file:
        writers.write_table(file, path, add_case_ids(result, columns))


def echo_table_report(data: TableData, as_json: bool) -> None:
    """Print an analysis as JSON or as text."""
    if as_json:
        echo_json(table_report_to_dict(data))
    else:
        click.echo(render_table_report(data))
