"""Permutation importance, against a loop over the models' own predictions."""

import copy

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.ensemble import BaggingClassifier, BaggingRegressor, RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsClassifier

import gpuoob
from gpuoob.analysis.permutations import draw_permutation
from gpuoob.backends.cpu import workers

N_CASES = 150
N_FEATURES = 5
N_TREES = 7
RNG = np.random.default_rng(0)
X = RNG.normal(size=(N_CASES, N_FEATURES))
Y = 3 * X[:, 0] + X[:, 1] ** 2 + RNG.normal(size=N_CASES)
LABELS = np.digitize(Y, [0, 2])
WEIGHTS = RNG.random(N_CASES)
X_WITH_NAN = np.where(abs(X) < 0.2, np.nan, X)
MODELS = {
    "regressor": (RandomForestRegressor(), X, Y),
    "two outputs": (RandomForestRegressor(), X, np.column_stack([Y, X[:, 2]])),
    "classifier": (RandomForestClassifier(min_samples_leaf=3), X, LABELS),
    "missing values": (RandomForestClassifier(), X_WITH_NAN, LABELS > 0),
    "bagged trees": (BaggingClassifier(max_features=4, bootstrap_features=True), X, LABELS),
    "bagged ridge": (BaggingRegressor(Ridge(), max_features=3), X, Y),
    "bagged neighbors": (BaggingClassifier(KNeighborsClassifier(3)), X, LABELS),
}


def fit_model(name):
    model, features, y = MODELS[name]
    return copy.deepcopy(model).set_params(n_estimators=N_TREES, random_state=0).fit(features, y), features, y


def compute_reference_increases(model, features, y, weights, n_repeats, seed):
    """Return (n_trees, n_features)."""

    def compute_loss(tree, X_oob, rows):
        if hasattr(model, "estimators_features_"):
            predictions = model[tree].predict(X_oob[:, model.estimators_features_[tree]])
        else:  # a forest's trees take encoded features
            predictions = model[tree].predict(X_oob.astype(np.float32), check_input=False)
        if hasattr(model, "classes_"):
            return np.average(predictions != y[rows], weights=weights[rows])
        return np.average(((predictions - y[rows]) ** 2).reshape(len(rows), -1).mean(axis=1), weights=weights[rows])

    increases = np.zeros((N_TREES, N_FEATURES))
    for tree, drawn_rows in enumerate(model.estimators_samples_):
        rows = np.setdiff1d(np.arange(N_CASES), drawn_rows)
        for repeat in range(n_repeats):
            donors, shifts = draw_permutation(seed, tree, repeat, rows, N_FEATURES)
            assert sorted(donors) == list(rows)
            for feature in range(N_FEATURES):
                permuted = features[rows]
                permuted[:, feature] = features[np.roll(donors, -shifts[feature]), feature]
                increases[tree, feature] += compute_loss(tree, permuted, rows) - compute_loss(
                    tree, features[rows], rows
                )
    return increases / n_repeats


@pytest.mark.parametrize("name", MODELS)
def test_importance_matches_reference(backend, name, monkeypatch):
    monkeypatch.setattr(workers, "MIN_OPERATIONS_PER_THREAD", 1)
    model, features, y = fit_model(name)
    expected = compute_reference_increases(model, features, y, WEIGHTS, n_repeats=2, seed=5)
    for memory_limit in (None, 30_000):
        result = backend.evaluate_model(model, features, y, sample_weight=WEIGHTS, memory_limit=memory_limit)
        importance = result.importance(2, seed=5)
        np.testing.assert_allclose(importance.mean, expected.mean(axis=0), atol=1e-12)
        np.testing.assert_allclose(importance.se, expected.std(axis=0, ddof=1) / N_TREES**0.5, atol=1e-12)


def test_importance_follows_categorical_splits(backend):
    if "categorical_features" not in RandomForestRegressor().get_params():
        pytest.skip("needs scikit-learn 1.10")
    features = np.column_stack([np.arange(N_CASES) % 6, X[:, 1:]])
    y = Y + 5 * (features[:, 0] % 2)
    model = RandomForestRegressor(N_TREES, categorical_features=[0], random_state=0).fit(features, y)
    expected = compute_reference_increases(model, features, y, np.ones(N_CASES), n_repeats=1, seed=0)
    importance = backend.evaluate_model(model, features, y).importance(1, seed=0)
    np.testing.assert_allclose(importance.mean, expected.mean(axis=0), atol=1e-12)


def test_draw_permutation_is_stable_across_versions():
    donors, shifts = draw_permutation(5, 1, 0, np.arange(6), 3)
    assert (donors.tolist(), shifts.tolist()) == ([2, 0, 5, 4, 3, 1], [4, 5, 4])


@pytest.mark.parametrize("name", ["regressor", "bagged ridge"])
def test_importance_is_the_same_for_every_container(name):
    model, _, y = fit_model(name)
    expected = gpuoob.evaluate_model(model, X, y).importance()
    assert expected.names == ("x0", "x1", "x2", "x3", "x4")
    assert expected.mean.argmax() == 0
    sparse = gpuoob.evaluate_model(model, scipy.sparse.csr_array(X), y).importance()
    np.testing.assert_allclose(sparse.mean, expected.mean)
    frame = pd.DataFrame(X, columns=list("abcde"))
    named = gpuoob.evaluate_model(copy.deepcopy(model).fit(frame, y), frame, y).importance()
    assert named.names == tuple("abcde")
    np.testing.assert_allclose(named.mean, expected.mean)


@pytest.mark.parametrize("modified", ["X", "leaf values"])
def test_importance_rejects_inputs_modified_after_evaluation(modified):
    model, _, y = fit_model("regressor")
    features = X.astype(np.float32)
    result = gpuoob.evaluate_model(model, features, y, backend="numpy")
    (features if modified == "X" else model[3].tree_.value)[:] *= 2
    with pytest.raises(gpuoob.InputError, match="changed since"):
        result.importance()


@pytest.mark.parametrize(("kwargs", "match"), [({"n_repeats": 0}, "n_repeats must be"), ({"seed": -1}, "seed must be")])
def test_importance_rejects_invalid_parameters(kwargs, match):
    with pytest.raises(gpuoob.InputError, match=match):
        gpuoob.evaluate_model(*fit_model("regressor")).importance(**kwargs)


def test_importance_needs_a_model():
    with pytest.raises(gpuoob.InputError, match="evaluate_model"):
        gpuoob.evaluate(np.eye(N_CASES, 3), X[:, :3], Y).importance()
