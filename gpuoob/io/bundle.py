"""Combine parsed arrays into the arguments of `evaluate`, using what their files record about the classes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from ..errors import InputError
from ..utils.formatting import format_values
from .classes import check_sorted_levels, check_spelling, encode_predictions, match_class_names, move_class_axis
from .parsed import ParsedArray, is_integral
from .tokens import is_number, normalize_label

type CodeBase = int | Literal["labels"] | None


@dataclass(frozen=True)
class Bundle:
    """The arguments of `gpuoob.evaluate`; None where the files do not determine one."""

    inbag: np.ndarray | None
    predictions: np.ndarray
    y: np.ndarray
    classes: Sequence[Any] | None = None
    code_base: CodeBase = None
    task: str | None = None


def build_bundle(
    arrays: Mapping[str, ParsedArray], class_names: Sequence[str] | None = None, code_base: CodeBase = None
) -> Bundle:
    """Interpret the arrays of one evaluation.

    Parameters
    ----------
    arrays : mapping of role to ParsedArray
        "predictions" and "y", and optionally "inbag" and "classes".
    class_names, code_base : optional
        The values of --classes and --code-base. They may reorder, but not contradict, what the files record.
    """
    inbag = arrays["inbag"].to_numbers() if "inbag" in arrays else None
    predictions = arrays["predictions"] if inbag is not None else arrays["predictions"].squeeze_column()
    y = arrays["y"].squeeze_column()
    y_values = y.to_values()
    is_aggregated = inbag is None and _is_probability_matrix(predictions, y_values)
    if is_aggregated:
        predictions = replace(predictions, array=predictions.array[:, None])
    else:
        predictions = move_class_axis(predictions, inbag.shape[1] if inbag is not None and inbag.ndim == 2 else None)
    bundle = Bundle(inbag, predictions.array, y_values)
    if y_values.ndim > 1 and predictions.array.ndim < 3:
        raise InputError(f"{y.source} must have one column, like the predictions, got shape {y_values.shape}.")
    if y_values.ndim > 1 or not len(y_values):
        return replace(bundle, classes=class_names, code_base=code_base)

    if "classes" in arrays:
        bundle = _set_classes(bundle, arrays["classes"].squeeze_column().to_values().tolist())
    elif y.is_factor:
        bundle = _set_classes(bundle, [label for label in y.labels or () if label is not None])
    if predictions.array.ndim == 3:
        bundle = _interpret_probabilities(bundle, predictions, y)
    elif predictions.labels is not None:
        bundle = _interpret_labels(bundle, predictions, y)
    elif predictions.array.dtype.kind in "US":
        bundle = _interpret_text_matrix(bundle, predictions)
    else:  # quotes mark labels only if the program that wrote the files does not quote the counts
        bundle = _interpret_numbers(bundle, predictions, y, "inbag" not in arrays or not arrays["inbag"].is_quoted)

    if bundle.code_base is None:
        bundle = replace(bundle, code_base=code_base)
    elif code_base not in (None, bundle.code_base) and (bundle.code_base, code_base) != (0, "labels"):
        raise InputError(f"--code-base is {code_base}, which contradicts how the files encode the classes.")
    if class_names is not None:
        bundle = _apply_class_names(bundle, class_names)
    elif y.is_factor and "classes" not in arrays:
        bundle = _drop_unused_levels(bundle)
    elif bundle.code_base == 1 and bundle.classes is None and bundle.predictions.dtype.kind in "iuf":
        check_sorted_levels(inbag, bundle.predictions, bundle.y)
    return _finish_aggregated(bundle) if is_aggregated else bundle


def parse_class_names(class_names: Sequence[str], y: np.ndarray) -> list[Any]:
    """Convert the text of --classes to the type of `y`."""
    if y.dtype.kind == "b":
        labels = list(map(normalize_label, class_names))
        if not set(labels) <= {False, True}:
            raise InputError(f"--classes must be TRUE and FALSE, like y, got {format_values(class_names)}.")
        return list(map(bool, labels))
    try:
        dtype = np.int64 if y.dtype.kind in "iu" else y.dtype if y.dtype.kind == "f" else str
        return np.array(class_names).astype(dtype).tolist()
    except ValueError as error:
        raise InputError(f"--classes must be numbers, like y, got {format_values(class_names)}.") from error


def _set_classes(bundle: Bundle, classes: Sequence[Any] | None, **changes: Any) -> Bundle:
    return replace(bundle, task="classification", classes=classes, **changes)


def _get_classes(bundle: Bundle) -> Sequence[Any]:
    return np.unique(bundle.y).tolist() if bundle.classes is None else bundle.classes


def _is_probability_matrix(predictions: ParsedArray, y: np.ndarray) -> bool:
    """Return whether `predictions` has one column per class of `y`, and rows that sum to 1 or are missing."""
    array = predictions.array
    if array.ndim != 2 or array.dtype.kind != "f" or y.ndim > 1 or not (predictions.names or predictions.is_from_r):
        return False
    for part in (array[:64], array):
        if not ((abs(part.sum(axis=1) - 1) < 1e-3) | np.isnan(part).all(axis=1)).all():
            return False
    labels = np.unique(y).tolist()
    if not predictions.names:
        return len(labels) == array.shape[1]
    return len(labels) <= array.shape[1] and set(labels) <= set(match_class_names(predictions, labels))


def _finish_aggregated(bundle: Bundle) -> Bundle:
    if bundle.predictions.shape[2] == 2:
        return replace(bundle, predictions=bundle.predictions[:, 0, 1])
    return bundle


def _interpret_probabilities(bundle: Bundle, predictions: ParsedArray, y: ParsedArray) -> Bundle:
    if not (predictions.names or predictions.is_from_r or y.is_factor):
        return bundle
    observed = dict.fromkeys(bundle.y.tolist())  # in order of first appearance
    declared = bundle.classes
    if predictions.names:
        classes = match_class_names(predictions, _get_classes(bundle))
        if absent := set(observed).difference(classes):
            raise InputError(
                f"{predictions.source} has probabilities for {format_values(classes)}, "
                f"but none for y's class {min(absent)!r}."
            )
    elif declared is None:  # ranger's order if y is not a factor
        classes = list(observed)
    else:
        is_compact = y.is_factor and len(observed) == bundle.predictions.shape[2]
        classes = [label for label in declared if label in observed or not is_compact]
    bundle = _set_classes(bundle, classes)
    # The order of first appearance must not decide which class is positive.
    if declared is not None and (on_axis := set(classes)) <= set(declared):
        return _select_classes(bundle, [label for label in declared if label in on_axis])
    if declared is None and (predictions.is_from_r or set(classes) == {0, 1}):
        return _select_classes(bundle, sorted(classes, key=lambda label: (isinstance(label, str), label)))
    return bundle


def _interpret_labels(bundle: Bundle, predictions: ParsedArray, y: ParsedArray) -> Bundle:
    classes = _get_classes(bundle)
    labels = predictions.get_used_labels()
    keys = set(map(normalize_label, classes))
    has_other_numbers = any(is_number(str(label)) and normalize_label(label) not in keys for label in labels)
    if bundle.y.dtype.kind in "iuf" or has_other_numbers:
        predictions.to_numbers()  # among numbers, a word is an invalid cell rather than an unknown class
    if bundle.classes is None and bundle.y.dtype.kind == "U":
        check_spelling(y.source, classes, labels)
    return _set_classes(bundle, classes, predictions=encode_predictions(predictions, classes), code_base=0)


def _interpret_text_matrix(bundle: Bundle, predictions: ParsedArray) -> Bundle:
    """Convert y to text rather than encode the matrix, which may be memory-mapped."""

    def to_text(array: np.ndarray) -> np.ndarray:
        return (array.astype(np.int64) if array.dtype.kind == "f" and is_integral(array) else array).astype(str)

    classes = to_text(np.asarray(_get_classes(bundle))).tolist()
    return _set_classes(bundle, classes, predictions=predictions.to_values(), y=to_text(bundle.y), code_base="labels")


def _interpret_numbers(bundle: Bundle, predictions: ParsedArray, y: ParsedArray, quotes_are_labels: bool) -> Bundle:
    """Distinguish targets, probabilities, labels and codes, where the files record the difference."""
    array = predictions.array
    classes = _get_classes(bundle) if bundle.y.dtype.kind == "U" else []
    keys = [normalize_label(label) for label in classes]
    is_word = [isinstance(key, str) for key in keys]
    has_numerals = bool(keys) and not any(is_word) and len(set(keys)) == len(keys)
    is_r_factor = y.is_from_r and y.is_factor
    if is_r_factor and (predictions.is_from_r or not has_numerals) and is_integral(array) and not (array < 1).any():
        return replace(bundle, code_base=1)
    if has_numerals:  # "5" in y and 5 in the predictions are one class
        labels, inverse = np.unique(bundle.y, return_inverse=True)
        if unknown := set(labels.tolist()).difference(classes):
            raise InputError(f"y must contain only the classes {format_values(classes)}, got {min(unknown)!r}.")
        numbers = np.array([normalize_label(label) for label in labels.tolist()])[inverse]
        bundle = _set_classes(bundle, None if bundle.classes is None else keys, y=numbers)
    elif len(keys) > 2 and not y.is_factor and y.labels is not None and not is_integral(array[:64]):
        if not all(is_word):
            y.to_numbers()  # raises for the invalid cell
        raise InputError(
            f"{predictions.source} contains fractions, but {y.source} has labels ({format_values(keys, 3)}). "
            "Save y as plain numbers or, for class probabilities, give one header line of class.tree names."
        )
    elif keys and bundle.classes is None:
        labels, counts = np.unique(bundle.y, return_counts=True)
        check_spelling(y.source, classes, labels[counts > 1].tolist())
    is_quoted = quotes_are_labels and (predictions.is_quoted or y.is_quoted)
    if is_quoted and bundle.y.dtype.kind in "iuf" and is_integral(bundle.y) and is_integral(array):
        are_labels = predictions.is_quoted and (np.isin(array, _get_classes(bundle)) | np.isnan(array)).all()
        return _set_classes(bundle, bundle.classes, code_base="labels" if are_labels else None)
    return bundle


def _apply_class_names(bundle: Bundle, class_names: Sequence[str]) -> Bundle:
    classes = parse_class_names(class_names, bundle.y)
    if bundle.classes is None or not (bundle.code_base in (0, 1) or bundle.predictions.ndim == 3):
        return replace(bundle, classes=classes)
    if len(classes) != len(bundle.classes) or set(classes) != set(bundle.classes):
        raise InputError(
            f"--classes may only reorder the classes in the files, {format_values(bundle.classes)}, "
            f"got {format_values(classes)}."
        )
    return _select_classes(bundle, classes)


def _drop_unused_levels(bundle: Bundle) -> Bundle:
    """Remove the levels that occur neither in y nor in the predictions, because they would change the metrics."""
    classes = _get_classes(bundle)
    observed = set(np.unique(bundle.y).tolist())
    if len(observed) == len(classes):
        return bundle
    if bundle.predictions.ndim == 3:
        observed.update(
            label for label, values in zip(classes, bundle.predictions.T, strict=False) if (values > 0).any()
        )
    else:
        values = set(np.unique(bundle.predictions).tolist())
        codes = range(bundle.code_base, len(classes) + 1) if isinstance(bundle.code_base, int) else classes
        observed.update(label for label, code in zip(classes, codes, strict=False) if code in values)
    used = [label for label in classes if label in observed]
    return _select_classes(bundle, used) if len(used) > 1 else bundle


def _select_classes(bundle: Bundle, classes: list[Any]) -> Bundle:
    """Reorder or subset the classes, and update the class axis or the codes of the predictions to match."""
    previous = list(_get_classes(bundle))
    predictions = bundle.predictions
    if classes == previous or (predictions.ndim == 3 and predictions.shape[2] != len(previous)):
        return bundle
    if predictions.ndim == 3:
        index_of = {label: index for index, label in enumerate(previous)}
        return replace(bundle, classes=classes, predictions=predictions[:, :, [index_of[label] for label in classes]])
    if not isinstance(bundle.code_base, int):
        return replace(bundle, classes=classes)
    index_of = {label: index for index, label in enumerate(classes)}
    # The last two entries keep invalid codes invalid, and missing codes missing.
    lookup = np.array([*(index_of.get(label, -1) for label in previous), -1, np.nan], np.float32)
    is_valid = np.isin(predictions, np.arange(len(previous)) + bundle.code_base)
    indices = np.where(is_valid, predictions - bundle.code_base, len(previous) + np.isnan(predictions))
    return replace(bundle, classes=classes, predictions=lookup[indices.astype(np.intp)], code_base=0)
