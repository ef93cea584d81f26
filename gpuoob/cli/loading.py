"""From a command's files and options to an Evaluation."""

__lazy_modules__ = ["gpuoob.io.models", "gpuoob.io.schema", "pandas"]

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import gpuoob

from ..errors import InputError, import_optional
from ..io.alignment import find_case_ids
from ..io.bundle import Bundle, build_bundle, parse_class_names
from ..io.models import load_model
from ..io.parsed import ParsedArray
from ..io.readers import read_arrays, read_bundle
from ..io.schema import ModelSchema, get_model_schema
from .imports import defer_scikit_learn_imports
from .options import InputOptions, split_column

# The arguments with one value per case, other than y, and their conversions.
CASE_ARGUMENTS = {"sample_weight": ParsedArray.to_numbers, "groups": ParsedArray.to_values}


class CaseLabels(NamedTuple):
    """What the files say of each case that the evaluation does not use."""

    ids: np.ndarray | None
    subgroups: "pd.Series | None"  # of --by


class ModelEvaluation(NamedTuple):
    """The evaluation of a model on --data, and what is needed to read another table for that model."""

    result: "gpuoob.Evaluation"
    schema: ModelSchema
    feature_names: list[str]  # from --data, if the schema has none
    case_labels: CaseLabels


def evaluate_inputs(options: InputOptions) -> "gpuoob.Evaluation":
    """Evaluate the bundle, the matrices or the model that `options` names."""
    return evaluate_labeled_inputs(options)[0]


def evaluate_labeled_inputs(options: InputOptions) -> "tuple[gpuoob.Evaluation, pd.Series | None]":
    """Return the evaluation, which keeps the IDs in the files as its index, and each case's subgroup for --by."""
    result, case_labels = _evaluate_files(options)
    result._context.case_index = case_labels.ids
    return result, case_labels.subgroups


def _evaluate_files(options: InputOptions) -> "tuple[gpuoob.Evaluation, CaseLabels]":
    names = {name for name in ("bundle", "predictions", "y", "model", "data", "target") if getattr(options, name)}
    if (options.time is None) != (options.event is None) or (options.time is not None and options.target):
        raise InputError("For survival, give both --time and --event, and no --target.")
    if names - {"model"} == ({"data", "target"} if options.time is None else {"data"}):
        evaluation = evaluate_model_files(options)
        return evaluation.result, evaluation.case_labels
    if names == {"predictions", "y"} or (names == {"bundle"} and not options.inbag):
        return _evaluate_matrices(options)
    raise InputError(
        "Give BUNDLE; or --predictions and --y, with --inbag; or --data and --target (or --time and --event), with or "
        "without --model."
    )


def _read_files(options: InputOptions, known_arrays: dict[str, ParsedArray]) -> dict[str, ParsedArray]:
    paths = {role: path for role in ("inbag", "predictions") if (path := getattr(options, role))}
    column_names: dict[str, str] = {}
    for role in ("y", "by", *CASE_ARGUMENTS):
        if value := getattr(options, role):
            paths[role], column_name = split_column(value)
            column_names |= {role: column_name} if column_name else {}
    if options.by and not _is_file(options.by):
        if paths.get("y", "-") == "-":
            raise InputError(f"--by must be FILE[:COLUMN], or a column of --data or of --y's file, got {options.by!r}.")
        paths["by"] = paths["y"]
        column_names["by"] = options.by
    if options.time is not None and options.event is not None and not options.model:
        if not options.y or options.y == "-" or "y" in column_names:
            raise InputError("Without --model, --time and --event name two columns of the file --y, with no :COLUMN.")
        paths["event"] = paths["y"]
        column_names |= {"y": options.time, "event": options.event}
    return read_arrays(paths, column_names, known_arrays, options.align)


def _convert_case_arguments(arrays: Mapping[str, ParsedArray]) -> dict[str, Any]:
    return {role: convert(arrays[role].squeeze_column()) for role, convert in CASE_ARGUMENTS.items() if role in arrays}


def _get_case_labels(arrays: Mapping[str, ParsedArray], options: InputOptions) -> CaseLabels:
    if not options.by:
        return CaseLabels(find_case_ids(arrays), None)
    parsed = arrays["by"].squeeze_column()
    if parsed.array.ndim != 1:
        raise InputError(f"--by must hold one label per case, but {parsed.source} has shape {parsed.array.shape}.")
    values = parsed.to_values() if parsed.labels is None else np.array(parsed.labels, object)[parsed.array]
    name = (split_column(options.by)[1] or "subgroup") if _is_file(options.by) else options.by
    return CaseLabels(find_case_ids(arrays), pd.Series(values, name=name))


def _make_survival_y(events: ParsedArray, times: ParsedArray) -> np.ndarray:
    return np.rec.fromarrays([events.to_numbers(), times.to_numbers()], names=["event", "time"])


