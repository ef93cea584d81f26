"""Feature values as ranks among sorted thresholds, on the host."""

import numpy as np

from ...core.types import Array
from ...utils.ranges import ceil_div
from ..base import Backend
from ..scalar.primitives import get_worker_range

TILE_ROWS = 256  # a tile's searches advance together, so their cache misses overlap
OPERATIONS_PER_SEARCH = 20


def _rank_values(
    worker_id: int,
    n_workers: int,
    X: Array,
    thresholds: Array,
    starts: Array,
    origins: Array,
    tile_values: Array,
    tile_indices: Array,
    ranks: Array,
) -> None:
    values = tile_values[worker_id]
    indices = tile_indices[worker_id]
    start, stop, step = get_worker_range(worker_id, n_workers, (X.shape[0] + TILE_ROWS - 1) // TILE_ROWS)
    for tile in range(start, stop, step):
        first_row = tile * TILE_ROWS
        n_rows = min(TILE_ROWS, X.shape[0] - first_row)
        for feature in range(X.shape[1]):
            for row in range(n_rows):
                values[row] = X[np.uint64(first_row + row), feature]
                indices[row] = starts[feature]
            n_candidates = starts[feature + 1] - starts[feature] + 1
            while n_candidates > 1:
                half = n_candidates >> 1
                for row in range(n_rows):
                    indices[row] += half * np.int64(thresholds[np.uint64(indices[row] + half - 1)] < values[row])
                n_candidates -= half
            for row in range(n_rows):
                rank = np.float32(indices[row] - origins[feature])
                ranks[np.uint64(first_row + row), feature] = rank if values[row] == values[row] else np.float32(np.nan)


def rank_values(host: Backend, X: Array, thresholds: Array, starts: Array, origins: Array) -> Array:
    """Return float32 in the shape of X: the index of the first threshold at or above a value, minus `origins[f]`.

    Feature f has the ascending `thresholds[starts[f]:starts[f + 1]]`. NaN stays NaN.
    """
    ranks = np.empty(X.shape, np.float32)
    n_workers = host.count_workers(ceil_div(len(X), TILE_ROWS), OPERATIONS_PER_SEARCH * TILE_ROWS * X.shape[1])
    scratch = np.empty((n_workers, TILE_ROWS)), np.empty((n_workers, TILE_ROWS), np.int64)
    host.launch_portable(_rank_values, n_workers, X, thresholds, starts, origins, *scratch, ranks)
    return ranks
