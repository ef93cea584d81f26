"""A forest as a source: its trees are packed in batches, and only their OOB cases are traversed."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..backends import CPU
from ..backends.forest_types import PackedTrees, Workspace
from ..core.block import Block
from ..core.ensemble import Ensemble
from ..core.prediction_format import PredictionFormat
from ..core.types import Array, ArrayLike
from .base import Resources
from .ensemble import EnsembleSource
from .features import load_features


class TreeBatch(NamedTuple):
    """Arrays on the backend, valid until the next batch is requested."""

    tree_indices: Sequence[int]
    trees: PackedTrees
    inbag_counts: Array  # int32, (n_trees, n_cases): the draws
    inbag: Array  # zero for the OOB cases; it differs from `inbag_counts` only with groups
    workspace: Workspace


def _encode_features(ensemble: Ensemble, X: ArrayLike) -> ArrayLike:
    return X if ensemble.encode is None else ensemble.encode(X)


class ForestSource(EnsembleSource):
    def __init__(
        self,
        ensemble: Ensemble,
        X: ArrayLike,
        prediction_format: PredictionFormat,
        resources: Resources,
        groups: Array | None,
    ) -> None:
        super().__init__(ensemble, X, prediction_format, resources, groups)
        self.trees = ensemble.trees
        self.X_encoded = _encode_features(ensemble, X)
        self.features = load_features(self.X_encoded, resources.backend, resources.memory_bytes // 4)
        self.on_batch: Callable[[TreeBatch], None] | None = None  # lets verification share the first pass's bags

    def split_batches(self, tree_indices: Sequence[int], memory_bytes: int) -> Iterator[Sequence[int]]:
        trees = [self.trees[index] for index in tree_indices]
        n_columns = self.prediction_format.n_columns
        memory_bytes -= self.features.host_copy_bytes
        for batch in self.resources.backend.split_batches(trees, self.n_cases, n_columns, memory_bytes):
            yield tree_indices[batch]

    def iter_batches(self, memory_bytes: int, with_sizes: bool = False) -> Iterator[TreeBatch]:
        """Yield every tree in order. `backend.apply_trees` gives a batch's leaves for these cases or for new ones."""
        backend = self.resources.backend
        workspace = Workspace()
        for tree_indices in self.split_batches(range(self.n_trees), memory_bytes):
            # The bags come first, so that a GPU regenerates them while the host packs.
            inbag_counts = backend.count_inbag(self.ensemble.inbag, tree_indices, self.n_cases, workspace)
            learners = [self.ensemble.learners[index] for index in tree_indices]
            trees = backend.pack_trees(learners, self.features, self.prediction_format, workspace, with_sizes)
            yield TreeBatch(tree_indices, trees, inbag_counts, self.mask_groups(inbag_counts, backend), workspace)

    def iter_blocks(self, rows: slice, memory_bytes: int) -> Iterator[Block]:
        for batch in self.iter_batches(memory_bytes):
            if self.on_batch is not None:
                self.on_batch(batch)
            leaves = self.resources.backend.apply_trees(self.features, batch.trees, rows, batch.inbag, batch.workspace)
            yield self.make_block(batch, rows, leaves, memory_bytes)

    def make_block(self, batch: TreeBatch, rows: slice, leaves: Array, memory_bytes: int) -> Block:
        return Block(
            self.prediction_format,
            batch.tree_indices[0],
            batch.inbag[:, rows].T,
            leaves.T[:, :, None],
            is_tree_major=True,
            is_masked=False,
            memory_bytes=memory_bytes,
            leaf_values=batch.trees.leaf_values,
        )


def make_ensemble_source(
    ensemble: Ensemble, X: ArrayLike, prediction_format: PredictionFormat, resources: Resources, groups: Array | None
) -> EnsembleSource:
    return (ForestSource if ensemble.has_trees else EnsembleSource)(ensemble, X, prediction_format, resources, groups)


def apply_sample(ensemble: Ensemble, X_sample: ArrayLike) -> tuple[Array, Array]:
    """Return host arrays of each tree's leaf (n_rows, n_trees) and prediction (n_rows, n_trees, n_columns).

    A leaf is its node index in the library that fitted the tree.
    """
    features = load_features(_encode_features(ensemble, X_sample), CPU, memory_bytes=np.iinfo(np.int64).max)
    leaf_nodes, predictions = CPU.apply_records(ensemble.learners, features, ensemble.n_columns)
    for tree, nodes in zip(ensemble.trees, leaf_nodes, strict=True):
        if tree.original_indices is not None:
            nodes[:] = tree.original_indices[nodes]
    return leaf_nodes.T, predictions.swapaxes(0, 1)
