"""An ensemble and its data as a source. Learners that are not trees make their own predictions."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Self, cast

import numpy as np

from ..backends import CPU, Backend
from ..backends.forest_types import Workspace
from ..core.block import Block
from ..core.ensemble import Ensemble
from ..core.inbag import SeededBootstrap
from ..core.prediction_format import PredictionFormat, PredictionKind
from ..core.types import Array, ArrayLike
from ..errors import InputError
from ..utils.ranges import sample_range, split_range
from .base import LocalSource, Resources
from .features import take_rows

MAX_BLOCK_LEARNERS = 4


class EnsembleSource(LocalSource):
    """`groups` is None, or host indices below the number of cases."""

    dtype = np.dtype(np.float64)

    def __init__(
        self,
        ensemble: Ensemble,
        X: ArrayLike,
        prediction_format: PredictionFormat,
        resources: Resources,
        groups: Array | None,
    ) -> None:
        self.ensemble = ensemble
        self.X = X
        self.prediction_format = prediction_format
        self.resources = resources
        self.groups = groups
        self.n_cases = X.shape[0]
        self.n_trees = len(ensemble.learners)

    def get_max_rows(self, memory_bytes: int) -> int:
        return self.n_cases  # a bag is regenerated whole, however few of its cases are requested

    def for_new_cases(self, X: ArrayLike) -> Self:
        """Return a source of the same learners over cases that none of them drew."""
        no_draws = SeededBootstrap(np.zeros(self.n_trees, np.uint32), n_draws=0)
        return type(self)(replace(self.ensemble, inbag=no_draws), X, self.prediction_format, self.resources, None)

    def mask_groups(self, inbag_counts: Array, backend: Backend) -> Array:
        """Return (n_learners, n_cases), which is zero for the OOB cases: with groups, those of undrawn groups."""
        if self.groups is None:
            return inbag_counts
        return backend.mask_groups(inbag_counts.T, True, backend.asarray(self.groups), self.n_cases).T

    def get_host_inbag(self, estimator_indices: Sequence[int], workspace: Workspace | None = None) -> Array:
        return self.mask_groups(CPU.count_inbag(self.ensemble.inbag, estimator_indices, self.n_cases, workspace), CPU)

    def predict(self, estimator_index: int, X: ArrayLike) -> Array:
        """Return the predictions (n_rows, n_columns) of a learner that is not a Tree."""
        learner = self.ensemble.learners[estimator_index]
        predict = cast(Callable[[ArrayLike], Array], learner.model)
        kind, n_columns, _ = self.prediction_format
        try:
            values = predict(X if learner.feature_indices is None else X[:, learner.feature_indices])
            values = np.asarray(values, np.float64)
        except ValueError as error:
            raise InputError(f"Estimator {estimator_index} cannot predict these cases: {error}") from error
        values = learner.expand_classes(values.reshape(X.shape[0], -1), n_columns)
        if kind == PredictionKind.HARD:
            return np.equal.outer(values.argmax(axis=1), np.arange(n_columns)).astype(np.float64)
        return values

    def sample_elements(self, max_rows: int, max_trees: int) -> tuple[slice, Block] | None:
        if self.ensemble.has_trees:  # their leaves verify the bags exactly
            return None
        rows = sample_range(self.n_cases, max_rows)
        learners = range(self.n_trees)[sample_range(self.n_trees, max_trees)]
        X_sample = take_rows(self.X, np.arange(self.n_cases)[rows])
        to_backend = self.resources.backend.asarray
        inbag = to_backend(np.ascontiguousarray(self.get_host_inbag(learners)[:, rows].T))
        predictions = to_backend(np.stack([self.predict(index, X_sample) for index in learners], axis=1))
        return rows, Block(self.prediction_format, 0, inbag, predictions, False, False, 0)

    def _predict_oob(self, learners: slice, rows: slice) -> list[Array]:
        inbag = self.get_host_inbag(range(learners.start, learners.stop))[:, rows]
        predictions = np.zeros((*inbag.shape, self.prediction_format.n_columns))
        for index, counts in enumerate(inbag):
            if len(oob_rows := np.flatnonzero(counts == 0)):
                X_oob = take_rows(self.X, oob_rows + rows.start)
                predictions[index, oob_rows] = self.predict(learners.start + index, X_oob)
        return [inbag, predictions]

    def iter_blocks(self, rows: slice, memory_bytes: int) -> Iterator[Block]:
        learner_bytes = 2 * self.n_cases * (8 * self.prediction_format.n_columns + 4)
        batches = split_range(self.n_trees, min(MAX_BLOCK_LEARNERS, memory_bytes // learner_bytes))
        tiles = ((learners.start, self._predict_oob(learners, rows)) for learners in batches)
        for first_tree, (inbag, predictions) in self.resources.backend.transfer_tiles(tiles):
            yield Block(
                self.prediction_format,
                first_tree,
                inbag.T,
                predictions.swapaxes(0, 1),
                is_tree_major=True,
                is_masked=False,
                memory_bytes=memory_bytes,
            )
