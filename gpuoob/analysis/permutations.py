"""The pass that every kind of permutation importance makes: each learner's OOB cases, with each group permuted."""

from collections.abc import Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from ..backends import Backend
from ..backends.forest_types import CaseLoss, Divergences, Permutations
from ..backends.portable.cases import compute_case_losses
from ..core.sums import OOBSums
from ..core.types import Array, ArrayLike
from ..engine.context import EvaluationContext
from ..engine.reducers import ChecksumReducer
from ..sources.ensemble import EnsembleSource
from ..sources.features import is_sparse, take_rows
from ..sources.forest import ForestSource
from ..utils.progress import ProgressBar
from ..utils.ranges import split_range
from ..utils.threads import parallel_map
from .ensembles import check_model_unchanged, get_model_input
from .feature_groups import FeatureGroups, GroupLayer, list_layers
from .input_columns import check_input_unchanged, concatenate_rows, replace_columns

MIN_THREADED_OOB_CASES = 5000  # per tree; below this the time goes to Python, for which threads would only contend
MAX_STACKED_BYTES = 32 << 20  # of the permuted copies of X that are predicted in one call


class Recording(Enum):
    """Which changes of a case's leaf to keep."""

    NONE = auto()
    LOSSES = auto()  # at least those that change its loss
    PREDICTIONS = auto()


class PermutationStep(NamedTuple):
    """One repeat of some groups for consecutive trees. Its arrays are on the backend, until the next step."""

    trees: slice
    group_indices: Array  # int64, (n_groups,)
    loss_increases: Array  # (n_trees, n_groups): weighted sums over the OOB cases
    weight_sums: Array  # (n_trees,): of the OOB cases
    divergences: Divergences | None


def draw_permutation(seed: int, tree: int, repeat: int, rows: Array, n_features: int) -> tuple[Array, Array]:
    """Return donors and shifts: for feature f, `rows[j]` takes the value of `donors[(j + shifts[f]) % len(rows)]`.

    Each feature thus gets a uniformly random permutation, although only one is drawn.
    """
    generator = np.random.default_rng([seed, tree, repeat])
    return generator.permutation(rows), generator.integers(max(len(rows), 1), size=n_features)


