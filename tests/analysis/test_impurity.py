"""OOB-corrected impurity importance, against its definition over `decision_path`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import BaggingRegressor, RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import gpuoob

from .forests import GROUPS, LABELS, N_CASES, WEIGHTS, X, Y, get_classifier, get_oob_mask, get_regressor


def compute_reference_decreases(model, y, weights, groups=None):
    """Return (n_trees, n_features) by the rule of Zhou and Hooker, halved for regression."""
    decreases = np.zeros((len(model), X.shape[1]))
    for index, (estimator, is_oob) in enumerate(zip(model, get_oob_mask(model, groups).T, strict=True)):
        tree = estimator.tree_
        features = getattr(model, "estimators_features_", [np.arange(X.shape[1])] * len(model))[index]
        paths = estimator.decision_path(X[:, features]).toarray().T * weights * is_oob
        values = tree.value.reshape(tree.node_count, -1)
        if hasattr(model, "classes_"):
            losses = 1 - values[:, y]
        else:
            losses = (tree.impurity[:, None] + ((y.reshape(N_CASES, -1) - values[:, None]) ** 2).mean(axis=2)) / 2
        with np.errstate(invalid="ignore"):
            impurities = (paths * losses).sum(axis=1) / paths.sum(axis=1)
        impurities *= tree.weighted_n_node_samples / tree.weighted_n_node_samples[0]
        for node in np.flatnonzero(tree.children_left >= 0):
            decrease = impurities[node] - impurities[tree.children_left[node]] - impurities[tree.children_right[node]]
            decreases[index, features[tree.feature[node]]] += np.nan_to_num(decrease)
    return decreases


MODELS = {
    "classifier": lambda: (get_classifier(8), LABELS),
    "two outputs": lambda: get_regressor(8, True),
    "best first": lambda: get_regressor(8, True, max_leaf_nodes=40),
    "stumps": lambda: get_regressor(8, True, max_depth=1),
    "feature subsets": lambda: (BaggingRegressor(n_estimators=8, max_features=3, random_state=0).fit(X, Y), Y),
}


@pytest.mark.parametrize("name", MODELS)
def test_impurity_importance_matches_reference(backend, name):
    model, y = MODELS[name]()
    expected = compute_reference_decreases(model, y, WEIGHTS, GROUPS)
    for memory_limit in (None, 20_000):
        result = backend.evaluate_model(model, X, y, sample_weight=WEIGHTS, groups=GROUPS, memory_limit=memory_limit)
        importance = result.compute_impurity_importance()
        assert_allclose(importance.mean, expected.mean(axis=0), atol=1e-12)
        assert_allclose(importance.se, expected.std(axis=0, ddof=1) / 8**0.5, atol=1e-12)
    result._context.cache.clear()
    assert_array_equal(result.compute_impurity_importance().mean, importance.mean)


def test_impurity_importance_does_not_depend_on_voting():
    model = get_classifier(8, min_samples_leaf=5)
    importance = gpuoob.evaluate_model(model, X, LABELS, voting="hard").compute_impurity_importance()
    assert_allclose(importance.mean, compute_reference_decreases(model, LABELS, 1).mean(axis=0), atol=1e-12)


@pytest.mark.parametrize(("scale", "offset"), [(1e-3, 0), (1e30, 0), (1, 1e4)])
def test_impurity_importance_is_exact_at_any_scale(scale, offset):
    y = scale * Y + offset
    model = RandomForestRegressor(5, max_depth=4, random_state=0).fit(X, y)
    expected = compute_reference_decreases(model, y, WEIGHTS).mean(axis=0)
    importance = gpuoob.evaluate_model(model, X, y, sample_weight=1e-200 * WEIGHTS).compute_impurity_importance()
    assert_allclose(importance.mean, expected, atol=1e-6 * scale**2)


@pytest.mark.parametrize("forest_class", [RandomForestClassifier, RandomForestRegressor])
def test_noise_features_average_zero_at_every_cardinality(forest_class):
    rng = np.random.default_rng(0)
    corrected = []
    uncorrected = []
    for _ in range(25):
        features = rng.integers([2, 4, 20, 10**6], size=(300, 4))
        y = 1 * (rng.random(300) < 0.25 + 0.5 * features[:, 0])
        model = forest_class(8, random_state=0).fit(features, y)
        corrected.append(gpuoob.evaluate_model(model, features, y).compute_impurity_importance().mean)
        uncorrected.append(model.feature_importances_)
    z_scores = np.mean(corrected, axis=0) / (np.std(corrected, axis=0) / 5)
    assert z_scores[0] > 10 and abs(z_scores[1:]).max() < 3
    assert np.mean(uncorrected, axis=0).argmax() == 3


def test_impurity_importance_sums_the_features_of_an_input_column():
    frame = pd.DataFrame({"a": X[:, 0], "site": np.array(list("pqr"))[LABELS]})
    encoder = make_column_transformer((OneHotEncoder(), ["site"]), remainder="passthrough")
    model = make_pipeline(encoder, RandomForestRegressor(5, random_state=0)).fit(frame, Y)
    result = gpuoob.evaluate_model(model, frame, Y)
    by_feature = result.compute_impurity_importance(feature_groups="transformed").mean
    assert result.compute_impurity_importance().to_frame()["mean"].to_dict() == pytest.approx(
        {"site": by_feature[:3].sum(), "a": by_feature[3]}
    )
    assert_allclose(result.compute_impurity_importance(feature_groups={"all": [0, 1]}).mean, by_feature.sum())


def test_impurity_importance_of_mixed_columns_is_by_feature():
    result = gpuoob.evaluate_model(make_pipeline(PCA(2), RandomForestRegressor(5)).fit(X, Y), X, Y)
    assert result.compute_impurity_importance().names == ("pca0", "pca1")
    with pytest.raises(gpuoob.InputError, match="mixes several columns"):
        result.compute_impurity_importance(feature_groups={"first": 0})


@pytest.mark.parametrize("method", ["compute_impurity_importance", "find_neighbors", "compute_outlier_scores"])
def test_tree_methods_reject_other_learners_and_modified_input(method):
    with pytest.raises(gpuoob.InputError, match="nodes of decision trees"):
        getattr(gpuoob.evaluate_model(BaggingRegressor(Ridge()).fit(X, Y), X, Y), method)()
    with pytest.raises(gpuoob.InputError, match="evaluate_model"):
        getattr(gpuoob.evaluate(np.eye(N_CASES, 3), X[:, :3], Y), method)()
    features = X.astype(np.float32)
    result = gpuoob.evaluate_model(get_regressor()[0], features, Y, backend="numpy")
    features *= 2
    with pytest.raises(gpuoob.InputError, match="changed since"):
        getattr(result, method)()
