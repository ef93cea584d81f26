"""Comparison of candidates, and its correction for selection bias."""

import json
import pickle

import numpy as np
import pytest
from scipy import stats

import gpuoob
from gpuoob.analysis.ranking import rank_summaries, summarize_candidate

from .. import reference
from ..datasets import make_dataset


def make_candidates(backend, noise_scales):
    """Return y, each candidate's (inbag, predictions), and each candidate's evaluation."""
    rng = np.random.default_rng(7)
    y = rng.normal(size=300)
    inputs = {
        name: (
            rng.poisson(1, (300, 8)),
            y[:, None] + scale * rng.normal(size=(300, 1)) + 0.1 * rng.normal(size=(300, 8)),
        )
        for name, scale in noise_scales.items()
    }
    return y, inputs, {name: backend.evaluate(*arrays, y) for name, arrays in inputs.items()}


def test_compare_ranks_on_shared_cases(backend):
    y, inputs, results = make_candidates(backend, {"noisy": 2, "first": 1, "second": 1})
    is_shared = np.all([(inbag == 0).any(axis=1) for inbag, _ in inputs.values()], axis=0)
    losses = {
        name: reference.compute_losses("mse", reference.compute_oob_means(inbag, predictions[:, :, None]), y)[is_shared]
        for name, (inbag, predictions) in inputs.items()
    }
    comparison = gpuoob.compare(results)
    ranking = sorted(losses, key=lambda name: losses[name].mean())
    assert [row.name for row in comparison.table] == ranking
    assert (comparison.best, comparison.indistinguishable) == (ranking[0], (ranking[1],))
    assert comparison.n_shared == is_shared.sum()
    for row in comparison.table:
        differences = losses[row.name] - losses[ranking[0]]
        expected = losses[row.name].mean(), differences.mean(), stats.sem(differences)
        assert (row.value, row.difference, row.se) == pytest.approx(expected)
    assert gpuoob.compare(results, "r2").reported == pytest.approx(1 - comparison.reported / y[is_shared].var())
    assert gpuoob.compare(results, "rmse").corrected == pytest.approx(comparison.corrected**0.5, rel=1e-5)
    assert gpuoob.compare(results, seed=1).corrected != comparison.corrected == gpuoob.compare(results).corrected
    assert json.loads(json.dumps(comparison.to_dict()))["best"] == ranking[0]
    assert "not significantly different from" in " ".join(str(comparison).split())


def test_bias_correction_matches_reference_bootstrap(backend):
    rng = np.random.default_rng(5)
    y = rng.integers(2, size=200)
    is_error = rng.random((50, 200)) < 0.2
    comparison = gpuoob.compare(
        {index: backend.evaluate(None, np.where(row, 1.0 - y, y), y) for index, row in enumerate(is_error)}
    )
    scores = []
    for indices in rng.integers(200, size=(2000, 200)):
        best_candidate = is_error[:, indices].mean(axis=1).argmin()
        scores.append(np.delete(is_error[best_candidate], indices).mean())
    assert comparison.reported == pytest.approx(is_error.mean(axis=1).min())
    assert comparison.corrected == pytest.approx(np.mean(scores), abs=0.005)
    assert comparison.corrected > comparison.reported + 0.03


