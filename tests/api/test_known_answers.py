"""`evaluate` against a worked example and the results of R's randomForest and ranger."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

FIXTURES_DIRECTORY = Path(__file__).parent.parent / "fixtures"
R_FIXTURE_NAMES = sorted(path.parent.name for path in (FIXTURES_DIRECTORY / "r").glob("*/expected.json"))


def test_evaluate_matches_ten_by_ten_example(backend):
    predictions = pd.read_csv(FIXTURES_DIRECTORY / "ten_by_ten.csv", index_col=0).to_numpy(float)
    result = backend.evaluate(None, predictions, np.arange(10), task="regression")
    assert_allclose(backend.to_host(result.predictions), [4, 5.25, 4, 6.2, 3.5, 3.8, 5.5, 5, 4.6, 4])


@pytest.mark.parametrize("fixture_name", R_FIXTURE_NAMES)
def test_evaluate_matches_r_packages(backend, fixture_name):
    directory = FIXTURES_DIRECTORY / "r" / fixture_name
    expected = json.loads((directory / "expected.json").read_text())
    r_result = expected["peer"]
    derived = expected["derived"]
    classes = expected["levels"]
    prediction_format = expected["prediction_values"]
    inbag, predictions, y = (
        pd.read_csv(directory / f"{name}.csv", index_col=0).to_numpy() for name in ("inbag", "predictions", "y")
    )
    if prediction_format == "probabilities":
        predictions = predictions.astype(float).reshape(*inbag.shape, -1)
    code_base = 1 if prediction_format == "level_codes" else None
    result = backend.evaluate(inbag, predictions, y[:, 0], classes=classes, code_base=code_base)
    assert_array_equal(backend.to_host(result.counts), derived["oob_times"])
    oob_predictions = backend.to_host(result.predictions)
    if prediction_format in ("numbers", "probabilities"):
        assert_allclose(oob_predictions, np.array(r_result["oob_prediction"], float), rtol=1e-11, atol=1e-14)
    if prediction_format == "numbers":
        assert result.metrics["mse"] == pytest.approx(r_result["error"], rel=1e-11)
        assert_allclose(result.curve(), r_result["error_curve"], rtol=1e-11)
    elif prediction_format == "probabilities":

        def compute_ranger_error(y_true, y_proba):
            return np.mean((1 - y_proba[np.arange(len(y_proba)), np.searchsorted(classes, y_true)]) ** 2)

        assert result.score(compute_ranger_error) == pytest.approx(r_result["error"], rel=1e-11)
    else:
        untied_rows = np.setdiff1d(np.arange(len(y)), derived["tied"])
        assert result.labels[untied_rows].tolist() == [r_result["oob_prediction"][row] for row in untied_rows]
        vote_counts = np.nan_to_num(oob_predictions) * backend.to_host(result.counts)[:, None]
        assert_allclose(vote_counts, derived["vote_counts"])
        curve = result.curve()
        assert (curve >= np.array(derived["error_curve_min"]) - 1e-12).all()
        assert (curve <= np.array(derived["error_curve_max"]) + 1e-12).all()
        if len(untied_rows) == len(y):
            assert_array_equal(result.confusion, r_result["confusion"])
