"""The predicted class of each output of a multi-output classifier."""

import numpy as np

from ...core.sums import OOBSums
from ...core.types import Array
from ..base import Backend
from ..scalar.losses import predict_class
from ..scalar.primitives import get_worker_range


def _predict_outputs(
    worker_id: int, n_workers: int, sums: Array, counts: Array, bounds: Array, thresholds: Array, y_pred: Array
) -> None:
    n_outputs = np.int64(len(thresholds))
    n_columns = bounds[n_outputs]
    start, stop, step = get_worker_range(worker_id, n_workers, len(counts))
    for row in range(start, stop, step):
        count = counts[np.uint64(row)]
        for output in range(n_outputs):
            first = bounds[output]
            index = predict_class(sums, row * n_columns + first, bounds[output + 1] - first, count, thresholds[output])
            y_pred[np.uint64(row * n_outputs + output)] = index if count > 0 else np.int64(-1)


def predict_outputs(backend: Backend, oob_sums: OOBSums, column_bounds: Array, thresholds: Array) -> Array:
    """Return int32 class indices (..., n_cases, n_outputs), or -1 where a case has no OOB tree.

    Output k has the columns from `column_bounds[k]` to `column_bounds[k + 1]`. Both those and the decision
    `thresholds` are host arrays.
    """
    y_pred = backend.xp.empty((*oob_sums.counts.shape, len(thresholds)), np.int32)
    backend.launch_portable(
        _predict_outputs,
        backend.count_workers(oob_sums.counts.size, 4 * int(column_bounds[-1])),
        oob_sums.sums.ravel(),
        oob_sums.counts.ravel(),
        backend.asarray(column_bounds),
        backend.asarray(thresholds),
        y_pred.ravel(),
        N_COLUMNS=0,
    )
    return y_pred
