"""`gpuoob evaluate --model` and `gpuoob importance`."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from ..datasets import get_inbag_counts
from .helpers import run_cli

pytest.importorskip("polars")


def test_model_commands_match_the_api(backend):
    X, y = load_iris(return_X_y=True, as_frame=True)
    y = np.array(["NA", "007", "TRUE"])[y]
    groups = np.arange(150) // 2
    forest = RandomForestClassifier(20, random_state=0).fit(X, y)
    X.assign(kind=y, plant=groups).iloc[:, ::-1].to_csv("data.csv")
    Path("model.pkl").write_bytes(pickle.dumps(forest))
    arguments = ["--data", "data.csv", "--target", "kind", "--groups", "plant", "--backend", backend.name, "--model"]
    assert "--trust-pickle" in run_cli("evaluate", *arguments, "model.pkl", exit_code=2)
    expected = backend.evaluate_model(forest, X, y, groups=groups)
    assert run_cli("evaluate", *arguments, "model.pkl", "--trust-pickle", "--json")["metrics"] == dict(expected.metrics)
    pytest.importorskip("skops.io").dump(forest, "model.skops")
    document = run_cli("importance", *arguments, "model.skops", "--json", "--seed", 3)
    assert (document["names"], document["mean"]) == (list(X), expected.importance(seed=3).mean.tolist())
    report = run_cli("importance", *arguments, "model.skops")
    assert report.index("petal") < report.index("sepal")


def test_treelite_model_takes_two_targets_from_stdin_and_aligns_inbag():
    treelite = pytest.importorskip("treelite")
    values = np.random.default_rng(0).random((60, 5))
    index = pd.RangeIndex(60, name="id")
    forest = RandomForestRegressor(30, oob_score=True, random_state=0).fit(values[:, :3], values[:, 3:])
    treelite.sklearn.import_model(forest).serialize("model.tl")
    pd.DataFrame(get_inbag_counts(forest, 60), index)[::-1].to_csv("inbag.csv")
    options = "--model model.tl --data - --target u --target v --inbag inbag.csv --json"
    document = run_cli("evaluate", *options.split(), input=pd.DataFrame(values, index, list("abcuv")).to_csv())
    assert document["metrics"]["r2"] == pytest.approx(forest.oob_score_)
