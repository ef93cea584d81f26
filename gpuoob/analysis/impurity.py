"""OOB-corrected impurity importance: the unbiased feature importance (UFI) of Zhou and Hooker (2021)."""

import math
from dataclasses import replace

import numpy as np

from ..backends import CPU
from ..backends.forest_types import ImpurityTerms
from ..core.prediction_format import PredictionKind
from ..core.types import Array
from ..engine.context import EvaluationContext, cache_in_context
from ..engine.reducers import ChecksumReducer
from ..errors import InputError
from ..sources.forest import ForestSource
from ..utils.progress import ProgressBar
from .ensembles import require_trees
from .feature_groups import FeatureGroups, FeatureGroupsLike, list_layers, resolve_feature_groups
from .importance import Importance, average_trees

FIXED_POINT_BITS = 61
ANALYSIS = "compute_impurity_importance"


def _to_fixed_point(values: Array, destination: Array) -> int:
    """Round `values * 2**exponent` into int64, such that any sum of them fits, and return the exponent."""
    exponent = min(FIXED_POINT_BITS - math.frexp(float(abs(values).sum()))[1], 1000)
    destination[...] = (values * 2.0**exponent).round()
    return exponent


def _make_terms(context: EvaluationContext, source: ForestSource) -> ImpurityTerms:
    backend = context.backend
    xp = backend.xp
    y_true = context.target.y_true
    weights = context.get_case_weights()
    weights /= weights.max()
    case_terms = xp.zeros((len(y_true), 2 + y_true.shape[1]), np.int64)
    weight_exponent = _to_fixed_point(weights, case_terms[:, 0])
    scales = xp.zeros(2 + source.prediction_format.n_columns)
    if source.ensemble.is_classifier:
        case_terms[:, 2] = case_terms[:, 0]
        scales[1] = 1
        return ImpurityTerms(case_terms.view(np.uint64), y_true[:, 0].astype(np.int32), scales)
    scales[2:] = (y_true * weights[:, None]).sum(axis=0) / weights.sum()
    deviations = y_true - scales[2:]
    weighted = deviations * weights[:, None]
    # The impurity of several outputs is their mean.
    scales[0] = 2.0 ** (weight_exponent - _to_fixed_point((weighted * deviations).sum(axis=1), case_terms[:, 1]))
    scales[1] = 2.0 ** (weight_exponent - _to_fixed_point(weighted, case_terms[:, 2:]))
    scales[:2] /= y_true.shape[1]
    return ImpurityTerms(case_terms.view(np.uint64), xp.zeros(len(y_true), np.int32), scales)


def _compute_tree_decreases(context: EvaluationContext, source: ForestSource) -> Array:
    """Return a host array (n_trees, n_features), for the trees that have an OOB case with a weight."""
    backend, memory_bytes, show_progress = source.resources
    xp = backend.xp
    terms = _make_terms(context, source)
    has_weight = context.get_case_weights() > 0
    all_rows = slice(0, source.n_cases)
    checksum = ChecksumReducer(backend)
    decreases = xp.empty((source.n_trees, source.features.shape[1]))
    is_scored = xp.empty(source.n_trees, bool)
    with ProgressBar(show_progress, "Scoring splits", source.n_trees) as progress_bar:
        for batch in source.iter_batches(memory_bytes // 4, with_sizes=True):
            indices = slice(batch.tree_indices[0], batch.tree_indices[-1] + 1)
            trees = batch.trees
            leaves = backend.apply_trees(source.features, trees, all_rows, batch.inbag, batch.workspace)
            checksum.update(source.make_block(batch, all_rows, leaves, memory_bytes // 4))
            if source.prediction_format.is_votes:  # the impurity is that of the probabilities
                soft_format = source.prediction_format._replace(kind=PredictionKind.PROBABILITIES)
                learners = source.ensemble.learners[indices]
                trees = backend.pack_trees(learners, source.features, soft_format, with_sizes=True)
            arguments = (terms, decreases.shape[1], memory_bytes // 8, batch.workspace)
            decreases[indices] = backend.sum_impurity_decreases(trees, leaves, *arguments)
            is_scored[indices] = ((leaves != 0) & has_weight).any(axis=1)
            progress_bar.advance(len(leaves))
    context.check_inputs_unchanged(checksum.finalize()[0], all_rows)
    return CPU.asarray(decreases)[CPU.asarray(is_scored)]


@cache_in_context
def _compute_group_decreases(context: EvaluationContext, groups: FeatureGroups) -> Importance:
    source = require_trees(context, ANALYSIS)
    decreases = _compute_tree_decreases(context, source)
    if groups.columns is not None or groups.is_untransformed:
        group_decreases = np.empty((len(decreases), len(groups.names)))
        for indices, _, feature_groups in list_layers(context, groups):
            for tree, tree_decreases in enumerate(decreases):
                group_decreases[tree, indices] = np.bincount(feature_groups, tree_decreases, len(indices) + 1)[:-1]
        decreases = group_decreases
    impurity = "Gini impurity" if source.ensemble.is_classifier else "variance"
    return average_trees(groups.names, decreases, f"OOB-corrected decrease in {impurity}", "from a feature's splits")


def explain_unsupported_impurity(context: EvaluationContext) -> str | None:
    """Return why a forest has no impurity importance, or None if it has."""
    if not context.task.predicts_y:
        return f"needs trees that predict y, which those for {context.task.name} do not"
    if not all(tree.has_statistics for tree in require_trees(context, ANALYSIS).trees):
        return "needs the number of draws in each leaf, which this model does not store"
    return None


def compute_impurity_importance(context: EvaluationContext, feature_groups: FeatureGroupsLike = None) -> Importance:
    """Return new arrays."""
    require_trees(context, ANALYSIS)
    if reason := explain_unsupported_impurity(context):
        raise InputError(f"{ANALYSIS} {reason}. Use importance.")
    groups = resolve_feature_groups(context, feature_groups, can_transform=False)
    if groups.needs_transform:
        raise InputError(
            f"{ANALYSIS} cannot attribute a split to feature_groups, because the Pipeline mixes several columns into "
            "one feature. Use importance, or omit feature_groups."
        )
    importance = _compute_group_decreases(context, groups)
    return replace(importance, mean=importance.mean.copy(), se=importance.se.copy())
