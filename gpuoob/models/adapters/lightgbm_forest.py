"""LightGBM's forest mode. Its bags are regenerated, and verified against the stored count of every leaf."""

from dataclasses import replace
from functools import partial

import numpy as np

from ...core.ensemble import BaseLearner, Ensemble
from ...core.inbag import SeededBootstrap
from ...core.target import Target
from ...core.types import Array, ArrayLike
from ...engine.reducers import accumulate_source
from ...errors import InputError
from ...sources.forest import ForestSource
from ...utils.formatting import format_values
from ..features import is_table
from ..imported import ImportedModel, Model, VerifiedSums
from ..inbag import check_no_inbag
from ..lightgbm_bags import LightGBMBags, get_class_fractions, list_cutoffs
from ..lightgbm_model import MODEL_CLASS_NAMES, LightGBMForest, read_lightgbm_model
from ..lightgbm_verification import ADVICE, count_leaf_mismatches, verify_y
from ..named_columns import NamedColumns
from ..registry import register_adapter


def _regenerate_bags(forest: LightGBMForest, source: ForestSource, y: Array) -> None:
    """Set the source's bags, which can depend on y. Raise InputError unless they give every stored leaf count."""
    seed = int(forest.parameters["bagging_seed"])
    trees_per_bag = int(forest.parameters["bagging_freq"]) * forest.trees_per_iteration
    attempts = []
    for class_cutoffs in list_cutoffs(get_class_fractions(forest.parameters)):
        cutoffs = np.array(class_cutoffs)
        if len(cutoffs) > 1:
            cutoffs = np.where(y == source.ensemble.learners[0].class_indices, cutoffs[1], cutoffs[0])
        bags = LightGBMBags(seed, cutoffs, source.n_cases, source.n_trees, trees_per_bag)
        source.ensemble = replace(source.ensemble, inbag=bags)
        attempts.append(count_leaf_mismatches(source, bags))
        if not attempts[-1].any():
            return
    n_mismatches = min(attempts, key=np.sum)
    tree = np.flatnonzero(n_mismatches)[0]
    raise InputError(
        f"X and the regenerated bags do not match the fitted trees: the in-bag cases of tree {tree} contradict its "
        f"stored counts at {n_mismatches[tree]:,} of its {source.trees[tree].n_leaves:,} leaves. {ADVICE} The bags "
        "cannot be regenerated if the bagging parameters changed during training, or if one bag held every row. If "
        "LightGBM bundled conflicting sparse features, it fitted on other values: refit with enable_bundle=False."
    )


def _accumulate(forest: LightGBMForest, source: ForestSource, target: Target) -> VerifiedSums:
    if target.n_classes != forest.n_classes:
        raise InputError(
            f"classes must be the model's {forest.n_classes} classes, got {format_values(np.asarray(target.classes))}."
        )
    y = target.y_true[:, 0]
    _regenerate_bags(forest, source, y)
    reason = None if verify_y(forest, source, y) else "its leaf values need not be averages of y"
    oob_sums = accumulate_source(source).oob_sums
    n_draws = source.n_cases * source.n_trees - int(oob_sums.counts.sum(dtype=np.int64))  # no case is drawn twice
    return VerifiedSums(oob_sums, n_draws if source.groups is None else 0, reason)


def _match_categories(forest: LightGBMForest, X: ArrayLike) -> NamedColumns:
    """The model lists the categories of the training DataFrame, but not always the columns that had them."""
    columns = forest.columns
    X = columns.select_columns(X)
    if not is_table(X) or not forest.pandas_categories:
        return columns
    features = [feature for feature, dtype in enumerate(X.dtypes) if dtype.kind == "O"]
    if len(features) == len(forest.pandas_categories):
        return columns._replace(categories=dict(zip(features, forest.pandas_categories, strict=True)))
    if not columns.categories:
        raise InputError(
            f"X must have {len(forest.pandas_categories)} categorical columns, as in the fit, got {len(features)}."
        )
    return columns


@register_adapter(*MODEL_CLASS_NAMES, "gpuoob.LightGBMForest", description="LightGBM with boosting='rf'")
def import_lightgbm(model: Model, X: ArrayLike, inbag: ArrayLike | None) -> ImportedModel:
    forest = model if isinstance(model, LightGBMForest) else read_lightgbm_model(model)
    check_no_inbag(inbag, model)
    get_class_fractions(forest.parameters)
    columns = _match_categories(forest, X)
    # A binary model scores its second class, and the first has a score of zero.
    scored_classes = np.arange(forest.n_classes)[-forest.trees_per_iteration :, None]
    learners = [
        BaseLearner(tree, class_indices=scored_classes[index % len(scored_classes)] if forest.n_classes else None)
        for index, tree in enumerate(forest.trees)
    ]
    ensemble = Ensemble(
        learners,
        SeededBootstrap(np.zeros(len(learners), np.uint32), n_draws=0),  # `_accumulate` replaces it
        n_columns=forest.n_classes or 1,
        is_classifier=forest.n_classes > 0,
        classes=forest.classes,
        n_features=columns.n_features,
        feature_names=columns.names,
        encode=forest.encoder.encode,
    )
    return ImportedModel(
        ensemble,
        columns.prepare,
        "classification" if forest.n_classes else "regression",
        accumulate=partial(_accumulate, forest),
        score_trees_per_iteration=forest.trees_per_iteration if forest.n_classes else 0,
    )
