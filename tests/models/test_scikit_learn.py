"""`evaluate_model` on scikit-learn's ensembles, against their own predictions."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.ensemble import BaggingRegressor, RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import gpuoob

from .. import reference
from ..datasets import get_finding_codes, get_inbag_counts
from .fitted_models import (
    MODELS,
    N_CASES,
    WEIGHTS,
    X,
    Y,
    assert_matches_model,
    fit_model,
    get_finding_message,
    get_fitted_model,
    uses_imported_trees,
)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
UNVERIFIABLE_MODELS = {"monotonic", "bagged_ridge", "bagged_neighbors", "bagged_votes"}


def predict_per_estimator(model, X):
    """Return (n_rows, n_estimators, n_outputs)."""
    feature_indices = getattr(model, "estimators_features_", [slice(None)] * len(model))
    pairs = zip(model, feature_indices, strict=True)
    return np.stack([estimator.predict(X[:, indices]).reshape(len(X), -1) for estimator, indices in pairs], axis=1)


@pytest.mark.parametrize("name", MODELS)
def test_predictions_match_the_model(backend, name):
    model, y = get_fitted_model(name)
    result = backend.evaluate_model(model, X, y)
    assert_matches_model(backend, result, model)
    assert_array_equal(result.counts, (get_inbag_counts(model, N_CASES) == 0).sum(axis=1))
    assert result.metrics["r2" if result.classes is None else "accuracy"] == pytest.approx(model.oob_score_)
    assert ("unverified_bags" in get_finding_codes(result)) == (name in UNVERIFIABLE_MODELS)
    assert result.curve()[-1] == pytest.approx(next(iter(result.metrics.values())))
    assert uses_imported_trees(result) == hasattr(model[0], "tree_")


@pytest.mark.parametrize("name", ["forest", "multiclass", "bagging"])
def test_predictions_match_a_model_fitted_with_weights(backend, name):
    model, y = fit_model(name, sample_weight=WEIGHTS)
    assert_matches_model(backend, backend.evaluate_model(model, X, y), model)


@pytest.mark.parametrize("name", ["forest", "extra_trees_multiclass"])
def test_predictions_match_a_model_fitted_with_nan(backend, name):
    X_with_nan = np.where(np.random.default_rng(2).random(X.shape) < 0.2, np.nan, X)
    model, y = fit_model(name, X_with_nan)
    assert_matches_model(backend, backend.evaluate_model(model, X_with_nan, y), model)


def test_pasting_matches_reference(backend):
    model = BaggingRegressor(n_estimators=9, bootstrap=False, max_samples=0.4, random_state=0).fit(X, Y)
    expected = reference.compute_oob_means(get_inbag_counts(model, N_CASES), predict_per_estimator(model, X))
    result = backend.evaluate_model(model, X, Y)
    assert_allclose(result.predictions, expected[:, 0])
    assert "inverted_mask" not in get_finding_codes(result)


@pytest.mark.parametrize("container", ["frame", "fortran", "float32", "csr", "csc", "list", "device", "low_memory"])
def test_result_is_independent_of_the_container_of_X(backend, container):
    X_dense = np.where(X > -0.3, X, 0)
    convert = {
        "frame": lambda array: pd.DataFrame(array, columns=list("abcde")),
        "fortran": np.asfortranarray,
        "float32": lambda array: array.astype(np.float32),
        "csr": sparse.csr_array,
        "csc": sparse.csc_matrix,
        "list": np.ndarray.tolist,
    }.get(container, np.asarray)
    X_input = convert(X_dense)
    model, y = fit_model("forest", X_input)
    if container == "device":
        X_input = backend.to_backend(X_input)
    result = backend.evaluate_model(model, X_input, y, memory_limit=5000 if container == "low_memory" else None)
    assert_matches_model(backend, result, model)
    assert isinstance(result.predictions, backend.xp.ndarray if container == "device" else np.ndarray)
    assert uses_imported_trees(result)
    assert result.importance().names == (tuple("abcde") if container == "frame" else ("x0", "x1", "x2", "x3", "x4"))
    assert_allclose(result.importance().mean, gpuoob.evaluate_model(model, X_dense, y).importance().mean)


@pytest.mark.parametrize(
    "container", [np.asarray, np.ndarray.tolist, lambda array: pd.DataFrame(array).infer_objects()]
)
def test_bagged_pipelines_accept_text_features(backend, container):
    X_text = np.c_[np.array(list("abc"), object)[np.arange(N_CASES) % 3], X[:, 0]]
    y = (X_text[:, 0] == "b") * 2.0 + Y
    encoder = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), [0]), remainder="passthrough")
    model = BaggingRegressor(make_pipeline(encoder, Ridge()), 4, oob_score=True, random_state=0).fit(X_text, y)
    result = backend.evaluate_model(model, container(X_text), y)
    assert_matches_model(backend, result, model)
    assert (result.importance().mean > 0.5).all()


@pytest.mark.parametrize("seed", [None, np.random.RandomState(0)])
def test_trees_without_seeds_require_inbag(seed):
    model, y = fit_model("forest")
    inbag = get_inbag_counts(model, N_CASES)
    for tree in model:
        tree.random_state = seed
    with pytest.raises(gpuoob.InputError, match="Pass inbag"):
        gpuoob.evaluate_model(model, X, y)
    assert_allclose(gpuoob.evaluate_model(model, X, y, inbag=inbag).predictions, model.oob_prediction_)


@pytest.mark.parametrize("voting", ["soft", "hard"])
def test_keywords_have_the_same_effect_as_for_arrays(backend, voting):
    model, y = get_fitted_model("multiclass")
    y_proba = np.stack([tree.predict_proba(X) for tree in model], axis=1)
    y_proba = np.concatenate([y_proba[:, :, [2, 0, 1]], np.zeros((N_CASES, 45, 1))], axis=2)
    kwargs = {
        "classes": ["top", "low", "mid", "none"],
        "voting": voting,
        "groups": np.arange(N_CASES) // 2,
        "sample_weight": WEIGHTS,
    }
    result = backend.evaluate_model(model, X, y, memory_limit=60_000, **kwargs)
    expected = backend.evaluate(get_inbag_counts(model, N_CASES), y_proba, y, **kwargs)
    assert_array_equal(result.labels, expected.labels)
    assert_allclose(result.curve("brier"), expected.curve("brier"))
    assert_allclose(result.tree_errors(), expected.tree_errors())
    assert_allclose(result.running_predictions([3, 9]), backend.to_host(expected.running_predictions([3, 9])))
    for metric in ("error_rate", "brier"):
        assert result.interval(metric).high == pytest.approx(expected.interval(metric).high)
    assert "groups" in get_finding_message(result, "differs_from_model")


@pytest.mark.parametrize("name", ["forest", "multioutput", "bagged_ridge"])
def test_prediction_intervals_match_reference(backend, name):
    model, y = get_fitted_model(name, 8)
    X_new = np.random.default_rng(4).normal(size=(21, 5))
    inbag = get_inbag_counts(model, N_CASES)
    predictions = predict_per_estimator(model, X)
    new_predictions = predict_per_estimator(model, X_new)
    for level, memory_limit in ((0.9, None), (0.5, 9000), (0.999, None)):
        result = backend.evaluate_model(model, X, y, memory_limit=memory_limit)
        bounds = np.reshape(result.predict_interval(X_new, level), (2, 21, -1))
        for output, y_true in enumerate(y.reshape(N_CASES, -1).T):
            expected = reference.compute_jackknife_plus(
                inbag, predictions[..., output], y_true, new_predictions[..., output], level
            )
            assert_allclose(bounds[..., output], expected)
    with pytest.raises(gpuoob.InputError, match="4 features"):
        backend.evaluate_model(model, X, y).predict_interval(X_new[:, :4])


def test_peak_memory_is_within_the_limit():
    X_wide = np.random.default_rng(5).normal(size=(4000, 400))
    y = X_wide[:, 0]
    model = RandomForestRegressor(300, max_depth=3, max_features=1, random_state=0).fit(X_wide, y)
    gpuoob.evaluate_model(model, X_wide, y, memory_limit=2_000_000).curve()  # compiles
    tracemalloc.start()
    gpuoob.evaluate_model(model, X_wide, y, memory_limit=2_000_000).curve()
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 2_000_000  # a cases x trees matrix would take 9.6 MB, and a copy of X 6.4 MB
