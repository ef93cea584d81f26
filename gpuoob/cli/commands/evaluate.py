"""`gpuoob evaluate`."""

__lazy_modules__ = [
    "gpuoob.analysis.cases",
    "gpuoob.analysis.subgroups",
    "gpuoob.cli.analyses",
    "gpuoob.cli.loading",
    "gpuoob.io.output",
    "gpuoob.report.html",
    "gpuoob.report.json",
    "gpuoob.report.text",
    "gpuoob.report_data",
    "numpy",
]

from contextlib import AbstractContextManager, ExitStack, nullcontext
from typing import Any

import click
import numpy as np

import gpuoob

from ...analysis.cases import build_case_columns
from ...analysis.subgroups import compute_subgroup_metrics
from ...errors import BackendError, import_optional
from ...io.output import check_outputs, open_atomic
from ...report.html import render_page
from ...report.json import evaluation_to_dict, to_json_value
from ...report.text import render_evaluation
from ...report_data import build_report_data, compute_default_interval
from ..analyses import add_case_ids
from ..loading import evaluate_labeled_inputs
from ..options import (
    INPUT_PATH,
    OUTPUT_PATH,
    InputOptions,
    echo_json,
    evaluation_options,
    html_option,
    json_option,
    make_model_options,
)


@click.command("evaluate")
@click.argument("bundle", type=INPUT_PATH, required=False)
@click.option("--predictions", type=INPUT_PATH, help="(n_cases, n_trees[, K]) predictions of each tree.")
@click.option("--y", metavar="FILE[:COLUMN]", help="The targets.")
@make_model_options(required=False)
@evaluation_options
@click.option("--scheduler", metavar="ADDRESS", help="Reduce the matrices on this Dask cluster.")
@click.option("--metric", help="The metric of the interval. By default, the primary one.")
@click.option("--level", type=float, default=0.9, show_default=True, help="The confidence level of the interval.")
@click.option("--interval/--no-interval", default=True, help="Estimate the error on new cases. On by default.")
@click.option("--by", metavar="FILE[:COLUMN]|COLUMN", help="Report the metrics of each subgroup with these labels.")
@json_option
@html_option
@click.option("--cases", type=OUTPUT_PATH, help="Write a table with a row per case; the extension sets the format.")
@click.option("--curve", type=OUTPUT_PATH, help="Write the error after each tree; the extension sets the format.")
def command(
    as_json: bool,
    html: str | None,
    cases: str | None,
    curve: str | None,
    interval: bool,
    level: float,
    metric: str | None,
    **kwargs: Any,
) -> None:
    """Evaluate an ensemble out of bag.

    \b
    gpuoob evaluate --data F --target COLUMN            (fits a default forest)
    gpuoob evaluate BUNDLE       (.npz, .rds or .RData with inbag, predictions, y)
    gpuoob evaluate --inbag F --predictions F --y F
    gpuoob evaluate --model F --data F --target COLUMN
    gpuoob evaluate --model F --data F --time COLUMN --event COLUMN
    """
    options = InputOptions(**kwargs)
    check_outputs([html, cases, curve], options.get_input_paths())
    tables = [
        (path, make_columns) for path, make_columns in ((cases, make_case_columns), (curve, make_curve_columns)) if path
    ]
    for path, _ in tables:
        from ...io import writers  # imports Polars

        writers.check_table_format(path)
    # No output is renamed to its destination until all have been written.
    with _connect_cluster(options.scheduler), ExitStack() as outputs:
        result, labels = evaluate_labeled_inputs(options)
        estimate = compute_default_interval(result, level, metric) if interval else None
        intervals = [estimate.metric] if estimate else []
        subgroups = None if labels is None else result._run(compute_subgroup_metrics, labels, intervals, level)
        data = build_report_data(result, bool(html), estimate, subgroups, with_suspect_cases=bool(cases))
        for path, make_columns in tables:
            writers.write_table(outputs.enter_context(open_atomic(path)), path, make_columns(result))
        if html:
            outputs.enter_context(open_atomic(html)).write(render_page(data).encode())
    if as_json:
        echo_json(evaluation_to_dict(data) | {"interval": to_json_value(estimate)})
    else:
        click.echo(render_evaluation(data))


def make_case_columns(result: "gpuoob.Evaluation") -> dict[str, Any]:
    """Return the columns of --cases, each of shape (n_cases,)."""
    return add_case_ids(result, result._run(build_case_columns))


def make_curve_columns(result: "gpuoob.Evaluation") -> "dict[str, np.ndarray]":
    """Return the columns of --curve, each of shape (n_trees,)."""
    errors = result.curve()
    return {"trees": np.arange(1, len(errors) + 1), next(iter(result.metrics)): errors}


def _connect_cluster(address: str | None) -> AbstractContextManager[object]:
    try:
        return nullcontext() if address is None else import_optional("distributed", "dask").Client(address)
    except (OSError, ValueError) as error:
        raise BackendError(f"No Dask scheduler answers at {address}: {error}") from error
