"""The decrease in each tree's OOB concordance when a feature is permuted, as in ranger."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...backends import CPU
from ...backends.forest_types import Permutations
from ...core.ensemble import BaseLearner
from ...core.tree import Tree
from ...core.types import Array
from ...engine.context import EvaluationContext
from ...engine.reducers import ChecksumReducer
from ...engine.task import PermutedGroups
from ...sources.forest import ForestSource, TreeBatch
from ...utils.progress import ProgressBar
from ...utils.ranges import split_range
from .concordance import score_sequences
from .leaves import MEMORY_DIVISOR
from .staged import count_sequences_per_call
from .times import get_time_order

NO_GROUP = -1


class OOBSequences(NamedTuple):
    """Each tree's OOB cases in the order of time: (n_trees, max_n_oob), padded with cases of zero weight."""

    oob_indices: Array  # among the tree's OOB rows
    weights: Array
    events: Array
    first_later: Array


def _order_oob_cases(context: EvaluationContext, oob_rows: list[Array]) -> OOBSequences:
    order = get_time_order(context)
    time_ranks = np.empty(context.target.n_cases, np.int64)
    time_ranks[CPU.asarray(order.rows)] = CPU.asarray(order.first_tied)
    weights = CPU.asarray(context.get_case_weights())
    weights = weights / weights.max()
    events = CPU.asarray(context.target.y_true)[:, 1]
    shape = (len(oob_rows), max(map(len, oob_rows)))
    sequences = OOBSequences(*(np.zeros(shape, dtype) for dtype in (np.int64, np.float64, np.float64, np.int64)))
    for tree, rows in enumerate(oob_rows):
        indices = np.argsort(time_ranks[rows])
        ranks = time_ranks[rows[indices]]
        values = (indices, weights[rows[indices]], events[rows[indices]], np.searchsorted(ranks, ranks, "right"))
        for array, tree_values in zip(sequences, values, strict=True):
            array[tree, : len(rows)] = tree_values
    return OOBSequences(*map(context.backend.asarray, sequences))


def _list_split_groups(learner: BaseLearner, groups: PermutedGroups) -> Array:
    assert isinstance(learner.model, Tree)  # the source is a forest
    nodes = learner.model.nodes
    features = nodes["feature"][nodes["left_child"] >= 0]
    features = features if learner.feature_indices is None else learner.feature_indices[features]
    return np.setdiff1d(groups.feature_groups[features], [groups.n_groups])


def _score_batch(
    context: EvaluationContext, source: ForestSource, batch: TreeBatch, n_repeats: int, groups: PermutedGroups
) -> Array:
    """Return (n_scored_trees, n_groups), for the trees that have a comparable pair of OOB cases."""
    backend = context.backend
    oob_rows = list(map(np.flatnonzero, CPU.asarray(batch.inbag == 0)))
    # Permuting a group that a tree does not split on changes nothing.
    pairs = [
        (tree, group)
        for tree, index in enumerate(batch.tree_indices)
        if len(oob_rows[tree])
        for group in (NO_GROUP, *_list_split_groups(source.ensemble.learners[index], groups).tolist())
    ]
    trees, group_indices = np.array(pairs, np.int64).reshape(-1, 2).T.copy()
    sequences = _order_oob_cases(context, oob_rows)
    n_per_call = count_sequences_per_call(backend, sequences.weights.shape[1], source.resources.memory_bytes // 2)
    scores = backend.xp.zeros(len(pairs))
    for repeat in range(n_repeats if pairs else 0):
        permutations = groups.draw(batch.tree_indices, repeat, oob_rows)
        permutations = Permutations(*map(backend.asarray, permutations))
        for part in split_range(len(pairs), n_per_call):
            part_trees = backend.asarray(trees[part])
            selection = (sequences.oob_indices, part_trees, backend.asarray(group_indices[part]))
            risks = backend.predict_permuted(source.features, batch.trees, permutations, *selection)
            scores[part] += score_sequences(backend, risks, *(array[part_trees] for array in sequences[1:]))
    scores = CPU.asarray(scores) / n_repeats
    is_permuted = group_indices != NO_GROUP
    tree_scores = np.full(len(oob_rows), np.nan)
    tree_scores[trees[~is_permuted]] = scores[~is_permuted]
    decreases = np.zeros((len(oob_rows), groups.n_groups))
    decreases[trees[is_permuted], group_indices[is_permuted]] = (tree_scores[trees] - scores)[is_permuted]
    return decreases[~np.isnan(tree_scores)]


def iter_concordance_decreases(
    context: EvaluationContext, source: ForestSource, n_repeats: int, groups: PermutedGroups
) -> Iterator[Array]:
    backend = context.backend
    all_rows = slice(0, source.n_cases)
    memory_bytes = source.resources.memory_bytes // MEMORY_DIVISOR
    checksum = ChecksumReducer(backend)
    with ProgressBar(source.resources.progress, "Permuting features", source.n_trees) as progress_bar:
        for batch in source.iter_batches(memory_bytes):
            leaves = backend.apply_trees(source.features, batch.trees, all_rows, batch.inbag, batch.workspace)
            checksum.update(source.make_block(batch, all_rows, leaves, memory_bytes))
            yield _score_batch(context, source, batch, n_repeats, groups)
            progress_bar.advance(len(batch.tree_indices))
    context.check_inputs_unchanged(checksum.finalize()[0], all_rows)
