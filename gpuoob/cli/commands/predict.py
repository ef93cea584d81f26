"""`gpuoob predict`."""

__lazy_modules__ = [
    "gpuoob.analysis.new_cases",
    "gpuoob.analysis.quantiles",
    "gpuoob.analysis.standard_error",
    "gpuoob.backends",
    "gpuoob.cli.loading",
    "gpuoob.io.output",
    "gpuoob.report.formatting",
    "gpuoob.report.json",
    "numpy",
]

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import click
import numpy as np

import gpuoob

from ...analysis.new_cases import predict_new_cases
from ...analysis.quantiles import check_quantiles
from ...analysis.standard_error import predict_standard_error
from ...backends import CPU
from ...errors import InputError
from ...io.output import check_outputs, is_stream, open_atomic
from ...report.formatting import escape_control_characters
from ...report.json import to_json_value
from ...utils.checks import check_level
from ..loading import evaluate_model_files
from ..options import (
    INPUT_PATH,
    OUTPUT_PATH,
    InputOptions,
    check_single_stdin,
    echo_json,
    evaluation_options,
    json_option,
    make_choice,
    make_model_options,
)


def _parse_quantiles(ctx: click.Context, parameter: click.Parameter, text: str | None) -> list[float]:
    try:
        return [] if text is None else list(dict.fromkeys(check_quantiles(list(map(float, text.split(","))))))
    except ValueError:
        raise click.BadParameter(f"expected numbers from 0 to 1, such as 0.05,0.5,0.95, got {text!r}.") from None


@click.command("predict")
@make_model_options(required=True)
@click.option("--new", type=INPUT_PATH, required=True, help="The table of new cases, with the features of --data.")
@click.option("--output", type=OUTPUT_PATH, required=True, help="The table to write; the extension sets the format.")
@click.option("--id", "id_names", multiple=True, metavar="COLUMN", help="A column to copy; by default, the IDs.")
@click.option("--level", type=float, default=0.9, show_default=True, help="The coverage of the intervals or sets.")
@click.option("--interval/--no-interval", default=True, help="Write intervals, or a classifier's sets. On by default.")
@click.option("--method", type=make_choice("jackknife+", "quantile"), help="Of the intervals; jackknife+ by default.")
@click.option("--per-class", is_flag=True, help="Calibrate the sets within each class.")
@click.option("--quantiles", metavar="Q,Q,...", callback=_parse_quantiles, help="Write these quantiles of y.")
@click.option("--standard-error", type=make_choice("infinitesimal", "jackknife"), help="Write standard errors.")
@evaluation_options
@json_option
def command(
    new: str,
    output: str,
    id_names: tuple[str, ...],
    level: float,
    interval: bool,
    method: str | None,
    per_class: bool,
    quantiles: list[float],
    standard_error: str | None,
    as_json: bool,
    **kwargs: Any,
) -> None:
    """Predict new cases, with intervals, sets, quantiles or standard errors."""
    from ...io import writers  # imports Polars
    from ...io.data import DataTable

    options = InputOptions(**kwargs)
    check_level(level, "--level")
    if not interval and (method or per_class):
        raise InputError("--method and --per-class apply to intervals and sets, but --no-interval is given.")
    check_single_stdin([new, *options.get_input_paths()])
    check_outputs([output], [new, *options.get_input_paths()])
    writers.check_table_format(output)
    result, schema, feature_names, _ = evaluate_model_files(options)
    table = DataTable(new, feature_names)
    X_new = table.get_features(schema, table.find_features(replace(schema, feature_names=feature_names)))
    id_columns = table.get_id_columns(id_names) or {"case": np.arange(len(X_new))}

    summary: dict[str, Any] = {"n_new": len(X_new), "level": level if interval else None}
    predictions, labels = result._run(predict_new_cases, X_new)
    names = options.target if result.classes is None else result.classes.tolist()
    if labels is None:
        columns = _split_columns("prediction", predictions, names)
    else:
        columns = {"label": labels} | _split_columns("p", predictions, names)
    if per_class or (interval and "predict_set" in result._context.task.prediction_methods):
        columns |= _split_columns("in_set", result.predict_set(X_new, level, per_class=per_class), names)
    if method or (interval and "predict_interval" in result._context.task.prediction_methods):
        low, high = result.predict_interval(X_new, level, method or "jackknife+")
        columns |= _split_columns("low", low, names) | _split_columns("high", high, names)
    if quantiles:
        for quantile, values in zip(quantiles, result.predict_quantiles(X_new, quantiles).swapaxes(0, 1), strict=True):
            columns |= _split_columns(f"q{quantile}", values, names)
        summary["oob_quantiles"] = asdict(result.score_oob_quantiles(quantiles))
    if standard_error:
        standard_errors = result._run(predict_standard_error, X_new, standard_error)
        columns |= _split_columns("se", standard_errors.values, names)
        summary["n_negative_variances"] = standard_errors.n_negative
        if standard_errors.n_negative:
            summary["n_required_trees"] = standard_errors.n_required_trees
            click.echo(f"Warning: {standard_errors.describe_negative_variances()}", err=True)
    for name in id_columns.keys() & columns.keys():
        raise InputError(f"--id must not name a column of the output, got {name!r}. Rename it in {new}.")
    with open_atomic(output) as file:
        writers.write_table(file, output, id_columns | columns)
    if not is_stream(output):
        _echo_summary(result, summary | {"columns": [*id_columns, *columns]}, output, as_json)


def _split_columns(prefix: str, values: "np.ndarray", names: Sequence[object]) -> "dict[str, np.ndarray]":
    """Return a column for each output or class in `names`, which has its name as a suffix if there are several."""
    columns = CPU.asarray(values).reshape(len(values), -1).T
    if len(columns) == 1:
        return {prefix: columns[0]}
    return {f"{prefix}_{name}": column for name, column in zip(names, columns, strict=True)}


def _echo_summary(result: "gpuoob.Evaluation", summary: dict[str, Any], output: str, as_json: bool) -> None:
    if as_json:
        echo_json(to_json_value(summary | {"findings": result.findings}))
        return
    lines = [f"Wrote {summary['n_new']:,} rows to {output}: {', '.join(summary['columns'])}."]
    if scores := summary.get("oob_quantiles"):

        def format_outputs(values: "np.ndarray", specification: str) -> str:
            return ", ".join(format(value, specification) for value in np.atleast_1d(values))

        for quantile, loss in zip(scores["quantiles"], scores["pinball_loss"], strict=True):
            lines.append(f"OOB pinball loss at {quantile:g}: {format_outputs(loss, '.4g')}")
        if len(scores["quantiles"]) > 1:
            lines.append(f"OOB coverage of the outer quantiles: {format_outputs(scores['coverage'], '.1%')}")
            lines.append(f"OOB mean width: {format_outputs(scores['width'], '.4g')}")
    lines += [f"{finding.code}: {finding.message}" for finding in result.findings]
    click.echo("\n".join(map(escape_control_characters, lines)))
