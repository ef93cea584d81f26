"""Verifies X, y and the regenerated bags against a LightGBM forest's leaves."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..backends import CPU
from ..backends.forest_types import LeafCheck
from ..core.ensemble import TreeInvariants
from ..core.types import Array
from ..errors import InputError
from ..sources.features import is_sparse
from ..sources.forest import ForestSource
from ..utils.ranges import split_range
from ..utils.threads import parallel_map
from .lightgbm_bags import LightGBMBags
from .lightgbm_model import LightGBMForest

Y_RTOL = 1e-4  # of the range of the leaf values; LightGBM's gradients are float32
MIN_THREADED_CASES = 200_000
ADVICE = "Pass the X and y that the model was fitted on, with rows in the same order."


def _count_with_bitsets(source: ForestSource, bags: LightGBMBags, indices: range) -> Array | None:
    def pack_bag(index: int) -> Array:
        return np.packbits(bags.draw_mask(index), bitorder="little")

    bits = np.stack(parallel_map(pack_bag, indices, None if source.n_cases >= MIN_THREADED_CASES else 1))
    trees = source.trees[indices.start : indices.stop]
    actual = CPU.count_leaf_cases(source.X_encoded, trees, bits)
    if actual is None:
        return None
    expected = np.concatenate([tree.nodes["n_node_samples"][-tree.n_leaves :] for tree in trees])
    return np.add.reduceat(actual != expected, np.cumsum([0, *(tree.n_leaves for tree in trees[:-1])]))


def _iter_traversed_mismatches(source: ForestSource, indices: Sequence[int]) -> Iterator[Array]:
    backend, memory_bytes, _ = source.resources
    zeros = backend.xp.zeros(source.n_cases)
    invariants = TreeInvariants(samples_are_distinct_cases=True)
    check = LeafCheck(invariants, False, zeros, zeros, zeros, zeros, 0.0, 0.0)
    for batch in source.split_batches(indices, memory_bytes // 4):
        inbag_counts = backend.count_inbag(source.ensemble.inbag, batch, source.n_cases)
        learners = [source.ensemble.learners[index] for index in batch]
        trees = backend.pack_trees(learners, source.features, source.prediction_format, with_sizes=True)
        yield backend.count_leaf_mismatches(source.features, trees, inbag_counts, check)


def count_leaf_mismatches(source: ForestSource, bags: LightGBMBags) -> Array:
    """Return (n_trees,): at how many leaves the in-bag cases contradict the stored count."""
    backend, memory_bytes, _ = source.resources
    max_leaves = max(tree.n_leaves for tree in source.trees)
    uses_bitsets = max_leaves <= backend.max_bitset_leaves and not is_sparse(source.X_encoded)
    batch_size = memory_bytes // (source.n_cases + 2048 * max_leaves) if uses_bitsets else source.n_trees
    parts: list[Array] = []
    for batch in split_range(source.n_trees, batch_size):
        indices = range(source.n_trees)[batch]
        counts = _count_with_bitsets(source, bags, indices) if uses_bitsets else None
        parts += _iter_traversed_mismatches(source, indices) if counts is None else [counts]
    has_counts = np.array([tree.n_leaves > 1 for tree in source.trees])  # a constant tree does not store its bag's size
    return np.concatenate([CPU.asarray(part) for part in parts]) * has_counts


def _iter_leaf_means(source: ForestSource, y: Array, indices: Sequence[int]) -> Iterator[Array]:
    """Yield each tree's mean y, or fraction of its class, in each leaf."""
    backend, memory_bytes, _ = source.resources
    for batch in source.split_batches(indices, memory_bytes // 4):
        inbag_counts = backend.count_inbag(source.ensemble.inbag, batch, source.n_cases)
        learners = [source.ensemble.learners[index] for index in batch]
        trees = backend.pack_trees(learners, source.features, source.prediction_format)
        leaves = backend.apply_trees(source.features, trees, slice(0, source.n_cases), inbag_counts, selects_inbag=True)
        for offset, tree_leaves in enumerate(CPU.asarray(leaves)):
            class_indices = learners[offset].class_indices
            start, stop = trees.first_leaves[offset : offset + 2]
            sums = np.bincount(tree_leaves, y if class_indices is None else y == class_indices[0], stop)[start:]
            yield sums / source.trees[batch[offset]].nodes["n_node_samples"][-len(sums) :].clip(1)


def _is_linear(means: Array, values: Array) -> bool:
    means = means - means.mean()
    values = values - values.mean()
    slope = means @ values / (means @ means)
    return bool(slope > 0 and abs(slope * means - values).max() <= Y_RTOL * np.ptp(values))


def verify_y(forest: LightGBMForest, source: ForestSource, y: Array) -> bool:
    """Raise InputError if the first trees' leaf values do not follow from y. Return whether they confirm it."""
    is_conclusive = True
    for column in range(forest.trees_per_iteration):
        indices = range(column, len(forest.linear_leaves), forest.trees_per_iteration)
        trees = {index: forest.trees[index] for index in indices if forest.trees[index].n_leaves > 1}
        if not trees:
            continue
        means = np.concatenate(list(_iter_leaf_means(source, y, list(trees))))
        values = np.concatenate([tree.values[-tree.n_leaves :, 0] for tree in trees.values()])
        is_linear = np.concatenate([forest.linear_leaves[index][-tree.n_leaves :] for index, tree in trees.items()])
        if not forest.n_classes and is_linear.any():
            atol = Y_RTOL * np.ptp(values) + 1e-6 * y.std()
            is_match = np.allclose(means[is_linear], values[is_linear], rtol=1e-6, atol=atol)
        elif len(np.unique(values[is_linear])) > 2:
            is_match = _is_linear(means[is_linear], values[is_linear])
        else:
            is_conclusive = False
            is_match = not forest.n_classes or np.cov(means, values)[0, 1] >= 0
        if not is_match:
            raise InputError(
                "y does not match the fitted trees: the values of their leaves do not follow from the mean y of their "
                f"in-bag cases. {ADVICE} Without an estimator, classes must be in the order of the labels 0, 1, ... of "
                "the fit. A model from Booster.refit has no OOB cases."
            )
    return is_conclusive
