"""Kernels that set `is_drawn` to 1 for each group and tree with an in-bag case."""

import numpy as np

from ....core.types import Array
from ...scalar.elements import is_oob
from ...scalar.primitives import get_worker_range


def mark_groups_by_case(
    worker_id: int, n_workers: int, inbag: Array, inbag_stride: int, groups: Array, is_drawn: Array
) -> None:
    """For a case-major `inbag`. `is_drawn` is (n_groups, n_trees), and a worker owns a range of its rows."""
    start, stop, _ = get_worker_range(worker_id, n_workers, is_drawn.shape[0])
    for row in range(len(groups)):
        group = groups[np.uint64(row)]
        if start <= group < stop:
            for tree in range(is_drawn.shape[1]):
                is_inbag = not is_oob(inbag[np.uint64(row * inbag_stride + tree)])
                is_drawn[np.uint64(group), np.uint64(tree)] |= np.uint8(is_inbag)


def mask_groups_by_tree(
    worker_id: int, n_workers: int, inbag: Array, inbag_stride: int, groups: Array, is_drawn: Array, mask: Array
) -> None:
    """For a tree-major `inbag`. `is_drawn` is scratch (n_workers, n_groups), and `mask` is (n_trees, n_cases)."""
    start, stop, _ = get_worker_range(worker_id, n_workers, mask.shape[0])
    flags = is_drawn[worker_id]
    for tree in range(start, stop):
        for group in range(len(flags)):
            flags[np.uint64(group)] = 0
        for row in range(len(groups)):
            is_inbag = not is_oob(inbag[np.uint64(tree * inbag_stride + row)])
            flags[np.uint64(groups[np.uint64(row)])] |= np.uint8(is_inbag)
        for row in range(len(groups)):
            mask[np.uint64(tree), np.uint64(row)] = flags[np.uint64(groups[np.uint64(row)])]
