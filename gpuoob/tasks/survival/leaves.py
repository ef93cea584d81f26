"""The curves and risks of a forest's leaves, from the bags, the leaves and y alone."""

from collections.abc import Iterator, Sequence

import numpy as np

from ...backends import CPU
from ...backends.forest_types import PackedTrees
from ...backends.portable.survival import LeafSteps, estimate_leaves
from ...core.types import Array
from ...sources.forest import ForestSource
from .times import TimeOrder, list_event_times, sort_by_time

MEMORY_DIVISOR = 8  # sorting a batch's draws takes several times the memory of the batch


def estimate_batch(
    source: ForestSource,
    trees: PackedTrees,
    inbag_counts: Array,
    order: TimeOrder,
    times: Array,
    *,
    is_survival: bool = False,
) -> LeafSteps:
    """Return the steps of a batch's leaves at the ascending `times`."""
    backend = source.resources.backend
    leaves = backend.apply_trees(source.features, trees, slice(0, source.n_cases), inbag_counts, selects_inbag=True)
    leaves = leaves.take(order.rows, axis=1)
    ordered_counts = inbag_counts.take(order.rows, axis=1)
    n_leaves = len(trees.leaf_values) - 1
    return estimate_leaves(
        backend, leaves, ordered_counts, n_leaves, order.times, order.events, times, is_survival=is_survival
    )


def iter_leaf_risks(
    source: ForestSource, y_true: Array, tree_indices: Sequence[int], times: Array | None = None
) -> Iterator[tuple[int, Array, Array]]:
    """Yield each tree's index, and host arrays of its leaves' node indices and risks. `y_true` is (time, event).

    A risk is summed over the ascending `times`, by default those of the events.
    """
    backend = source.resources.backend
    order = sort_by_time(backend, backend.asarray(y_true))
    event_times = list_event_times(backend, order) if times is None else backend.asarray(times)
    for batch in source.split_batches(tree_indices, source.resources.memory_bytes // MEMORY_DIVISOR):
        inbag_counts = backend.count_inbag(source.ensemble.inbag, batch, source.n_cases)
        learners = [source.ensemble.learners[index] for index in batch]
        trees = backend.pack_trees(learners, source.features, source.prediction_format)
        risks = CPU.asarray(estimate_batch(source, trees, inbag_counts, order, event_times).risks)
        for offset, tree_index in enumerate(batch):
            leaves = slice(*trees.first_leaves[offset : offset + 2])
            yield tree_index, trees.leaf_nodes[leaves].astype(np.intp), risks[leaves]
