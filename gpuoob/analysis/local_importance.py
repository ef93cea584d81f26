"""Permutation importance by case and by class, and the test that the cases' values support."""

__lazy_modules__ = ["scipy.special"]

import math

import numpy as np
from scipy.special import stdtr

from ..backends import CPU
from ..backends.forest_types import CaseLoss
from ..backends.portable.divergences import add_loss_increases
from ..backends.portable.keys import sum_by_key
from ..core.types import Array
from ..engine.context import EvaluationContext
from ..engine.metric import count_clusters
from ..sources.ensemble import EnsembleSource
from ..utils.ranges import split_range
from .permutations import PermutationStep
from .validity import find_invalid_estimate, get_estimation_weights

# Under the null hypothesis, the mean is close to a degenerate U-statistic: a pair of cases contributes one term to the
# value of each, as one is OOB and the other in the bag. Treating the cases as independent halves that variance.
STANDARD_ERROR_INFLATION = math.sqrt(2)


class LocalTotals:
    """Sums over the steps of a pass, on the backend."""

    def __init__(self, source: EnsembleSource, case_loss: CaseLoss, n_groups: int) -> None:
        xp = source.resources.backend.xp
        n_classes = source.prediction_format.n_columns if source.ensemble.is_classifier else 0
        self._resources = source.resources
        self._case_loss = case_loss
        self._case_totals = xp.zeros((source.n_cases, n_groups))
        self._class_totals = xp.zeros((n_classes, n_groups))
        self._class_weight_sums = xp.zeros((source.n_trees, n_classes))
        self._n_summed_trees = 0 if n_classes else source.n_trees

    def _sum_class_weights(self, leaves: Array) -> Array:
        """Return (n_trees, n_classes): the weight of each tree's OOB cases of each class."""
        backend = self._resources.backend
        y_true, weights, _ = self._case_loss
        n_classes = len(self._class_totals)
        keys = backend.xp.arange(len(leaves))[:, None] * n_classes + y_true[:, 0].astype(np.int64)
        values = (leaves != 0) * (1.0 if weights is None else weights)
        return sum_by_key(backend, keys.ravel(), values.ravel(), len(leaves) * n_classes).reshape(-1, n_classes)

    def add_step(self, step: PermutationStep) -> None:
        backend, memory_bytes, _ = self._resources
        assert step.divergences is not None  # the pass records them
        if step.trees.stop > self._n_summed_trees:
            self._class_weight_sums[step.trees] = self._sum_class_weights(step.divergences.leaves)
            self._n_summed_trees = step.trees.stop
        weight_sums = self._class_weight_sums[step.trees]
        arguments = (self._case_loss, backend.xp.where(weight_sums > 0, weight_sums, 1.0), self._case_totals)
        scratch_bytes = min(memory_bytes // 8, backend.tile_sizes.copy_bytes)
        self._class_totals += add_loss_increases(
            backend, step.divergences, step.group_indices, *arguments, scratch_bytes
        )

    def finalize(self, tree_counts: Array, n_repeats: int) -> tuple[Array, Array | None]:
        """Return the means by case, and for a classifier the host means by class over the trees that have it OOB."""
        self._case_totals /= tree_counts[:, None] * float(n_repeats)
        n_scored_trees = (self._class_weight_sums > 0).sum(axis=0)
        per_class = CPU.asarray(self._class_totals / (n_repeats * n_scored_trees[:, None]))
        return self._case_totals, per_class if len(per_class) else None


def compute_means_with_errors(context: EvaluationContext, values: Array, weights: Array) -> tuple[Array, Array]:
    """Return host arrays of each column's weighted mean and of its standard error over the independent clusters.

    `values` is (n_cases, n_columns), and is ignored where `weights` is zero.
    """
    xp = context.backend.xp
    n_clusters = count_clusters(context, weights)
    fractions = (weights / weights.sum())[:, None]
    terms = xp.where(fractions > 0, values, 0.0)
    means = (terms * fractions).sum(axis=0)
    terms -= means
    terms *= fractions
    if (clusters := context.target.groups) is not None:
        keys = clusters[:, None] * len(means) + xp.arange(len(means))
        terms = sum_by_key(context.backend, keys.ravel(), terms.ravel(), context.target.n_groups * len(means))
    terms *= terms
    variances = CPU.asarray(terms.reshape(-1, len(means)).sum(axis=0))
    return CPU.asarray(means), np.sqrt(variances * (n_clusters / (n_clusters - 1) if n_clusters > 1 else np.nan))


def compute_p_values(context: EvaluationContext, local: Array, memory_bytes: int) -> Array:
    """Return (n_groups,) host values; NaN if the OOB predictions do not represent new cases."""
    n_cases, n_groups = local.shape
    p_values = np.full(n_groups, np.nan)
    if find_invalid_estimate(context):
        return p_values
    weights = get_estimation_weights(context, "importance")
    degrees_of_freedom = count_clusters(context, weights) - 1
    for columns in split_range(n_groups, memory_bytes // (64 * n_cases)):
        means, errors = compute_means_with_errors(context, local[:, columns], weights)
        t_statistics = means / (STANDARD_ERROR_INFLATION * errors)
        p_values[columns] = np.where((means == 0) & (errors == 0), 1.0, stdtr(degrees_of_freedom, -t_statistics))
    return p_values
