"""Options that several commands share."""

import csv
import json
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import click

from ..errors import InputError

type Decorator = Callable[[Any], Any]

INPUT_PATH = click.Path(exists=True, dir_okay=False, allow_dash=True)
OUTPUT_PATH = click.Path(dir_okay=False, allow_dash=True, readable=False)
DEFAULT_N_TREES = 100
JSON_FIELDS_KEY = "gpuoob.json_fields"  # in the click context: keys that any command adds to its JSON
FORWARDED_OPTIONS = ("voting", "threshold", "equality", "choices", "backend", "memory_limit")


@dataclass(frozen=True)
class InputOptions:
    """The values of `make_model_options` and `evaluation_options`, and the files of `evaluate`."""

    task: str | None
    classes: list[str] | None
    code_base: Any
    voting: str
    threshold: float
    equality: str | None
    sample_weight: str | None
    groups: str | None
    align: str | None
    choices: tuple[str, ...]
    backend: str
    memory_limit: str | None
    bundle: str | None = None
    inbag: str | None = None
    predictions: str | None = None
    y: str | None = None
    model: str | None = None
    data: str | None = None
    target: tuple[str, ...] = ()
    time: str | None = None
    event: str | None = None
    trust_pickle: bool = False
    scheduler: str | None = None
    by: str | None = None
    trees: int | None = None
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    save_model: str | None = None

    def __post_init__(self) -> None:
        if (self.model or not self.data) and (self.trees or self.include or self.exclude or self.save_model):
            raise InputError("--trees, --include, --exclude and --save-model need --data without --model.")
        check_single_stdin(self.get_input_paths())

    def get_forwarded_kwargs(self) -> dict[str, Any]:
        """Return the keywords that `evaluate` and `evaluate_model` receive unchanged."""
        return {name: getattr(self, name) for name in FORWARDED_OPTIONS} | {"progress": sys.stderr.isatty()}

    def get_input_paths(self) -> list[str]:
        """Return every path that may be read."""
        values = (
            self.bundle,
            self.inbag,
            self.predictions,
            self.y,
            self.model,
            self.data,
            self.sample_weight,
            self.groups,
            self.by,
        )
        return [split_column(value)[0] for value in values if value]


def check_single_stdin(paths: list[str]) -> None:
    """Raise InputError if more than one of `paths` is "-"."""
    if paths.count("-") > 1:
        raise InputError("Only one input can be read from stdin, but several are '-'.")


def split_column(value: str) -> tuple[str, str | None]:
    """Split FILE:COLUMN. Any other value is returned as a path without a column."""
    paths = (value[:index] for index in range(len(value), 0, -1) if value[index : index + 1] in ("", ":"))
    path = next((path for path in paths if path == "-" or os.path.exists(path)), value)
    return path, value[len(path) + 1 :] or None


def echo_json(document: dict[str, Any]) -> None:
    """Print the result of a command that was given --json."""
    click.echo(json.dumps(document | click.get_current_context().meta.get(JSON_FIELDS_KEY, {}), indent=2))


def make_choice(*values: str) -> click.Choice[str]:
    """Return a case-insensitive choice among `values`."""
    return click.Choice(values, case_sensitive=False)


def combine_options(*options: Decorator) -> Decorator:
    """Return one decorator that applies `options` in order."""

    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _parse_classes(ctx: click.Context, parameter: click.Parameter, text: str | None) -> list[str] | None:
    return None if text is None else [name.strip() for name in next(csv.reader([text], skipinitialspace=True), [])]


def _parse_code_base(ctx: click.Context, parameter: click.Parameter, text: str | None) -> int | str | None:
    return int(text) if text and text.isdigit() else text


json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON instead of the report.")
backend_option = click.option("--backend", type=make_choice("auto", "numpy", "cupy"), default="auto", show_default=True)
html_option = click.option("--html", type=OUTPUT_PATH, help="Write a self-contained HTML report.")
seed_option = click.option("--seed", type=int, default=0, show_default=True)


def make_model_options(required: bool) -> Decorator:
    """Return the options that name a model and its training data."""
    return combine_options(
        click.option("--model", type=INPUT_PATH, help=".skops, .tl, R, LightGBM or a pickle. Default: fit one."),
        click.option("--data", type=INPUT_PATH, required=required, help="The model's training table; - is stdin."),
        click.option("--target", multiple=True, metavar="COLUMN", help="y's column; repeat it for several outputs."),
        click.option("--time", metavar="COLUMN", help="For survival, instead of --target: the observed times."),
        click.option("--event", metavar="COLUMN", help="For survival: 1 or TRUE for an event, 0 or FALSE if censored."),
        click.option("--trust-pickle", is_flag=True, help="Load a pickle or joblib model, which runs its code."),
        click.option("--inbag", type=INPUT_PATH, help="(n_cases, n_trees) in-bag counts; 0 is out of bag."),
        click.option("--trees", type=click.IntRange(1), help=f"Without --model: fit this many, not {DEFAULT_N_TREES}."),
        click.option("--include", multiple=True, metavar="COLUMN", help="Without --model: use it, even if like an ID."),
        click.option("--exclude", multiple=True, metavar="COLUMN", help="Without --model: do not use it as a feature."),
        click.option("--save-model", type=OUTPUT_PATH, help="Without --model: write the forest to a .skops file."),
    )


evaluation_options = combine_options(
    click.option(
        "--task",
        type=make_choice("regression", "classification", "multilabel", "survival"),
        help="Inferred if unambiguous.",
    ),
    click.option(
        "--classes", metavar="A,B,...", callback=_parse_classes, help="The class order; of two, the second is positive."
    ),
    click.option(
        "--code-base",
        type=make_choice("0", "1", "labels"),
        callback=_parse_code_base,
        help="Predictions are class indices from 0 or 1, or labels.",
    ),
    click.option("--voting", type=make_choice("soft", "hard"), default="soft", show_default=True),
    click.option("--threshold", type=float, default=0.5, show_default=True, help="For two classes."),
    click.option(
        "--equality",
        type=make_choice("positive", "negative"),
        help="The class of a probability equal to the threshold.",
    ),
    click.option(
        "--sample-weight", metavar="FILE[:COLUMN]|COLUMN", help="Case weights: a file, or a column of --data."
    ),
    click.option(
        "--groups", metavar="FILE[:COLUMN]|COLUMN", help="Subjects or sites that are out of bag only as a whole."
    ),
    click.option(
        "--align", type=make_choice("id", "position"), help="How rows are matched across files. By default by ID."
    ),
    click.option(
        "--choices",
        type=make_choice("preprocessing", "features", "threshold", "model"),
        multiple=True,
        help="What was selected using these targets; repeatable.",
    ),
    backend_option,
    click.option("--memory-limit", metavar="SIZE", help="Working memory, such as 2GB."),
)
