"""Treelite models that average their trees."""

from collections.abc import Callable
from dataclasses import replace
from enum import IntEnum
from functools import partial

import numpy as np

from ...backends import CPU
from ...core.ensemble import BaseLearner, Ensemble, TreeInvariants
from ...core.tree import Tree
from ...core.types import Array, ArrayLike
from ...errors import InputError, import_optional
from ...sources.features import is_sparse
from ..features import FeatureSchema, as_host_matrix
from ..imported import ImportedModel, Model, NativeModel, TreeOutputs
from ..inbag import read_inbag
from ..node_arrays import check_model
from ..ranks import RankEncoder, rank_thresholds
from ..registry import register_adapter


class TaskType(IntEnum):
    BINARY = 0
    REGRESSOR = 1
    MULTICLASS = 2


class Operator(IntEnum):
    LESS = 2
    LESS_EQUAL = 3
    GREATER = 4
    GREATER_EQUAL = 5


def _finalize_values(base_scores: Array, is_binary: bool, values: Array) -> Array:
    """Return the ensemble's columns from (n_rows, len(base_scores)) leaf outputs."""
    values = values + base_scores
    return np.hstack([1 - values, values]) if is_binary and len(base_scores) == 1 else values


def _read_tree(get_field: Callable[[str], Array], n_outputs: int, finalize: Callable[[Array], Array]) -> Tree:
    if get_field("has_categorical_split")[0]:
        raise InputError("A Treelite model must have only numeric splits, got categorical splits.")
    left_child = get_field("cleft")
    right_child = get_field("cright")
    operator = get_field("cmp")
    is_leaf = left_child < 0
    if not np.isin(operator[~is_leaf], list(Operator)).all():
        raise InputError("A Treelite model must split on <, <=, > or >=, got a split on equality.")
    # Every comparison becomes "left if x <= threshold".
    threshold = get_field("threshold").astype(np.float64)
    is_strict = np.isin(operator, (Operator.LESS, Operator.GREATER_EQUAL))
    is_swapped = operator >= Operator.GREATER
    if len(leaf_vectors := get_field("leaf_vector")):
        values = np.zeros((len(is_leaf), n_outputs))
        starts = get_field("leaf_vector_begin")[is_leaf].astype(np.int64)
        values[is_leaf] = leaf_vectors[starts[:, None] + np.arange(n_outputs)]
    else:
        values = get_field("leaf_value")[:, None]

    def get_statistic(name: str) -> Array | None:
        is_present = get_field(f"{name}_present")
        return get_field(name) if len(is_present) and is_present.all() else None

    return Tree.from_arrays(
        np.where(is_swapped, right_child, left_child),
        np.where(is_swapped, left_child, right_child),
        get_field("split_index"),
        np.where(is_strict, np.nextafter(threshold, -np.inf), threshold),
        get_field("default_left") ^ is_swapped,
        finalize(values),
        n_node_samples=get_statistic("data_count"),
        weighted_n_node_samples=get_statistic("sum_hess"),
    )


def _as_dense(X: ArrayLike) -> Array:
    return as_host_matrix(X).toarray() if is_sparse(X) else CPU.asarray(X)


def _replace_thresholds_with_ranks(trees: list[Tree], n_features: int) -> RankEncoder:
    branch_masks = [tree.nodes["left_child"] >= 0 for tree in trees]
    branches = np.concatenate([tree.nodes[mask] for tree, mask in zip(trees, branch_masks, strict=True)])
    check_model(max(tree.max_feature for tree in trees) < n_features, f"feature indices below {n_features}")
    ranks, encoder = rank_thresholds(branches["feature"], branches["threshold"], n_features)
    start = 0
    for tree, mask in zip(trees, branch_masks, strict=True):
        stop = start + int(mask.sum())
        tree.nodes["threshold"][mask] = ranks[start:stop]
        start = stop
    return encoder


def _apply_trees(
    model: Model, finalize: Callable[[Array], Array], X: ArrayLike, indices: list[int]
) -> list[TreeOutputs]:
    gtil = import_optional("treelite", "treelite").gtil
    X = _as_dense(X)  # Treelite reads the absent entries of a sparse matrix as missing, not as zero
    leaves = gtil.predict_leaf(model, X, nthread=1)
    values = gtil.predict_per_tree(model, X, nthread=1)
    return [TreeOutputs(leaves[:, index], finalize(values[:, index].reshape(len(X), -1))) for index in indices]


def _predict_tree(serialized_model: bytes, finalize: Callable[[Array], Array], index: int, X: ArrayLike) -> Array:
    model = import_optional("treelite", "treelite").Model.deserialize_bytes(serialized_model)
    return _apply_trees(model, finalize, X, [index])[0].predictions


def _build_fallback(model: Model, finalize: Callable[[Array], Array], imported: ImportedModel) -> ImportedModel:
    predict = partial(_predict_tree, model.serialize_bytes(), finalize)  # the model itself cannot be pickled
    learners = [BaseLearner(partial(predict, index)) for index in range(model.num_tree)]
    ensemble = replace(imported.ensemble, learners=learners, invariants=TreeInvariants(), encode=None)
    return ImportedModel(ensemble, FeatureSchema(model.num_feature, None).prepare_indexable, imported.task_name)


@register_adapter("treelite.Model", description="an averaging Treelite model, with inbag")
def import_treelite(model: Model, X: ArrayLike, inbag: ArrayLike | None) -> ImportedModel:
    get_field = model.get_header_accessor().get_field
    if not get_field("average_tree_output")[0] or not get_field("postprocessor").startswith("identity"):
        raise InputError(
            "A Treelite model must average its trees, but this one sums them, as boosted models do, so it has no OOB "
            "estimate."
        )
    task_type = get_field("task_type")[0]
    is_classifier = bool(task_type != TaskType.REGRESSOR)
    n_targets, n_classes = get_field("leaf_vector_shape").tolist()
    base_scores = get_field("base_scores").astype(np.float64)
    if task_type > max(TaskType) or n_targets * n_classes != len(base_scores) or (is_classifier and n_targets > 1):
        raise InputError(
            "A Treelite model must be a regressor or a single-output classifier in which every tree predicts all of "
            f"y, got task type {task_type} with leaf shape {(n_targets, n_classes)} for {len(base_scores)} outputs."
        )
    user_inbag = read_inbag(inbag, model, model.num_tree)
    finalize = partial(_finalize_values, base_scores, bool(task_type == TaskType.BINARY))
    trees = [
        _read_tree(model.get_tree_accessor(index).get_field, len(base_scores), finalize)
        for index in range(model.num_tree)
    ]
    ensemble = Ensemble(
        [BaseLearner(tree) for tree in trees],
        user_inbag.provider,
        trees[0].values.shape[1],
        is_classifier,
        n_cases=user_inbag.n_cases,
        n_features=model.num_feature,
        invariants=user_inbag.infer_invariants(trees),
    )
    if model.input_type != "float32" and getattr(X, "dtype", None) != np.float32:
        ensemble.encode = _replace_thresholds_with_ranks(trees, model.num_feature).encode
    prepare = FeatureSchema(model.num_feature, None).prepare_numeric
    imported = ImportedModel(ensemble, prepare, "classification" if is_classifier else "regression")
    imported.native = NativeModel(
        partial(_apply_trees, model, finalize), partial(_build_fallback, model, finalize, imported)
    )
    return imported
