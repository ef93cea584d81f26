"""The options of `gpuoob importance`, and `gpuoob proximities`."""

import pickle
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris
from sklearn.ensemble import RandomForestClassifier

import gpuoob

from .helpers import run_cli

INPUTS = ("--model", "model.pkl", "--trust-pickle", "--data", "iris.csv", "--target", "target")


@pytest.fixture
def result():
    pytest.importorskip("polars")
    X, y = load_iris(return_X_y=True, as_frame=True)
    X.columns = ["a", "b", "c,d", "case"]
    model = RandomForestClassifier(20, random_state=0).fit(X, y)
    Path("model.pkl").write_bytes(pickle.dumps(model))
    X.assign(target=y).to_csv("iris.csv", index=False)
    return gpuoob.evaluate_model(model, X, y)


def test_importance_options_match_the_library(result):
    group_options = ("--feature-group", 'petal="c,d", case', "--feature-group", "case=a")
    feature_groups = {"petal": [2, 3], "case": 0}
    document = run_cli("importance", *INPUTS, *group_options, "--cases", "local.csv", "--json")
    expected = result.importance(feature_groups=feature_groups, local=True)
    for name in ("mean", "p_value", "per_class", "classes"):
        assert_allclose(document[name], getattr(expected, name))
    assert_allclose(pd.read_csv("local.csv")[["importance_petal", "importance_case"]], expected.local)
    document = run_cli("importance", *INPUTS, "--metric", "brier", "--json")
    assert_allclose(document["mean"], result.importance(metric="brier").mean)
    document = run_cli("importance", *INPUTS, "--method", "impurity", "--transformed", "--json")
    assert_allclose(document["mean"], result.compute_impurity_importance().mean)
    assert "class_2" in run_cli("importance", *INPUTS, "--local")


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (("--feature-group", "a"), "expected NAME=COLUMN"),
        (("--feature-group", "a=z"), "got 'z'"),
        (("--feature-group", "a=a", "--transformed"), "cannot be combined"),
        (("--method", "impurity", "--seed", "0"), "--seed needs --method permutation"),
        (("--cases", "iris.csv"), "iris.csv"),
    ],
)
def test_importance_rejects_invalid_options(result, arguments, expected_message):
    assert expected_message in run_cli("importance", *INPUTS, *arguments, exit_code=2)


def test_proximities_match_the_library(result):
    document = run_cli("proximities", *INPUTS, "--neighbors", 60, "--cases", "cases.csv", "--json")
    indices = result.find_neighbors(60).indices
    outliers = result.compute_outlier_scores()
    assert document["neighbors"][0] == [None if index < 0 else index for index in indices[0]]
    table = pd.read_csv("cases.csv")
    assert_allclose(table["outlier_score"], outliers.scores)
    assert_allclose(table["neighbor_60"].fillna(-1), indices[:, -1])
    assert f"{outliers.to_frame().index[0]} (" in run_cli("proximities", *INPUTS)
