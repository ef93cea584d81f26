"""`OOBSearch`."""

import gc
import subprocess
import sys
import weakref

import numpy as np
import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_diabetes
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.feature_selection import SelectKBest
from sklearn.metrics import mean_squared_error, r2_score, roc_auc_score
from sklearn.model_selection import ParameterGrid
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import gpuoob
from gpuoob import InputError, OOBSearch

from ..datasets import get_finding_codes

X, y = load_diabetes(return_X_y=True)
GRID = {"max_features": [0.3, 1.0], "min_samples_leaf": [1, 10]}


def test_search_matches_scikit_learn_oob_scores_and_compare(backend):
    search = OOBSearch(RandomForestRegressor(30, oob_score=True), GRID, backend=backend.name).fit(X, y)
    grid = list(ParameterGrid(GRID))
    forests = [RandomForestRegressor(30, oob_score=True, random_state=0, **params).fit(X, y) for params in grid]
    scores = np.array([forest.oob_score_ for forest in forests])
    assert search.results_.index.tolist() == np.argsort(-scores).tolist()
    np.testing.assert_allclose(search.results_["r2"], np.sort(scores)[::-1])
    assert search.results_["param_min_samples_leaf"].sort_index().tolist() == [1, 10, 1, 10]
    assert (search.best_index_, search.best_params_) == (scores.argmax(), grid[scores.argmax()])
    assert search.best_score_ == pytest.approx(scores.max())
    np.testing.assert_array_equal(search.predict(X), forests[scores.argmax()].predict(X))
    assert search.score(X, y) == r2_score(y, search.predict(X))
    evaluations = {index: backend.evaluate_model(forest, X, y) for index, forest in enumerate(forests)}
    assert search.corrected_score_ == pytest.approx(gpuoob.compare(evaluations, "r2").corrected)
    assert "informed_choices" in get_finding_codes(backend.evaluate_model(search, X, y))


def test_search_ranks_a_pipeline_by_a_statistic():
    X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    pipeline = make_pipeline(StandardScaler(), RandomForestClassifier(30, oob_score=True))
    search = OOBSearch(pipeline, {"randomforestclassifier__max_depth": [1, 4]}, metric="roc_auc").fit(X, y)
    assert search.best_params_ == {"randomforestclassifier__max_depth": 4}
    y_proba = search.best_estimator_[-1].oob_decision_function_[:, 1]
    assert search.best_score_ == pytest.approx(roc_auc_score(y, y_proba))
    assert search.predict_proba(X).shape == (len(X), 2)
    assert (list(search.feature_names_in_), list(search.classes_)) == (list(X), [0, 1])
    assert not hasattr(search, "decision_function")


@pytest.mark.parametrize("has_routing", [False, True])
def test_sample_weight_reaches_the_fit_and_the_metric(has_routing):
    weights = np.random.default_rng(0).uniform(0.5, 1.5, len(y))
    forest = RandomForestRegressor(40, max_depth=3, oob_score=True, random_state=1)
    expected = clone(forest).fit(X, y, sample_weight=weights).oob_prediction_
    with config_context(enable_metadata_routing=has_routing):
        pipeline = make_pipeline("passthrough", forest.set_fit_request(sample_weight=True) if has_routing else forest)
        search = OOBSearch(pipeline, {}, metric="mse").fit(X, y, sample_weight=weights)
    assert search.best_score_ == pytest.approx(mean_squared_error(y, expected, sample_weight=weights))


def test_duplicate_rows_raise_unless_groups_join_them():
    rows = np.tile(np.arange(200), 2)
    search = OOBSearch(RandomForestRegressor(80), {"min_samples_leaf": [1, 10]})
    with pytest.raises(InputError, match=r"0: min_samples_leaf=1.*duplicate_rows.*Pass groups"):
        search.fit(X[rows], y[rows])
    assert not hasattr(search, "best_estimator_")
    assert search.fit(X[rows], y[rows], groups=rows).best_score_ < 0.5  # ignoring the groups gives over 0.7


