"""`gpuoob evaluate` reproduces the results of ranger and randomForest from the files that R wrote."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from ..io.helpers import FIXTURES, ROLES
from .helpers import run_cli

pytest.importorskip("polars")
pytest.importorskip("rdata")

DIRECTORIES = sorted(path.parent for path in FIXTURES.glob("r/*/expected.json"))
SPECIAL_CASES = FIXTURES / "r" / "special_cases"
EXPECTED_METRICS = json.loads((SPECIAL_CASES / "metrics.json").read_text())


def make_csv_options(directory, prefix=""):
    return [f"--{role}={directory / (prefix + role)}.csv" for role in ROLES]


@pytest.mark.parametrize("file_name", ["csv", "case.rds", "case.RData"])
@pytest.mark.parametrize("directory", DIRECTORIES, ids=lambda directory: directory.name)
def test_evaluate_matches_the_r_package(directory, file_name):
    expected = json.loads((directory / "expected.json").read_text())
    arguments = make_csv_options(directory) if file_name == "csv" else [directory / file_name]
    if file_name == "csv" and expected["prediction_values"] == "level_codes":
        assert "--code-base 1" in run_cli("evaluate", *arguments, exit_code=2)
        arguments += ["--code-base", "1"]
    metrics = run_cli("evaluate", *arguments, "--json", "--no-interval", "--cases", "cases.csv")["metrics"]
    table = pd.read_csv("cases.csv")
    derived = expected["derived"]
    assert table["oob_trees"].tolist() == derived["oob_times"]
    if expected["prediction_values"] == "numbers":
        assert metrics["mse"] == pytest.approx(expected["peer"]["error"], rel=1e-11)
        return
    y_proba = table[[f"p_{level}" for level in expected["levels"]]].to_numpy()
    if expected["prediction_values"] == "probabilities":
        assert_allclose(y_proba, np.array(expected["peer"]["oob_prediction"], float), atol=1e-12)
    else:
        assert_allclose(np.nan_to_num(y_proba) * table[["oob_trees"]].to_numpy(), derived["vote_counts"], atol=1e-9)
        assert derived["error_curve_min"][-1] - 1e-12 <= metrics["error_rate"] <= derived["error_curve_max"][-1] + 1e-12


@pytest.mark.parametrize("name", ["rf_clf_iris", "ranger_prob_iris"])
def test_reordering_classes_preserves_the_metrics(name):
    arguments = ["evaluate", "--json", "--no-interval", *make_csv_options(FIXTURES / "r" / name)]
    reordered = run_cli(*arguments, "--classes", "virginica, setosa,versicolor")
    assert reordered["metrics"]["brier"] == pytest.approx(run_cli(*arguments)["metrics"]["brier"])
    assert reordered["rule"]["classes"][0] == "virginica"
    assert "only reorder" in run_cli(*arguments, "--classes", "a,b,c", exit_code=2)


@pytest.mark.parametrize(
    ("name", "metric", "options"),
    [
        ("first_row_positive", "error_rate", ["--threshold", "0.2"]),
        ("unused_level", "brier", []),
        ("integer64", "mse", ["--task", "regression"]),
        ("aggregated", "error_rate", []),
    ],
)
def test_special_case_matches_r(name, metric, options):
    document = run_cli("evaluate", SPECIAL_CASES / f"{name}.rds", "--json", *options)
    assert document["metrics"][metric] == pytest.approx(EXPECTED_METRICS[name])
    assert "mismatched_bags" not in [finding["code"] for finding in document["findings"]]


def test_unsorted_levels_require_classes():
    arguments = ["evaluate", "--json", "--no-interval", "--code-base", 1, *make_csv_options(SPECIAL_CASES, "levels_")]
    assert "not in sorted order" in run_cli(*arguments, exit_code=2)
    error_rate = run_cli(*arguments, "--classes", "low,middle,high")["metrics"]["error_rate"]
    assert error_rate == pytest.approx(EXPECTED_METRICS["unsorted_levels"], abs=0.02)  # ranger breaks ties at random
