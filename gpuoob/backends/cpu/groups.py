"""Launch planning for `Backend.mask_groups`."""

import numpy as np

from ...core.types import Array
from .arguments import flatten_input
from .compiler import launch
from .intrinsics import CACHE_LINE_BYTES
from .kernels.groups import mark_groups_by_case, mask_groups_by_tree
from .workers import count_workers


def mask_groups(inbag: Array, is_tree_major: bool, groups: Array, n_groups: int) -> Array:
    n_cases, n_trees = inbag.shape
    inbag_stride = inbag.strides[int(is_tree_major)] // inbag.itemsize
    arguments = (flatten_input(inbag), inbag_stride, flatten_input(np.ascontiguousarray(groups)))
    if is_tree_major:
        n_workers = count_workers(n_trees, n_cases)
        scratch = np.empty((n_workers, n_groups + CACHE_LINE_BYTES), np.uint8)
        mask = np.empty((n_trees, n_cases), np.uint8)
        launch(mask_groups_by_tree, n_workers, *arguments, scratch, mask, IS_MASKED=False)
        return mask.T
    is_drawn = np.zeros((n_groups, n_trees), np.uint8)
    launch(mark_groups_by_case, count_workers(n_cases, n_trees, n_groups), *arguments, is_drawn, IS_MASKED=False)
    return is_drawn.take(groups, axis=0)
