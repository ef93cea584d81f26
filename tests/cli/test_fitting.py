"""The commands that take a model, with --data and no --model."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from gpuoob.models.default_forest import fit_default_forest

from .helpers import invoke_cli, run_cli

pytest.importorskip("polars")

ROOT_DIRECTORY = Path(__file__).parents[2]
N_ROWS = 200


@pytest.fixture
def table():
    """Sorted by the target, so that row numbers predict it perfectly."""
    rng = np.random.default_rng(0)
    y = np.arange(N_ROWS) >= 120
    return pd.DataFrame(
        {
            "size": np.where(rng.random(N_ROWS) < 0.2, np.nan, rng.normal(y, 1).round(3)),
            "color": np.where(
                rng.random(N_ROWS) < 0.2, None, np.array(["red", "None", "007"])[y + rng.integers(0, 2, N_ROWS)]
            ),
            "member": rng.choice(np.array([True, False, None]), N_ROWS),
            "noise": rng.random(N_ROWS).round(4),
            "outcome": np.where(y, "yes", "no"),
        }
    )


def fit_table(table, *arguments, command="evaluate", target="outcome", **kwargs):
    table.to_csv("data.csv", index=False)
    return run_cli(command, "--data", "data.csv", "--target", target, "--trees", 35, "--json", *arguments, **kwargs)


def test_example_table_matches_scikit_learn_and_describes_the_fit(backend):
    path = ROOT_DIRECTORY / "examples/diabetes.csv"
    arguments = ["--data", path, "--target", "progression", "--backend", backend.name, "--json"]
    invocation = invoke_cli("evaluate", *arguments)
    document = json.loads(invocation.stdout)
    X = pd.read_csv(path).sort_index(axis="columns")
    y = X.pop("progression")
    forest = RandomForestRegressor(oob_score=True, **document["fitted_model"]["parameters"]).fit(X, y)
    assert document["metrics"]["r2"] == pytest.approx(forest.oob_score_)
    assert document["fitted_model"]["features"] == list(X)
    assert invocation.stderr.startswith("Fitted RandomForestRegressor(n_estimators=100, ")


def test_text_and_missing_values_match_a_manual_encoding(table):
    document = fit_table(table)
    X = table.assign(color=table["color"].map({"007": 0, "None": 1, "red": 2}))[["color", "member", "noise", "size"]]
    forest = RandomForestClassifier(35, oob_score=True, random_state=0).fit(X.astype(float), table["outcome"])
    assert document["metrics"]["accuracy"] == pytest.approx(forest.oob_score_)
    assert document["fitted_model"]["text_features"] == ["color"]
    table.loc[::2, "color"] = " " + table["color"]
    assert fit_table(table.iloc[:, ::-1]) == document


def test_no_break_space_does_not_split_a_category(table):
    table["color"] = table["color"].replace("red", "dark red")
    document = fit_table(table)
    table.loc[::2, "color"] = table["color"].str.replace(" ", "\N{NO-BREAK SPACE}")
    assert fit_table(table) == document


def test_parquet_and_stdin_match_csv(table):
    document = fit_table(table)
    table.astype({"color": "category"}).to_parquet("data.parquet")
    for path in ("data.parquet", "-"):
        arguments = ["--data", path, "--target", "outcome", "--trees", 35, "--json"]
        assert run_cli("evaluate", *arguments, input=table.to_csv(index=False)) == document


@pytest.mark.parametrize("command", ["evaluate", "importance", "threshold"])
def test_saved_model_gives_the_same_result(table, command):
    pytest.importorskip("skops")
    document = fit_table(table.assign(id=range(N_ROWS)), "--save-model", "forest.skops", command=command)
    assert document.pop("fitted_model")["excluded"] == {"id": "an ID"}
    assert (
        run_cli(command, "--model", "forest.skops", "--data", "data.csv", "--target", "outcome", "--json") == document
    )


def test_predict_takes_a_new_category_as_missing(table):
    table[:1].iloc[[0, 0]].assign(color=["green", None]).to_csv("new.csv", index=False)
    assert "fitted_model" in fit_table(table, "--new", "new.csv", "--output", "out.csv", command="predict")
    assert pd.read_csv("out.csv")["p_yes"].nunique() == 1


def test_leaking_columns_are_left_out_and_listed(table):
    rows = np.arange(N_ROWS)
    leaking_columns = {
        "": rows,
        "PatientID": rows // 2,
        "sequence": 7 * rows + 1000,
        "shuffled": rows ^ 1,
        "account_no": 97 * (rows ^ 1),
        "name": [f"case {row:03}" for row in rows],
        "visit": (pd.Timestamp("2020-01-01") + pd.to_timedelta(rows // 10, "D")).strftime("%d.%m.%Y"),
        "Notes": np.where(rows > 150, "call back", ""),
        "outcome_code": (table["outcome"] == "yes") * 3,
        "outcome_with_typo": table["outcome"].where(rows > 0, "No"),
        "unused": np.nan,
    }
    document = fit_table(table.assign(**leaking_columns), "--html", "report.html")
    assert list(document["fitted_model"]["excluded"]) == list(leaking_columns)
    assert document["metrics"] == fit_table(table)["metrics"]
    assert "a copy of the target" in Path("report.html").read_text(encoding="utf-8")


def test_rare_flag_is_not_a_copy_of_a_rare_outcome(table):
    rows = np.arange(N_ROWS)
    assert fit_table(table.assign(outcome=rows < 4, flag=(rows > 0) & (rows < 5)))["fitted_model"]["excluded"] == {}


def test_include_and_exclude_override_the_rules(table):
    document = fit_table(table.assign(id=range(N_ROWS)), "--include", "id", "--exclude", "color")
    assert document["fitted_model"]["features"] == ["id", "member", "noise", "size"]


def test_large_groups_are_out_of_bag_with_smaller_bags(table):
    document = fit_table(table.assign(site=np.arange(N_ROWS) // 10), "--groups", "site", "--trees", 80)
    assert document["fitted_model"]["parameters"]["max_samples"] == 40
    assert "site" not in document["fitted_model"]["features"]
    assert document["coverage"]["n_covered"] == N_ROWS


@pytest.mark.parametrize(
    ("values", "arguments", "expected_task"),
    [
        (np.arange(N_ROWS) % 2 + 1, [], "classification"),
        (np.arange(N_ROWS) % 150, [], "regression"),
        (np.arange(N_ROWS) % 5 / 2, [], "regression"),
        (np.arange(N_ROWS) % 5, ["--task", "regression"], "regression"),
        (["Aa", "aa", "AA", "?"] * 50, ["--classes", "AA,Aa,aa,?"], "classification"),
        (np.arange(N_ROWS) % 2 == 0, ["--target", "other"], "multilabel"),
    ],
)
def test_task_is_inferred(table, values, arguments, expected_task):
    table = table.assign(y=values, other=np.arange(N_ROWS) % 3 == 0)
    assert fit_table(table, "--no-interval", *arguments, target="y")["task"] == expected_task


def make_integers_with(cell):
    return [cell if row == 4 else str(row % 30) for row in range(N_ROWS)]


@pytest.mark.parametrize(
    ("columns", "arguments", "expected_message"),
    [
        ({"outcome": np.arange(N_ROWS) % 5}, [], "--task regression or --task classification"),
        ({"outcome": np.arange(N_ROWS) % 25}, [], "--task regression or --task classification"),
        ({"outcome": make_integers_with("")}, [], "1 of 200 rows, first in data row 5"),
        ({"outcome": ["a", "b", "N/A", None] * 50}, [], "100 of 200 rows, first in data row 3"),
        ({"outcome": ["a", "b", "a", "B"] * 50}, [], "must spell each class one way"),
        ({"outcome": make_integers_with("unknown")}, [], "data row 5: expected a number"),
        ({"outcome": [f"n{row}" for row in range(N_ROWS)]}, [], "200 distinct values"),
        ({"outcome": [1.5, 2.5] * 99 + [4, 400]}, [], "Remove the totals row"),
        ({"outcome": "a"}, [], "at least two values"),
        ({"outcome": [0.5, 1.5] * 100}, ["--task", "classification"], "got fractions"),
        ({}, ["--task", "regression"], "expected a number, got 'no'"),
        ({"size": make_integers_with("?")}, [], "'size' of data.csv, data row 5"),
        ({"size": make_integers_with("inf")}, [], "'size' of data.csv, data row 5"),
        ({"size": [f"${row},000" for row in range(N_ROWS)]}, [], "got '$0,000'"),
        ({"size": 1, "color": 1, "member": 1}, ["--exclude", "noise"], "must have a feature"),
        ({"site": np.arange(N_ROWS) % 3}, ["--groups", "site"], "at least 10 groups"),
        ({}, ["--include", "outcome"], "must not name a target"),
        ({}, ["--model", "data.csv"], "without --model"),
        ({}, ["--save-model", "data.csv"], "must end in .skops"),
        ({}, ["--save-model", "forest.skops", "--level", "2"], "level"),
    ],
)
def test_invalid_table_names_the_cause_and_writes_nothing(table, columns, arguments, expected_message):
    assert expected_message in fit_table(table.assign(**columns), *arguments, exit_code=2)
    assert [path.name for path in Path().iterdir()] == ["data.csv"]


def test_progress_batches_give_the_same_forest(table):
    X = table[["size", "noise"]]
    settings = {"n_estimators": 25, "random_state": 0}
    forest = fit_default_forest(X, table["outcome"], [], "classification", settings, progress=True)
    expected = RandomForestClassifier(**settings).fit(X, table["outcome"])
    assert forest.get_params() == expected.get_params()
    np.testing.assert_array_equal(forest.predict_proba(X), expected.predict_proba(X))


def test_missing_scikit_learn_names_the_extra():
    code = "import sys; sys.modules['sklearn'] = None; from gpuoob.cli import main; main()"
    command = [sys.executable, "-c", code, "evaluate", "--data", "examples/diabetes.csv", "--target", "progression"]
    process = subprocess.run(command, capture_output=True, text=True, cwd=ROOT_DIRECTORY)
    assert (process.returncode, "'sklearn' extra" in process.stderr) == (2, True)