def _build_survival_bundle(arrays: Mapping[str, ParsedArray], options: InputOptions) -> Bundle:
    inbag = arrays["inbag"].to_numbers() if "inbag" in arrays else None
    predictions = arrays["predictions"] if inbag is not None else arrays["predictions"].squeeze_column()
    y = _make_survival_y(arrays["event"], arrays["y"]) if "event" in arrays else arrays["y"].to_numbers()
    return Bundle(inbag, predictions.to_numbers(), y, options.classes, options.code_base, "survival")


def _combine_targets(targets: list[ParsedArray], options: InputOptions) -> Any:
    if options.time is not None:
        return _make_survival_y(*targets)
    if len(targets) == 1:
        return targets[0].to_values()
    columns = dict(enumerate(target.to_values() for target in targets))
    return pd.DataFrame(columns).set_axis(list(options.target), axis="columns")


def _evaluate_matrices(options: InputOptions) -> "tuple[gpuoob.Evaluation, CaseLabels]":
    arrays = _read_files(options, read_bundle(options.bundle) if options.bundle else {})
    if options.task == "survival" or "event" in arrays or arrays["y"].array.dtype.names:
        bundle = _build_survival_bundle(arrays, options)
    else:
        bundle = build_bundle(arrays, options.classes, options.code_base)
    kwargs = _convert_case_arguments(arrays) | options.get_forwarded_kwargs()
    case_labels = _get_case_labels(arrays, options)
    del arrays  # labels that have been encoded again are no longer needed
    if options.task == "regression" and bundle.code_base in (0, 1):
        raise InputError("--task is regression, but the predictions are class labels or codes.")
    inbag, predictions = bundle.inbag, bundle.predictions
    if options.scheduler:
        from ..sources.dask import distribute_matrices  # imports Dask

        inbag, predictions = distribute_matrices(inbag, predictions)
    task = options.task or bundle.task
    result = gpuoob.evaluate(
        inbag, predictions, bundle.y, task=task, classes=bundle.classes, code_base=bundle.code_base, **kwargs
    )
    return result, case_labels


@defer_scikit_learn_imports()
def evaluate_model_files(options: InputOptions) -> ModelEvaluation:
    """Evaluate --model, or else a default forest, on --data."""
    from ..io.data import DataTable  # imports Polars

    assert options.data
    if options.scheduler:
        raise InputError("--scheduler applies to matrices; a model's trees are traversed on this machine.")
    if not options.model:
        import_optional("sklearn", "sklearn")
        from . import fitting  # imports scikit-learn

        fitting.check_fit_options(options)
    model = load_model(options.model, trust_pickle=options.trust_pickle) if options.model else None
    schema = get_model_schema(model)
    target_names = options.target or (str(options.event), str(options.time))
    table = DataTable(options.data, target_names)
    column_names = {
        role: name for role in ("by", *CASE_ARGUMENTS) if (name := getattr(options, role)) and not _is_file(name)
    }
    extras = [name for role, name in column_names.items() if role != "by"]  # the column of --by may be a feature
    targets = [
        table.get_column(name, "y", schema.output_classes.get(output, schema.classes))
        for output, name in enumerate(target_names)
    ]
    arrays = {"y": replace(targets[0], row_ids=table.get_row_ids())}
    arrays |= {
        role: replace(table.get_column(name, role), row_ids=arrays["y"].row_ids) for role, name in column_names.items()
    }
    cleared_options: dict[str, Any] = dict.fromkeys(column_names)  # they name columns, so they are not read as files
    arrays = _read_files(replace(options, **cleared_options), arrays)
    description = ""
    if not options.model:
        model, description = fitting.fit_table(table, targets, arrays, extras, options)
        schema = get_model_schema(model)
    try:
        feature_indices = table.find_features(schema, target_names, extras)
    except InputError:
        if "by" not in column_names:
            raise
        feature_indices = table.find_features(schema, target_names, list(column_names.values()))
    result = gpuoob.evaluate_model(
        model,
        table.get_features(schema, feature_indices),
        _combine_targets(targets, options),
        inbag=arrays["inbag"].to_numbers() if "inbag" in arrays else None,
        task=options.task,
        classes=None if options.classes is None else parse_class_names(options.classes, targets[0].to_values()),
        code_base=options.code_base,
        **_convert_case_arguments(arrays),
        **options.get_forwarded_kwargs(),
    )
    result._context.model_description = description
    feature_names = list(schema.feature_names or map(table.raw_table.get_name, feature_indices))
    return ModelEvaluation(result, schema, feature_names, _get_case_labels(arrays, options))


def _is_file(value: str) -> bool:
    path = split_column(value)[0]
    return path == "-" or (os.path.exists(path) and not os.path.isdir(path))
