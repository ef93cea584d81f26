"""A y with several classification outputs."""

from collections.abc import Sequence

import numpy as np

from ..backends import CPU
from ..core.types import Array, ArrayLike
from ..errors import InputError
from .classes import check_class_indices, encode_classes
from .target import TargetInput


def _split_classes(classes: ArrayLike, n_outputs: int) -> Sequence[ArrayLike]:
    """`classes` is None, one list for all the outputs, or a list for each."""
    if classes is None or np.isscalar(classes) or not len(classes) or np.ndim(next(iter(classes))) == 0:
        return [classes] * n_outputs
    if len(classes) != n_outputs:
        raise InputError(f"y has {n_outputs} outputs, but the model or classes has {len(classes)}.")
    return list(classes)


def encode_outputs(y: TargetInput, classes: ArrayLike) -> tuple[list[Array], Array]:
    """Return each output's classes, and y as validated host indices (n_cases, n_outputs) into them."""
    if y.array.ndim != 2 or y.array.shape[1] < 2:
        raise InputError(f"For multilabel, y must have shape (cases, outputs) with 2 or more, got {y.array.shape}.")
    columns = y.columns or list(np.ascontiguousarray(CPU.asarray(y.array).T))
    output_classes = []
    indices = np.empty((len(columns), y.n_cases), np.int32)
    for output, (column, declared) in enumerate(zip(columns, _split_classes(classes, len(columns)), strict=True)):
        try:
            column_classes, column_indices = encode_classes(TargetInput(column), declared)
            check_class_indices(column_indices, column_classes)
        except InputError as error:
            name = repr(y.column_names[output]) if y.column_names else f"{output} (counting from 0)"
            raise InputError(f"In output {name}: {error}") from None
        output_classes.append(column_classes)
        indices[output] = column_indices
    return output_classes, indices.T
