"""scikit-learn's multi-output classifiers, whose trees have (n_outputs, max_n_classes) values per node."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..core.outputs import get_column_bounds, list_column_classes, pack_output_classes
from ..core.types import Array, ArrayLike
from ..validation.arrays import NUMERIC_KINDS


class OutputLayout(NamedTuple):
    output_classes: Array  # as `pack_output_classes` returns them
    class_indices: Array  # the ensemble's column for each of a node's values, or -1
    n_columns: int


def _complete_classes(classes: Array) -> Array:
    """A label that is always 0 or always 1 is still binary."""
    is_constant_label = len(classes) == 1 and classes.dtype.kind in NUMERIC_KINDS and classes[0] in (0, 1)
    return np.array([0, 1]).astype(classes.dtype) if is_constant_label else classes


def build_output_layout(model_classes: Sequence[Array]) -> OutputLayout:
    output_classes = list(map(_complete_classes, model_classes))
    bounds = get_column_bounds(output_classes)
    class_indices = np.full((len(model_classes), max(map(len, model_classes))), -1)
    for output, classes in enumerate(output_classes):
        column_labels = classes[list_column_classes(len(classes))].tolist()
        columns = {label: bounds[output] + offset for offset, label in enumerate(column_labels)}
        labels = model_classes[output].tolist()
        class_indices[output, : len(labels)] = [columns.get(label, -1) for label in labels]
    return OutputLayout(pack_output_classes(output_classes), class_indices.ravel(), int(bounds[-1]))


def predict_padded(predict_proba: Callable[[ArrayLike], list[Array]], X: ArrayLike) -> Array:
    """Return the outputs' probabilities in the layout of a node's values."""
    outputs = predict_proba(X)
    padded = np.zeros((X.shape[0], len(outputs), max(y_proba.shape[1] for y_proba in outputs)))
    for output, y_proba in enumerate(outputs):
        padded[:, output, : y_proba.shape[1]] = y_proba
    return padded.reshape(len(padded), -1)
