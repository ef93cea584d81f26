"""The rule for invalid estimates, and the reweighting of covered cases."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import make_friedman1
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.feature_selection import SelectKBest
from sklearn.pipeline import make_pipeline

import gpuoob
from gpuoob import InputError
from gpuoob.analysis.validity import get_estimation_weights

from ..datasets import get_finding_codes, get_inbag_counts


def assert_no_estimate(result, code, remedy):
    assert code in get_finding_codes(result)
    assert np.isfinite(next(iter(result.metrics.values())))
    calls = [result.interval, lambda: gpuoob.compare({"a": result, "b": result})]
    if result.classes is not None:
        calls.append(result.tune_threshold)
    for call in calls:
        with pytest.raises(InputError, match=f"{code}.*{remedy}"):
            call()
    assert "expect " not in str(result)


def test_wrong_bags_give_no_estimate():
    X, y = make_friedman1(200, random_state=0)
    forest = RandomForestRegressor(30, random_state=0).fit(X, y)
    inbag = get_inbag_counts(forest, len(y))
    predictions = np.stack([tree.predict(X) for tree in forest.estimators_], axis=1)
    assert_no_estimate(gpuoob.evaluate(inbag[::-1], predictions, y), "mismatched_bags", "counts of this fit")
    assert_no_estimate(gpuoob.evaluate(inbag == 0, predictions, y), "inverted_mask", "invert the mask")


def test_duplicate_rows_give_no_estimate_until_grouped():
    X, y = make_friedman1(100, random_state=0)
    rows = np.repeat(np.arange(100), 2)
    forest = RandomForestRegressor(60, random_state=0).fit(X[rows], y[rows])
    result = gpuoob.evaluate_model(forest, X[rows], y[rows])
    assert_no_estimate(result, "duplicate_rows", "groups")
    with pytest.raises(InputError, match="duplicate_rows"):
        result.predict_interval(X[:2])
    assert gpuoob.evaluate_model(forest, X[rows], y[rows], groups=rows).interval().low > result.metrics["mse"]


def test_supervised_preprocessing_gives_no_estimate():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 500))
    y = rng.integers(2, size=60)
    model = make_pipeline(SelectKBest(k=10), RandomForestClassifier(30, random_state=0)).fit(X, y)
    assert_no_estimate(gpuoob.evaluate_model(model, X, y), "fitted_preprocessing", "Cross-validate")


def make_unequal_coverage(y, draw_rates, n_trees=60):
    """Return P(class 1) of a classifier that always predicts class 0, with NaN in bag."""
    rng = np.random.default_rng(0)
    is_oob = rng.poisson(draw_rates[:, None], (len(y), n_trees)) == 0
    return np.where(is_oob, rng.uniform(0.1, 0.2, is_oob.shape), np.nan)


def test_class_dependent_coverage_is_reweighted(backend):
    y = (np.arange(2000) % 10 == 0) * 1
    result = backend.evaluate(None, make_unequal_coverage(y, np.where(y, 6.0, 0.5)), y)
    assert result.metrics["error_rate"] < 0.03
    interval = result.interval()
    assert interval.estimate == pytest.approx(0.1)
    assert interval.low < 0.1 < interval.high
    assert gpuoob.compare({"a": result, "b": result}).corrected == pytest.approx(0.1, abs=0.02)


def test_uncovered_class_gives_no_estimate():
    y = (np.arange(200) < 5) * 1
    result = gpuoob.evaluate(None, make_unequal_coverage(y, np.where(y, 20.0, 0.5)), y)
    assert_no_estimate(result, "uncovered_cases", "class 1, only 0 of 5")


@pytest.mark.parametrize(("large_size", "has_estimate"), [(5, True), (15, False)])
def test_large_groups_are_reweighted_or_give_no_estimate(backend, large_size, has_estimate):
    rng = np.random.default_rng(0)
    sizes = np.repeat([1, large_size], [150, 60])
    groups = np.repeat(np.arange(len(sizes)), sizes)
    is_large = sizes[groups] > 1
    y = rng.choice([-1, 1], len(groups)) * np.where(is_large, 3.0, 0.5)
    inbag = rng.poisson(1, (len(y), 100))
    result = backend.evaluate(inbag, np.zeros(inbag.shape), y, groups=groups)
    if has_estimate:
        assert result.metrics["mse"] < 0.9 * np.mean(y**2)
        assert result.interval().estimate == pytest.approx(np.mean(y**2))
    else:
        assert_no_estimate(result, "uncovered_cases", "groups of 8 to 15 rows")


def test_coverage_that_depends_on_a_numeric_y_is_reweighted():
    y = np.linspace(0.01, 1, 2000)
    predictions = make_unequal_coverage(y, np.where(y > 0.8, 5.5, 0.5)) * 0
    result = gpuoob.evaluate(None, predictions, y)
    assert result.metrics["mse"] < 0.8 * np.mean(y**2)
    assert result.interval().estimate == pytest.approx(np.mean(y**2), rel=0.02)


def test_unexplained_coverage_gives_no_estimate():
    y = np.linspace(0.01, 1, 2000)
    predictions = make_unequal_coverage(y, np.where(np.arange(2000) % 4, 0.5, 20))
    assert_no_estimate(gpuoob.evaluate(None, predictions, y), "uncovered_cases", "smaller or unweighted bags")


def test_chance_gaps_in_coverage_keep_the_weights():
    y = (np.arange(500) % 10 == 0) * 1
    weights = np.linspace(1, 2, 500)
    result = gpuoob.evaluate(None, make_unequal_coverage(y, np.ones(500), n_trees=5), y, sample_weight=weights)
    assert_allclose(get_estimation_weights(result._context, "interval"), weights * result.covered)


def test_few_covered_cases_give_an_interval_but_no_selection():
    y = (np.arange(2000) % 10 == 0) * 1
    result = gpuoob.evaluate(None, make_unequal_coverage(y, np.where(y, 7.0, 0.5)), y)
    assert 3 <= result.coverage.by_class[1][0] < 20
    assert result.interval().estimate == pytest.approx(0.1)
    for call in (result.tune_threshold, lambda: gpuoob.compare({"a": result, "b": result})):
        with pytest.raises(InputError, match="too few to represent"):
            call()
