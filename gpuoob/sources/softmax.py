"""A classifier whose trees give raw scores, which are averaged before the softmax, as in LightGBM's forest mode.

Its OOB probabilities are not a mean over trees. So `SoftmaxForest` has no blocks of its own, and an analysis that is
right for such a model says which elements it needs, with `EvaluationContext.get_view`. Any other raises InputError.
"""

import copy
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np

from ..backends import CPU
from ..backends.portable.softmax import IterationCombiner, apply_softmax
from ..core.block import Block
from ..core.ensemble import BaseLearner, Ensemble
from ..core.inbag import InbagProvider
from ..core.prediction_format import PredictionFormat, PredictionKind
from ..core.sums import OOBSums
from ..core.types import Array, ArrayLike
from ..errors import InputError
from .base import ReducerFactory, Source, SourceView
from .ensemble import EnsembleSource
from .forest import ForestSource, apply_sample

UNSUPPORTED_REASON = (
    "needs a model that averages its trees' probabilities, but this one averages raw scores before the sigmoid or "
    "softmax"
)


def _compute_probabilities(scores: Array) -> Array:
    return apply_softmax(CPU, OOBSums(scores, np.ones(len(scores), np.int32))).sums


def _predict_iteration(trees: Ensemble, X_encoded: ArrayLike) -> Array:
    return _compute_probabilities(apply_sample(trees, X_encoded)[1].sum(axis=1))


def _fill_iteration_inbag(provider: InbagProvider, trees_per_iteration: int, iteration: int, counts: Array) -> None:
    provider(iteration * trees_per_iteration, counts)


class IterationSource(EnsembleSource):
    """Each iteration of the trees of `forest` is one learner."""

    def __init__(self, forest: ForestSource, trees_per_iteration: int, view: SourceView) -> None:
        trees = replace(forest.ensemble, encode=None)
        iterations = (
            replace(trees, learners=trees.learners[start : start + trees_per_iteration])
            for start in range(0, forest.n_trees, trees_per_iteration)
        )
        ensemble = replace(
            trees,
            learners=[BaseLearner(partial(_predict_iteration, iteration)) for iteration in iterations],
            inbag=partial(_fill_iteration_inbag, trees.inbag, trees_per_iteration),
        )
        kind = PredictionKind.NUMBERS if view == SourceView.SCORES else PredictionKind.PROBABILITIES
        prediction_format = PredictionFormat(kind, trees.n_columns)
        super().__init__(ensemble, forest.X_encoded, prediction_format, forest.resources, forest.groups)
        self._forest = forest
        self._trees_per_iteration = trees_per_iteration
        self._view = view

    def for_new_cases(self, X: ArrayLike) -> Self:
        return type(self)(self._forest.for_new_cases(X), self._trees_per_iteration, self._view)

    def iter_blocks(self, rows: slice, memory_bytes: int) -> Iterator[Block]:
        stride = self._trees_per_iteration
        combiner = IterationCombiner(
            self.resources.backend,
            (rows.stop - rows.start, self.prediction_format.n_columns),
            stride,
            applies_softmax=self._view != SourceView.SCORES,
            is_cumulative=self._view == SourceView.RUNNING,
        )
        for block in self._forest.iter_blocks(rows, memory_bytes):
            inbag = block.inbag[:, stride - 1 - block.first_tree % stride :: stride]  # of each iteration's last tree
            predictions = combiner.combine(block, inbag.shape[1]).swapaxes(0, 1)
            if inbag.shape[1]:
                yield Block(
                    self.prediction_format, block.first_tree // stride, inbag, predictions, True, False, memory_bytes
                )


class SoftmaxForest(Source):
    """`forest` has the trees of each iteration in turn. They share a bag, and each scores one column."""

    dtype = np.dtype(np.float64)

    def __init__(self, forest: ForestSource, trees_per_iteration: int) -> None:
        self._forest = forest
        self._trees_per_iteration = trees_per_iteration
        self.prediction_format = PredictionFormat(PredictionKind.PROBABILITIES, forest.prediction_format.n_columns)
        self.resources = forest.resources
        self.n_cases = forest.n_cases
        self.n_trees = forest.n_trees // trees_per_iteration

    def convert_sums(self, tree_sums: OOBSums) -> OOBSums:
        """Return this model's OOB sums, from those of `forest`."""
        counts = tree_sums.counts // np.int32(self._trees_per_iteration)
        return apply_softmax(self.resources.backend, OOBSums(tree_sums.sums, counts))

    def reduce[Result](
        self, make_reducer: ReducerFactory[Result], bytes_per_case: int = 0
    ) -> Iterator[tuple[slice, Result]]:
        raise InputError(f"This analysis {UNSUPPORTED_REASON}.")

    def get_view(self, view: SourceView) -> Source:
        if self._trees_per_iteration > 1 or view == SourceView.RUNNING:
            return IterationSource(self._forest, self._trees_per_iteration, view)
        if view == SourceView.SCORES:
            return self._forest
        source = copy.copy(self._forest)  # it shares the features
        source.prediction_format = self.prediction_format
        source.trees = [
            tree._replace(values=_compute_probabilities(learner.expand_classes(tree.values, 2)))
            for tree, learner in zip(source.trees, source.ensemble.learners, strict=True)
        ]
        source.ensemble = replace(source.ensemble, learners=list(map(BaseLearner, source.trees)))
        return source
