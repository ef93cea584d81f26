"""Permutation importance of the whole ensemble: the permuted OOB predictions are averaged, and then scored."""

from dataclasses import replace

import numpy as np

from ..backends.portable.divergences import add_prediction_changes
from ..core.sums import OOBSums
from ..core.types import Array
from ..engine.context import EvaluationContext
from ..engine.metric import Metric, compute_metric_losses
from ..sources.ensemble import EnsembleSource
from ..utils.progress import ProgressBar
from ..utils.ranges import split_range
from .feature_groups import FeatureGroups
from .local_importance import compute_means_with_errors
from .permutations import PermutationPass, Recording


def _change_sums(context: EvaluationContext, changes: Array) -> EvaluationContext:
    """Return a context with other OOB sums and an empty cache."""
    sums = context.oob_sums.sums + changes
    sums *= abs(sums) > context.rtol * abs(changes)  # a sum that cancels must tie with the other zeros
    changed = replace(context, oob_sums=OOBSums(sums, context.oob_sums.counts), source=None)
    changed.summary = context.summary
    return changed


def _compute_losses(context: EvaluationContext, metric: Metric, weights: Array) -> tuple[float, Array]:
    """Return the metric's mean loss and its linearization, (n_cases,)."""
    aggregator = metric.make_aggregator(context, weights)
    losses = compute_metric_losses(context, metric, weights)
    return aggregator.compute_mean(losses), aggregator.linearize(losses)


def compute_metric_changes(
    context: EvaluationContext, source: EnsembleSource, groups: FeatureGroups, metric: Metric, n_repeats: int, seed: int
) -> tuple[Array, Array]:
    """Return host arrays (n_groups,): how much worse the metric becomes, and its paired standard error over cases."""
    backend, memory_bytes, show_progress = source.resources
    n_groups = len(groups.names)
    n_cases, n_columns = context.oob_sums.sums.shape
    weights = context.get_case_weights()
    aggregator = metric.make_aggregator(context, weights)
    mean_loss, case_losses = _compute_losses(context, metric, weights)
    permutation_pass = PermutationPass(context, source, groups, seed, Recording.PREDICTIONS)
    means = np.zeros(n_groups)
    errors = np.zeros(n_groups)
    with ProgressBar(show_progress, "Permuting features", source.n_trees * n_repeats * n_groups) as progress_bar:
        for chunk in split_range(n_groups, memory_bytes // (24 * n_cases * (n_columns + 1))):
            selected = range(n_groups)[chunk]
            changes = backend.xp.empty((len(selected), n_cases, n_columns))
            case_increases = backend.xp.zeros((len(selected), n_cases))
            for repeat in range(n_repeats):
                changes.fill(0)
                for step in permutation_pass.iter_steps(range(repeat, repeat + 1), selected, progress_bar):
                    assert step.divergences is not None  # the pass records them
                    add_prediction_changes(backend, step.divergences, step.group_indices - selected.start, changes)
                for index, group in enumerate(selected):
                    permuted_loss, permuted_losses = _compute_losses(
                        _change_sums(context, changes[index]), metric, weights
                    )
                    means[group] += aggregator.get_value(permuted_loss) - aggregator.get_value(mean_loss)
                    slope = aggregator.get_slope(mean_loss, permuted_loss)
                    case_increases[index] += slope * (permuted_losses - case_losses)
            for index, group in enumerate(selected):
                column = case_increases[index][:, None]
                errors[group] = compute_means_with_errors(context, column, aggregator.case_weights)[1][0]
    return (0 - means if metric.higher_is_better else means) / n_repeats, errors / n_repeats
