"""`--cases`, `--by`, and the reports of evaluations that have no valid estimate."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import make_friedman1
from sklearn.ensemble import RandomForestRegressor
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.pipeline import make_pipeline

import gpuoob

from ..datasets import get_inbag_counts, make_dataset
from ..report.examples import Page
from .helpers import run_cli, write_bundle

MODEL_ARGUMENTS = ("--model", "model.pkl", "--trust-pickle", "--data", "data.csv", "--target", "y")


def write_model(model, X, y, **extra_columns):
    Path("model.pkl").write_bytes(pickle.dumps(model.fit(X, y)))
    pd.DataFrame(X).add_prefix("x").assign(y=y, **extra_columns).to_csv("data.csv", index=False)
    return model


@pytest.mark.parametrize(
    ("prediction_format", "first_columns"),
    [
        ("regression", ["y", "prediction"]),
        ("multioutput", ["y_0", "y_1", "y_2", "prediction_0", "prediction_1", "prediction_2"]),
        ("binary", ["y", "label", "p_1"]),
        ("proba", ["y", "label", "p_0", "p_1", "p_2"]),
    ],
)
def test_cases_are_the_frame_and_start_with_the_released_columns(prediction_format, first_columns):
    dataset = write_bundle(prediction_format=prediction_format)
    document = run_cli("evaluate", "case.npz", "--cases", "cases.csv", "--json", "--no-interval")
    cases = pd.read_csv("cases.csv")
    expected = gpuoob.evaluate(dataset.inbag, dataset.predictions, dataset.y).to_frame()
    assert list(cases) == ["case", *expected]
    assert list(cases)[: len(first_columns) + 2] == ["case", "oob_trees", *first_columns]
    assert_allclose(cases[list(expected)], expected.astype(float))
    assert document["suspect_cases"][0]["data_value"] == pytest.approx(expected["data_value"].min())


def test_ids_and_subgroups_follow_the_aligned_rows():
    dataset = make_dataset("regression")
    ids = pd.Index([f"p{index}" for index in range(45)], name="id")
    sites = np.array(["north", "<b>south</b>", None])[np.arange(45) % 3]
    pd.DataFrame(dataset.inbag, ids).add_prefix("tree").to_csv("inbag.csv")
    pd.DataFrame(dataset.predictions, ids).add_prefix("tree").to_csv("predictions.csv")
    pd.DataFrame({"y": dataset.y, "site": sites}, ids)[::-1].to_csv("y.csv")
    arguments = ["evaluate", "--inbag", "inbag.csv", "--predictions", "predictions.csv", "--y", "y.csv:y"]
    result = gpuoob.evaluate(dataset.inbag, dataset.predictions, dataset.y)
    expected = result.compute_subgroup_metrics(sites, intervals="mae", level=0.8)
    for column in ("site", "y.csv:site"):
        subgroups = run_cli(*arguments, "--by", column, "--metric", "mae", "--level", 0.8, "--json")["subgroups"]
        assert (subgroups["by"], subgroups["level"]) == (["site"], 0.8)
        assert [row["labels"] for row in subgroups["table"]] == [["<b>south</b>"], ["north"], [None]]
        assert_allclose([row["metrics"]["mse"] for row in subgroups["table"]], expected["mse"])
        assert_allclose([row["intervals"]["mae"]["low"] for row in subgroups["table"]], expected["mae_low"])
    pytest.importorskip("matplotlib")
    text = run_cli(*arguments, "--by", "site", "--cases", "cases.csv", "--html", "report.html")
    cases = pd.read_csv("cases.csv", index_col="id")
    assert cases.index.equals(ids)
    assert_allclose(cases["y"], dataset.y)
    for report in (text, Page(Path("report.html").read_text(encoding="utf-8")).text):
        for part in ("<b>south</b>", "(missing)", f"{expected['mse']['north']:.4g}", cases["data_value"].idxmin()):
            assert part in report


@pytest.mark.parametrize("column", ["x0", "site"])
def test_by_may_be_a_feature_or_another_column(column):
    X, y = make_friedman1(60, random_state=0)
    X[:, 0] = X[:, 0].round()
    extra_columns = {"site": X[:, 0]} if column == "site" else {}
    forest = write_model(RandomForestRegressor(20, random_state=0), X, y, id=np.arange(60) + 500, **extra_columns)
    table = run_cli("evaluate", *MODEL_ARGUMENTS, "--by", column, "--json")["subgroups"]["table"]
    expected = gpuoob.evaluate_model(forest, X, y).compute_subgroup_metrics(X[:, 0])
    assert_allclose([row["intervals"]["mse"]["high"] for row in table], expected["mse_high"])
    assert "region" in run_cli("evaluate", *MODEL_ARGUMENTS, "--by", "region", exit_code=2)


def test_by_needs_a_file_beside_a_bundle():
    write_bundle()
    assert "--by must be FILE" in run_cli("evaluate", "case.npz", "--by", "site", exit_code=2)


def write_invalid_input(code):
    X, y = make_friedman1(120, random_state=0)
    forest = RandomForestRegressor(20, random_state=0)
    if code == "duplicate_rows":
        write_model(forest, np.tile(X[:60], (2, 1)), np.tile(y[:60], 2))
    elif code == "fitted_preprocessing":
        write_model(make_pipeline(SelectKBest(f_regression, k=3), forest), X, y)
    else:
        y = y > 15
        inbag = get_inbag_counts(forest.fit(X, y), len(y))
        predictions = np.stack([tree.predict(X) for tree in forest.estimators_], axis=1)
        changed = {"mismatched_bags": inbag[::-1], "inverted_mask": inbag == 0, "uncovered_cases": inbag + y[:, None]}
        np.savez("case.npz", inbag=changed[code], predictions=predictions, y=y)
        return ["case.npz"]
    return MODEL_ARGUMENTS


@pytest.mark.parametrize(
    ("code", "remedy"),
    [
        ("mismatched_bags", "counts of this fit"),
        ("inverted_mask", "invert the mask"),
        ("duplicate_rows", "groups"),
        ("fitted_preprocessing", "Cross-validate"),
        ("uncovered_cases", "smaller or unweighted bags"),
    ],
)
def test_invalid_estimate_is_reported_with_cause_and_remedy(code, remedy):
    np.save("sites.npy", np.arange(120) % 2)
    arguments = ["evaluate", *write_invalid_input(code), "--by", "sites.npy"]
    document = run_cli(*arguments, "--json")
    assert document["interval"] is None
    assert document["invalid_estimate"]["code"] == code
    assert [row["intervals"] for row in document["subgroups"]["table"]] == [{}, {}]
    pytest.importorskip("matplotlib")
    text = " ".join(run_cli(*arguments, "--html", "report.html").split()).replace("- ", "-")
    markup = Path("report.html").read_text(encoding="utf-8")
    assert 'class="conclusion warning"' in markup
    name, value = next(iter(document["metrics"].items()))
    assert remedy in document["invalid_estimate"]["message"]
    conclusion = (
        f"Do not report the OOB {name} of {value:.4g} as the error on new cases: there is no valid estimate ({code}). "
        + document["invalid_estimate"]["message"]
    )
    for report in (text, Page(markup).text):
        assert conclusion in report
        assert "new cases" not in report.replace(conclusion, "").lower()
        assert "interval" not in report


def test_probability_matrix_is_reported_as_aggregated():
    y_proba = pd.DataFrame(np.random.default_rng(0).dirichlet(np.ones(3), 40), columns=list("abc"))
    y_proba.idxmax(axis=1).rename("y").to_csv("y.csv")
    y_proba.iloc[3] = np.nan
    y_proba.to_csv("predictions.csv")
    arguments = ("evaluate", "--predictions", "predictions.csv", "--y", "y.csv")
    document = run_cli(*arguments, "--json")
    assert (document["interval"], document["coverage"]["n_trees"]) == (None, None)
    assert (document["metrics"]["accuracy"], document["coverage"]["n_covered"]) == (1, 39)
    assert "few_trees" not in [finding["code"] for finding in document["findings"]]
    assert "Given already aggregated" in run_cli(*arguments)
