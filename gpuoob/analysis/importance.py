"""OOB permutation importance (Breiman 2001), as ranger and randomForest compute it."""

__lazy_modules__ = ["pandas"]

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from ..backends import CPU
from ..backends.forest_types import Permutations
from ..core.types import Array
from ..engine.context import EvaluationContext, cache_in_context
from ..engine.task import PermutedGroups
from ..errors import InputError
from ..sources.base import SourceView
from ..sources.forest import ForestSource
from ..utils.checks import check_choice, check_integer
from ..utils.progress import ProgressBar
from .ensembles import require_ensemble
from .feature_groups import FeatureGroups, FeatureGroupsLike, GroupLayer, list_layers, resolve_feature_groups
from .local_importance import LocalTotals, compute_p_values
from .metric_importance import compute_metric_changes
from .permutations import PermutationPass, PermutationStep, Recording

PERMUTATION_SCOPE = "when a feature is permuted"


@dataclass(frozen=True)
class Importance:
    """The importance of each feature or group of features. Larger is more important.

    Attributes
    ----------
    names : tuple of str, (n_features,)
    mean : ndarray, (n_features,)
        The mean over trees; with `metric`, the change in that metric.
    se : ndarray, (n_features,)
        The Monte Carlo standard error of that mean; with `metric`, the paired standard error over cases.
    label : str
        What `mean` measures, in a few words.
    description : str
        What `mean` and `se` measure, in sentences.
    local : array, (n_cases, n_features), or None
        Each case's loss increase, averaged over its OOB trees; NaN if it has none.
    p_value : ndarray, (n_features,), or None
        Of the one-sided test that the feature is independent of y and of the other features.
    per_class : ndarray, (n_classes, n_features), or None
        `mean` within each class; NaN for a class with no OOB case.
    classes : ndarray, (n_classes,), or None
        The labels of the rows of `per_class`.
    """

    names: tuple[str, ...]
    mean: np.ndarray
    se: np.ndarray
    label: str = "Importance"
    description: str = ""
    local: Array | None = None
    p_value: np.ndarray | None = None
    per_class: np.ndarray | None = None
    classes: np.ndarray | None = None

    def get_columns(self) -> dict[str, Array]:
        """Return `feature` and the columns of `to_frame` as host arrays."""
        columns = {"feature": np.array(self.names, object), "mean": self.mean, "se": self.se}
        if self.p_value is not None:
            columns["p_value"] = self.p_value
        if self.classes is not None and self.per_class is not None:
            columns |= {f"class_{label}": row for label, row in zip(self.classes.tolist(), self.per_class, strict=True)}
        order = np.argsort(-self.mean, kind="stable")
        return {name: column[order] for name, column in columns.items()}

    def to_frame(self) -> "pd.DataFrame":
        """Return `mean`, `se`, and any `p_value` and `class_<label>`, indexed by feature, most important first."""
        return pd.DataFrame(self.get_columns()).set_index("feature")


def average_trees(names: tuple[str, ...], tree_values: Array, label: str, scope: str = PERMUTATION_SCOPE) -> Importance:
    """`tree_values` is (n_scored_trees, n_features), on the host."""
    n_trees = len(tree_values)
    if not n_trees:
        raise InputError("importance is undefined: no tree has OOB cases that can be scored.")
    se = tree_values.std(axis=0, ddof=1) / np.sqrt(n_trees) if n_trees > 1 else np.full(len(names), np.nan)
    description = f"{label} {scope}. The SE covers only the Monte Carlo error over trees."
    return Importance(names, tree_values.mean(axis=0), se, label, description)


def _describe_tree_loss(context: EvaluationContext) -> str:
    return context.task.importance_label or f"Increase in a tree's OOB {context.task.primary_metric}"


def _average_losses(
    context: EvaluationContext,
    permutation_pass: PermutationPass,
    names: tuple[str, ...],
    n_repeats: int,
    on_step: Callable[[PermutationStep], None] | None = None,
) -> Importance:
    source = require_ensemble(context, "importance")
    increases = context.backend.xp.zeros((source.n_trees, len(names)))
    weight_sums = context.backend.xp.zeros(source.n_trees)
    with ProgressBar(source.resources.progress, "Permuting features", n_repeats * increases.size) as progress_bar:
        for step in permutation_pass.iter_steps(range(n_repeats), range(len(names)), progress_bar):
            increases[step.trees][:, step.group_indices] += step.loss_increases
            weight_sums[step.trees] = step.weight_sums
            if on_step is not None:
                on_step(step)
    weight_sums = CPU.asarray(weight_sums)
    is_scored = weight_sums > 0
    tree_means = CPU.asarray(increases)[is_scored] / (n_repeats * weight_sums[is_scored, None])
    return average_trees(names, tree_means, _describe_tree_loss(context))


