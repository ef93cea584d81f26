"""scikit-learn's categorical splits."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.ensemble import (
    BaggingRegressor,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.tree import DecisionTreeRegressor

import gpuoob
from gpuoob.models import importing

from .. import reference
from ..datasets import get_finding_codes, get_inbag_counts
from .fitted_models import assert_matches_model, make_forest, requires_categorical_trees, uses_imported_trees

pytestmark = [requires_categorical_trees, pytest.mark.filterwarnings("ignore::UserWarning")]
N_CASES = 300


def make_table(container, n_levels=6, n_cases=N_CASES, seed=0):
    """Return X, whose first column is categorical with missing values, and a numeric y."""
    rng = np.random.default_rng(seed)
    codes = rng.integers(n_levels, size=n_cases)
    dose = rng.normal(size=n_cases)
    is_missing = rng.random(n_cases) < 0.1
    y = 3.0 * (codes % 3 == 1) + dose + is_missing + rng.normal(size=n_cases)
    if container == "numeric":
        return np.c_[np.where(is_missing, np.nan, 7.0 * codes - 3), dose], y
    labels = np.where(is_missing, np.nan, np.array([f"site {code}" for code in codes], object))
    if container == "object":
        return np.c_[labels, dose], y
    return pd.DataFrame({"site": pd.Categorical(labels), "dose": dose}), y


@pytest.mark.parametrize(
    ("forest_class", "container", "n_levels", "max_depth"),
    [
        (RandomForestClassifier, "numeric", 6, 3),
        (RandomForestClassifier, "object", 6, None),
        (RandomForestRegressor, "frame", 6, None),
        (RandomForestRegressor, "numeric", 200, None),
        (ExtraTreesClassifier, "frame", 6, None),
        (ExtraTreesRegressor, "numeric", 2000, None),
    ],
)
def test_categorical_forest_matches_the_model(backend, forest_class, container, n_levels, max_depth):
    X, y = make_table(container, n_levels)
    y = y > 1 if hasattr(forest_class, "predict_proba") else y
    parameters = {"categorical_features": "from_dtype" if container == "frame" else [0], "max_depth": max_depth}
    model = make_forest(30, forest_class, bootstrap=True, oob_score=True, **parameters).fit(X, y)
    result = backend.evaluate_model(model, backend.to_backend(X), y)
    assert uses_imported_trees(result)
    assert_matches_model(backend, result, model)
    assert "unverified_bags" not in get_finding_codes(result)
    with pytest.raises(gpuoob.InputError, match="not match"):
        backend.evaluate_model(model, X[::-1], y)


@pytest.mark.parametrize("forest_class", [RandomForestRegressor, ExtraTreesRegressor])
def test_categorical_importance_matches_the_models_predict(backend, forest_class, monkeypatch):
    X, y = make_table("frame")
    model = make_forest(8, forest_class, bootstrap=True, categorical_features=["site"]).fit(X, y)
    importance = backend.evaluate_model(model, X, y).importance(seed=3)
    monkeypatch.setattr(importing, "matches_native_model", lambda *arguments: False)
    native_result = gpuoob.evaluate_model(model, X, y)
    assert not uses_imported_trees(native_result)
    assert importance.names == ("site", "dose")
    assert importance.mean[0] > 1
    assert_allclose(importance.mean, native_result.importance(seed=3).mean)


@pytest.mark.parametrize("forest_class", [RandomForestRegressor, ExtraTreesRegressor])
def test_categorical_prediction_intervals_handle_unseen_levels(backend, forest_class):
    X, y = make_table("frame")
    X_new, _ = make_table("frame", n_levels=9, n_cases=25, seed=1)
    model = make_forest(8, forest_class, bootstrap=True, categorical_features="from_dtype").fit(X, y)
    predictions, new_predictions = (
        np.stack([tree.tree_.value[leaves, 0, 0] for tree, leaves in zip(model, model.apply(rows).T, strict=True)], 1)
        for rows in (X, X_new)
    )
    expected = reference.compute_jackknife_plus(get_inbag_counts(model, N_CASES), predictions, y, new_predictions, 0.9)
    result = backend.evaluate_model(model, X, y)
    model.fit(*make_table("frame", n_levels=3))  # replaces the encoder
    assert_allclose(result.predict_interval(X_new), expected)
    if backend.name == "numpy":
        assert_allclose(pickle.loads(pickle.dumps(result)).predict_interval(X_new), expected)


@pytest.mark.parametrize("container", ["numeric", "frame"])
@pytest.mark.parametrize("splitter", ["best", "random"])
def test_bagged_categorical_trees_match_the_model(backend, container, splitter):
    X, y = make_table(container)
    tree = DecisionTreeRegressor(splitter=splitter, categorical_features=[0])
    model = BaggingRegressor(tree, 5, oob_score=True, random_state=0).fit(X, y)
    result = backend.evaluate_model(model, X, y)
    assert uses_imported_trees(result)
    assert_matches_model(backend, result, model)


def test_bagged_categorical_trees_with_feature_subsets_match_the_model(backend):
    X = np.random.default_rng(0).integers(5, size=(N_CASES, 3)) * [1.0, 10, 100]
    y = X[:, 0] % 2 + np.random.default_rng(1).normal(size=N_CASES)
    tree = DecisionTreeRegressor(categorical_features=[0])
    model = BaggingRegressor(tree, 5, max_features=2, oob_score=True, random_state=0).fit(X, y)
    assert_matches_model(backend, backend.evaluate_model(model, X, y), model)


@pytest.mark.parametrize("n_levels", [6, 200])
def test_list_of_categorical_trees_uses_the_encoding_of_each(backend, n_levels):
    X, y = make_table("frame", n_levels)
    drawn_rows = np.random.default_rng(0).integers(N_CASES, size=(3, N_CASES))
    trees = [DecisionTreeRegressor(categorical_features=["site"]).fit(X.iloc[rows], y[rows]) for rows in drawn_rows]
    inbag = np.stack([np.bincount(rows, minlength=N_CASES) for rows in drawn_rows], axis=1)
    predictions = np.stack([tree.predict(X) for tree in trees], axis=1)[:, :, None]
    result = backend.evaluate_model(trees, X, y, inbag=inbag)
    assert uses_imported_trees(result) == (n_levels == 6)  # each bag lacks some of 200 levels
    assert_allclose(result.predictions, reference.compute_oob_means(inbag, predictions)[:, 0])


def test_categorical_forest_rejects_invalid_X():
    X, y = make_table("frame")
    model = make_forest(3, RandomForestRegressor, categorical_features="from_dtype").fit(X, y)
    for invalid_X, match in ((X[["dose", "site"]], "another order"), (X.assign(dose="high"), "cannot take this X")):
        with pytest.raises(gpuoob.InputError, match=match):
            gpuoob.evaluate_model(model, invalid_X, y)
