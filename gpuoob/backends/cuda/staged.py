"""Launch planning for `Backend.sum_staged_losses`."""

from typing import Any

import cupy
import numpy as np

from ...core.block import MAX_UNROLLED_COLUMNS, Block
from ...core.sums import OOBSums
from ...core.types import Array
from ...utils.ranges import ceil_div
from ..base import StagedLoss
from ..scalar.columns import get_unrolled_columns
from ..scalar.losses import absolute_loss, squared_loss
from .accumulate import accumulate_splits
from .arguments import BlockDescription, flatten_block, flatten_optional, get_label_array
from .compiler import launch
from .kernels import staged
from .kernels.collectives import WARP_SIZE
from .kernels.staged import CASES_PER_TILE
from .kernels.structures import Layout
from .kernels.votes import MAX_TREES_PER_SPLIT
from .schedule import (
    MAX_REGISTERS,
    Resources,
    build_schedule,
    count_resident_blocks,
    floor_power_of_two,
    get_split_size,
)

MIN_TREES_PER_SPLIT = 64  # splitting reads the block twice
MIN_SPLITS = 4
MAX_WAVES = 2  # of thread blocks, each of which has partial sums for every tree


def _get_constants(description: BlockDescription, staged_loss: StagedLoss) -> dict[str, Any]:
    n_outputs = staged_loss.y_true.shape[1]
    n_columns = 1 if n_outputs > 1 else get_unrolled_columns(description.layout.n_columns)
    n_values = min(description.n_values, max(n_columns, 1))
    is_transposed = not description.is_tree_major and n_columns > 0 and description.layout.n_cases >= WARP_SIZE
    return description.element_constants | {
        "N_COLUMNS": n_columns,
        "N_VALUES": n_values,
        "VECTOR_SIZE": 1,
        "IS_ALIGNED": False,
        "UNROLL_FACTOR": 8 if n_columns == 1 else 4,
        "TRANSPOSE_N_TREES": floor_power_of_two(WARP_SIZE // n_values) if is_transposed else 0,
        "IS_SELF_MASKED": description.is_masked and n_outputs == 1,
        "HAS_CENTERS": False,
        "LOSS": staged_loss.loss,
        "DIVIDES_FIRST": n_columns == 1 and staged_loss.loss in (squared_loss, absolute_loss),
        "IS_WEIGHTED": staged_loss.weights is not None,
        "IS_BY_CLASS": staged_loss.n_classes > 0,
        "IS_CUMULATIVE": staged_loss.is_cumulative,
    }


def _make_zero_sums(layout: Layout, n_splits: int = 1) -> OOBSums:
    n_rows = n_splits * layout.n_cases
    return OOBSums(cupy.zeros((n_rows, layout.n_columns)), cupy.zeros(n_rows, np.int32))


def _sum_earlier_splits(initial: Array, split_values: Array) -> Array:
    """Return `initial` plus the exclusive prefix sums of the splits."""
    shifted = cupy.concatenate([initial.ravel(), split_values[: -initial.size]])
    return shifted.reshape(-1, initial.size).cumsum(axis=0, dtype=initial.dtype).ravel()


def sum_staged_losses(
    block: Block, staged_loss: StagedLoss, into: OOBSums | None, n_multiprocessors: int
) -> tuple[OOBSums, Array]:
    n_outputs = staged_loss.y_true.shape[1]
    if n_outputs > 1 or block.prediction_format.n_columns > MAX_UNROLLED_COLUMNS:
        block = block.gather_leaf_values()
    inbag, values, description = flatten_block(block)
    layout = description.layout
    resources = Resources(n_multiprocessors, block.memory_bytes)
    n_blocks = ceil_div(layout.n_cases, CASES_PER_TILE) * n_outputs
    trees_per_split = get_split_size(layout, resources, n_blocks, CASES_PER_TILE, MIN_TREES_PER_SPLIT)
    is_split = trees_per_split * MIN_SPLITS <= layout.n_trees
    trees_per_split = min(trees_per_split, MAX_TREES_PER_SPLIT) if is_split else layout.n_trees
    n_totals = staged_loss.n_classes or n_outputs
    max_workers = min(
        MAX_WAVES * count_resident_blocks(n_multiprocessors, CASES_PER_TILE),
        block.memory_bytes // (32 * layout.n_trees * n_totals),
    )
    schedule = build_schedule(layout, 1, CASES_PER_TILE, trees_per_split, max_workers, is_added=True)
    if not staged_loss.is_cumulative:
        into, _, _ = accumulate_splits(block, into, None, n_multiprocessors)
        state = _make_zero_sums(layout, schedule.n_splits)
    elif schedule.n_splits > 1:
        initial = _make_zero_sums(layout) if into is None else OOBSums(into.sums.copy(), into.counts.copy())
        into, _, splits = accumulate_splits(block, into, None, n_multiprocessors, trees_per_split)
        state = OOBSums(
            _sum_earlier_splits(initial.sums, splits.sums), _sum_earlier_splits(initial.counts, splits.counts)
        )
    else:
        into = into or _make_zero_sums(layout)
        state = into
    sums = state.sums.ravel()
    partial_sums = cupy.zeros((schedule.n_tile_workers, layout.n_trees, n_totals, 2))
    constants = _get_constants(description, staged_loss)
    launch(
        staged.sum_staged_losses,
        schedule.n_splits * schedule.n_tile_workers * n_outputs,
        inbag,
        values,
        values if block.leaf_values is None else block.leaf_values.ravel(),
        get_label_array(block, unused=sums),
        staged_loss.y_true.ravel(),
        flatten_optional(staged_loss.weights, unused=sums),
        float(staged_loss.decision_threshold),
        n_outputs,
        n_totals,
        sums,
        state.counts.copy() if n_outputs > 1 else state.counts,  # one output's block may finish before another's starts
        state.counts,
        partial_sums.ravel(),
        layout,
        schedule,
        block_size=CASES_PER_TILE,
        max_registers=MAX_REGISTERS if constants["DIVIDES_FIRST"] else 2 * MAX_REGISTERS,
        shared_constants=constants,
    )
    return into, partial_sums.sum(axis=0)
