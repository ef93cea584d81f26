"""A default forest for --data without --model. This module needs scikit-learn and Polars."""

import sys
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np
import pandas as pd
import polars as pl

from ..core.types import Array
from ..errors import InputError, import_optional
from ..io.access import check_size
from ..io.data import DataTable
from ..io.feature_selection import FeatureSelection, find_invalid_number, select_features
from ..io.output import check_outputs, open_atomic
from ..io.parsed import ParsedArray, is_integral
from ..io.schema import ModelSchema
from ..io.tokens import MISSING_TOKENS, fold_label
from ..models.default_forest import FORESTS, fit_default_forest, make_settings
from ..models.imported import Model
from ..report.formatting import escape_control_characters, format_count
from ..report.text import LINE_WIDTH
from ..utils.formatting import format_values
from ..validation.target import encode_groups
from .options import DEFAULT_N_TREES, JSON_FIELDS_KEY, InputOptions

MIN_ROWS = 10
MIN_DISTINCT_AMOUNTS = 20
MIN_SINGLETON_FRACTION = 0.1  # of the distinct values; a class with one case cannot be learned
MAX_LISTED_NAMES = 20


class FittedModel(NamedTuple):
    model: Model
    description: str


def check_fit_options(options: InputOptions) -> None:
    """Raise for options that a default forest cannot follow, before the table is read."""
    if options.time is not None or options.task == "survival":
        raise InputError("A default forest is fitted only for regression and classification: survival needs --model.")
    if not options.target:
        raise InputError("--target must name the column of --data to predict.")
    if options.inbag:
        raise InputError("--inbag describes a fitted model, so it needs --model.")
    if options.save_model:
        if Path(options.save_model).suffix.lower() != ".skops":
            raise InputError(f"--save-model must end in .skops, got {options.save_model}.")
        check_outputs([options.save_model], options.get_input_paths())
        import_optional("skops.io", "sklearn")


def fit_table(
    table: DataTable,
    targets: Sequence[ParsedArray],
    case_arrays: Mapping[str, ParsedArray],
    extras: Sequence[str],
    options: InputOptions,
) -> FittedModel:
    """Fit a forest, describe it on stderr and in any JSON output, and save it if the command succeeds.

    `case_arrays` may hold the groups, and `extras` name the columns of groups and weights.
    """
    n_cases = len(targets[0].array)
    if n_cases < MIN_ROWS:
        raise InputError(f"{options.data} must have at least {MIN_ROWS} rows to fit a forest, got {n_cases}.")
    columns = [_read_target(target, options.classes is not None) for target in targets]
    task_name = _select_task(targets, columns, options)
    selection = select_features(table, options.target, extras, options.include, options.exclude)
    text_names = [name for name in selection.names if name in selection.categories]
    categories = {feature: selection.categories.get(name, ()) for feature, name in enumerate(selection.names)}
    schema = ModelSchema(selection.names, categories=categories)
    X = table.get_features(schema, table.find_features(schema, options.target))
    assert isinstance(X, pd.DataFrame)
    groups = case_arrays.get("groups")
    group_indices = None if groups is None else encode_groups(groups.to_values(), n_cases)[1]
    settings = make_settings(task_name, options.trees or DEFAULT_N_TREES, group_indices)
    y = columns[0] if len(columns) == 1 else np.column_stack(columns)
    model = fit_default_forest(X, y, text_names, task_name, settings, sys.stderr.isatty())

    estimator_name = FORESTS[task_name][0].__name__
    description = _describe_model(estimator_name, settings, selection, X, options.target)
    click.echo(textwrap.fill(escape_control_characters(description), LINE_WIDTH), err=True)
    command_context = click.get_current_context()
    command_context.meta[JSON_FIELDS_KEY] = {
        "fitted_model": {
            "estimator": estimator_name,
            "parameters": settings,
            "features": selection.names,
            "text_features": text_names,
            "excluded": selection.excluded,
        }
    }
    if options.save_model:
        content = import_optional("skops.io", "sklearn").dumps(model)
        check_size(options.save_model, len(content))  # otherwise --model could not load it
        command_context.with_resource(open_atomic(options.save_model)).write(content)
    return FittedModel(model, description)


