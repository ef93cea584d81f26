"""`gpuoob compare`."""

__lazy_modules__ = ["gpuoob.cli.loading", "gpuoob.io.output"]

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

import gpuoob

from ...errors import InputError
from ...io.output import check_outputs
from ..loading import evaluate_inputs
from ..options import INPUT_PATH, InputOptions, echo_json, evaluation_options, html_option, json_option, seed_option


@click.command("compare")
@click.argument("bundles", type=INPUT_PATH, nargs=-1, required=True)
@click.option("--metric", help="By default, the task's primary metric.")
@seed_option
@evaluation_options
@json_option
@html_option
def command(
    bundles: tuple[str, ...], metric: str | None, seed: int, as_json: bool, html: str | None, **kwargs: Any
) -> None:
    """Rank bundles on the same cases, and correct the best error for selection."""
    options = InputOptions(**kwargs)
    check_outputs([html], [*bundles, *options.get_input_paths()])
    if repeated := [path for path in bundles if bundles.count(path) > 1]:
        raise InputError(f"BUNDLES must be distinct, got {repeated[0]} twice.")
    stems = [Path(path).stem for path in bundles]
    results = {}
    for name, path in zip(stems if len(set(stems)) == len(stems) else bundles, bundles, strict=True):
        try:
            results[name] = evaluate_inputs(replace(options, bundle=path))
        except InputError as error:
            raise InputError(str(error) if path in str(error) else f"{path}: {error}") from error
    comparison = gpuoob.compare(results, metric, seed)
    if html:
        comparison.to_html(html)
    if as_json:
        echo_json(comparison.to_dict())
    else:
        click.echo(comparison)
