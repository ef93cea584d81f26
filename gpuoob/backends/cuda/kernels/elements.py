"""Loads elements into registers, and adds them to a thread's sums.

Unless HAS_LEAF_VALUES, a kernel's `leaf_values` is `values` itself, so it always has the predictions' dtype.
"""

import numpy as np
from cupyx import jit

from ....core.types import Array, Scalar
from ...scalar.columns import N_COLUMNS, get_n_columns
from ...scalar.elements import get_hard_vote, get_label_index
from ...scalar.primitives import select_or_zero
from ...specialize import declare_constant
from ..intrinsics import get_item_type, load_vector, make_local_array
from .structures import Layout

IS_LABELS = declare_constant("IS_LABELS")
IS_HARD = declare_constant("IS_HARD")
IS_PLANAR = declare_constant("IS_PLANAR")  # the columns of an element are not adjacent
IS_SELF_MASKED = declare_constant("IS_SELF_MASKED")  # the first value that is loaded is the mask
HAS_LEAF_VALUES = declare_constant("HAS_LEAF_VALUES")
HAS_CENTERS = declare_constant("HAS_CENTERS")
CHECKS_PROBABILITIES = declare_constant("CHECKS_PROBABILITIES")
N_VALUES = declare_constant("N_VALUES")  # per element: 1 for labels, else N_COLUMNS
VECTOR_SIZE = declare_constant("VECTOR_SIZE")  # adjacent elements that a thread loads together
IS_ALIGNED = declare_constant("IS_ALIGNED")  # for vector loads; if not, VECTOR_SIZE is 1
UNROLL_FACTOR = declare_constant("UNROLL_FACTOR")  # vectors that a thread loads before it uses the first


def get_column_stride(layout: Layout) -> Scalar:
    if IS_PLANAR:
        return layout.column_stride
    else:
        return np.int64(1)


def load_values(destination: Array, values: Array, leaf_values: Array, offset: Scalar, layout: Layout) -> None:
    """Load the predictions of VECTOR_SIZE elements into `destination`, (VECTOR_SIZE, N_VALUES)."""
    vector = make_local_array(values, VECTOR_SIZE)
    if HAS_LEAF_VALUES:
        load_vector(vector, VECTOR_SIZE, values, offset)
        for element in jit.range(VECTOR_SIZE, unroll=True):
            for column in jit.range(N_VALUES, unroll=True):
                destination[element * N_VALUES + column] = leaf_values[np.int64(vector[element]) * N_VALUES + column]
    elif IS_ALIGNED and not IS_PLANAR:
        load_vector(destination, VECTOR_SIZE * N_VALUES, values, offset)
    else:
        for column in jit.range(N_VALUES, unroll=True):
            load_vector(vector, VECTOR_SIZE, values, offset + column * get_column_stride(layout))
            for element in jit.range(VECTOR_SIZE, unroll=True):
                destination[element * N_VALUES + column] = vector[element]


def load_batch(
    batch_counts: Array,
    batch_values: Array,
    inbag: Array,
    values: Array,
    leaf_values: Array,
    inbag_offset: Scalar,
    value_offset: Scalar,
    trees_per_step: Scalar,
    n_steps: Scalar,
    layout: Layout,
) -> None:
    """Load UNROLL_FACTOR vectors. Those past `n_steps` repeat the last, since a branch would serialize the loads."""
    for step in jit.range(UNROLL_FACTOR, unroll=True):
        tree = np.uint32(min(np.int32(step), np.int32(n_steps - 1))) * np.uint32(trees_per_step)
        offset = value_offset + tree * layout.value_tree_stride
        load_values(batch_values + step * VECTOR_SIZE * N_VALUES, values, leaf_values, offset, layout)
        if IS_SELF_MASKED:
            for element in jit.range(VECTOR_SIZE, unroll=True):
                batch_counts[step * VECTOR_SIZE + element] = batch_values[(step * VECTOR_SIZE + element) * N_VALUES]
        else:
            offset = inbag_offset + tree * layout.inbag_tree_stride
            load_vector(batch_counts + step * VECTOR_SIZE, VECTOR_SIZE, inbag, offset)


def get_contribution(value: Scalar, center: Scalar, is_selected: Scalar) -> Scalar:
    if HAS_CENTERS:
        deviation = select_or_zero(is_selected, np.float64(value) - center)
        return deviation * deviation
    else:
        return select_or_zero(is_selected, value)


def add_element(totals: Array, element: Array, references: Array, is_selected: Scalar) -> None:
    """Add an element's N_VALUES values to N_COLUMNS `totals`. `references` are the labels or the centers."""
    if IS_HARD:
        vote = np.int32(get_hard_vote(element, 0, 1, N_COLUMNS))
    for column in jit.range(N_COLUMNS, unroll=True):
        if IS_LABELS:
            totals[column] += get_item_type(totals)(is_selected & (element[0] == references[column]))
        elif IS_HARD:
            totals[column] += get_item_type(totals)(is_selected & (vote == column))
        else:
            totals[column] += get_contribution(element[column], references[column], is_selected)


def add_wide_element(sums: Array, start: Scalar, values: Array, offset: Scalar, labels: Array, layout: Layout) -> None:
    """Add an OOB element of any number of columns to `sums[start:]`."""
    n_columns = get_n_columns(layout.n_columns)
    if IS_LABELS:
        vote = get_label_index(values[offset], labels[0], n_columns)
        if vote >= 0:
            sums[start + vote] += 1.0
    elif IS_HARD:
        sums[start + get_hard_vote(values, offset, layout.column_stride, n_columns)] += 1.0
    else:
        for column in range(n_columns):
            sums[start + column] += np.float64(values[offset + column * layout.column_stride])