@pytest.mark.parametrize(
    ("estimator", "grid", "options", "match"),
    [
        (make_pipeline(SelectKBest(k=3), RandomForestRegressor(5)), {}, {}, "fitted_preprocessing"),
        (RandomForestRegressor(5), {"bootstrap": [False]}, {}, "bootstrap=False"),
        (RandomForestRegressor(5), {}, {"metric": "f1"}, "OOBSearch has no method for 'f1'"),
        (RandomForestRegressor(5), {}, {"backend": "gpu"}, "backend"),
        (RandomForestRegressor(5), [], {}, "at least one candidate"),
    ],
)
def test_invalid_search_raises(estimator, grid, options, match):
    with pytest.raises(InputError, match=match):
        OOBSearch(estimator, grid, **options).fit(X, y)


def test_candidate_with_uncorrectable_coverage_is_named():
    groups = np.maximum(np.arange(len(y)) // 40, np.arange(len(y)) - 400)  # ten groups of 40 rows, and single rows
    search = OOBSearch(RandomForestRegressor(30), {"max_samples": [10, None]})
    with pytest.raises(InputError, match=r"1: max_samples=None.*uncovered_cases"):
        search.fit(X, y, groups=groups)


def test_best_estimator_is_the_best_index_on_the_shared_cases():
    n_changed_selections = 0
    for seed in range(6):  # two trees cover different cases for each random_state
        grid = {"random_state": [seed, seed + 10, seed + 20]}
        forests = [RandomForestRegressor(2, max_depth=2, random_state=each).fit(X, y) for each in grid["random_state"]]
        predictions = np.array([gpuoob.evaluate_model(forest, X, y).predictions for forest in forests])
        errors = (predictions - y) ** 2
        best_index = errors[:, ~np.isnan(errors).any(axis=0)].mean(axis=1).argmin()
        n_changed_selections += best_index != np.nanmean(errors, axis=1).argmin()
        with pytest.warns(gpuoob.FindingWarning, match="uncovered_cases"):
            search = OOBSearch(RandomForestRegressor(2, max_depth=2), grid, metric="mse").fit(X, y)
        np.testing.assert_array_equal(search.predict(X), forests[best_index].predict(X))
    assert n_changed_selections


@pytest.mark.parametrize(("min_cases_for_threads", "max_held"), [(0, 1), (10_000, 2)])  # joblib holds its last output
def test_forests_held_during_a_fit_are_bounded(min_cases_for_threads, max_held, monkeypatch):
    monkeypatch.setattr("gpuoob.search.MIN_CASES_FOR_THREADS", min_cases_for_threads)
    first_trees = weakref.WeakSet()
    held_counts = []
    fit = RandomForestRegressor.fit

    def record_fit(forest, X, y):
        held_counts.append(len(first_trees))
        first_trees.add(fit(forest, X, y).estimators_[0])
        return forest

    monkeypatch.setattr(RandomForestRegressor, "fit", record_fit)
    gc.disable()  # a reference cycle would keep a forest until some later collection
    try:
        search = OOBSearch(RandomForestRegressor(25), {"max_depth": [1, 3, 2, 12, 4, 9]}).fit(X, y)
        assert (len(held_counts), max(held_counts)) == (6, max_held)
        assert list(first_trees) == search.best_estimator_.estimators_[:1]
    finally:
        gc.enable()


@pytest.mark.parametrize("min_cases_for_threads", [0, 10_000])
def test_n_jobs_does_not_change_the_result(min_cases_for_threads, monkeypatch):
    monkeypatch.setattr("gpuoob.search.MIN_CASES_FOR_THREADS", min_cases_for_threads)
    serial, parallel = (OOBSearch(RandomForestRegressor(25), GRID, n_jobs=n).fit(X, y) for n in (None, 2))
    assert parallel.comparison_ == serial.comparison_
    np.testing.assert_array_equal(parallel.predict(X), serial.predict(X))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("forest_class", [RandomForestClassifier, RandomForestRegressor])
def test_search_passes_estimator_checks(forest_class):
    results = check_estimator(OOBSearch(forest_class(6), {"max_depth": [3, None]}))
    assert sum(result["status"] == "passed" for result in results) > 45


def test_package_imports_without_scikit_learn_and_search_names_the_extra():
    code = "import sys; sys.modules['sklearn'] = None; from gpuoob import *; import gpuoob; gpuoob.OOBSearch"
    stderr = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert "BackendError" in stderr.splitlines()[-1] and "'sklearn' extra" in stderr
