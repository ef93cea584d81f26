"""Launch planning for `Backend.accumulate`: one launch of the kernel that suits the block."""

from functools import lru_cache
from typing import Any

import cupy
import numpy as np

from ...core.block import Block
from ...core.prediction_format import PredictionKind
from ...core.sums import InputStatus, OOBSums
from ...core.types import Array, PartialSums
from ...utils.ranges import ceil_div
from ..specialize import Kernel
from .arguments import BlockDescription, flatten_block, flatten_optional, get_label_array
from .compiler import launch
from .kernels.collectives import THREADS_PER_BLOCK
from .kernels.structures import Schedule
from .mappings import select_mapping
from .schedule import (
    MAX_REGISTERS,
    Resources,
    build_schedule,
    count_resident_blocks,
    floor_power_of_two,
    get_split_size,
)

MIN_TREES_PER_THREAD = 64  # in a split
MAX_WAVES = 4  # of thread blocks: more waves end more evenly, but return more rows of status


@lru_cache(maxsize=256)
def _plan_launch(
    description: BlockDescription, resources: Resources, has_centers: bool, is_added: bool, trees_per_split: int
) -> tuple[Kernel, dict[str, Any], Schedule]:
    layout = description.layout
    mapping = select_mapping(description, has_centers)
    cases_per_tile = THREADS_PER_BLOCK // mapping.group_size * mapping.cases_per_thread
    n_tiles = ceil_div(layout.n_cases, cases_per_tile)
    if not trees_per_split:
        min_trees = MIN_TREES_PER_THREAD * (1 if mapping.has_column_lanes else mapping.group_size)
        trees_per_split = get_split_size(layout, resources, n_tiles, THREADS_PER_BLOCK, min_trees)
    trees_per_split = min(trees_per_split, mapping.max_trees_per_split)
    max_tile_workers = MAX_WAVES * count_resident_blocks(resources.n_multiprocessors, THREADS_PER_BLOCK)
    if trees_per_split < layout.n_trees:
        max_tile_workers = n_tiles
    schedule = build_schedule(layout, mapping.group_size, cases_per_tile, trees_per_split, max_tile_workers, is_added)
    is_probability = description.kind in (PredictionKind.PROBABILITIES, PredictionKind.HARD)
    constants = description.element_constants | mapping.constants
    constants |= {"HAS_CENTERS": has_centers, "CHECKS_PROBABILITIES": is_probability and not has_centers}
    return mapping.kernel, constants, schedule


def accumulate_splits(
    block: Block, into: OOBSums | None, centers: Array | None, n_multiprocessors: int, trees_per_split: int = 0
) -> tuple[OOBSums, PartialSums, OOBSums]:
    """Return what `Backend.accumulate` does, and the flat sums of each split if there are several.

    With `centers`, the sums are the squared deviations alone, and probabilities are not validated.
    `trees_per_split` is chosen to fill the device unless it is given; it is at most MAX_TREES_PER_SPLIT.
    """
    inbag, values, description = flatten_block(block)
    layout = description.layout
    resources = Resources(n_multiprocessors, floor_power_of_two(block.memory_bytes))  # rounded, so that plans recur
    kernel, constants, schedule = _plan_launch(
        description, resources, centers is not None, into is not None, trees_per_split
    )
    if into is None:
        into = OOBSums(cupy.empty((layout.n_cases, layout.n_columns)), cupy.empty(layout.n_cases, np.int32))
    sums = into.sums.ravel()
    splits = OOBSums(sums, into.counts)
    n_finished = into.counts  # unused with one split
    if schedule.n_splits > 1:
        n_rows = schedule.n_splits * layout.n_cases
        splits = OOBSums(cupy.empty(n_rows * layout.n_columns), cupy.empty(n_rows, np.int32))
        n_finished = cupy.zeros(schedule.n_tiles, np.int32)
    n_blocks = schedule.n_splits * schedule.n_tile_workers
    status = cupy.empty((n_blocks, len(InputStatus._fields)), np.int64)
    launch(
        kernel,
        n_blocks,
        inbag,
        values,
        values if block.leaf_values is None else block.leaf_values.ravel(),
        get_label_array(block, unused=flatten_optional(centers, unused=sums)),
        sums,
        into.counts,
        splits.sums,
        splits.counts,
        n_finished,
        status,
        layout,
        schedule,
        block_size=THREADS_PER_BLOCK,
        max_registers=MAX_REGISTERS,
        shared_constants=constants,
    )
    return into, status, splits