def _read_target(target: ParsedArray, has_declared_classes: bool) -> Array:
    """Return the values. Labels that may be mistakes are accepted only where the user or the file lists them."""
    is_declared = has_declared_classes or target.is_factor
    if target.labels is None:
        is_missing = ~np.isfinite(target.array)
    else:
        missing_labels = (None,) if is_declared else (None, "?", *MISSING_TOKENS)
        is_missing = np.array([label in missing_labels for label in target.labels])[target.array]
    if is_missing.any():
        raise InputError(
            f"{target.source} is missing or infinite in {is_missing.sum():,} of {len(is_missing):,} rows, first in "
            f"data row {is_missing.argmax() + 1}. A target needs a value in every row: remove those or fill them in."
        )
    values = target.to_values()
    if values.dtype.kind == "U" and not is_declared:
        _check_labels(target, values)
    elif values.dtype.kind in "iuf" and _is_total(values[-1], values[:-1]):
        raise InputError(f"{target.source} ends in {values[-1]:g}, the sum of the other rows. Remove the totals row.")
    return values


def _is_total(last_value: Array, other_values: Array) -> bool:
    return bool(abs(last_value) > abs(other_values).max() and np.isclose(last_value, other_values.sum(), atol=0))


def _check_labels(target: ParsedArray, labels: Array) -> None:
    if (row := find_invalid_number(pl.Series(labels))) is not None:
        raise InputError(
            f"{target.source}, data row {row + 1}: expected a number, with no unit or thousands separator, got "
            f"{str(labels[row])!r}. Correct or remove such rows."
        )
    spellings: dict[str, str] = {}
    for label in target.get_used_labels():
        if (first := spellings.setdefault(fold_label(label), label)) != label:
            raise InputError(
                f"{target.source} must spell each class one way, got {first!r} and {label!r}. If they are two "
                "classes, list all the classes in --classes."
            )


def _infer_task(target: ParsedArray, values: Array) -> str:
    if values.dtype.kind not in "iuf":
        return "classification"
    if not is_integral(values):
        return "regression"
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) <= 2:
        return "classification"
    if len(distinct) >= MIN_DISTINCT_AMOUNTS and (counts == 1).mean() >= MIN_SINGLETON_FRACTION:
        return "regression"
    raise InputError(
        f"{target.source} holds {len(distinct):,} distinct integers, from {int(distinct[0])} to {int(distinct[-1])}, "
        "which could be amounts or class labels. Pass --task regression or --task classification."
    )


def _select_task(targets: Sequence[ParsedArray], columns: Sequence[Array], options: InputOptions) -> str:
    """Return a key of FORESTS, after checking that every target suits it."""
    if options.task or options.classes:
        task_names = {"regression" if options.task == "regression" else "classification"}
    else:
        task_names = set(map(_infer_task, targets, columns))
    if len(task_names) > 1 or len({values.dtype.kind == "U" for values in columns}) > 1:
        raise InputError(
            f"--target columns must all be amounts, all numeric labels or all text, got a mix in "
            f"{format_values(options.target)}. Evaluate them one at a time, or pass --task."
        )
    task_name = task_names.pop()
    for target, values in zip(targets, columns, strict=True):
        n_distinct = len(np.unique(values))
        if n_distinct == 1:
            raise InputError(f"{target.source} must have at least two values, got only {format_values(values[:1])}.")
        if task_name == "regression":
            target.to_numbers()  # raises for text
        elif values.dtype.kind == "f" and not is_integral(values):
            raise InputError(f"For classification, {target.source} must hold integers or text, got fractions.")
        elif 2 * n_distinct > len(values):
            raise InputError(
                f"{target.source} must hold classes that repeat, got {n_distinct:,} distinct values in "
                f"{len(values):,} rows. Check --target and --task."
            )
    return task_name


def _describe_model(
    estimator_name: str,
    settings: Mapping[str, Any],
    selection: FeatureSelection,
    X: pd.DataFrame,
    target_names: Sequence[str],
) -> str:
    parameters = ", ".join(
        f"{name}={value:.3g}" if isinstance(value, float) else f"{name}={value!r}" for name, value in settings.items()
    )
    sentences = [
        f"Fitted {estimator_name}({parameters}) on {len(X):,} rows, to predict {format_values(target_names)} from "
        f"{format_count(X.shape[1], 'feature')}: {format_values(selection.names, MAX_LISTED_NAMES)}."
    ]
    if selection.categories:
        sentences.append(f"Encoded as categories: {format_values(selection.categories, MAX_LISTED_NAMES)}.")
    if n_missing := int(X.isna().to_numpy().sum()):
        sentences.append(f"The trees handle the {format_count(n_missing, 'missing value')}.")
    if "max_samples" in settings:
        sentences.append("max_samples is reduced so that whole groups are out of bag, which may weaken the forest.")
    if selection.excluded:
        reasons = "; ".join(f"{name!r} ({reason})" for name, reason in selection.excluded.items())
        sentences.append(f"Left out: {reasons}. --include and --exclude change this.")
    return " ".join(sentences)
