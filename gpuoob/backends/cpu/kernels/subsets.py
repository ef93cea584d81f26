"""Means over subsets of trees. A table of the sums of every subset of eight trees replaces eight additions by one."""

import numpy as np

from ....core.types import Array, Scalar
from ...scalar.primitives import get_worker_range
from ..vector import make_zeros
from ..vector_memory import load_planar, store_planar

N_LANES = 8  # rows of `values`; a table entry fills a cache line
N_TABLES = 8  # one per byte of a mask
N_ENTRIES = 256
CHUNK_SIZE = 128  # subsets whose sums are transposed together
CHUNK_OFFSET = N_TABLES * N_ENTRIES * N_LANES
SCRATCH_SIZE = CHUNK_OFFSET + CHUNK_SIZE * N_LANES


def fill_tables(values: Array, first_row: Scalar, first_tree: Scalar, scratch: Array) -> None:
    for table in range(N_TABLES):
        offset = table * N_ENTRIES * N_LANES
        store_planar(scratch, offset, 0, make_zeros(np.float64, 1, N_LANES))
        for bit in range(min(8, values.shape[1] - first_tree - 8 * table)):
            half = N_LANES << bit
            for lane in range(N_LANES):
                row = min(first_row + lane, len(values) - 1)
                scratch[offset + half + lane] = values[row, first_tree + 8 * table + bit]
            tree_values = load_planar(scratch, offset + half, 0, 1, N_LANES)
            for entry in range(offset, offset + half, N_LANES):
                store_planar(scratch, entry + half, 0, load_planar(scratch, entry, 0, 1, N_LANES) + tree_values)


def average_subsets(
    worker_id: int, n_workers: int, values: Array, masks: Array, scales: Array, all_scratch: Array, means: Array
) -> None:
    """`all_scratch` is (n_workers, SCRATCH_SIZE). Each worker takes a range of the subsets."""
    scratch = all_scratch[worker_id]
    start, stop, _ = get_worker_range(worker_id, n_workers, len(scales))
    for first_row in range(0, len(values), N_LANES):
        for word in range(len(masks)):
            fill_tables(values, first_row, 64 * word, scratch)
            for first_subset in range(start, stop, CHUNK_SIZE):
                n_subsets = min(CHUNK_SIZE, stop - first_subset)
                for index in range(n_subsets):
                    mask = masks[word, np.uint64(first_subset + index)]
                    sums = make_zeros(np.float64, 1, N_LANES)
                    for table in range(N_TABLES):
                        entry = table * N_ENTRIES + ((mask >> (8 * table)) & (N_ENTRIES - 1))
                        sums = sums + load_planar(scratch, entry * N_LANES, 0, 1, N_LANES)
                    scale = scales[np.uint64(first_subset + index)]
                    store_planar(scratch, CHUNK_OFFSET + index * N_LANES, 0, sums * scale)
                for lane in range(min(N_LANES, len(values) - first_row)):
                    row_means = means[first_row + lane]
                    for index in range(n_subsets):
                        subset = np.uint64(first_subset + index)
                        mean = scratch[np.uint64(CHUNK_OFFSET + index * N_LANES + lane)]
                        row_means[subset] = row_means[subset] + mean if word > 0 else mean
