"""Fitted ranger and randomForest forests, against the results that R stored in them."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import gpuoob
from gpuoob import InputError
from gpuoob.core.ensemble import TreeInvariants
from gpuoob.models.registry import get_adapter
from gpuoob.sources.forest import apply_sample

from ..datasets import get_finding_codes
from ..r_forests import DIRECTORY, RESPONSES, read_data, read_result

pytest.importorskip("rdata")


def load_fit(name):
    return gpuoob.load_model(DIRECTORY / f"{name}.rds"), *read_data(name)


@pytest.mark.parametrize("name", RESPONSES)
def test_fit_is_verified_and_routes_new_cases_like_r(name):
    model, X, y = load_fit(name)
    codes = get_finding_codes(gpuoob.evaluate_model(model, X, y, backend="numpy"))
    assert ("unverified_bags" in codes) == (name in ("ranger_corrected", "ranger_poisson"))
    assert ("omitted_rows" in codes) == name.endswith("omit")
    assert ("differs_from_model" in codes) == (name == "rf_cutoff")
    imported = get_adapter(model)(model, X, None)
    leaves, _ = apply_sample(imported.ensemble, imported.prepare_features(read_data(name, is_new=True)[0]))
    assert_array_equal(leaves, read_result(name, "expected", "new_leaves").array)


@pytest.mark.parametrize("name", ["ranger_regression_order", "ranger_missing_partition", "ranger_omit"])
def test_ranger_regression_matches_r(backend, name):
    result = backend.evaluate_model(*load_fit(name))
    assert_allclose(result.predictions, read_result(name, "predictions").array, rtol=1e-13)
    assert_allclose(result.metrics["mse"], read_result(name, "prediction.error").array)


@pytest.mark.parametrize("name", ["rf_regression", "rf_omit", "rf_roughfix"])
def test_random_forest_regression_matches_r(backend, name):
    result = backend.evaluate_model(*load_fit(name))
    assert_allclose(result.predictions, read_result(name, "predicted").array, rtol=1e-13)
    assert_allclose(result.curve(), read_result(name, "mse").array)


@pytest.mark.parametrize(
    ("name", "key"), [("ranger_probability_partition", "predictions"), ("rf_classification", "votes")]
)
def test_probabilities_match_r_in_level_order(backend, name, key):
    model, X, y = load_fit(name)
    expected = read_result(name, key)
    result = backend.evaluate_model(model, X, y)
    assert result.classes.tolist() == expected.names == ["mid", "low", "high"]
    assert_allclose(result.predictions, expected.array, atol=1e-14)
    reordered = backend.evaluate_model(model, X, y, classes=["high", "mid", "low"])
    assert_allclose(reordered.predictions, expected.array[:, [2, 0, 1]], atol=1e-14)


def test_ranger_votes_match_r_outside_ties():
    result = gpuoob.evaluate_model(*load_fit("ranger_classification_ignore"))
    votes = np.sort(result.predictions, axis=1)
    is_decided = votes[:, -1] > votes[:, -2]
    expected = read_result("ranger_classification_ignore", "predictions")
    assert is_decided.sum() > 60
    assert_array_equal(result.labels[is_decided], np.array(expected.labels)[expected.array[is_decided]])


@pytest.mark.parametrize(("name", "classes"), [("rf_numeric_classes", [2, 4, 7]), ("rf_cutoff", [False, True])])
def test_factor_levels_match_numeric_and_boolean_y(name, classes):
    model, X, y = load_fit(name)
    for labels in (y, y.astype("category"), y.tolist()):
        assert gpuoob.evaluate_model(model, X, labels).classes.tolist() == classes


def test_survival_matches_r(backend):
    name = "ranger_survival_all_times"
    result = backend.evaluate_model(*load_fit(name))
    expected = read_result(name, "chf").array[result.covered]
    assert_allclose(result.predictions[result.covered], expected.sum(axis=1))
    curves = result.compute_oob_cumulative_hazard(read_result(name, "unique.death.times").array)
    assert_allclose(curves.values[result.covered], expected, atol=1e-12)


def test_features_may_reside_on_the_backend(backend):
    model, X, y = load_fit("rf_matrix")
    result = backend.evaluate_model(model, backend.to_backend(X), y)
    assert_allclose(backend.to_host(result.predictions), read_result("rf_matrix", "predicted").array)


def test_float32_cannot_distinguish_the_fixture_values():
    model, X, y = load_fit("rf_regression")
    with pytest.raises(InputError, match=r"OOB predictions of .* differ from those that the fit stores"):
        gpuoob.evaluate_model(model, X.astype({"stamp": np.float32}), y)


def test_columns_match_by_name_and_levels_by_label():
    model, X, y = load_fit("ranger_regression_order")
    expected = gpuoob.evaluate_model(model, X, y).predictions
    recoded = X.iloc[:, ::-1].rename(columns={"is.new": "is new"}).astype({"color": "category", "cylinders": str})
    assert_array_equal(gpuoob.evaluate_model(model, recoded, y).predictions, expected)
    polars = pytest.importorskip("polars")
    assert_array_equal(gpuoob.evaluate_model(model, polars.from_pandas(X), y).predictions, expected)


def test_groups_and_weights_follow_omitted_rows(backend):
    model, X, y = load_fit("rf_omit")
    is_complete = X.notna().all(axis=1).to_numpy()
    weights = np.arange(1.0, 121)
    groups = np.arange(120) % 100
    result = backend.evaluate_model(model, X, y, sample_weight=weights, groups=groups.tolist())
    expected = backend.evaluate_model(
        model, X[is_complete], y[is_complete], sample_weight=weights[is_complete], groups=groups[is_complete]
    )
    assert dict(result.metrics) == dict(expected.metrics)
    assert "omitted_rows" not in get_finding_codes(expected)


def test_omitted_rows_are_dropped_from_sparse_features():
    model, X, y = load_fit("rf_omit")
    result = gpuoob.evaluate_model(model, sparse.csr_array(model.columns.prepare(X)), y)
    assert_allclose(result.predictions, read_result("rf_omit", "predicted").array, rtol=1e-13)


def test_omitted_rows_are_not_dropped_from_weights_of_another_length():
    with pytest.raises(InputError, match=r"sample_weight has shape \(130,\)"):
        gpuoob.evaluate_model(*load_fit("rf_omit"), sample_weight=np.ones(130))


def test_analyses_run_on_pickled_result(backend):
    model, X, y = load_fit("ranger_regression_order")
    result = backend.evaluate_model(model, X, y)
    result = pickle.loads(pickle.dumps(result)) if backend.name == "numpy" else result
    importance = result.importance(n_repeats=3)
    assert importance.names == tuple(X.columns[:9])
    assert importance.mean[0] > max(0, importance.mean[1])
    low, high = backend.to_host(result.predict_quantiles(read_data("rf_regression", True)[0], [0.1, 0.9])).T
    assert (y.min() <= low).all() and (low < high).all() and (high <= y.max()).all()


@pytest.mark.parametrize(
    "name",
    ["ranger_regression_ignore", "ranger_classification_order", "ranger_no_oob", "ranger_survival", "rf_classification",
     "rf_regression", "rf_combined", "ranger_corrected", "ranger_poisson"],
)  # fmt: skip
def test_other_rows_are_rejected(name):
    model, X, y = load_fit(name)
    order = np.random.default_rng(0).permutation(len(X))
    for X_other, y_other in ((X.iloc[order], y), (X, y.iloc[order]), (X.iloc[order], y.iloc[order])):
        with pytest.raises(InputError, match="Pass the data that the forest was fitted on"):
            gpuoob.evaluate_model(model, X_other.reset_index(drop=True), y_other.reset_index(drop=True))


@pytest.mark.parametrize("name", ["ranger_classification_order", "ranger_probability_order", "ranger_numeric_classes"])
def test_classes_are_checked_against_prediction_error_without_leaf_invariants(name):
    model, X, y = load_fit(name)
    model = replace(model, invariants=TreeInvariants())
    assert "unverified_bags" in get_finding_codes(gpuoob.evaluate_model(model, X, y, classes=sorted(set(y))[::-1]))
    with pytest.raises(InputError, match=r"but prediction\.error is"):
        gpuoob.evaluate_model(model, X, y.to_numpy()[::-1])


@pytest.mark.parametrize("groups", [None, np.arange(120) % 100])
def test_one_differing_stored_prediction_is_rejected(groups):
    model, X, y = load_fit("ranger_regression_ignore")
    stored = model.oob_predictions.copy()
    stored[np.flatnonzero(np.isfinite(stored))[-1]] += 1e-8
    with pytest.raises(InputError, match="OOB predictions of 1 of 120 cases"):
        gpuoob.evaluate_model(replace(model, oob_predictions=stored), X, y, groups=groups)


@pytest.mark.parametrize(
    ("name", "modify", "match"),
    [
        ("rf_regression", lambda X: X.drop(columns="color"), "none or several for 'color'"),
        ("rf_regression", lambda X: pd.concat([X, X["x"]], axis=1), "none or several for 'x'"),
        ("rf_regression", lambda X: X.replace({"teal": "cyan"}), "'color' of X must hold the model's levels.*'cyan'"),
        ("rf_regression", lambda X: X.assign(x=X["x"].mask(X.index == 3)), "no missing value.*'x'"),
        ("ranger_regression_order", lambda X: X.replace({"teal": "cyan"}), "must hold the model's levels.*'cyan'"),
        ("rf_ordered", lambda X: X.astype({"size": str}), "does not store the levels of 'size'"),
        ("rf_omit", lambda X: X[::-1], "only in the rows that the fit omitted.*rows in the same order"),
        ("rf_matrix", lambda X: X[:, :2], "X has 2 features"),
        ("ranger_regression_ignore", lambda X: X[1:], "119 rows"),
    ],
)
def test_invalid_features_are_rejected(name, modify, match):
    model, X, y = load_fit(name)
    with pytest.raises(InputError, match=match):
        gpuoob.evaluate_model(model, modify(X), y)
