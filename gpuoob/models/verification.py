"""Verifies that X, y and the bags match the trees. Wrong ones make in-bag cases count as OOB, an optimistic bias.

Every tree's root is checked against its bag during the first pass. The leaves of a few trees are checked against their
in-bag cases; those of all trees are, if the roots cannot verify a user's bags. The device is read once, at the end.
"""

from collections.abc import Callable, Sequence

import numpy as np

from ..backends import CPU
from ..backends.forest_types import LeafCheck, Workspace
from ..backends.portable.invariants import RTOL, is_mean_mismatch
from ..core.inbag import InbagMatrix
from ..core.prediction_format import PredictionFormat, PredictionKind
from ..core.types import Array
from ..engine.diagnosis import describe_invalid_element
from ..engine.reducers import accumulate_source, sum_statuses
from ..errors import InputError
from ..sources.base import MIN_RETRY_MEMORY_BYTES
from ..sources.ensemble import EnsembleSource
from ..sources.forest import ForestSource, TreeBatch
from .imported import VerifiedSums
from .leaf_risks import complete_leaf_risks
from .tree_selection import select_checked_trees

N_LEAF_CHECKED_TREES = 3
MAX_SAMPLE_SIZE = 512  # of the cases that give the location and scale of y
ADVICE = (
    "Pass the X and y that the model was fitted on, with rows in the same order. A warm start with other rows or "
    "another max_samples gives the older trees wrong bags: refit from scratch."
)
# The columns of `TreeVerifier`'s results. The first three describe the rows that a tree was fitted on.
N_DISTINCT, N_FITTED_DRAWS, SCORE_SUM, N_DRAWS, N_LEAF_MISMATCHES = range(5)


