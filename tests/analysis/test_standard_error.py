"""Standard errors against their definitions in NumPy, and against forestci."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import BaggingRegressor, RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeClassifier

import gpuoob

from .forests import (
    GROUPS,
    LABELS,
    N_CASES,
    X_NEW,
    X,
    Y,
    count_draws,
    get_classifier,
    get_oob_mask,
    get_regressor,
    predict_per_tree,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*standard errors are NaN")
METHODS = ["infinitesimal", "jackknife"]


def compute_variances(model, method, groups=None):
    predictions = predict_per_tree(model, X_NEW)
    deviations = predictions - predictions.mean(axis=1, keepdims=True)
    n_trees = predictions.shape[1]
    groups = np.arange(N_CASES) if groups is None else groups
    if method == "infinitesimal":
        counts = np.equal.outer(np.unique(groups), groups) @ count_draws(model)
        covariances = np.einsum("gt,rtk->grk", counts - counts.mean(axis=1, keepdims=True), deviations) / n_trees
        return (covariances**2).sum(axis=0) - counts.var(axis=1).sum() * predictions.var(axis=1) / n_trees
    masks = [mask for mask in get_oob_mask(model, groups)[np.unique(groups, return_index=True)[1]] if mask.any()]
    terms = [
        deviations[:, mask].mean(axis=1) ** 2 - predictions.var(axis=1, ddof=1) * (1 / mask.sum() - 1 / n_trees)
        for mask in masks
    ]
    return (len(masks) - 1) * np.mean(terms, axis=0)


def assert_matches_variances(standard_errors, variances):
    assert_allclose(standard_errors**2, np.where(variances < 0, np.nan, variances), rtol=1e-7, atol=1e-12)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("options", [{}, {"groups": GROUPS}, {"memory_limit": 450_000}])
def test_standard_errors_match_definition(backend, method, options):
    for model, y in (get_regressor(60), (get_classifier(60, min_samples_leaf=3), LABELS)):
        actual = backend.evaluate_model(model, X, y, **options).predict_standard_error(X_NEW, method)
        variances = compute_variances(model, method, options.get("groups"))
        assert_matches_variances(actual, variances if y is LABELS else variances[:, 0])


@pytest.mark.parametrize("options", [{}, {"bootstrap": False, "max_samples": 0.4}])
def test_infinitesimal_jackknife_matches_forestci(options):
    forestci = pytest.importorskip("forestci")
    model = BaggingRegressor(n_estimators=30, random_state=0, **options).fit(X, Y) if options else get_regressor()[0]
    inbag = count_draws(model) if options else None
    expected = forestci.random_forest_error(model, X.shape, X_NEW, inbag=inbag, calibrate=False)
    assert_matches_variances(gpuoob.evaluate_model(model, X, Y).predict_standard_error(X_NEW), expected)


class MeanPredictor:
    def __init__(self, mean):
        self.mean = mean

    def predict(self, X_rows):
        return np.full(len(X_rows), self.mean)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("sampling", ["bootstrap", "subsample", "small bootstrap", "rows of groups", "groups"])
def test_standard_error_of_a_bagged_mean_is_the_textbook_one(method, sampling):
    rng = np.random.default_rng(0)
    n_groups = 60
    n_trees = 2000
    group_y = rng.normal(size=n_groups)
    groups = np.repeat(np.arange(n_groups), 2 if "groups" in sampling else 1)
    n_sampled = len(groups) if sampling == "rows of groups" else n_groups
    n_draws = n_sampled // 2 if sampling in ("subsample", "small bootstrap") else n_sampled
    bags = [rng.choice(n_sampled, n_draws, replace=sampling != "subsample") for _ in range(n_trees)]
    inbag = np.stack([np.bincount(bag, minlength=n_sampled) for bag in bags], axis=1)
    inbag = inbag[groups] if sampling == "groups" else inbag
    y = group_y[groups]
    estimators = [MeanPredictor(mean) for mean in y @ inbag / inbag.sum(axis=0)]
    result = gpuoob.evaluate_model(
        estimators, rng.random((len(y), 1)), y, inbag=inbag, groups=groups, task="regression"
    )
    expected = group_y.std(ddof=1) / np.sqrt(n_groups)
    assert result.predict_standard_error([[0.0]], method)[0] == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize("method", METHODS)
def test_warning_counts_negative_variances_and_its_trees_remove_them(method):
    def predict(n_trees):
        model = RandomForestRegressor(n_trees, max_depth=3, random_state=0).fit(X[:30], Y[:30])
        return gpuoob.evaluate_model(model, X[:30], Y[:30]).predict_standard_error(X, method)

    with pytest.warns(RuntimeWarning, match="standard errors are NaN") as records:
        n_negative = np.isnan(predict(15)).sum()
    message = str(records.pop(RuntimeWarning).message)
    assert message.startswith(f"{n_negative} of {N_CASES} ")
    n_trees = int(re.search(r"About ([\d,]+) trees", message)[1].replace(",", ""))
    assert np.isnan(predict(n_trees)).sum() <= 1 < n_negative


@pytest.mark.parametrize("method", METHODS)
def test_standard_error_is_zero_where_the_trees_agree(method):
    y = np.where(X[:, 0] > 0, 0.1, 0.7)
    result = gpuoob.evaluate_model(RandomForestRegressor(30, random_state=0).fit(X, y), X, y)
    assert_array_equal(result.predict_standard_error(X_NEW[abs(X_NEW[:, 0]) > 0.3], method), 0)


def test_jackknife_reweights_a_class_that_is_rarely_oob():
    inbag = np.random.default_rng(0).poisson(np.where(LABELS == 0, 3.5, 0.5)[:, None], (N_CASES, 20))
    trees = [DecisionTreeClassifier(max_depth=2, random_state=0).fit(X, LABELS, counts) for counts in inbag.T]
    predictions = np.stack([tree.predict_proba(X_NEW) for tree in trees])
    is_covered = (inbag == 0).any(axis=1)
    factors = (np.bincount(LABELS) / np.bincount(LABELS, is_covered))[LABELS[is_covered]]
    terms = [
        (predictions[mask].mean(axis=0) - predictions.mean(axis=0)) ** 2
        - predictions.var(axis=0, ddof=1) * (1 / mask.sum() - 1 / 20)
        for mask in inbag[is_covered] == 0
    ]
    actual = gpuoob.evaluate_model(trees, X, LABELS, inbag=inbag).predict_standard_error(X_NEW, "jackknife")
    assert_matches_variances(actual, np.tensordot(factors, terms, axes=1) * (1 - 1 / len(terms)))


def test_limits_are_reported():
    model, y = get_regressor()
    with pytest.raises(gpuoob.InputError, match="memory_limit of at least 9,600 bytes"):
        gpuoob.evaluate_model(model, X, y, memory_limit=9000).predict_standard_error(X_NEW)
    with pytest.raises(gpuoob.InputError, match="at least 3 trees"):
        gpuoob.evaluate_model(get_regressor(2)[0], X, y).predict_standard_error(X_NEW)
    linear = BaggingRegressor(LinearRegression(), 20, random_state=0).fit(X, 1e10 * Y)
    with pytest.raises(gpuoob.InputError, match="row 1 of X_new"), np.errstate(all="ignore"):
        gpuoob.evaluate_model(linear, X, 1e10 * Y).predict_standard_error([X[0], [1e300, 0, 0, 0]])