@pytest.mark.parametrize(
    ("prediction_format", "metric"),
    [
        ("multioutput", "rmse"),
        ("multioutput", "r2"),
        ("votes", "balanced_error"),
        ("proba", "log_loss"),
        ("proba", "roc_auc"),
        ("binary", "average_precision"),
        ("votes", "f1"),
    ],
)
def test_compare_reports_the_same_metric_as_evaluate(backend, prediction_format, metric):
    dataset = make_dataset(prediction_format, 90, 20)
    result = dataset.evaluate(backend, sample_weight=np.arange(90) % 3, groups=np.arange(90) // 2)
    comparison = gpuoob.compare({"a": result, "b": result}, metric)
    assert comparison.reported == pytest.approx(result.metrics[metric])
    assert comparison.indistinguishable == ("b",)


def test_compare_rejects_evaluations_of_different_cases(backend):
    y, inputs, results = make_candidates(backend, {"a": 1, "b": 1})
    for other, match in [
        (backend.evaluate(*inputs["b"], y[::-1].copy()), "differ in y"),
        (backend.evaluate(*inputs["b"], y, sample_weight=np.arange(300)), "differ in sample_weight"),
        (backend.evaluate(*inputs["b"], y, groups=np.arange(300) // 2), "differ in groups"),
        (0.3, "mapping from names to evaluations"),
    ]:
        with pytest.raises(gpuoob.InputError, match=match):
            gpuoob.compare({"a": results["a"], "b": other})
    with pytest.raises(gpuoob.InputError, match="at least two"):
        gpuoob.compare({"a": results["a"]})


def test_roc_auc_difference_has_delongs_standard_error(backend):
    rng = np.random.default_rng(0)
    y = np.arange(300) % 3 == 0
    scores = {name: stats.norm.cdf(slope * y + rng.normal(size=300)) for name, slope in (("good", 2), ("poor", 0.7))}
    comparison = gpuoob.compare({name: backend.evaluate(None, each, y) for name, each in scores.items()}, "roc_auc")
    good, poor = (1.0 * (each[y][:, None] > each[~y]) for each in scores.values())
    variance = sum(stats.sem((poor - good).mean(axis=axis)) ** 2 for axis in (0, 1))
    assert comparison.table[1].difference == pytest.approx(poor.mean() - good.mean())
    assert comparison.table[1].se == pytest.approx(np.sqrt(variance), rel=0.01)
    assert comparison.table[1].distinguishable


def test_corrected_roc_auc_of_random_scores_is_one_half():
    rng = np.random.default_rng(0)
    y = np.arange(200) % 2
    comparisons = [
        gpuoob.compare({index: gpuoob.evaluate(None, rng.random(200), y) for index in range(15)}, "roc_auc")
        for _ in range(20)
    ]
    assert np.mean([comparison.reported for comparison in comparisons]) > 0.55
    assert np.mean([comparison.corrected for comparison in comparisons]) == pytest.approx(0.5, abs=0.015)


def test_compare_names_the_candidate_that_has_no_valid_estimate(backend):
    dataset = make_dataset("regression", 200, 40)
    inverted = backend.evaluate(dataset.inbag == 0, dataset.predictions, dataset.y)
    with pytest.raises(gpuoob.InputError, match=r"candidate 'second'.*inverted_mask"):
        gpuoob.compare({"first": dataset.evaluate(backend), "second": inverted})


@pytest.mark.parametrize("metric", ["error_rate", "roc_auc"])
def test_summaries_rank_as_compare_does_without_the_trees(metric):
    dataset = make_dataset("binary", 200, 200)
    results = {
        scale: gpuoob.evaluate(dataset.inbag, dataset.predictions * scale, dataset.y, backend="numpy")
        for scale in (1, 0.9)
    }
    pickles = {name: pickle.dumps(summarize_candidate(each._context, name, metric)) for name, each in results.items()}
    assert max(map(len, pickles.values())) < dataset.predictions.nbytes / 20
    ranking = rank_summaries({name: pickle.loads(data) for name, data in pickles.items()}, seed=0)
    comparison = gpuoob.compare(results, metric)
    assert (ranking.table, ranking.corrected) == (comparison.table, comparison.corrected)
    assert ranking.has_ensemble_correction


def test_correction_by_batches_matches_bootstrap_of_cases(backend):
    """With more cases than batches, and the errors sorted so that consecutive batches would not do."""
    rng = np.random.default_rng(1)
    is_error = rng.random((30, 10_000)) < 0.2
    is_error = is_error[:, np.lexsort(is_error)]
    y = np.arange(10_000) % 2
    comparison = gpuoob.compare(
        {index: backend.evaluate(None, np.where(row, 1.0 - y, y), y) for index, row in enumerate(is_error)}
    )
    counts = rng.poisson(1, (10_000, 300))
    best_errors = is_error[(is_error @ (counts * 1.0)).argmin(axis=0)].T
    expected = best_errors[counts == 0].mean()
    assert abs(comparison.corrected - expected) < 0.25 * (expected - comparison.reported)
