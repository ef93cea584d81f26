"""`gpuoob proximities`."""

__lazy_modules__ = [
    "gpuoob.backends",
    "gpuoob.cli.analyses",
    "gpuoob.cli.loading",
    "gpuoob.report_data.proximities",
    "numpy",
]

from typing import Any

import click
import numpy as np

from ...backends import CPU
from ...report_data.proximities import build_proximity_data
from ..analyses import check_case_table, echo_table_report, write_case_table
from ..loading import evaluate_inputs
from ..options import OUTPUT_PATH, InputOptions, evaluation_options, json_option, make_model_options


@click.command("proximities")
@make_model_options(required=True)
@click.option("--neighbors", "n_neighbors", type=click.IntRange(1), default=5, show_default=True, help="Per case.")
@click.option("--cases", type=OUTPUT_PATH, help="Write each case's outlier score, neighbors and proximities.")
@evaluation_options
@json_option
def command(as_json: bool, n_neighbors: int, cases: str | None, **kwargs: Any) -> None:
    """List outliers and nearest cases by OOB proximity."""
    options = InputOptions(**kwargs)
    check_case_table(cases, options)
    result = evaluate_inputs(options)
    neighbors = result.find_neighbors(n_neighbors)
    outliers = result.compute_outlier_scores()
    data = build_proximity_data(result, outliers, neighbors)
    if cases:
        columns = {"outlier_score": CPU.asarray(outliers.scores)}
        for rank in range(n_neighbors):
            columns[f"neighbor_{rank + 1}"] = np.ma.masked_less(CPU.asarray(neighbors.indices[:, rank]), 0)
            columns[f"proximity_{rank + 1}"] = CPU.asarray(neighbors.proximities[:, rank])
        write_case_table(cases, result, columns)
    echo_table_report(data, as_json)
