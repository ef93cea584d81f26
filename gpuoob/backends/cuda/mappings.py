"""Chooses the accumulation kernel for a block, and how its threads read the block."""

from typing import Any, NamedTuple

import numpy as np

from ...core.block import MAX_UNROLLED_COLUMNS
from ...core.prediction_format import PredictionKind
from ...utils.ranges import ceil_div
from ..specialize import Kernel
from .arguments import MAX_ALIGNMENT, BlockDescription
from .intrinsics import get_vector_alignment
from .kernels.collectives import THREADS_PER_BLOCK, WARP_SIZE
from .kernels.histogram import count_labels
from .kernels.narrow import accumulate_narrow
from .kernels.votes import MAX_LABEL, MAX_TREES_PER_SPLIT, count_votes_case_major, count_votes_tree_major
from .kernels.wide import accumulate_wide
from .schedule import ceil_power_of_two, floor_power_of_two

# These limits keep a thread within `schedule.MAX_REGISTERS`, with no spills. A register has 4 bytes.
MAX_DATA_REGISTERS = 34  # for sums and for elements in flight; indices and the status take the rest
MAX_BATCH_REGISTERS = 24  # for elements in flight
MAX_VECTOR_SUM_REGISTERS = 14  # for the sums of a vector of cases
MAX_BATCH_ELEMENTS = 16
MAX_VECTOR_BYTES = 32
MAX_VECTOR_SIZE = 4
MAX_CASE_MAJOR_WORD_CLASSES = 12  # a tree-major thread has three counters per class, and takes MAX_UNROLLED_COLUMNS

MIN_LOADS_PER_THREAD = 4  # per case, to amortize the shuffles of its lane group
MIN_WORD_AXIS_LENGTH = 32


class Mapping(NamedTuple):
    kernel: Kernel
    constants: dict[str, Any]
    group_size: int  # threads per case
    cases_per_thread: int = 1
    has_column_lanes: bool = False  # the threads of a case share its columns, not its trees
    max_trees_per_split: int = 1 << 31


def select_mapping(description: BlockDescription, has_centers: bool) -> Mapping:
    n_columns = description.layout.n_columns
    if _has_byte_labels(description):
        map_words = _map_tree_major_words if description.is_tree_major else _map_case_major_words
        if mapping := map_words(description):
            return mapping
    if n_columns <= MAX_UNROLLED_COLUMNS:
        return _map_narrow(description, has_centers)
    if description.kind is PredictionKind.LABELS:
        return _map_histogram(description)
    if _count_sum_registers(description, has_centers) + _count_vector_registers(description, 1) <= MAX_DATA_REGISTERS:
        return _map_narrow(description, has_centers)
    return _map_wide(description)


