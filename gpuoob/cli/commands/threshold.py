"""`gpuoob threshold`."""

__lazy_modules__ = ["gpuoob.cli.analyses", "gpuoob.cli.loading", "gpuoob.report_data.threshold"]

from typing import Any

import click

from ...report_data.threshold import build_threshold_data
from ..analyses import echo_table_report
from ..loading import evaluate_inputs
from ..options import (
    INPUT_PATH,
    InputOptions,
    evaluation_options,
    json_option,
    make_model_options,
    seed_option,
)


@click.command("threshold")
@click.argument("bundle", type=INPUT_PATH, required=False)
@make_model_options(required=False)
@click.option("--metric", help="What to optimize, such as balanced_error, f1 or mcc. By default, error_rate.")
@click.option("--false-positive-cost", type=float, help="Minimize the mean cost instead. The other cost defaults to 1.")
@click.option("--false-negative-cost", type=float, help="The same for a false negative.")
@seed_option
@evaluation_options
@json_option
def command(
    as_json: bool,
    metric: str | None,
    false_positive_cost: float | None,
    false_negative_cost: float | None,
    seed: int,
    **kwargs: Any,
) -> None:
    """Find the best decision threshold for two classes."""
    result = evaluate_inputs(InputOptions(**kwargs))
    tuned = result.tune_threshold(
        metric, seed, false_positive_cost=false_positive_cost, false_negative_cost=false_negative_cost
    )
    echo_table_report(build_threshold_data(result, tuned), as_json)
