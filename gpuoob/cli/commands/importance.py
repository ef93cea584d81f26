"""`gpuoob importance`."""

__lazy_modules__ = ["gpuoob.backends", "gpuoob.cli.analyses", "gpuoob.cli.loading", "gpuoob.report_data"]

import csv
from typing import Any

import click
from click.core import ParameterSource

from ...backends import CPU
from ...errors import InputError
from ...report_data import build_importance_data
from ..analyses import check_case_table, echo_table_report, write_case_table
from ..loading import evaluate_inputs
from ..options import (
    OUTPUT_PATH,
    InputOptions,
    evaluation_options,
    json_option,
    make_choice,
    make_model_options,
    seed_option,
)

PERMUTATION_OPTIONS = ("repeats", "seed", "metric", "local", "cases")


def _parse_feature_groups(ctx: click.Context, parameter: click.Parameter, texts: tuple[str, ...]) -> Any:
    feature_groups: dict[str, list[str]] = {}
    for text in texts:
        name, _, columns = text.partition("=")
        if not columns or name in feature_groups:
            raise click.BadParameter(f"expected NAME=COLUMN,... with a new NAME, got {text!r}.")
        feature_groups[name] = next(csv.reader([columns], skipinitialspace=True))
    return feature_groups or None


@click.command("importance")
@make_model_options(required=True)
@click.option("--method", type=make_choice("permutation", "impurity"), default="permutation", show_default=True)
@click.option(
    "--feature-group",
    "feature_groups",
    metavar="NAME=COLUMN,...",
    multiple=True,
    callback=_parse_feature_groups,
    help="Features to measure together, named as in the default report; repeatable.",
)
@click.option("--transformed", is_flag=True, help="Report a Pipeline's transformed features, not its input columns.")
@click.option("--metric", help="Measure this metric of the whole ensemble, not each tree's loss.")
@click.option("--local", is_flag=True, help="Add p-values and the importance within each class.")
@click.option("--cases", type=OUTPUT_PATH, help="Write each case's importances; implies --local.")
@click.option("--repeats", type=int, default=1, show_default=True, help="Permutations per tree and feature.")
@seed_option
@evaluation_options
@json_option
def command(
    as_json: bool,
    method: str,
    feature_groups: Any,
    transformed: bool,
    metric: str | None,
    local: bool,
    cases: str | None,
    repeats: int,
    seed: int,
    **kwargs: Any,
) -> None:
    """Rank a model's features by OOB permutation or impurity importance."""
    options = InputOptions(**kwargs)
    if transformed and feature_groups:
        raise InputError("--feature-group names input columns, so it cannot be combined with --transformed.")
    for name in PERMUTATION_OPTIONS if method == "impurity" else ():
        if click.get_current_context().get_parameter_source(name) != ParameterSource.DEFAULT:
            raise InputError(f"--{name} needs --method permutation, got impurity.")
    check_case_table(cases, options)
    result = evaluate_inputs(options)
    feature_groups = "transformed" if transformed else feature_groups
    if method == "impurity":
        importance = result.compute_impurity_importance(feature_groups=feature_groups)
    else:
        importance = result.importance(
            repeats, seed, feature_groups=feature_groups, local=local or bool(cases), metric=metric
        )
    data = build_importance_data(result, importance)
    if cases and importance.local is not None:
        names = [f"importance_{name}" for name in importance.names]
        write_case_table(cases, result, dict(zip(names, CPU.asarray(importance.local).T, strict=True)))
    echo_table_report(data, as_json)
