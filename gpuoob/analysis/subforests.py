"""Subforests. One pass accumulates a few blocks of trees separately; a subforest is a union of those."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from functools import partial
from itertools import combinations
from typing import Self

import numpy as np

from ..backends import Backend
from ..backends.portable.softmax import apply_softmax
from ..core.block import Block
from ..core.sums import OOBSums
from ..core.types import Array
from ..engine.context import EvaluationContext
from ..engine.reducers import make_zero_sums
from ..sources.base import BlockReducer, SourceView
from ..utils.ranges import split_range

N_HALF_SAMPLE_BLOCKS = 6  # six blocks of trees split into halves in ten ways

# Takes the backend, some cases' rows of per-case data, and their sums with a leading axis of subforests.
type SubforestFunction[Result] = Callable[[Backend, Array, OOBSums], Result]


class SubforestReducer[Result](BlockReducer[tuple[OOBSums, list[Result]]]):
    is_mergeable = True

    def __init__(
        self,
        backend: Backend,
        tree_bounds: list[int],
        subforest_masks: Array,
        case_data: Array,
        function: SubforestFunction[Result],
    ) -> None:
        self._backend = backend
        self._tree_bounds = tree_bounds
        self._masks = subforest_masks
        self._case_data = case_data
        self._function = function
        self._layers: OOBSums | None = None

    def update(self, block: Block) -> None:
        if self._layers is None:
            shape = (len(self._tree_bounds) - 1, block.n_cases, block.prediction_format.n_columns)
            self._layers = make_zero_sums(self._backend, *shape)
        first_layer = bisect_right(self._tree_bounds, block.first_tree) - 1
        stop_layer = bisect_left(self._tree_bounds, block.first_tree + block.n_trees)
        inner_bounds = [bound - block.first_tree for bound in self._tree_bounds[first_layer + 1 : stop_layer]]
        layers = self._layers.select(slice(first_layer, stop_layer))
        self._backend.accumulate_layers(block, [0, *inner_bounds, block.n_trees], layers)

    def merge(self, other: Self) -> None:
        assert self._layers is not None and other._layers is not None  # each has received a block
        self._layers.add(other._layers)

    def finalize(self) -> tuple[OOBSums, list[Result]]:
        layers = self._layers
        assert layers is not None  # every range has a block
        backend = self._backend
        n_cases, n_columns = layers.sums.shape[1:]
        results = []
        for rows in split_range(n_cases, backend.tile_sizes.scratch_bytes // (8 * len(self._masks) * n_columns)):
            oob_sums = backend.combine_layers(OOBSums(layers.sums[:, rows], layers.counts[:, rows]), self._masks)
            results.append(self._function(backend, self._case_data[rows], oob_sums))
        return OOBSums(layers.sums.sum(axis=0), layers.counts.sum(axis=0, dtype=np.int32)), results


def _call_with_probabilities[Result](
    function: SubforestFunction[Result], backend: Backend, case_data: Array, score_sums: OOBSums
) -> Result:
    return function(backend, case_data, apply_softmax(backend, score_sums))


def map_subforests[Result](
    context: EvaluationContext,
    analysis: str,
    subforest_masks: Array,
    case_data: Array,
    function: SubforestFunction[Result],
    n_used_trees: int | None = None,
) -> list[Result]:
    """Apply `function` to consecutive chunks of the cases. `subforest_masks` is (n_subforests, n_tree_blocks).

    The blocks divide the first `n_used_trees`, by default all, as evenly as possible.
    """
    if context.averages_scores:
        context = context.get_view(SourceView.SCORES)
        function = partial(_call_with_probabilities, function)
    n_trees = context.require_source(analysis).n_trees
    tree_bounds = np.linspace(0, n_used_trees or n_trees, subforest_masks.shape[1] + 1).round().astype(int).tolist()
    if tree_bounds[-1] < n_trees:  # the other trees are in no subforest, but in the sums that verify the pass
        tree_bounds.append(n_trees)
        subforest_masks = np.pad(subforest_masks, ((0, 0), (0, 1)))
    bytes_per_case = (subforest_masks.shape[1] + 2) * (8 * context.prediction_format.n_columns + 4)

    def make_reducer(rows: slice) -> SubforestReducer[Result]:
        return SubforestReducer(context.backend, tree_bounds, subforest_masks, case_data[rows], function)

    return [result for results in context.reduce_source(analysis, make_reducer, bytes_per_case) for result in results]


def make_half_samples(n_trees: int, max_blocks: int = N_HALF_SAMPLE_BLOCKS) -> Array:
    """Return subforests of half the trees. Trees are independent, so blocks of them are as good as random subsets."""
    n_blocks = min(n_trees, max_blocks)
    sizes = sorted({max(n_blocks // 2, 1), (n_blocks + 1) // 2})
    subsets = [subset for size in sizes for subset in combinations(range(n_blocks), size)]
    return np.array([[index in subset for index in range(n_blocks)] for subset in subsets])
