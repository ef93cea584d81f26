"""Importance and proximities against stored results of ranger and randomForest."""

from pathlib import Path

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.tree import DecisionTreeClassifier

import gpuoob

FIXTURE_DIRECTORY = Path(__file__).parent.parent / "fixtures" / "importance"
CASES = pd.read_csv(FIXTURE_DIRECTORY / "cases.csv")
FEATURES = pd.read_csv(FIXTURE_DIRECTORY / "features.csv", index_col=0)
X = CASES[FEATURES.index].to_numpy()


def test_local_importance_matches_ranger_within_tree_noise():
    model = RandomForestRegressor(300, max_features=2, min_samples_split=4, random_state=0).fit(X, CASES["y"])
    importance = gpuoob.evaluate_model(model, X, CASES["y"]).importance(4, local=True)
    assert (abs(importance.mean - FEATURES["ranger"]) < 4 * importance.se).all()
    expected = CASES.filter(like="local").to_numpy()
    assert np.linalg.norm(importance.local - expected) < 0.12 * np.linalg.norm(expected)


def test_class_importance_matches_random_forest_within_tree_noise():
    model = RandomForestClassifier(300, max_features=2, random_state=0).fit(X, CASES["label"])
    importance = gpuoob.evaluate_model(model, X, CASES["label"]).importance(4, local=True)
    assert_allclose(importance.per_class.T, FEATURES[["0", "1", "2"]], atol=0.03)


def test_proximities_equal_those_of_random_forest_for_its_leaves():
    oob_leaves = np.loadtxt(FIXTURE_DIRECTORY / "oob_leaves.csv", delimiter=",")
    # Tree k isolates each value of column k. Added cases of zero weight, one per leaf, are its bag.
    n_leaves = int(oob_leaves.max()) + 1
    features = np.r_[oob_leaves, np.repeat(np.arange(n_leaves), oob_leaves.shape[1]).reshape(n_leaves, -1)]
    y = np.r_[CASES["label"], np.arange(n_leaves) % 3]
    weights = np.arange(len(y)) < len(CASES)
    inbag = (features == 0) | ~weights[:, None]
    trees = [
        DecisionTreeClassifier().fit((features * is_column)[is_drawn], y[is_drawn])
        for is_column, is_drawn in zip(np.eye(inbag.shape[1]), inbag.T, strict=True)
    ]
    result = gpuoob.evaluate_model(trees, features, y, inbag=inbag)
    assert_allclose(result.find_neighbors(10).proximities[weights, -1], CASES["tenth_proximity"])
    assert_allclose(result.compute_outlier_scores().scores[weights], CASES["outlier"], atol=1e-9)
