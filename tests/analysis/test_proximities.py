"""Neighbors and outlier scores, against the dense matrix of OOB proximities."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import median_abs_deviation
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

import gpuoob
from gpuoob.backends.cpu import workers
from gpuoob.backends.portable import proximity

from .forests import GROUPS, LABELS, N_CASES, WEIGHTS, X, Y, get_classifier, get_oob_mask, get_regressor


def compute_proximities(model, groups=None):
    leaves = model.apply(X)
    is_oob = get_oob_mask(model, groups)
    are_both_oob = is_oob[:, None] & is_oob
    return ((leaves[:, None] == leaves) & are_both_oob).sum(axis=2) / np.maximum(are_both_oob.sum(axis=2), 1)


def compute_reference_scores(proximities, classes, weights):
    """The integer weights count as copies."""
    scores = np.full(N_CASES, np.nan)
    for label in np.unique(classes):
        rows = np.flatnonzero((classes == label) & (weights * proximities.diagonal() > 0))
        distances = N_CASES / (proximities[np.ix_(rows, rows)] ** 2 @ weights[rows])
        copies = np.repeat(distances, weights[rows].astype(int))
        scores[rows] = (distances - np.median(copies)) / (1.4826 * median_abs_deviation(copies))
    return scores


@pytest.mark.parametrize("is_hashed", [False, True])
@pytest.mark.parametrize(("n_trees", "is_classifier", "memory_limit"), [(70, True, None), (9, False, 12_000)])
def test_proximities_match_dense_matrix(backend, is_hashed, n_trees, is_classifier, memory_limit, monkeypatch):
    monkeypatch.setattr(workers, "MIN_OPERATIONS_PER_THREAD", 1)
    monkeypatch.setattr(proximity, "MAX_TABLE_RATIO", 0 if is_hashed else N_CASES)
    model, y = (get_classifier(n_trees), LABELS) if is_classifier else get_regressor(n_trees, min_samples_leaf=4)
    result = backend.evaluate_model(model, X, y, sample_weight=WEIGHTS, groups=GROUPS, memory_limit=memory_limit)
    proximities = compute_proximities(model, GROUPS)
    expected_scores = compute_reference_scores(proximities, LABELS * is_classifier, WEIGHTS)
    assert_allclose(result.compute_outlier_scores().scores, expected_scores, atol=1e-10)
    proximities *= (WEIGHTS > 0) & ~np.eye(N_CASES, dtype=bool)
    order = np.argsort(-proximities, axis=1, kind="stable")[:, :12]
    expected = np.take_along_axis(proximities, order, axis=1)
    neighbors = result.find_neighbors(12)
    assert_array_equal(neighbors.proximities, expected)
    assert_array_equal(neighbors.indices, np.where(expected > 0, order, -1))
    assert len(neighbors.to_frame()) == np.count_nonzero(expected)


def test_mislabeled_case_is_the_first_outlier():
    labels = np.where(X[:, 0] > 0, "high", "low")
    labels[X[:, 0].argmax()] = "low"
    model = RandomForestClassifier(50, random_state=0).fit(X, labels)
    frame = gpuoob.evaluate_model(model, X, labels).compute_outlier_scores().to_frame()
    assert (frame.index[0], frame["class"].iloc[0]) == (X[:, 0].argmax(), "low")
    assert frame["score"].is_monotonic_decreasing


def test_outlier_scores_are_undefined_without_spread():
    model = RandomForestRegressor(200, min_samples_leaf=N_CASES, random_state=0).fit(X, Y)
    result = gpuoob.evaluate_model(model, X, Y)
    assert np.isnan(result.compute_outlier_scores().scores).all()
    assert result.find_neighbors(2).indices[:3].tolist() == [[1, 2], [0, 2], [0, 1]]
    assert_array_equal(result.compute_impurity_importance().mean, 0)
    assert_array_equal(result.importance(local=True).p_value, 1)


def test_proximities_stay_within_memory_limit():
    features = np.random.default_rng(0).normal(size=(6000, 2)).astype(np.float32)
    model = RandomForestRegressor(40, max_samples=200, random_state=0).fit(features, features[:, 0])
    result = gpuoob.evaluate_model(model, features, features[:, 0], backend="numpy", memory_limit="2MB")
    gpuoob.evaluate_model(model, features, features[:, 0], backend="numpy", memory_limit="2MB").find_neighbors(1)
    tracemalloc.start()
    result.find_neighbors(1)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 2.5e6


@pytest.mark.parametrize("n_neighbors", [0, 1.5, N_CASES])
def test_find_neighbors_rejects_invalid_count(n_neighbors):
    with pytest.raises(gpuoob.InputError, match="n_neighbors must be"):
        gpuoob.evaluate_model(get_regressor()[0], X, Y).find_neighbors(n_neighbors)
