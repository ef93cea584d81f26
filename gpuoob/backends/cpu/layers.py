"""Launch planning for `Backend.accumulate_layers` and `Backend.combine_layers`."""

import numpy as np

from ...core.block import Block
from ...core.sums import OOBSums
from ...core.types import Array
from .arguments import flatten_block, flatten_input, get_lane_constants
from .compiler import launch
from .kernels.dense import accumulate_layers
from .kernels.layers import sum_selected_layers
from .workers import count_workers

MAX_LANES = 32  # enough independent additions to hide their latency


def accumulate_case_major_layers(block: Block, tree_bounds: list[int], layers: OOBSums) -> None:
    """Read a case-major block of few columns once, however short the ranges of trees are."""
    flat_block, constants = flatten_block(block)
    constants |= get_lane_constants(block, tree_bounds[1]) | {"HAS_CENTERS": False, "CHECKS_PROBABILITIES": False}
    n_workers = count_workers(block.n_cases, 2 * block.n_trees * block.predictions.shape[2])
    arguments = (flat_block, np.array(tree_bounds), layers.sums.ravel(), layers.counts.ravel())
    launch(accumulate_layers, n_workers, *arguments, shared_constants=constants)


def sum_layers(layers: Array, masks: Array) -> Array:
    """Return the sum over the first axis of `layers` for each row of `masks`. Each layer is C-contiguous."""
    unions = np.empty((len(masks), *layers.shape[1:]), layers.dtype)
    length = unions[0].size
    offsets = masks.nonzero()[1] * (layers.strides[0] // layers.itemsize)
    bounds = np.append(0, masks.sum(axis=1).cumsum())
    n_workers = count_workers(length // MAX_LANES, MAX_LANES * (len(offsets) // 4 + 2 * len(masks)))  # stores cost most
    arguments = (flatten_input(layers), offsets, bounds, length, unions.ravel())
    n_lanes = MAX_LANES if length >= MAX_LANES else 1
    launch(sum_selected_layers, n_workers, *arguments, N_LANES=n_lanes, SUM_DTYPE=layers.dtype.type)
    return unions
