"""Forests from R and LightGBM on the command line."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gpuoob

from ..r_forests import DIRECTORY, read_data
from .helpers import list_imported_modules, run_cli

pytest.importorskip("polars")


def run_evaluate(options):
    return run_cli("evaluate", *options.split(), "--json")


def assert_metrics_equal(document, result):
    name = next(iter(result.metrics))
    assert document["metrics"][name] == pytest.approx(result.metrics[name], rel=1e-12)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("ranger_missing_probability", "--data incomplete.csv --target label --html report.html"),
        ("ranger_regression_order", "--data train.csv --target y"),
        ("ranger_logical", "--data train.csv --target flag"),
        ("ranger_survival", "--data train.csv --time time --event status"),
        ("rf_omit", "--data incomplete.csv --target y --cases cases.csv"),
        ("rf_numeric_classes", "--data train.rds --target grade"),
        ("rf_cutoff", "--data train.csv --target flag"),
        ("rf_cutoff", "--data train.rds --target flag"),
        ("rf_ordered", "--data train.rds --target y"),
    ],
)
def test_r_fit_matches_api(name, options):
    pytest.importorskip("rdata")
    shutil.copytree(DIRECTORY, ".", dirs_exist_ok=True)
    Path("train.csv").write_text(Path("train.csv").read_text().replace("is.new", "is new"))  # read.csv renames it
    document = run_evaluate(f"--model {name}.rds {options}")
    assert_metrics_equal(document, gpuoob.evaluate_model(gpuoob.load_model(f"{name}.rds"), *read_data(name)))
    if "--html" in options:
        assert "Permutation importance" in Path("report.html").read_text(encoding="utf-8")
    if "--cases" in options:
        assert pd.read_csv("cases.csv")["y"].tolist() == pd.read_csv("incomplete.csv").dropna()["y"].tolist()


@pytest.mark.parametrize("target", ["y", "flag", "label"])
def test_lightgbm_file_and_pickle_match_api(target):
    lightgbm = pytest.importorskip("lightgbm")
    frame = pd.read_csv(DIRECTORY / "incomplete.csv").rename(columns={"x": "first value"})
    frame.to_csv("data.csv", index=False)
    X = frame.iloc[:, :5].astype({"color": "category", "cylinders": "category"})
    estimator = lightgbm.LGBMRegressor if target == "y" else lightgbm.LGBMClassifier
    parameters = {"min_child_samples": 3, "min_data_per_group": 3, "n_estimators": 20, "n_jobs": 1, "verbose": -1}
    model = estimator(boosting_type="rf", subsample=0.6, subsample_freq=1, **parameters).fit(X, frame[target])
    model.booster_.save_model("model.txt")
    pd.to_pickle(model, "model.pickle")
    result = gpuoob.evaluate_model(model, X, frame[target])
    assert_metrics_equal(run_evaluate(f"--model model.pickle --trust-pickle --data data.csv --target {target}"), result)
    outputs = "--html report.html --cases cases.csv --curve curve.csv"
    document = run_evaluate(f"--model model.txt --data data.csv --target {target} {outputs}")
    assert_metrics_equal(document, result)
    assert document["interval"]["low"] < document["interval"]["high"]
    assert "as trees are added" in Path("report.html").read_text(encoding="utf-8")


@pytest.mark.skipif(sys.version_info < (3, 15), reason="imports are eager")
@pytest.mark.parametrize("feature_names", ["auto", ["a", "b"]])
def test_numeric_table_is_evaluated_without_pandas(feature_names):
    lightgbm = pytest.importorskip("lightgbm")
    values = np.random.default_rng(0).random((100, 3))
    np.savetxt("data.csv", values, delimiter=",", header="a,b,y", comments="")
    parameters = {"boosting": "rf", "bagging_fraction": 0.6, "bagging_freq": 1, "num_threads": 1, "verbose": -1}
    dataset = lightgbm.Dataset(values[:, :2], values[:, 2], feature_name=feature_names)
    lightgbm.train(parameters, dataset, 20).save_model("model.txt")
    arguments = ["--model", "model.txt", "--data", "data.csv", "--target", "y"]
    assert "pandas" not in list_imported_modules(["evaluate", *arguments, "--no-interval"])
    assert run_cli("importance", *arguments, "--json")["names"] == (
        ["x0", "x1"] if feature_names == "auto" else ["a", "b"]
    )
