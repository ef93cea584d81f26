"""The columns of multi-output classification: P(second class) for an output of two classes, else one per class."""

from collections.abc import Iterable, Sequence

import numpy as np

from .types import Array


def pack_output_classes(output_classes: Sequence[Array]) -> Array:
    """Return an object array (n_outputs,) that holds a read-only copy of each output's classes."""
    packed = np.empty(len(output_classes), object)
    for output, classes in enumerate(output_classes):
        packed[output] = np.array(classes)
        packed[output].flags.writeable = False
    return packed


def list_column_classes(n_classes: int) -> range:
    """Return the indices of the classes of one output that have a column."""
    return range(1 if n_classes == 2 else 0, n_classes)


def get_column_bounds(output_classes: Iterable[Array]) -> Array:
    """Return (n_outputs + 1,): where each output's columns start."""
    return np.cumsum([0, *(len(list_column_classes(len(classes))) for classes in output_classes)], dtype=np.int64)
