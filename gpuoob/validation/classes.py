"""The classes of a classification problem, and y as indices into them."""

import numpy as np

from ..backends import CPU, get_array_backend
from ..core.types import Array, ArrayLike
from ..errors import InputError
from ..utils.formatting import format_values
from .arrays import NUMERIC_KINDS, as_case_array, check_elements, is_missing
from .labels import encode_labels, factorize, infer_label_dtype
from .target import TargetInput

MAX_CLASSES = 10_000
# Above this many classes, y must have at least two cases per class on average; else it is taken for an ID column.
MAX_SINGLETON_CLASSES = 1_000


def encode_classes(y: TargetInput, classes: ArrayLike) -> tuple[Array, Array]:
    """Return the classes on the host, and y as indices into them.

    If the classes are 0 to K - 1, the indices are y itself, unread: `check_class_indices` validates them.
    """
    classes = _find_consecutive_classes(y) if classes is None else _check_classes(classes)
    if classes is not None and y.is_numeric and _is_index_range(classes):
        indices = y.array
    else:
        classes, indices = _factorize_y(y, classes)
    _check_class_count(classes, y.n_cases)
    return classes, indices


def _is_index_range(classes: Array) -> bool:
    return classes.dtype.kind in NUMERIC_KINDS and classes.tolist() == list(range(len(classes)))


def _find_consecutive_classes(y: TargetInput) -> Array | None:
    """Return the classes if y holds each of 0 to K - 1, or only zeros or only ones."""
    if not y.is_numeric:
        return None
    is_finite, has_fraction, minimum, maximum, presence_bits = y.summary
    if not is_finite or has_fraction or minimum < 0 or maximum >= 64:
        return None
    n_classes = max(int(maximum) + 1, 2)
    if n_classes > 2 and presence_bits != (1 << n_classes) - 1:
        return None
    return np.arange(n_classes).astype(y.array.dtype)


def _check_classes(classes: ArrayLike) -> Array:
    classes = infer_label_dtype(CPU.asarray(as_case_array(classes, "classes")).copy())
    if classes.ndim != 1 or not len(classes):
        raise InputError(f"classes must have shape (n_classes,) with at least two classes, got {classes.shape}.")
    if is_missing(classes).any():
        raise InputError(f"classes must be free of missing values, got {format_values(classes)}.")
    if len(set(classes.tolist())) != len(classes):
        raise InputError(f"classes must list each class once, got {format_values(classes)}.")
    return classes


def _factorize_y(y: TargetInput, classes: Array | None) -> tuple[Array, Array]:
    observed, indices = factorize(y.array, "y")
    if classes is None:
        is_one_of_binary = len(observed) == 1 and observed.dtype.kind in NUMERIC_KINDS and observed[0] in (0, 1)
        if not is_one_of_binary:
            return observed, indices
        classes = np.array([0, 1], observed.dtype)
    table = encode_labels(observed, classes)
    indices = get_array_backend(indices).asarray(table)[indices]
    _check_known_labels(as_case_array(y.array, "y").reshape(-1), classes, indices < 0)
    return classes, indices


def _check_known_labels(y: Array, classes: Array, invalid_mask: Array) -> None:
    check_elements(y, "y", invalid_mask=invalid_mask, requirement=f"one of the classes {format_values(classes)}")


def check_class_indices(indices: Array, classes: Array) -> None:
    xp = get_array_backend(indices).xp
    _check_known_labels(indices, classes, ~((indices >= 0) & (indices < len(classes)) & (indices == xp.floor(indices))))


def _check_class_count(classes: Array, n_cases: int) -> None:
    n_classes = len(classes)
    if n_classes < 2:
        raise InputError(f"Classification needs two classes, got only {format_values(classes)}. Pass classes.")
    if n_classes > MAX_CLASSES or n_classes > max(MAX_SINGLETON_CLASSES, n_cases // 2):
        raise InputError(
            f"y must have at most {MAX_CLASSES:,} classes, and above {MAX_SINGLETON_CLASSES:,} at least two cases per "
            f"class; got {n_classes:,} classes in {n_cases:,} cases. It looks like an ID column or a continuous "
            "target: pass the column of labels, or task='regression'."
        )
