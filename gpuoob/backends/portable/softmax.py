"""Forests that average raw scores and then apply the softmax. An iteration is one tree per scored class."""

import numpy as np

from ...core.block import Block
from ...core.sums import OOBSums
from ...core.types import Array, Scalar
from ..base import Backend
from ..scalar.primitives import exp, fmax, get_worker_range
from ..specialize import declare_constant

APPLIES_SOFTMAX = declare_constant("APPLIES_SOFTMAX")
IS_CUMULATIVE = declare_constant("IS_CUMULATIVE")

OPERATIONS_PER_EXP = 30


def store_scaled_softmax(
    scores: Array, row: Scalar, count: Scalar, destination: Array, destination_row: Scalar
) -> None:
    """Store `count` times the softmax of `scores[row] / count`."""
    max_score = scores[row, 0]
    for column in range(1, scores.shape[1]):
        max_score = fmax(max_score, scores[row, column])
    total = np.float64(0)
    for column in range(scores.shape[1]):
        term = np.float64(1)
        if scores[row, column] < max_score:
            term = exp((scores[row, column] - max_score) / count)
        destination[destination_row, column] = term
        total += term
    for column in range(scores.shape[1]):
        destination[destination_row, column] *= count / total


def _apply_softmax(worker_id: int, n_workers: int, scores: Array, counts: Array, sums: Array) -> None:
    start, stop, step = get_worker_range(worker_id, n_workers, len(counts))
    for row in range(start, stop, step):
        store_scaled_softmax(scores, row, np.float64(counts[row]), sums, row)


def apply_softmax(backend: Backend, score_sums: OOBSums) -> OOBSums:
    """Return sums whose means are the softmax of the mean scores. There may be a leading axis."""
    scores = backend.xp.ascontiguousarray(score_sums.sums).reshape(-1, score_sums.sums.shape[-1])
    counts = backend.xp.ascontiguousarray(score_sums.counts).reshape(-1)
    sums = backend.xp.empty(scores.shape)
    n_workers = backend.count_workers(len(counts), OPERATIONS_PER_EXP * scores.shape[1])
    backend.launch_portable(_apply_softmax, n_workers, scores, counts, sums)
    return OOBSums(sums.reshape(score_sums.sums.shape), score_sums.counts)


def _combine_trees(
    worker_id: int,
    n_workers: int,
    leaves: Array,
    leaf_values: Array,
    first_tree: int,
    trees_per_iteration: int,
    scores: Array,
    counts: Array,
    previous_sums: Array,
    elements: Array,
) -> None:
    """`elements` is zeros, (n_iterations * n_rows, n_columns), for the iterations that end among these trees."""
    n_rows = np.int64(leaves.shape[1])
    start, stop, step = get_worker_range(worker_id, n_workers, n_rows)
    for row in range(start, stop, step):
        element = np.int64(row)
        n_pending = np.int64(trees_per_iteration - first_tree % trees_per_iteration)
        for tree in range(leaves.shape[0]):
            leaf = leaves[tree, row]
            n_pending -= 1
            if leaf != 0:
                for column in range(scores.shape[1]):
                    scores[row, column] += leaf_values[leaf, column]
                if n_pending == 0:
                    if IS_CUMULATIVE:
                        counts[row] += 1
                        store_scaled_softmax(scores, row, counts[row], elements, element)
                        for column in range(scores.shape[1]):
                            current_sum = elements[element, column]
                            elements[element, column] = current_sum - previous_sums[row, column]
                            previous_sums[row, column] = current_sum
                    else:
                        if APPLIES_SOFTMAX:
                            store_scaled_softmax(scores, row, np.float64(1), elements, element)
                        for column in range(scores.shape[1]):
                            if not APPLIES_SOFTMAX:
                                elements[element, column] = scores[row, column]
                            scores[row, column] = np.float64(0)
            if n_pending == 0:
                n_pending = np.int64(trees_per_iteration)
                element += n_rows


class IterationCombiner:
    """Takes the blocks of leaves of one range of cases in order, and gives an element per case and iteration.

    An element is the iteration's scores; with `applies_softmax`, its probabilities; and with `is_cumulative` too, the
    amount by which it changes the case's OOB count times its OOB probabilities.
    """

    def __init__(
        self,
        backend: Backend,
        shape: tuple[int, int],
        trees_per_iteration: int,
        *,
        applies_softmax: bool,
        is_cumulative: bool,
    ) -> None:
        self._backend = backend
        self._trees_per_iteration = trees_per_iteration
        self._state = (backend.xp.zeros(shape), backend.xp.zeros(shape[0]), backend.xp.zeros(shape))
        self._constants = {"APPLIES_SOFTMAX": applies_softmax, "IS_CUMULATIVE": is_cumulative}

    def combine(self, block: Block, n_iterations: int) -> Array:
        """Return (n_iterations, n_cases, n_columns) for the iterations that end in this block."""
        n_columns = block.prediction_format.n_columns
        elements = self._backend.xp.zeros((max(n_iterations, 1) * block.n_cases, n_columns))
        self._backend.launch_portable(
            _combine_trees,
            self._backend.count_workers(block.n_cases, block.n_trees * (OPERATIONS_PER_EXP + n_columns)),
            self._backend.xp.ascontiguousarray(block.predictions[:, :, 0].T),
            block.leaf_values,
            int(block.first_tree),
            self._trees_per_iteration,
            *self._state,
            elements,
            **self._constants,
        )
        return elements.reshape(-1, block.n_cases, n_columns)[:n_iterations]
