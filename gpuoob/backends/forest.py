"""The operations on fitted trees. Like the other operations they are queued, and their results are on the backend."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from ..core.ensemble import BaseLearner
from ..core.inbag import InbagProvider
from ..core.prediction_format import PredictionFormat
from ..core.tree import Tree
from ..core.types import Array
from ..utils.threads import get_thread_count
from .forest_types import Features, LeafCheck, PackedTrees, Workspace
from .portable import invariants
from .specialize import Constants, Kernel

if TYPE_CHECKING:
    from .base import Backend


class ForestOperations(ABC):
    forest_batch_bytes: int  # the preferred size of a batch of packed trees with their bags and leaves
    max_bitset_leaves = 0  # up to this tree size, the CPU's `count_leaf_cases` is faster than a traversal here
    forest_memory_factor: float  # the memory that a batch occupies, relative to one copy of its arrays

    @property
    def _backend(self) -> "Backend":
        return cast("Backend", self)

    @abstractmethod
    def _get_forest_primitives(self) -> Constants:
        """Return the device's functions that `scalar.splits` and `portable.invariants` declare, and HAS_PARTS."""

    @abstractmethod
    def _count_tree_parts(self, n_items: int) -> int:
        """Return how many threads share the `n_items` cases or leaves of one tree."""

    @abstractmethod
    def _get_permutation_tile_rows(self, n_features: int) -> int:
        """Return how many cases one thread traverses together."""

    @abstractmethod
    def load_features(self, values: Array, csr_arrays: tuple[Array, Array] | None, memory_bytes: int) -> Features:
        """Bring numeric X here from any backend. `csr_arrays` are the indices and row starts of sparse X.

        `memory_bytes` limits an optional copy. The caller sets the shape of sparse X.
        """

    @abstractmethod
    def pack_trees(
        self,
        learners: Sequence[BaseLearner],
        features: Features,
        prediction_format: PredictionFormat,
        workspace: Workspace | None = None,
        with_sizes: bool = False,
    ) -> PackedTrees:
        """Pack trees for traversal over `features`. With a HARD format, the leaf values are votes."""

    @abstractmethod
    def count_inbag(
        self,
        provider: InbagProvider,
        estimator_indices: Sequence[int],
        n_cases: int,
        workspace: Workspace | None = None,
    ) -> Array:
        """Return int32 (len(estimator_indices), n_cases): how often each estimator drew each case."""

    @abstractmethod
    def apply_trees(
        self,
        features: Features,
        trees: PackedTrees,
        rows: slice,
        inbag: Array | None = None,
        workspace: Workspace | None = None,
        selects_inbag: bool = False,
    ) -> Array:
        """Return int32 (n_trees, n_rows): the leaf of each selected case in `rows`, and 0 for the others.

        Without `inbag` (n_trees, n_cases), every case is selected; with it, the OOB cases, or the in-bag cases if
        `selects_inbag`.
        """

    def split_batches(self, trees: Sequence[Tree], n_cases: int, n_columns: int, memory_bytes: int) -> Iterator[slice]:
        """Split trees into batches that suit the cache and the threads, and fit even with their values gathered."""
        n_threads = get_thread_count()
        gathered_bytes = 8 * n_cases * (n_columns + 1)
        start = 0
        batch_bytes = 0
        for index, tree in enumerate(trees):
            tree_bytes = 8 * n_cases + len(tree.nodes) * (12 + 4 * n_columns)
            n_batched = index - start
            is_full = batch_bytes >= self.forest_batch_bytes and n_batched % n_threads == 0
            required_bytes = (batch_bytes + tree_bytes + (n_batched + 1) * gathered_bytes) * self.forest_memory_factor
            if n_batched and (is_full or required_bytes > memory_bytes):
                yield slice(start, index)
                start = index
                batch_bytes = 0
            batch_bytes += tree_bytes
        yield slice(start, len(trees))

    def _launch_items(
        self, kernel: Kernel, n_items: int, operations_per_item: int, *arguments: Any, **constants: Any
    ) -> None:
        n_workers = self._backend.count_workers(n_items, operations_per_item)
        shared_constants = self._get_forest_primitives()
        self._backend.launch_portable(kernel, n_workers, *arguments, shared_constants=shared_constants, **constants)

    def sum_bags(self, inbag: Array, scores: Array) -> Array:
        """Return (n_trees, 3): each bag's number of distinct cases, number of draws, and sum of `scores`."""
        n_trees, n_cases = inbag.shape
        n_parts = self._count_tree_parts(n_cases)
        totals = self._backend.xp.empty((n_trees, 3, n_parts))
        self._launch_items(invariants.sum_bags, n_trees * n_parts, n_cases // n_parts, inbag, scores, totals)
        return totals.sum(axis=2)

    def count_leaf_mismatches(self, features: Features, trees: PackedTrees, inbag: Array, check: LeafCheck) -> Array:
        """Return (n_trees,): at how many leaves the in-bag cases violate an invariant. `trees` must have sizes."""
        xp = self._backend.xp
        n_trees, n_cases = inbag.shape
        n_leaves, n_columns = trees.leaf_values.shape
        n_parts = self._count_tree_parts(n_cases)
        work = (n_trees * n_parts, 8 * n_cases // n_parts)
        leaves = self.apply_trees(features, trees, slice(0, n_cases), inbag, selects_inbag=True)
        totals = xp.zeros(3 * n_leaves)
        self._launch_items(invariants.sum_leaves, *work, inbag, leaves, check.scores, n_parts, totals)
        flags = xp.empty((0, n_columns, 2), np.uint8)
        if check.invariants.values_in_range and not check.invariants.values_are_means:
            flags = xp.zeros((n_leaves, n_columns, 2), np.uint8)
            arguments = (leaves, trees.leaf_values, check.y_true, check.output_atols, check.is_classifier, flags)
            self._launch_items(invariants.flag_leaf_ranges, n_cases, 8 * n_trees, *arguments)
        n_mismatches = xp.empty((n_trees, n_parts), np.int64)
        self._launch_items(
            invariants.count_leaf_mismatches,
            *work,
            self._backend.asarray(trees.first_leaves),
            trees.leaf_sizes,
            trees.leaf_values,
            totals,
            flags,
            check.projection,
            check.center,
            check.atol,
            bool(check.invariants.samples_are_distinct_cases),
            bool(check.invariants.weights_are_draws),
            bool(check.invariants.values_are_means),
            check.is_classifier,
            n_mismatches,
        )
        return n_mismatches.sum(axis=1)
