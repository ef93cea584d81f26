"""Survival forests, against stored results of scikit-survival, and against the library where it is installed."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import gpuoob
from gpuoob import InputError
from gpuoob.analysis.permutations import draw_permutation

from ..datasets import get_finding_codes
from ..survival import compute_concordance, estimate_censoring, get_inbag, load_fixture, load_forest


@pytest.mark.parametrize(("low_memory", "memory_limit"), [(False, None), (True, 10_000)])
def test_results_match_stored_results(backend, low_memory, memory_limit):
    expected = load_fixture()
    result = backend.evaluate_model(*load_forest(low_memory), memory_limit=memory_limit)
    assert set(get_finding_codes(result)) == {"few_trees"}
    assert_allclose(backend.to_host(result.predictions), expected["risks"])
    assert result.metrics["c_index"] == pytest.approx(expected["c_index"])
    assert result.compute_uno_c(9) == pytest.approx(expected["uno_c_before_9"])
    times, survival = result.compute_oob_survival()
    assert_allclose(times, expected["times"])
    assert_allclose(backend.to_host(survival), expected["survival"], atol=1e-12)
    hazard = result.compute_oob_cumulative_hazard([0.5, times[2] + 0.5, 1000], rows=[7, 3]).values
    assert_allclose(backend.to_host(hazard), expected["hazard"][[7, 3]][:, [0, 2, -1]] * [0, 1, 1])
    brier = result.compute_brier_scores(expected["brier_times"])
    assert_allclose(brier.scores, expected["brier_scores"])
    assert brier.integrated == pytest.approx(expected["integrated_brier"])


def test_brier_score_respects_weights_and_groups():
    forest, X, y = load_forest()
    weights = np.random.default_rng(0).uniform(0, 2, len(y))
    result = gpuoob.evaluate_model(forest, X, y, sample_weight=weights, groups=np.arange(len(y)) // 2)
    inbag = get_inbag(forest)
    is_oob = np.repeat(inbag[::2] + inbag[1::2], 2, axis=0) == 0
    is_covered = is_oob.any(axis=1)
    time = load_fixture()["times"][4]
    tree_values = np.column_stack([tree.curves[tree.apply(X), 4, 1] for tree in forest.estimators_])
    survival = (tree_values * is_oob).sum(axis=1) / np.where(is_covered, is_oob.sum(axis=1), np.nan)
    assert not is_covered.all()
    assert_allclose(result.compute_oob_survival(time).values[:, 0], survival, atol=1e-12)
    is_future = y["time"] > time
    probabilities = [estimate_censoring(y, weights, each) for each in np.minimum(y["time"], time)]
    losses = (survival - is_future) ** 2 * (is_future | y["event"]) / probabilities
    expected = np.average(losses[is_covered], weights=weights[is_covered])
    assert result.compute_brier_scores([time]).scores == pytest.approx([expected])


def test_importance_matches_reference(backend):
    forest, X, y = load_forest()
    weights = np.random.default_rng(0).uniform(1, 2, len(y))
    decreases = np.zeros((len(forest.estimators_), X.shape[1]))
    for index, (tree, counts) in enumerate(zip(forest.estimators_, get_inbag(forest).T, strict=True)):
        rows = np.flatnonzero(counts == 0)
        score = compute_concordance(y[rows], tree.predict(X[rows]), weights[rows])
        for repeat, feature in np.ndindex(2, X.shape[1]):
            donors, shifts = draw_permutation(5, index, repeat, rows, X.shape[1])
            X_permuted = X[rows]
            X_permuted[:, feature] = np.roll(X[donors, feature], -shifts[feature])
            decreases[index, feature] += score - compute_concordance(y[rows], tree.predict(X_permuted), weights[rows])
    importance = backend.evaluate_model(forest, X, y, sample_weight=weights).importance(n_repeats=2, seed=5)
    assert_allclose(importance.mean, decreases.mean(axis=0) / 2, atol=1e-12)
    assert importance.mean.argmax() == 0


@pytest.mark.parametrize("low_memory", [False, True])
def test_other_y_is_rejected(low_memory):
    forest, X, y = load_forest(low_memory)
    y["event"][y["time"].argmin()] ^= True
    with pytest.raises(InputError, match="do not match the fitted trees"):
        gpuoob.evaluate_model(forest, X, y)


def test_reports_include_survival_results(backend):
    result = backend.evaluate_model(*load_forest())
    document = result.to_dict()
    times, scores = (np.array(values) for values in document["brier_scores"].values())
    assert document["metrics"]["integrated_brier"] == pytest.approx(np.trapezoid(scores, times) / np.ptp(times))
    assert document["metrics"]["integrated_brier"] < document["baseline_metrics"]["integrated_brier"] < 0.25
    assert document["n_events"] == load_fixture()["y"]["event"].sum()
    page = result.to_html()
    for text in ("Survival by risk", "Brier score over time", "as trees are added", "Decrease in a tree"):
        assert text in page
    lowest, *_, highest = gpuoob.plot.survival(result, Figure().subplots()).lines
    assert np.interp(3, *lowest.get_data()) > np.interp(3, *highest.get_data())


@pytest.mark.parametrize(
    ("call", "match"),
    [
        (lambda result, X: result.predict_interval(X), "survival"),
        (lambda result, X: result.predict_quantiles(X, [0.5]), "survival"),
        (lambda result, X: result.predict_set(X), "survival"),
        (lambda result, X: result.tune_threshold(), "two classes"),
        (lambda result, X: result.trees_needed(0.01), "trees_needed"),
        (lambda result, X: result.interval("integrated_brier"), "c_index, uno_c"),
        (lambda result, X: gpuoob.plot.residuals(result), "survival"),
        (lambda result, X: result.compute_oob_survival([2, 1]), "increasing"),
        (lambda result, X: result.compute_brier_scores([1, 1000]), "no case is at risk"),
        (lambda result, X: result.compute_uno_c(np.nan), "positive number"),
    ],
)
def test_unsupported_calls_are_rejected(call, match):
    forest, X, y = load_forest()
    with pytest.raises(InputError, match=match):
        call(gpuoob.evaluate_model(forest, X, y), X)


@pytest.mark.parametrize("class_name", ["RandomSurvivalForest", "ExtraSurvivalTrees"])
@pytest.mark.parametrize("low_memory", [False, True])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_results_match_installed_library(class_name, low_memory, is_weighted):
    forest_class = getattr(pytest.importorskip("sksurv.ensemble"), class_name)
    X, y = pytest.importorskip("sksurv.datasets").load_whas500()
    X = X.astype(float)
    forest = forest_class(30, oob_score=True, low_memory=low_memory, max_samples=0.7, random_state=0)
    forest.fit(X, y, sample_weight=1 + y["fstat"] / 2 if is_weighted else None)
    result = gpuoob.evaluate_model(forest, X, y)
    assert_allclose(result.predictions, forest.oob_prediction_)
    assert result.metrics["c_index"] == pytest.approx(forest.oob_score_)
    hazard = result.compute_oob_cumulative_hazard().values
    assert_allclose(hazard[:, forest.is_event_time_].sum(axis=1), forest.oob_prediction_)