def _sample_cases(values: Array) -> Array:
    return values[:: len(values) // MAX_SAMPLE_SIZE + 1]


def _get_output_atols(y_true: Array) -> Array:
    """Return float32's rounding error per output, or less where an offset or an outlier would hide wrong values."""
    max_abs_values = np.maximum(y_true.max(axis=0), -y_true.min(axis=0))
    distinct_values = map(np.unique, _sample_cases(y_true).T)
    spreads = np.array([values[3 * len(values) // 4] - values[len(values) // 4] for values in distinct_values])
    atols = np.clip(np.where(spreads > 0, 1e-3 * spreads, np.inf), 1e-11 * max_abs_values, RTOL * max_abs_values)
    return np.where(max_abs_values > 0, atols, 1.0)


def _make_leaf_check(source: ForestSource, y_true: Array) -> LeafCheck:
    """Return host arrays. The projection's entries are square roots, so that differences are unlikely to cancel."""
    ensemble = source.ensemble
    projection = np.sqrt(np.arange(source.prediction_format.n_columns) + 2.0)
    if ensemble.is_classifier:
        output_atols = np.zeros(1)
        scores = projection[y_true[:, 0].astype(np.intp)]
        atol = RTOL * projection[-1]
    else:
        output_atols = _get_output_atols(y_true)
        projection /= output_atols  # so that an output on a small scale counts as much as the others
        scores = np.einsum("ij,j->i", y_true, projection)
        atol = output_atols @ projection
    sample = np.sort(_sample_cases(scores))
    center = float(sample[len(sample) // 2])
    is_classifier = bool(ensemble.is_classifier)
    return LeafCheck(ensemble.invariants, is_classifier, y_true, output_atols, scores, projection, center, float(atol))


class TreeVerifier:
    """Queues the checks on the backend; `raise_on_mismatch` reads their results."""

    def __init__(self, source: ForestSource, y_true: Array, advice: str) -> None:
        self._source = source
        self._advice = advice
        self._backend = source.resources.backend
        self._invariants = invariants = source.ensemble.invariants
        self._host_check = check = _make_leaf_check(source, y_true)
        checks_ranges = invariants.values_in_range and not invariants.values_are_means
        self._check = check._replace(
            y_true=self._backend.asarray(y_true) if checks_ranges else y_true,
            output_atols=self._backend.asarray(check.output_atols) if checks_ranges else check.output_atols,
            scores=self._backend.asarray(check.scores),
            projection=self._backend.asarray(check.projection),
        )
        self._results = self._backend.xp.zeros((source.n_trees, N_LEAF_MISMATCHES + 1))
        self.are_roots_conclusive = (
            invariants.samples_are_distinct_cases
            or invariants.weights_are_draws
            or not isinstance(source.ensemble.inbag, InbagMatrix)
            or source.ensemble.inbag.is_recorded
        )
        max_trees = N_LEAF_CHECKED_TREES if self.are_roots_conclusive else source.n_trees
        self._leaf_checked_trees = select_checked_trees(source.n_trees, max_trees) if invariants.leaves_nonempty else []

    def check_roots(self, batch: TreeBatch) -> None:
        results = self._results[batch.tree_indices[0] : batch.tree_indices[-1] + 1]
        totals = self._backend.sum_bags(batch.inbag_counts, self._check.scores)
        results[:, N_DRAWS] = totals[:, N_FITTED_DRAWS]
        if (fitted_inbag := self._source.ensemble.fitted_inbag) is not None:
            inbag_counts = self._backend.count_inbag(fitted_inbag, batch.tree_indices, self._source.n_cases)
            totals = self._backend.sum_bags(inbag_counts, self._check.scores)
        results[:, :N_DRAWS] = totals

    def check_leaves(self, memory_bytes: int) -> None:
        if not self._leaf_checked_trees:
            return
        try:
            workspace = Workspace()
            for tree_indices in self._source.split_batches(self._leaf_checked_trees, memory_bytes):
                self._check_batch_leaves(tree_indices, workspace)
            return
        except Exception as error:
            if memory_bytes < MIN_RETRY_MEMORY_BYTES or not self._backend.is_out_of_memory(error):
                raise
        self.check_leaves(memory_bytes // 4)

    def _check_batch_leaves(self, tree_indices: Sequence[int], workspace: Workspace) -> None:
        source = self._source
        backend = self._backend
        provider = source.ensemble.fitted_inbag or source.ensemble.inbag
        inbag_counts = backend.count_inbag(provider, tree_indices, source.n_cases, workspace)
        learners = [source.ensemble.learners[index] for index in tree_indices]
        stored_format = PredictionFormat(PredictionKind.NUMBERS, source.prediction_format.n_columns)  # never votes
        trees = backend.pack_trees(learners, source.features, stored_format, workspace, with_sizes=True)
        n_mismatches = backend.count_leaf_mismatches(source.features, trees, inbag_counts, self._check)
        self._results[:, N_LEAF_MISMATCHES][backend.asarray(np.array(tree_indices))] = n_mismatches

    def raise_on_mismatch(self, is_mismatch_explained: Callable[[], bool]) -> tuple[int, bool]:
        """Return the number of draws, and whether leaves mismatched for an explained reason."""
        source = self._source
        roots = CPU.read_roots(source.ensemble.learners, source.features.shape[1], source.prediction_format.n_columns)
        results = CPU.asarray(self._results)
        mismatched_trees = np.flatnonzero(results[:, N_LEAF_MISMATCHES])
        if len(mismatched_trees):
            self._raise_on_root_mismatch(results, *roots, np.array(self._leaf_checked_trees))
            if not is_mismatch_explained():
                tree = mismatched_trees[0]
                raise InputError(
                    f"X, y and the bags do not match the fitted trees: the in-bag cases of tree {tree} contradict its "
                    f"stored statistics at {results[tree, N_LEAF_MISMATCHES]:,.0f} of its "
                    f"{source.trees[tree].n_leaves:,} leaves. {self._advice}"
                )
        self._raise_on_root_mismatch(results, *roots, np.arange(source.n_trees))
        return int(results[:, N_DRAWS].sum()), len(mismatched_trees) > 0

    def _raise_on_root_mismatch(self, results: Array, sizes: Array, values: Array, tree_indices: Array) -> None:
        check = self._host_check
        n_distinct, n_draws, score_sums = results[:, :N_DRAWS].T
        is_bag_mismatch = self._invariants.samples_are_distinct_cases & (n_distinct != sizes[:, 0])
        is_bag_mismatch |= self._invariants.weights_are_draws & (n_draws != sizes[:, 1])
        stored_means = (values * check.projection).sum(axis=1)
        is_y_mismatch = is_mean_mismatch(score_sums, n_draws, stored_means, check.center, check.atol)
        is_mismatch = is_bag_mismatch | (self._invariants.values_are_means & is_y_mismatch)
        if not is_mismatch[tree_indices].any():
            return
        tree = tree_indices[is_mismatch[tree_indices].argmax()]
        if is_bag_mismatch[tree]:
            raise InputError(
                f"The bags do not match the fitted trees: tree {tree} was fitted on {sizes[tree, 0]:.0f} rows of total "
                f"weight {sizes[tree, 1]:g}, but its bag has {n_draws[tree]:.0f} draws of {n_distinct[tree]:.0f} "
                f"cases. {self._advice}"
            )
        raise InputError(
            f"y does not match the fitted trees: its mean over the bag of tree {tree} differs from the value stored at "
            f"the root. {self._advice}"
        )


def _accumulate_unverified(source: EnsembleSource) -> VerifiedSums:
    oob_sums, statuses = accumulate_source(source)
    n_draws, n_invalid = sum_statuses(source.resources.backend.fetch_totals(*statuses))
    if n_invalid:
        raise InputError(describe_invalid_element(source))
    return VerifiedSums(oob_sums, n_draws if source.groups is None else 0, "its estimators are not trees")


def accumulate_verified(
    source: EnsembleSource, y_true: Array, is_mismatch_explained: Callable[[], bool], advice: str = ADVICE
) -> VerifiedSums:
    """Make the first pass over an ensemble, and raise InputError if the inputs do not match its trees.

    Parameters
    ----------
    y_true : host float64 array, (n_cases, n_outputs)
        Finite values; for a classifier, one column of class indices.
    is_mismatch_explained : callable
        Whether a Pipeline transforms X differently from when it was fitted. It is called only if leaves mismatch.
    advice : str
        Ends the message of a mismatch.
    """
    if not isinstance(source, ForestSource):
        return _accumulate_unverified(source)
    if source.ensemble.invariants.values_are_risks:
        complete_leaf_risks(source, y_true, advice)
    verifier = TreeVerifier(source, np.ascontiguousarray(y_true[:, : source.prediction_format.n_columns]), advice)
    verifier.check_leaves(source.resources.memory_bytes // 2)
    source.on_batch = verifier.check_roots
    try:
        oob_sums = accumulate_source(source).oob_sums
    finally:
        source.on_batch = None
    n_draws, has_explained_mismatch = verifier.raise_on_mismatch(is_mismatch_explained)
    invariants = source.ensemble.invariants
    reason = None
    if has_explained_mismatch:
        reason = "the Pipeline transforms X differently from when it was fitted"
    elif not invariants.leaves_nonempty:
        reason = "its trees store no usable statistics of their cases"
    elif not (invariants.values_are_means or invariants.values_in_range or invariants.values_are_risks):
        reason = "its leaf values need not be averages of y"
    elif not verifier.are_roots_conclusive:
        reason = "its trees' sample counts are not the counts in inbag"
    return VerifiedSums(oob_sums, n_draws if source.groups is None else 0, reason)
