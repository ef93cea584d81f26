"""Prediction sets and intervals: their calibration, their coverage, and what every method for new cases shares."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import gpuoob
from bench.prediction_coverage import draw_classes, draw_heteroscedastic
from gpuoob.utils.progress import ProgressBar

from .forests import (
    GROUPS,
    LABELS,
    WEIGHTS,
    X_NEW,
    X,
    Y,
    compute_conformal_bound,
    count_draws,
    get_classifier,
    get_oob_mask,
    get_regressor,
    predict_per_tree,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*standard errors are NaN")
CALIBRATIONS = [{}, {"groups": GROUPS}, {"sample_weight": WEIGHTS}, {"groups": GROUPS, "sample_weight": WEIGHTS}]
METHODS = {
    "jackknife+": lambda result, X_new: result.predict_interval(X_new),
    "quantile interval": lambda result, X_new: result.predict_interval(X_new, method="quantile"),
    "quantiles": lambda result, X_new: result.predict_quantiles(X_new, [0.1, 0.9]),
    "oob quantiles": lambda result, X_new: result.compute_oob_quantiles([0.1, 0.9]),
    "quantile scores": lambda result, X_new: result.score_oob_quantiles([0.1, 0.9]).pinball_loss,
    "infinitesimal": lambda result, X_new: result.predict_standard_error(X_new),
    "jackknife": lambda result, X_new: result.predict_standard_error(X_new, "jackknife"),
    "set": lambda result, X_new: result.predict_set(X_new),
}
parametrize_methods = pytest.mark.parametrize("name", METHODS)


def fit_for_method(name, X_train, y, n_trees=20, **options):
    y = (y > 0) if name == "set" else y
    model_class = RandomForestClassifier if name == "set" else RandomForestRegressor
    return model_class(n_trees, random_state=0, **options).fit(X_train, y), X_train, y


@pytest.mark.parametrize("options", CALIBRATIONS)
def test_jackknife_interval_matches_reference(backend, options):
    model, y = get_regressor(60)
    result = backend.evaluate_model(model, X, y, **options)
    is_oob = get_oob_mask(model, options.get("groups"))
    means = predict_per_tree(model, X_NEW)[:, :, 0] @ is_oob.T / is_oob.sum(axis=1)
    residuals = abs(y - result.predictions)
    for sign, bounds in zip((-1, 1), result.predict_interval(X_NEW, 0.8), strict=True):
        arguments = (0.8, options.get("sample_weight"), options.get("groups"))
        assert_allclose(bounds, [sign * compute_conformal_bound(sign * row + residuals, *arguments) for row in means])


@pytest.mark.parametrize("options", [*CALIBRATIONS, {"voting": "hard", "memory_limit": 200_000}])
@pytest.mark.parametrize("per_class", [False, True])
def test_sets_match_reference(backend, options, per_class):
    model = get_classifier(60, min_samples_leaf=3)
    result = backend.evaluate_model(model, X, LABELS, **options)
    probabilities = predict_per_tree(model, X_NEW)
    if "voting" in options:
        probabilities = np.eye(3)[probabilities.argmax(axis=2)]
    scores = 1 - result.predictions[np.arange(len(X)), LABELS]
    weights = options.get("sample_weight", np.ones(len(X)))
    for level in (0.8, 0.98):  # the rarest class has too few cases for the second
        masks = [(label == LABELS) | (not per_class) for label in range(3)]
        bounds = [compute_conformal_bound(scores, level, weights * mask, options.get("groups")) for mask in masks]
        expected = 1 - probabilities.mean(axis=1) <= np.array(bounds) + 1e-12
        assert_array_equal(result.predict_set(X_NEW, level, per_class=per_class), expected, strict=True)


def test_bounds_count_groups_not_rows():
    groups = np.arange(len(X)) % 8
    bags = np.eye(8)[groups] == 0
    trees = [DecisionTreeRegressor(random_state=0).fit(X, Y, bag * 1.0) for bag in bags.T]
    result = gpuoob.evaluate_model(trees, X, Y, inbag=bags, groups=groups)
    for method in ("jackknife+", "quantile"):
        assert np.isinf(result.predict_interval(X_NEW, 0.9, method)).all()
        assert np.isfinite(result.predict_interval(X_NEW, 0.85, method)).all()


def test_quantile_interval_covers_and_follows_the_noise():
    rng = np.random.default_rng(0)
    X_train, y, _ = draw_heteroscedastic(rng, 2000)
    X_new, y_new, noise = draw_heteroscedastic(rng, 4000)
    model = RandomForestRegressor(50, min_samples_leaf=5, max_features=2, random_state=0).fit(X_train, y)
    low, high = gpuoob.evaluate_model(model, X_train, y).predict_interval(X_new, method="quantile")
    is_covered = (low <= y_new) & (y_new <= high)
    assert 0.88 <= is_covered.mean() <= 0.93
    assert is_covered[noise > np.quantile(noise, 0.8)].mean() >= 0.83


def test_sets_cover_overall_and_within_each_class():
    rng = np.random.default_rng(0)
    X_train, y = draw_classes(rng, 2000)
    X_new, y_new = draw_classes(rng, 4000)
    model = RandomForestClassifier(60, min_samples_leaf=5, random_state=0).fit(X_train, y)
    result = gpuoob.evaluate_model(model, X_train, y)
    assert 0.88 <= result.predict_set(X_new)[np.arange(4000), y_new].mean() <= 0.94
    sets = result.predict_set(X_new, per_class=True)
    assert min(sets[y_new == label, label].mean() for label in range(4)) >= 0.86


def test_sets_reweight_a_class_that_is_rarely_oob():
    rng = np.random.default_rng(0)
    X_train, y = draw_classes(rng, 600)
    inbag = rng.poisson(np.where(y == 3, 4, 1)[:, None], (600, 20))
    trees = [DecisionTreeClassifier(max_depth=3, random_state=0).fit(X_train, y, counts) for counts in inbag.T]
    result = gpuoob.evaluate_model(trees, X_train, y, inbag=inbag)
    is_covered = (inbag == 0).any(axis=1)
    coverages = np.bincount(y, is_covered) / np.bincount(y)
    assert coverages[3] < 0.5
    scores = 1 - result.predictions[np.arange(600), y][is_covered]
    bound = compute_conformal_bound(scores, 0.8, 1 / coverages[y[is_covered]])
    assert bound != compute_conformal_bound(scores, 0.8)
    probabilities = np.mean([tree.predict_proba(X_train) for tree in trees], axis=0)
    assert_array_equal(result.predict_set(X_train, 0.8), 1 - probabilities <= bound + 1e-12)


@parametrize_methods
def test_invalid_estimate_is_rejected(name):
    rows = np.repeat(np.arange(60), 2)
    with pytest.raises(gpuoob.InputError, match="duplicate_rows"):
        METHODS[name](gpuoob.evaluate_model(*fit_for_method(name, X[rows], Y[rows])), X_NEW)


@parametrize_methods
def test_modified_model_is_rejected(name):
    model, X_train, y = fit_for_method(name, X, Y)
    result = gpuoob.evaluate_model(model, X_train, y)
    model.estimators_[1].tree_.value[:] *= 0.5
    with pytest.raises(gpuoob.InputError, match="changed"):
        METHODS[name](result, X_NEW)


@parametrize_methods
def test_matrices_and_other_tasks_are_rejected(name):
    model, X_train, y = fit_for_method(name, X, Y)
    result = gpuoob.evaluate(count_draws(model), predict_per_tree(model, X_train).squeeze(), y)
    with pytest.raises(gpuoob.InputError, match="evaluate_model"):
        METHODS[name](result, X_NEW)
    if name not in ("infinitesimal", "jackknife"):
        result = gpuoob.evaluate_model(*fit_for_method("quantiles" if name == "set" else "set", X, Y))
        with pytest.raises(gpuoob.InputError, match=f"does not apply where the task is {result.task}"):
            METHODS[name](result, X_NEW)


@parametrize_methods
def test_memory_is_within_the_limit_and_progress_completes(name, monkeypatch):
    X_train, y, _ = draw_heteroscedastic(np.random.default_rng(0), 1000)
    arguments = fit_for_method(name, X_train, y - y.mean(), 30, max_depth=4, max_features=1)
    expected = METHODS[name](gpuoob.evaluate_model(*arguments), X_train)
    result = gpuoob.evaluate_model(*arguments, memory_limit=800_000, progress=True)
    progress_bars = []
    monkeypatch.setattr(ProgressBar, "__exit__", lambda self, *_: progress_bars.append(self))
    monkeypatch.setattr("gpuoob.utils.progress.DISPLAY_DELAY_SECONDS", np.inf)
    tracemalloc.start()
    actual = METHODS[name](result, X_train)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(actual, expected, rtol=1e-6)
    assert peak_bytes < 800_000  # dense forest weights would take 8 MB
    assert progress_bars and all(bar._is_enabled and bar._completed == bar._total for bar in progress_bars)


@pytest.mark.parametrize("name", ["jackknife+", "quantile interval", "quantiles", "infinitesimal", "set"])
def test_errors_name_x_new_and_keep_column_names(name):
    frame = pd.DataFrame(X[:, :2], columns=["X", "it's X"])
    result = gpuoob.evaluate_model(*fit_for_method(name, frame, Y))
    for X_new, expected_message in (
        (X[0], "^X_new must have shape"),
        (X[:, :1], "^X_new has 1 features"),
        ([["a", "b"]], "^X_new must"),
        (frame.iloc[:, ::-1], r"""^X_new must have the model's column order, 'X', "it's X", .* Pass X_new\["""),
    ):
        with pytest.raises(gpuoob.InputError, match=expected_message):
            METHODS[name](result, X_new)
