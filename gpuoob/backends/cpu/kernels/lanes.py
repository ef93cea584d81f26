"""The element rules, applied to N_LANES elements that are adjacent along the fast axis."""

import numpy as np

from ....core.types import Array, Scalar
from ...scalar.columns import N_COLUMNS
from ...scalar.elements import IS_MASKED, is_oob, is_probability_range, is_unit_sum, is_valid_count
from ...specialize import declare_constant
from ..intrinsics import prefetch
from ..vector import (
    Vector,
    apply_bit_mask,
    concatenate_columns,
    convert,
    make_bit_mask,
    make_lane_indices,
    mark_first_maximum,
    max_columns,
    min_columns,
    sum_columns,
    where,
)
from ..vector_memory import load_broadcast, load_interleaved, load_planar
from .block import CHECKS_PROBABILITIES, HAS_CENTERS, IS_HARD, IS_LABELS, IS_PLANAR, IS_TREE_MAJOR, FlatBlock

N_LANES = declare_constant("N_LANES")
N_VALUES = declare_constant("N_VALUES")  # per element: 1 for labels, else N_COLUMNS
N_SUMS = declare_constant("N_SUMS")  # per case: N_COLUMNS, or twice as many with centers
SUM_DTYPE = declare_constant("SUM_DTYPE")
COUNTER_DTYPE = declare_constant("COUNTER_DTYPE")  # of OOB counts
DRAW_DTYPE = declare_constant("DRAW_DTYPE")

# (sums, OOB counts, in-bag draws) for each lane, and a mask of the lanes that had an invalid element.
type LaneTotals = tuple[Vector, Vector, Vector, Vector]


def load_elements(block: FlatBlock, slow: Scalar, fast: Scalar) -> tuple[Vector, Vector]:
    """Return the in-bag counts and the predictions."""
    inbag_offset = slow * block.inbag_stride + fast
    counts = load_planar(block.inbag, inbag_offset, 0, 1, N_LANES)
    if IS_PLANAR:
        values = load_planar(block.values, slow * block.value_stride + fast, block.column_stride, N_VALUES, N_LANES)
    else:
        values = load_interleaved(block.values, slow * block.value_stride + fast * N_VALUES, N_VALUES, N_LANES)
    return counts, values


def prefetch_lanes(block: FlatBlock, slow: Scalar, fast: Scalar) -> None:
    """Without this, a core that also computes falls behind the memory bus. Indices may be out of bounds."""
    prefetch(block.inbag, slow * block.inbag_stride + fast, N_LANES)
    if IS_PLANAR:
        for column in range(N_VALUES):
            prefetch(block.values, slow * block.value_stride + fast + column * block.column_stride, N_LANES)
    else:
        prefetch(block.values, slow * block.value_stride + fast * N_VALUES, N_LANES * N_VALUES)


def add_contributions(sums: Vector, values: Vector, oob_mask: Vector, labels: Array) -> Vector:
    """Add the elements in `oob_mask`. A set mask equals -1, so subtracting it adds a vote."""
    if IS_LABELS:
        return sums - where(values == load_broadcast(labels, 0, N_COLUMNS, N_LANES), oob_mask, 0)
    elif IS_HARD and N_COLUMNS == 1:
        return sums - where(values > 0.5, oob_mask, 0)
    elif IS_HARD:
        return sums - where(mark_first_maximum(values), oob_mask, 0)
    else:
        return sums + convert(apply_bit_mask(values, oob_mask), np.float64)


def add_elements(
    totals: LaneTotals, block: FlatBlock, centers: Array, slow: Scalar, fast: Scalar, first_lane: Scalar
) -> LaneTotals:
    """Add the elements from `first_lane` on. A range's last load overlaps the one before: there is no scalar tail."""
    sums, oob_counts, draws, invalid_mask = totals
    counts, values = load_elements(block, slow, fast)
    active_mask = make_bit_mask(block.values, first_lane, N_LANES)
    oob_mask = where(is_oob(counts), active_mask, 0)
    if HAS_CENTERS:
        widened = convert(values, np.float64)
        if IS_TREE_MAJOR:
            deviations = widened - load_interleaved(centers, fast * N_COLUMNS, N_COLUMNS, N_LANES)
        else:
            deviations = widened - load_broadcast(centers, slow * N_COLUMNS, N_COLUMNS, N_LANES)
        sums = sums + apply_bit_mask(concatenate_columns(widened, deviations * deviations), oob_mask)
    else:
        sums = add_contributions(sums, values, oob_mask, block.labels)
    if CHECKS_PROBABILITIES:  # a NaN fails the range test if there is one column, and the sum test otherwise
        probabilities = convert(values, np.float32)
        is_valid = is_probability_range(min_columns(probabilities), max_columns(probabilities))
        if N_COLUMNS > 1:
            is_valid = is_valid & is_unit_sum(sum_columns(probabilities))
        invalid_mask = invalid_mask | where(is_valid, 0, oob_mask)
    if not IS_MASKED:
        draws = draws + convert(where(make_lane_indices(N_LANES) >= first_lane, counts, 0), DRAW_DTYPE)
        invalid_mask = invalid_mask | where(is_valid_count(counts), 0, active_mask)
    return sums, oob_counts - oob_mask, draws, invalid_mask