def _get_group_size(description: BlockDescription, n_loads: int, loads_per_thread: int = MIN_LOADS_PER_THREAD) -> int:
    """Return how many lanes share the trees of a case, which take `n_loads` loads if the block is case-major."""
    if description.is_tree_major:
        # With few cases, a warp spans several trees.
        return max(1, WARP_SIZE // ceil_power_of_two(description.layout.n_cases))
    return min(WARP_SIZE, ceil_power_of_two(ceil_div(n_loads, loads_per_thread)))


def _count_sum_registers(description: BlockDescription, has_centers: bool) -> int:
    """Return the registers of one case: its sums, their centers or labels, and its count."""
    has_references = has_centers or description.kind is PredictionKind.LABELS
    return description.layout.n_columns * (4 if has_references else 2) + 1


def _get_element_bytes(description: BlockDescription) -> tuple[int, int]:
    """Return the bytes of one element's in-bag count and of its values."""
    count_bytes = 0 if description.is_masked else description.inbag_dtype.itemsize
    return count_bytes, description.n_values * (8 if description.has_leaf_values else description.value_dtype.itemsize)


def _count_vector_registers(description: BlockDescription, vector_size: int) -> int:
    return sum(ceil_div(vector_size * n_bytes, 4) for n_bytes in _get_element_bytes(description))


def _is_aligned(description: BlockDescription, vector_size: int) -> bool:
    """Return whether the fast axis divides into vectors of `vector_size` elements that `load_vector` can read."""
    layout = description.layout
    if description.is_tree_major:
        length, inbag_stride, value_stride = (layout.n_cases, layout.inbag_tree_stride, layout.value_tree_stride)
    else:
        length, inbag_stride, value_stride = (layout.n_trees, layout.inbag_case_stride, layout.value_case_stride)
    is_interleaved = not (description.is_planar or description.has_leaf_values)
    plane_stride = layout.column_stride if description.is_planar else 0
    value_itemsize = description.value_dtype.itemsize
    value_bytes = vector_size * value_itemsize * (description.n_values if is_interleaved else 1)
    # An OR of byte offsets is a multiple of a power of two if each of them is.
    value_offsets = layout.value_phase | (value_stride | plane_stride) * value_itemsize
    inbag_itemsize = description.inbag_dtype.itemsize
    inbag_offsets = 0 if description.is_masked else layout.inbag_phase | inbag_stride * inbag_itemsize
    return (
        length % vector_size == 0
        and value_offsets % get_vector_alignment(value_bytes) == 0
        and inbag_offsets % get_vector_alignment(vector_size * inbag_itemsize) == 0
    )


def _map_narrow(description: BlockDescription, has_centers: bool) -> Mapping:
    layout = description.layout
    n_sum_registers = _count_sum_registers(description, has_centers)
    max_vector_size = min(MAX_VECTOR_SIZE, MAX_VECTOR_BYTES // sum(_get_element_bytes(description)))
    if description.is_tree_major:
        max_vector_size = min(max_vector_size, MAX_VECTOR_SUM_REGISTERS // n_sum_registers)
    vector_size = floor_power_of_two(max_vector_size)
    has_few_cases = description.is_tree_major and layout.n_cases < WARP_SIZE * vector_size
    if has_few_cases or not _is_aligned(description, vector_size):
        vector_size = 1
    cases_per_thread = vector_size if description.is_tree_major else 1
    n_batch_registers = min(MAX_BATCH_REGISTERS, MAX_DATA_REGISTERS - cases_per_thread * n_sum_registers)
    max_vectors = min(
        n_batch_registers // _count_vector_registers(description, vector_size), MAX_BATCH_ELEMENTS // vector_size
    )
    unroll_factor = floor_power_of_two(max_vectors)
    constants = {
        "N_COLUMNS": layout.n_columns,
        "N_VALUES": description.n_values,
        "VECTOR_SIZE": vector_size,
        "CASES_PER_THREAD": cases_per_thread,
        "IS_ALIGNED": _is_aligned(description, vector_size),
        "UNROLL_FACTOR": unroll_factor,
    }
    group_size = _get_group_size(description, layout.n_trees // vector_size, max(unroll_factor, MIN_LOADS_PER_THREAD))
    return Mapping(accumulate_narrow, constants, group_size, cases_per_thread)


def _map_wide(description: BlockDescription) -> Mapping:
    constants = {"UNROLL_FACTOR": 3 if description.kind is PredictionKind.HARD else 4}
    if description.is_planar:
        return Mapping(accumulate_wide, constants, _get_group_size(description, description.layout.n_trees))
    # Two or more columns per lane amortize the work per element.
    group_size = min(WARP_SIZE, floor_power_of_two(description.layout.n_columns // 2))
    return Mapping(accumulate_wide, constants, group_size, has_column_lanes=True)


def _map_histogram(description: BlockDescription) -> Mapping:
    constants = {"N_VALUES": 1, "VECTOR_SIZE": 1, "IS_ALIGNED": True, "UNROLL_FACTOR": 4}
    group_size = _get_group_size(description, description.layout.n_trees)
    if description.is_tree_major:
        group_size *= THREADS_PER_BLOCK // WARP_SIZE  # the warps of a block take different trees of the same cases
    return Mapping(count_labels, constants, group_size)


def _has_byte_labels(description: BlockDescription) -> bool:
    return (
        description.kind is PredictionKind.LABELS
        and description.inbag_dtype == np.uint8
        and description.value_dtype.itemsize == 1
        and not (description.is_masked or description.has_leaf_values)
        and all(0 <= label <= MAX_LABEL for label in description.labels)
    )


def _get_label_constants(description: BlockDescription) -> dict[str, Any]:
    label_bytes = bytes(map(int, description.labels[:MAX_UNROLLED_COLUMNS]))
    return {"N_COLUMNS": description.layout.n_columns, "LABEL_BYTES": int.from_bytes(label_bytes, "little")}


def _map_tree_major_words(description: BlockDescription) -> Mapping | None:
    layout = description.layout
    min_length = min(layout.n_cases, layout.inbag_tree_stride, layout.value_tree_stride)
    if layout.n_columns > MAX_UNROLLED_COLUMNS or min_length < MIN_WORD_AXIS_LENGTH:
        return None
    is_aligned = (
        layout.inbag_phase | layout.value_phase | layout.inbag_tree_stride | layout.value_tree_stride
    ) % 4 == 0
    constants = _get_label_constants(description)
    constants |= {"IS_ALIGNED": is_aligned, "UNROLL_FACTOR": 8 if layout.n_columns <= 4 else 4}
    return Mapping(count_votes_tree_major, constants, 1, cases_per_thread=4, max_trees_per_split=MAX_TREES_PER_SPLIT)


def _map_case_major_words(description: BlockDescription) -> Mapping | None:
    layout = description.layout
    phase_differences = (layout.inbag_phase - layout.value_phase) | (
        layout.inbag_case_stride - layout.value_case_stride
    )
    if (
        layout.n_columns > MAX_CASE_MAJOR_WORD_CLASSES
        or layout.n_trees < MIN_WORD_AXIS_LENGTH
        or phase_differences % MAX_ALIGNMENT
    ):
        return None
    constants = _get_label_constants(description) | {"UNROLL_FACTOR": 4 if layout.n_columns <= 4 else 2}
    group_size = max(2, _get_group_size(description, layout.n_trees // MAX_ALIGNMENT))
    return Mapping(count_votes_case_major, constants, group_size, max_trees_per_split=MAX_TREES_PER_SPLIT)
