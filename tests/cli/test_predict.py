"""`gpuoob predict`."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import gpuoob

from ..analysis.forests import LABELS, X_NEW, Y_PAIR, X, Y, get_regressor
from .helpers import invoke_cli, run_cli

pytest.importorskip("polars")
pytestmark = pytest.mark.filterwarnings("ignore:.*standard errors are NaN")
FEATURES = list("abcd")
NEW = pd.DataFrame(X_NEW, columns=FEATURES)
IDS = [f"{index:03}" for index in range(len(NEW), 0, -1)]


def write_inputs(model, features=None, **targets):
    Path("model.pkl").write_bytes(pickle.dumps(model))
    (pd.DataFrame(X, columns=FEATURES) if features is None else features).assign(**targets).to_csv("data.csv")
    NEW.assign(patient_id=IDS, note="text").iloc[:, ::-1].to_csv("new.csv", index=False)
    options = " ".join(f"--target {name}" for name in targets)
    return f"predict --model model.pkl --trust-pickle --data data.csv {options}".split()


def test_regression_matches_the_api_and_keeps_ids(backend):
    model, y = get_regressor()
    arguments = [*write_inputs(model, y=y), "--new", "new.csv", "--output", "out.csv", "--backend", backend.name]
    result = gpuoob.evaluate_model(model, X, y)
    options = ["--method", "quantile", "--level", 0.8, "--quantiles", "0.1,0.9", "--standard-error", "jackknife"]
    document = run_cli(*arguments, *options, "--json")
    table = pd.read_csv("out.csv", dtype={"patient_id": str})
    assert list(table) == document["columns"] == ["patient_id", "prediction", "low", "high", "q0.1", "q0.9", "se"]
    assert table["patient_id"].tolist() == IDS
    assert_allclose(table["prediction"], model.predict(X_NEW))
    assert_allclose(table[["low", "high"]].T, result.predict_interval(X_NEW, 0.8, "quantile"))
    assert_allclose(table[["q0.1", "q0.9"]], result.predict_quantiles(X_NEW, [0.1, 0.9]))
    assert_allclose(table["se"], result.predict_standard_error(X_NEW, "jackknife"))
    assert document["n_negative_variances"] == table["se"].isna().sum() > 0
    assert document["oob_quantiles"]["coverage"] == pytest.approx(result.score_oob_quantiles([0.1, 0.9]).coverage)
    invocation = invoke_cli(*arguments, *options)
    assert "standard errors are NaN" in invocation.stderr and "OOB pinball loss at 0.9" in invocation.stdout


def test_classifier_with_text_features_writes_labels_and_sets():
    features = pd.DataFrame(X, columns=FEATURES).assign(d=np.where(X[:, 3] > 0, "01", "02"))
    new = NEW.assign(d="02").set_axis(pd.Index(IDS, name="sample"))
    y = np.array(["low", "mid", "top"])[LABELS]
    encoder = make_column_transformer((OneHotEncoder(), ["d"]), remainder="passthrough")
    model = make_pipeline(encoder, RandomForestClassifier(30, random_state=0)).fit(features, y)
    new.to_parquet("new.parquet")
    run_cli(*write_inputs(model, features, y=y), "--new", "new.parquet", "--output", "out.parquet", "--per-class")
    table = pd.read_parquet("out.parquet")
    assert table["sample"].tolist() == IDS
    assert table["label"].tolist() == model.predict(new).tolist()
    assert_allclose(table[["p_low", "p_mid", "p_top"]], model.predict_proba(new))
    expected = gpuoob.evaluate_model(model, features, y).predict_set(new, per_class=True)
    assert_array_equal(table[["in_set_low", "in_set_mid", "in_set_top"]], expected)


def test_outputs_are_named_and_streams_hold_only_the_table():
    model, y = get_regressor(is_multioutput=True)
    arguments = write_inputs(model, u=Y_PAIR[:, 0], v=Y_PAIR[:, 1])
    stdout = run_cli(*arguments, "--new", "-", "--output", "out.csv", "--quantiles", 0.5, input=NEW.to_csv(index=False))
    table = pd.read_csv("out.csv", index_col="case")
    assert "Wrote 23 rows" in stdout and table.index.tolist() == list(range(len(NEW)))
    low, high = gpuoob.evaluate_model(model, X, y).predict_interval(X_NEW)
    assert_allclose(table[["low_u", "low_v", "high_u", "high_v"]], np.hstack([low, high]))
    assert run_cli(*arguments, "--new", "new.csv", "--output", "/dev/null", "--no-interval", "--id", "note") == ""


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--output new.csv", "same file"),
        ("--output out.xlsx", "output table"),
        ("--quantiles 5,95", "from 0 to 1"),
        ("--level 90", "--level"),
        ("--per-class", "predict_set does not apply"),
        ("--no-interval --method quantile", "--no-interval"),
        ("--id name", "no columns named 'name'"),
        ("--new partial.csv", "no columns named 'c'"),
    ],
)
def test_invalid_options_write_nothing(options, message):
    arguments = write_inputs(get_regressor()[0], y=Y)
    NEW.drop(columns="c").to_csv("partial.csv")
    assert message in run_cli(*arguments, "--new", "new.csv", "--output", "out.csv", *options.split(), exit_code=2)
    assert not Path("out.csv").exists()


def test_multilabel_model_is_refused():
    labels = (Y_PAIR > 0).astype(int)
    model = RandomForestClassifier(20, random_state=0).fit(X, labels)
    arguments = [*write_inputs(model, u=labels[:, 0], v=labels[:, 1]), "--new", "new.csv", "--output", "out.csv"]
    assert "does not apply where the task is multilabel" in run_cli(*arguments, exit_code=2)


def test_lightgbm_classifier_writes_its_own_probabilities():
    lightgbm = pytest.importorskip("lightgbm")
    options = {"boosting_type": "rf", "subsample": 0.6, "subsample_freq": 1, "min_child_samples": 5, "verbose": -1}
    model = lightgbm.LGBMClassifier(n_estimators=20, n_jobs=1, **options).fit(pd.DataFrame(X, columns=FEATURES), LABELS)
    arguments = [*write_inputs(model, y=LABELS), "--new", "new.csv", "--output", "out.csv"]
    run_cli(*arguments)
    assert_allclose(pd.read_csv("out.csv")[["p_0", "p_1", "p_2"]], model.predict_proba(NEW))
    assert "raw scores" in run_cli(*arguments, "--standard-error", "jackknife", exit_code=2)
