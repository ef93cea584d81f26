"""The kernels that list each tree's OOB cases. A tree's cases are divided into parts of consecutive rows."""

import numpy as np

from ...core.types import Array
from ..scalar.losses import get_weight
from ..scalar.primitives import get_worker_range, select_or_zero


def count_oob_rows(
    worker_id: int, n_workers: int, inbag: Array, weights: Array, n_parts: int, counts: Array, weight_sums: Array
) -> None:
    """`counts` and `weight_sums` are flat, (n_trees, n_parts)."""
    n_cases = np.int64(inbag.shape[1])
    start, stop, step = get_worker_range(worker_id, n_workers, len(counts))
    for work_item in range(start, stop, step):
        tree = work_item // n_parts
        part = work_item - tree * n_parts
        count = np.int64(0)
        weight_sum = np.float64(0)
        for row in range(n_cases * part // n_parts, n_cases * (part + 1) // n_parts):
            is_oob = inbag[np.uint64(tree), np.uint64(row)] == 0
            count += np.int64(is_oob)
            weight_sum += select_or_zero(is_oob, get_weight(weights, row))
        counts[work_item] = count
        weight_sums[work_item] = weight_sum


def fill_oob_rows(worker_id: int, n_workers: int, inbag: Array, n_parts: int, part_starts: Array, rows: Array) -> None:
    start, stop, step = get_worker_range(worker_id, n_workers, np.int64(len(part_starts)) - 1)
    for work_item in range(start, stop, step):
        tree = work_item // n_parts
        row = np.int64(inbag.shape[1]) * (work_item - tree * n_parts) // n_parts
        index = part_starts[work_item]
        while index < part_starts[work_item + 1]:
            rows[np.uint64(index)] = row
            index += np.int64(inbag[np.uint64(tree), np.uint64(row)] == 0)
            row += 1
