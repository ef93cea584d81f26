"""Survival and multilabel on the command line."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose
from sklearn.ensemble import RandomForestClassifier

import gpuoob
from gpuoob.cli import main

from ..survival import load_fixture, load_forest, make_risk_matrices

joblib = pytest.importorskip("joblib")
pytest.importorskip("polars")


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_json(command):
    invocation = CliRunner().invoke(main, [*command.split(), "--json"], catch_exceptions=False)
    assert invocation.exit_code == 0, invocation.output
    return json.loads(invocation.stdout)


class ForestLoader:
    def __reduce__(self):
        return load_stored_forest, ()


def load_stored_forest():
    return load_forest()[0]


def test_survival_model_takes_time_and_event_columns():
    _, X, y = load_forest()
    joblib.dump(ForestLoader(), "forest.joblib")
    pd.DataFrame(X).add_prefix("x").assign(days=y["time"], died=y["event"]).to_csv("data.csv", index=False)
    inputs = "--model forest.joblib --trust-pickle --data data.csv --time days --event died"
    document = run_json(f"evaluate {inputs} --cases cases.csv --curve curve.csv --html report.html")
    assert document["metrics"]["c_index"] == pytest.approx(load_fixture()["c_index"])
    assert document["interval"]["metric"] == "c_index"
    cases = pd.read_csv("cases.csv")
    assert_allclose(cases[["time", "risk"]].T, [y["time"], load_fixture()["risks"]])
    assert pd.read_csv("curve.csv")["c_index"].iloc[-1] == pytest.approx(load_fixture()["c_index"])
    assert np.argmax(run_json(f"importance {inputs}")["mean"]) == 0


def test_survival_matrices_take_a_table_or_a_bundle():
    inbag, risks, y = make_risk_matrices()
    np.save("inbag.npy", inbag)
    np.save("risks.npy", risks)
    np.savez("bundle.npz", inbag=inbag, predictions=risks, y=y)
    pd.DataFrame({"age": 50, "days": y["time"], "died": y["event"].astype(int)}).to_csv("y.csv", index=False)
    expected = gpuoob.evaluate(inbag, risks, y).metrics["c_index"]
    files = "--inbag inbag.npy --predictions risks.npy --y y.csv"
    for inputs in ("bundle.npz", f"{files} --time days --event died"):
        assert run_json(f"evaluate {inputs}")["metrics"]["c_index"] == pytest.approx(expected)
    assert "both --time and --event" in CliRunner().invoke(main, f"evaluate {files} --time days").output


def test_several_targets_are_several_outputs():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 2)), columns=["u", "v"])
    y = pd.DataFrame({"a": np.where(X["u"] > 0, "yes", "no"), "b": np.where(X["v"] > 0, "1", "None")})
    forest = RandomForestClassifier(30, random_state=0).fit(X, y)
    joblib.dump(forest, "forest.joblib")
    X.join(y).to_csv("data.csv", index=False)
    inputs = "--model forest.joblib --trust-pickle --data data.csv --target a --target b"
    document = run_json(f"evaluate {inputs} --cases cases.csv")
    assert document["label_metrics"]["names"] == ["a", "b"]
    assert document["metrics"] == dict(gpuoob.evaluate_model(forest, X, y).metrics)
    assert list(pd.read_csv("cases.csv"))[2:8] == ["y_a", "label_a", "p_a_yes", "y_b", "label_b", "p_b_None"]
