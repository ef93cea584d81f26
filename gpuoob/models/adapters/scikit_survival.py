"""scikit-survival's forests. Their trees and bags are scikit-learn's; only the leaf values differ."""

from functools import partial

import numpy as np

from ...core.ensemble import BaseLearner, Ensemble, TreeInvariants
from ...core.tree import Tree
from ...core.types import ArrayLike
from ...errors import InputError
from ..estimators import as_float32, get_schema, has_categories
from ..imported import ImportedModel, Model, NativeModel, TreeOutputs
from ..inbag import check_no_inbag
from ..leaf_risks import N_RISK_CHECKED_TREES
from ..registry import register_adapter
from ..tree_selection import select_checked_trees
from .scikit_learn import check_bootstrap, copy_fitted, get_forest_inbag


def _read_tree(estimator: Model, reads_curves: bool) -> Tree:
    """Without `low_memory`, the values are (n_nodes, n_times, 2). Recomputing a risk is faster than reading those."""
    state = estimator.tree_.__getstate__()
    values = state["values"]
    if estimator.low_memory:
        risks = values
    elif reads_curves:
        risks = np.einsum("ij,j->i", values[:, :, 0], estimator.is_event_time_.astype(np.float64))
    else:
        risks = np.full(len(values), np.nan)
    return Tree.from_records(state["nodes"], risks, state["max_depth"], has_categories=has_categories(estimator))


def _apply_trees(estimators: list[Model], X: ArrayLike, indices: list[int]) -> list[TreeOutputs]:
    X = as_float32(X)
    trees = [estimators[index] for index in indices]
    return [TreeOutputs(tree.tree_.apply(X), tree.predict(X, check_input=False)) for tree in trees]


def _reject_model(name: str) -> ImportedModel:
    raise InputError(
        f"The trees of this {name} predict other risks than their nodes imply. Pass each tree's risks to evaluate."
    )


@register_adapter(
    "sksurv.RandomSurvivalForest",
    "sksurv.ExtraSurvivalTrees",
    description="scikit-survival's RandomSurvivalForest and ExtraSurvivalTrees",
)
def import_survival_forest(model: Model, X: ArrayLike, inbag: ArrayLike | None) -> ImportedModel:
    forest = copy_fitted(model)
    check_no_inbag(inbag, forest)
    check_bootstrap(forest)
    estimators = forest.estimators_
    checked_trees = select_checked_trees(len(estimators), N_RISK_CHECKED_TREES)  # they include those of `parity`
    schema = get_schema(forest)
    ensemble = Ensemble(
        [BaseLearner(_read_tree(estimator, index in checked_trees)) for index, estimator in enumerate(estimators)],
        get_forest_inbag(forest),
        n_columns=1,
        is_classifier=False,
        n_cases=forest._n_samples,
        n_features=schema.n_features,
        feature_names=schema.names,
        invariants=TreeInvariants(
            samples_are_distinct_cases=True, weights_are_draws=True, leaves_nonempty=True, values_are_risks=True
        ),
        oob_score=getattr(forest, "oob_score_", None),
    )
    native = NativeModel(partial(_apply_trees, estimators), partial(_reject_model, type(forest).__name__))
    return ImportedModel(ensemble, schema.prepare_numeric, "survival", native)