def _draw_for_task(
    permutation_pass: PermutationPass, layer: GroupLayer, trees: Sequence[int], repeat: int, oob_rows: list[Array]
) -> Permutations:
    rows = np.concatenate(oob_rows, dtype=np.int32, casting="unsafe")
    return permutation_pass.draw_batch(CPU, layer, trees, repeat, rows, np.cumsum([0, *map(len, oob_rows)]))


def _average_task_scores(
    context: EvaluationContext, permutation_pass: PermutationPass, groups: FeatureGroups, n_repeats: int
) -> Importance:
    """For a task whose trees have a score that is not a mean of per-case losses."""
    if not isinstance(context.source, ForestSource) or groups.needs_transform:
        raise InputError(
            f"For {context.task.name}, importance scores each tree only if its nodes can be read and the Pipeline "
            f"does not mix columns. Pass metric={context.task.primary_metric!r}."
        )
    layers = list_layers(context, groups)
    columns = []
    for layer in layers:
        draw = partial(_draw_for_task, permutation_pass, layer)
        permuted_groups = PermutedGroups(len(layer.group_indices), layer.feature_groups, draw)
        batches = context.task.iter_tree_importances(context, context.source, n_repeats, permuted_groups)
        columns.append(np.concatenate(list(batches)))
    order = np.argsort(np.concatenate([layer.group_indices for layer in layers]))
    return average_trees(groups.names, np.hstack(columns)[:, order], _describe_tree_loss(context))


@cache_in_context
def _compute_global_importance(
    context: EvaluationContext, groups: FeatureGroups, n_repeats: int, seed: int, metric_name: str | None
) -> Importance:
    source = require_ensemble(context, "importance")
    if metric_name is not None:
        metric = context.task.metrics[metric_name]
        mean, se = compute_metric_changes(context, source, groups, metric, n_repeats, seed)
        label = f"{'Decrease' if metric.higher_is_better else 'Increase'} in the ensemble's OOB {metric.name}"
        description = f"{label} {PERMUTATION_SCOPE}. The SE is that of the paired difference over cases."
        return Importance(groups.names, mean, se, label, description)
    permutation_pass = PermutationPass(context, source, groups, seed, Recording.NONE)
    if context.task.predicts_y:
        return _average_losses(context, permutation_pass, groups.names, n_repeats)
    return _average_task_scores(context, permutation_pass, groups, n_repeats)


def _compute_local_importance(
    context: EvaluationContext, groups: FeatureGroups, n_repeats: int, seed: int
) -> Importance:
    source = require_ensemble(context, "importance")
    permutation_pass = PermutationPass(context, source, groups, seed, Recording.LOSSES)
    totals = LocalTotals(source, permutation_pass.case_loss, len(groups.names))
    importance = _average_losses(context, permutation_pass, groups.names, n_repeats, totals.add_step)
    local, per_class = totals.finalize(context.oob_sums.counts, n_repeats)
    p_value = compute_p_values(context, local, source.resources.memory_bytes)
    classes = None if per_class is None else np.array(context.target.classes)
    return replace(importance, local=local, p_value=p_value, per_class=per_class, classes=classes)


def compute_importance(
    context: EvaluationContext,
    n_repeats: int = 1,
    seed: int = 0,
    feature_groups: FeatureGroupsLike = None,
    local: bool = False,
    metric: str | None = None,
) -> Importance:
    """Return new arrays, with `local` on the backend. A seed gives one result on every backend."""
    check_integer(seed, "seed", min_value=0)
    check_integer(n_repeats, "n_repeats", min_value=1)
    check_choice(local, "local", (False, True))
    if metric is None:  # each tree's own loss does not depend on how the trees are combined
        context = context.get_view(SourceView.SINGLE)
    require_ensemble(context, "importance" if metric is None else "importance with a metric")
    if local and metric is not None:
        raise InputError(f"metric must be None with local=True, which measures each tree's loss, got {metric!r}.")
    if local and not context.task.predicts_y:
        raise InputError(f"local=True needs a loss for each case, which {context.task.name} does not have.")
    if metric is not None:
        context.task.find_metric(context, metric, "importance", accepts_statistic=True)
    groups = resolve_feature_groups(context, feature_groups, context.task.predicts_y or metric is not None)
    if local:
        return _compute_local_importance(context, groups, n_repeats, seed)
    importance = _compute_global_importance(context, groups, n_repeats, seed, metric)
    return replace(importance, mean=importance.mean.copy(), se=importance.se.copy())
