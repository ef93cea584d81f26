"""imbalanced-learn's bagged ensembles, in which a sampler selects the rows of each estimator."""

from functools import partial

import numpy as np

from ...core.ensemble import TreeInvariants
from ...core.inbag import DrawnRows
from ...core.types import Array, ArrayLike
from ...errors import InputError
from ..estimators import set_invariants
from ..features import count_rows
from ..imported import ImportedModel, Model
from ..inbag import check_no_inbag
from ..registry import get_class_name, register_adapter
from .scikit_learn import copy_fitted, get_forest_estimators, import_bagged_estimators, set_oob_score

DESCRIPTION = "imbalanced-learn's balanced forest and balanced bagging"


def _regenerate_bootstrap(rows: Array, tree: Model) -> Array:
    """Return the indices into `rows`, the sampler's selection, that the tree drew."""
    n_draws = min(round(tree.tree_.weighted_n_node_samples[0]), len(rows))
    return np.random.RandomState(tree.random_state).randint(0, len(rows), n_draws)


def _get_bootstrap_rows(sampled_rows: list[Array], trees: list[Model], estimator_index: int) -> Array:
    rows = sampled_rows[estimator_index]
    return rows[_regenerate_bootstrap(rows, trees[estimator_index])]


@register_adapter("imblearn.BalancedRandomForestClassifier", description=DESCRIPTION)
def import_balanced_forest(model: Model, X: ArrayLike, inbag: ArrayLike | None) -> ImportedModel:
    forest = copy_fitted(model)
    check_no_inbag(inbag, forest)
    trees = forest.estimators_
    sampled_rows = [sampler.sample_indices_ for sampler in forest.samplers_]
    if len(sampled_rows) != len(trees):
        raise InputError(
            f"This forest has {len(sampled_rows)} samplers for {len(trees)} trees. Refit it without warm_start."
        )
    n_cases = count_rows(X)
    max_row = max(rows.max() for rows in sampled_rows)
    if max_row >= n_cases:
        raise InputError(f"X has {n_cases} rows, but the model was fitted on at least {max_row + 1}.")
    fitted = get_forest_estimators(forest, np.arange(len(forest.classes_)))
    imported = fitted.import_model(DrawnRows(sampled_rows.__getitem__), n_cases)
    ensemble = imported.ensemble
    set_oob_score(imported, forest)
    ensemble.oob_caveat = "imbalanced-learn scores its trees against other bags than those that they were fitted on"

    pairs = list(zip(sampled_rows, trees, strict=True))
    if not forest.bootstrap:
        weights_are_draws = all(tree.tree_.weighted_n_node_samples[0] == len(rows) for rows, tree in pairs)
    else:
        # Weighted draws cannot be regenerated. The sampler's rows include them all, so those stay the bag.
        weights_are_draws = not forest.class_weight and all(
            np.count_nonzero(np.bincount(_regenerate_bootstrap(rows, tree))) == tree.tree_.n_node_samples[0]
            for rows, tree in pairs
        )
        if weights_are_draws:
            ensemble.inbag = DrawnRows(partial(_get_bootstrap_rows, sampled_rows, trees))
    counts = TreeInvariants(weights_are_draws=weights_are_draws)
    set_invariants(ensemble, trees, counts, is_weighted=bool(forest.class_weight))
    return imported


def _get_resampled_rows(drawn_rows: list[Array], sampled_indices: list[Array], estimator_index: int) -> Array:
    return drawn_rows[estimator_index][sampled_indices[estimator_index]]


@register_adapter("imblearn.BalancedBaggingClassifier", "imblearn.EasyEnsembleClassifier", description=DESCRIPTION)
def import_balanced_bagging(model: Model, X: ArrayLike, inbag: ArrayLike | None) -> ImportedModel:
    """Each estimator is a sampler, then a classifier."""
    model = copy_fitted(model)
    check_no_inbag(inbag, model)
    samplers = [pipeline[0] for pipeline in model.estimators_]
    classifiers = [pipeline[-1] for pipeline in model.estimators_]
    imported, drawn_rows = import_bagged_estimators(model, classifiers, X)
    ensemble = imported.ensemble
    if not all(hasattr(sampler, "sample_indices_") and not getattr(sampler, "shrinkage", None) for sampler in samplers):
        return imported  # the classifiers were fitted on synthetic rows

    resampled = DrawnRows(partial(_get_resampled_rows, drawn_rows, [sampler.sample_indices_ for sampler in samplers]))
    draws_every_case = not model.bootstrap and len(drawn_rows[0]) == ensemble.n_cases
    # Other samplers select rows by their X, so the rows that they discard still influence the classifier.
    if draws_every_case and get_class_name(type(samplers[0])) == "imblearn.RandomUnderSampler":
        ensemble.inbag = resampled
    else:
        ensemble.fitted_inbag = resampled
    set_invariants(ensemble, classifiers, TreeInvariants(weights_are_draws=True))
    return imported