class PermutationPass:
    def __init__(
        self, context: EvaluationContext, source: EnsembleSource, groups: FeatureGroups, seed: int, recording: Recording
    ) -> None:
        self._context = context
        self._source = source
        self._groups = groups
        self._seed = seed
        self._recording = recording
        threshold = context.decision_threshold if source.ensemble.is_classifier else None
        self.case_loss = CaseLoss(context.target.y_true, context.target.weights, threshold)

    def iter_steps(self, repeats: range, selected: range, progress_bar: ProgressBar) -> Iterator[PermutationStep]:
        """Cover every tree, repeat and selected group once. The progress bar advances by their product."""
        if isinstance(self._source, ForestSource) and not self._groups.needs_transform:
            steps = self._traverse_trees(self._source, repeats, selected)
        else:
            steps = self._predict_copies(repeats, selected)
        for step in steps:
            yield step
            progress_bar.advance(step.loss_increases.size)

    def draw_batch(
        self, backend: Backend, layer: GroupLayer, trees: Sequence[int], repeat: int, rows: Array, oob_starts: Array
    ) -> Permutations:
        """Only the shuffles run on the host, since NumPy's generator defines the result of a seed."""
        donor_indices = np.empty(len(rows), np.int32 if len(rows) < 2**31 else np.int64)
        shifts = np.zeros((len(trees), len(layer.first_columns) + 1), np.int64)

        def draw_tree(index: int) -> None:
            start, stop = oob_starts[index : index + 2]
            arguments = (self._seed, trees[index], repeat, np.arange(start, stop), self._groups.n_columns)
            donor_indices[start:stop], column_shifts = draw_permutation(*arguments)
            shifts[index, :-1] = column_shifts[layer.first_columns]

        parallel_map(draw_tree, range(len(trees)), None if len(rows) >= MIN_THREADED_OOB_CASES * len(trees) else 1)
        return Permutations(rows, rows.take(backend.asarray(donor_indices)), oob_starts, shifts, layer.feature_groups)

    def _traverse_trees(self, source: ForestSource, repeats: range, selected: range) -> Iterator[PermutationStep]:
        backend, memory_bytes, _ = source.resources
        layers = list_layers(self._context, self._groups, selected)
        all_rows = slice(0, source.n_cases)
        checksum = ChecksumReducer(backend)
        memory_divisor = 3
        if self._recording != Recording.NONE:  # the divergences outweigh the rest of a batch
            memory_divisor += 3 + min(len(selected), max(tree.depth for tree in source.trees)) // 2
        for batch in source.iter_batches(memory_bytes // memory_divisor):
            trees = slice(batch.tree_indices[0], batch.tree_indices[-1] + 1)
            rows, oob_starts, weight_sums = backend.list_oob_rows(batch.inbag, self.case_loss.weights)
            for repeat in repeats:
                for layer in layers:
                    increases, divergences = backend.sum_permutation_losses(
                        source.features,
                        batch.trees,
                        self.draw_batch(backend, layer, batch.tree_indices, repeat, rows, oob_starts),
                        self.case_loss,
                        memory_bytes // 4,
                        batch.workspace,
                        is_recorded=self._recording != Recording.NONE,
                        records_equal_losses=self._recording == Recording.PREDICTIONS,
                    )
                    group_indices = backend.asarray(layer.group_indices)
                    yield PermutationStep(trees, group_indices, increases, weight_sums, divergences)
            checksum.update(source.make_block(batch, all_rows, divergences.leaves, memory_bytes // 4))
        self._context.check_inputs_unchanged(checksum.finalize()[0], all_rows)

    def _predict_copies(self, repeats: range, selected: range) -> Iterator[PermutationStep]:
        """For learners that are not trees, and for columns that a Pipeline mixes: predict permuted copies of X."""
        context = self._context
        source = self._source
        groups = self._groups
        check_model_unchanged(context, "importance")
        X = source.X
        if groups.needs_transform and (get_untransformed := get_model_input(context).get_untransformed):
            X = get_untransformed()
            check_input_unchanged(context, X)
        row_bytes = 32 * (source.prediction_format.n_columns + _count_row_elements(X) + _count_row_elements(source.X))
        max_rows = min(source.resources.memory_bytes, MAX_STACKED_BYTES) // row_bytes
        for index, learner in enumerate(source.ensemble.learners):
            rows = np.flatnonzero(source.get_host_inbag([index])[0] == 0)
            used_groups = list(selected)
            if learner.feature_indices is not None and not groups.needs_transform:
                features = set(learner.feature_indices.tolist())
                used_groups = [group for group in selected if not features.isdisjoint(groups.get_columns(group))]
            used_groups = used_groups or [selected.start]  # a step also reports the learner's OOB cases
            X_oob = take_rows(X, rows)
            for repeat in repeats if len(rows) else ():
                donors, shifts = draw_permutation(self._seed, index, repeat, rows, groups.n_columns)
                for chunk in split_range(len(used_groups), max_rows // len(rows) - 1):
                    copies = [X_oob]
                    for columns in map(groups.get_columns, used_groups[chunk]):
                        X_donors = take_rows(X, np.roll(donors, -shifts[columns[0]]))
                        copies.append(replace_columns(X_oob, X_donors, np.isin(np.arange(X.shape[1]), columns)))
                    yield self._score_copies(index, rows, used_groups[chunk], concatenate_rows(copies))

    def _apply_learner(self, index: int, X: ArrayLike) -> tuple[Array, Array]:
        """Return a table of predictions whose row 0 is unused, and the row of each case."""
        source = self._source
        backend = self._context.backend
        X = get_model_input(self._context).prepare(X) if self._groups.needs_transform else X
        if not isinstance(source, ForestSource):
            predictions = np.pad(source.predict(index, X), ((1, 0), (0, 0)))
            return backend.asarray(np.ascontiguousarray(predictions)), backend.xp.arange(1, len(predictions))
        features = source.for_new_cases(X).features
        tree = backend.pack_trees([source.ensemble.learners[index]], features, source.prediction_format)
        return tree.leaf_values, backend.apply_trees(features, tree, slice(0, X.shape[0]))

    def _score_copies(self, index: int, rows: Array, group_indices: list[int], X_copies: ArrayLike) -> PermutationStep:
        """`X_copies` has the OOB `rows` unpermuted, and then once per group."""
        backend = self._context.backend
        xp = backend.xp
        y_true, weights, threshold = self.case_loss
        rows = backend.asarray(rows)
        leaf_values, leaves = self._apply_learner(index, X_copies)
        leaves = leaves.reshape(-1, len(rows))
        predictions = OOBSums(leaf_values[leaves], xp.ones(leaves.shape, np.int32))
        losses = compute_case_losses(backend, predictions, y_true[rows], self.case_loss.function, threshold or 0.0)
        row_weights = xp.ones(len(rows)) if weights is None else weights[rows]
        increases = ((losses[1:] - losses[0]).mean(axis=2) * row_weights).sum(axis=1)
        divergences = None
        if self._recording != Recording.NONE:
            case_leaves, elements = xp.zeros((2, 1, self._source.n_cases), np.int32)
            case_leaves[0, rows] = leaves[0]
            elements[0, rows] = xp.arange(len(rows))
            records = xp.empty((len(rows), len(group_indices), 2), np.int32)
            records[:, :, 0] = xp.arange(len(group_indices))
            records[:, :, 1] = leaves[1:].T
            counts = xp.full(len(rows), len(group_indices), np.int32)
            divergences = Divergences(leaf_values, case_leaves, elements, counts, records)
        indices = backend.asarray(np.array(group_indices))
        return PermutationStep(slice(index, index + 1), indices, increases[None], row_weights.sum()[None], divergences)


def _count_row_elements(X: ArrayLike) -> int:
    return int(2 * X.nnz // X.shape[0] + 1 if is_sparse(X) else X.shape[1])
