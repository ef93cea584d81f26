"""Forest quantiles against dense weights in NumPy, and against quantile-forest."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.ensemble import BaggingRegressor, RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.metrics import mean_pinball_loss

import gpuoob

from .forests import (
    GROUPS,
    N_CASES,
    WEIGHTS,
    X_NEW,
    X,
    Y,
    compute_conformal_bound,
    compute_forest_weights,
    compute_weighted_quantiles,
    get_oob_mask,
    get_regressor,
)

QUANTILES = [0.9, 0, 0.05, 0.5, 1]


@pytest.mark.parametrize(
    ("model_options", "options"),
    [
        ({}, {}),
        ({"n_trees": 4}, {}),  # some cases have no OOB tree
        ({"min_samples_split": 60}, {}),
        ({"max_depth": 1, "min_samples_leaf": 60}, {}),  # leaves that are searched
        ({"min_samples_leaf": 4, "is_multioutput": True}, {"groups": GROUPS}),
        ({"n_trees": 8, "min_samples_leaf": 4}, {"memory_limit": 80_000}),  # tables are kept; several tiles
        ({"n_trees": 8, "min_samples_leaf": 4}, {"memory_limit": 50_000}),  # tables are rebuilt for each pass
    ],
)
def test_quantiles_match_dense_weights(backend, model_options, options):
    model, y = get_regressor(**model_options)
    result = backend.evaluate_model(model, X, y, **options)
    oob_weights = compute_forest_weights(model, X, get_oob_mask(model, options.get("groups")))
    for actual, weights in (
        (result.predict_quantiles(X_NEW, QUANTILES), compute_forest_weights(model, X_NEW)),
        (result.compute_oob_quantiles(QUANTILES), oob_weights),
    ):
        columns = [compute_weighted_quantiles(column, weights, QUANTILES) for column in y.reshape(N_CASES, -1).T]
        assert_array_equal(actual, np.stack(columns, axis=2) if y.ndim == 2 else columns[0], strict=True)


@given(st.integers(1, 6), st.integers(1, 80), st.lists(st.integers(0, 60), min_size=1, max_size=4))
def test_quantiles_match_dense_weights_at_any_level(n_trees, min_samples_leaf, numerators):
    model = RandomForestRegressor(n_trees, min_samples_leaf=min_samples_leaf, random_state=n_trees).fit(X, Y)
    quantiles = np.array(numerators) / 60
    expected = compute_weighted_quantiles(Y, compute_forest_weights(model, X_NEW), quantiles)
    assert_array_equal(gpuoob.evaluate_model(model, X, Y).predict_quantiles(X_NEW, quantiles), expected)


def test_new_cases_may_differ_in_format_from_the_training_cases():
    model, y = get_regressor()
    result = gpuoob.evaluate_model(model, X, y)
    X_missing = np.where(X_NEW > 1, np.nan, X_NEW)
    for X_given, X_dense in ((csr_array(X_NEW), X_NEW), (X_missing, X_missing), (X_NEW[:1].tolist(), X_NEW[:1])):
        expected = compute_weighted_quantiles(y, compute_forest_weights(model, X_dense), [0.3])
        assert_array_equal(result.predict_quantiles(X_given, 0.3), expected)


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB", "ignore:All-NaN slice")
def test_quantiles_match_quantile_forest():
    """With one distinct case per leaf, the peer's default weights are the forest weights."""
    quantile_forest = pytest.importorskip("quantile_forest")
    peer = quantile_forest.RandomForestQuantileRegressor(20, random_state=0).fit(X, Y)
    result = gpuoob.evaluate_model(get_regressor()[0], X, Y)
    quantiles = [0.05, 0.25, 0.5, 0.95]  # of 20 values, NumPy's "lower" rule selects these as the inverted CDF does
    assert_array_equal(result.predict_quantiles(X_NEW, quantiles), peer.predict(X_NEW, quantiles, "lower"))
    quantiles = [0, 0.5, 1]  # and these, of any number of values
    assert_array_equal(result.compute_oob_quantiles(quantiles), peer.predict(X, quantiles, "lower", oob_score=True))


def test_scores_match_scikit_learn(backend):
    model, y = get_regressor(4)
    result = backend.evaluate_model(model, X, y, sample_weight=WEIGHTS)
    quantiles = [0.9, 0.1, 0.5]
    scores = result.score_oob_quantiles(quantiles)
    values = result.compute_oob_quantiles(quantiles)[result.covered]
    y = y[result.covered]
    weights = WEIGHTS[result.covered]
    pairs = zip(quantiles, values.T, strict=True)
    expected = [mean_pinball_loss(y, column, sample_weight=weights, alpha=level) for level, column in pairs]
    assert_allclose(scores.pinball_loss, expected)
    assert_allclose(scores.fraction_below, np.average(y[:, None] <= values, axis=0, weights=weights))
    assert scores.coverage == pytest.approx(np.average((values[:, 1] <= y) & (y <= values[:, 0]), weights=weights))
    assert scores.width == pytest.approx(np.average(values[:, 0] - values[:, 1], weights=weights))


@pytest.mark.parametrize("options", [{}, {"groups": GROUPS}, {"sample_weight": WEIGHTS}])
def test_quantile_interval_matches_reference(backend, options):
    model, y = get_regressor(60, is_multioutput=True)
    result = backend.evaluate_model(model, X, y, **options)
    oob_quantiles = result.compute_oob_quantiles([0.1, 0.9])
    quantiles = result.predict_quantiles(X_NEW, [0.1, 0.9])
    scores = np.maximum(oob_quantiles[:, 0] - y, y - oob_quantiles[:, 1])
    margins = [
        compute_conformal_bound(row, 0.8, options.get("sample_weight"), options.get("groups")) for row in scores.T
    ]
    low, high = result.predict_interval(X_NEW, 0.8, method="quantile")
    assert_allclose(low, quantiles[:, 0] - margins)
    assert_allclose(high, quantiles[:, 1] + margins)
    assert np.isinf(result.predict_interval(X_NEW, 0.999, method="quantile")).all()


@pytest.mark.parametrize("quantiles", [[], [5, 95], [-0.1], [np.nan], [[0.5]], "median", None])
def test_invalid_quantiles_are_rejected(quantiles):
    with pytest.raises(gpuoob.InputError, match="quantiles"):
        gpuoob.evaluate_model(get_regressor()[0], X, Y).predict_quantiles(X_NEW, quantiles)


def test_quantiles_need_trees():
    result = gpuoob.evaluate_model(BaggingRegressor(Ridge(), 20, random_state=0).fit(X, Y), X, Y)
    with pytest.raises(gpuoob.InputError, match="needs the leaves"):
        result.predict_quantiles(X_NEW, 0.5)
