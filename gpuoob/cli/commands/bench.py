"""`gpuoob bench`."""

__lazy_modules__ = ["gpuoob.benchmark.evaluate"]

from typing import Any

import click

from ...benchmark.evaluate import benchmark_evaluate, render_benchmark
from ..options import backend_option, echo_json, json_option, make_choice


@click.command("bench")
@click.option("--cases", type=click.IntRange(1), default=200_000, show_default=True)
@click.option("--trees", type=click.IntRange(1), default=500, show_default=True)
@click.option(
    "--task",
    type=make_choice("regression", "classification", "votes", "probabilities"),
    default="regression",
    show_default=True,
    help="classification is P(class 1).",
)
@click.option("--classes", type=click.IntRange(2), default=3, show_default=True, help="For votes and probabilities.")
@click.option(
    "--order", type=make_choice("cases", "trees"), default="cases", show_default=True, help="The slow axis in memory."
)
@backend_option
@json_option
def command(as_json: bool, **kwargs: Any) -> None:
    """Time evaluate against array formulas and this machine's memory bandwidth."""
    results = benchmark_evaluate(**kwargs)
    if as_json:
        echo_json(results)
    else:
        click.echo(render_benchmark(results))
