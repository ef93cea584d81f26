"""Small data sets, and the models that several test files fit to them."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.ensemble import (
    BaggingClassifier,
    BaggingRegressor,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

requires_categorical_trees = pytest.mark.skipif(
    "categorical_features" not in RandomForestRegressor().get_params(), reason="needs scikit-learn 1.10"
)

_rng = np.random.default_rng(0)
N_CASES = 150
X = _rng.normal(size=(N_CASES, 5))
Y = X[:, 0] + X[:, 1] ** 2 + _rng.normal(size=N_CASES) / 3
Y_MULTIOUTPUT = np.stack([Y, X[:, 2]], axis=1)
LABELS = np.array(["low", "mid", "top"])[np.digitize(Y, [0.3, 1.5])]
LABELS_WITH_RARE_CLASS = np.where(np.arange(N_CASES) == 7, "absent", LABELS)
WEIGHTS = _rng.integers(0, 3, N_CASES).astype(float)

_noise_rng = np.random.default_rng(0)
X_NOISE = _noise_rng.normal(size=(200, 6))
RANDOM_LABELS = _noise_rng.integers(2, size=200)

MODELS = {
    "forest": (RandomForestRegressor(), Y),
    "multioutput": (RandomForestRegressor(max_samples=0.5), Y_MULTIOUTPUT),
    "multiclass": (RandomForestClassifier(min_samples_leaf=3), LABELS),
    "binary": (RandomForestClassifier(), Y > 1),
    "many_classes": (RandomForestClassifier(), np.arange(N_CASES) % 12),
    "best_first": (RandomForestRegressor(max_leaf_nodes=20), Y),
    "pruned": (RandomForestRegressor(ccp_alpha=0.01), Y),
    "roots_only": (RandomForestRegressor(min_samples_split=999), Y),
    "extra_trees": (ExtraTreesRegressor(bootstrap=True), Y),
    "extra_trees_multiclass": (ExtraTreesClassifier(bootstrap=True), LABELS),
    "absolute_error": (RandomForestRegressor(criterion="absolute_error", max_depth=3), Y),
    "poisson": (RandomForestRegressor(criterion="poisson"), abs(Y)),
    "monotonic": (RandomForestRegressor(monotonic_cst=[1, 1, 0, 0, 0]), Y),
    "balanced": (RandomForestClassifier(class_weight="balanced"), LABELS),
    "balanced_subsample": (RandomForestClassifier(class_weight="balanced_subsample"), LABELS),
    "bagging": (BaggingRegressor(max_features=3, bootstrap_features=True), Y),
    "bagged_rare_class": (BaggingClassifier(max_features=0.6), LABELS_WITH_RARE_CLASS),
    "bagged_class_weights": (BaggingClassifier(DecisionTreeClassifier(class_weight="balanced", max_depth=3)), LABELS),
    "bagged_ridge": (BaggingRegressor(Ridge(), max_features=3), Y),
    "bagged_neighbors": (BaggingClassifier(KNeighborsClassifier(), max_features=3), LABELS),
    "bagged_votes": (BaggingClassifier(RidgeClassifier()), LABELS),
}


def fit_model(name, X=X, n_estimators=45, **fit_kwargs):
    """Return a newly fitted model, and its y."""
    model, y = MODELS[name]
    model = clone(model).set_params(n_estimators=n_estimators, oob_score=True, random_state=0)
    return model.fit(X, y, **fit_kwargs), y


@cache
def get_fitted_model(name, n_estimators=45):
    """`fit_model`, shared between tests, which must not modify it."""
    return fit_model(name, n_estimators=n_estimators)


def make_forest(n_estimators=50, forest_class=RandomForestClassifier, **parameters):
    return forest_class(n_estimators, random_state=0, **parameters)


def assert_matches_model(backend, result, model):
    expected = model.oob_decision_function_ if hasattr(model, "classes_") else model.oob_prediction_
    is_covered = backend.to_host(result.covered)
    assert_allclose(backend.to_host(result.predictions)[is_covered], expected[is_covered], rtol=0, atol=1e-12)


def get_finding_message(result, code):
    (message,) = (finding.message for finding in result.findings if finding.code == code)
    return message


def uses_imported_trees(result):
    """Return False if the evaluation fell back to the model's own predict, which would hide a wrong import."""
    return result._context.source.ensemble.has_trees
