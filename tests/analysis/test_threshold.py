"""Threshold tuning and its correction for selection bias."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics

import gpuoob
from gpuoob import InputError

from ..datasets import make_dataset


@pytest.mark.parametrize("metric", ["error_rate", "balanced_error"])
def test_tune_threshold_matches_exhaustive_search(backend, metric):
    dataset = make_dataset("binary", 400, 30)
    dataset.predictions *= 0.6
    groups = np.arange(400) // 2
    result = dataset.evaluate(backend, groups=groups)
    tuned = result.tune_threshold(metric)
    is_covered = backend.to_host(result.covered)
    y_proba = backend.to_host(result.predictions)[is_covered]
    y = dataset.y[is_covered]
    weights = 1 / np.bincount(y)[y] if metric == "balanced_error" else None
    errors = [np.average((y_proba >= threshold) != y, weights=weights) for threshold in [*y_proba, 1]]
    assert tuned.reported == pytest.approx(min(errors))
    tuned_result = dataset.evaluate(backend, groups=groups, threshold=tuned.threshold)
    assert tuned_result.metrics[metric] == pytest.approx(tuned.reported)
    assert abs(tuned.threshold - 0.3) < 0.1


def test_tune_threshold_corrects_random_labels_to_error_rate_of_one_half(backend):
    rng = np.random.default_rng(6)
    results = [backend.evaluate(None, rng.random(100), rng.integers(2, size=100)).tune_threshold() for _ in range(12)]
    assert np.mean([tuned.reported for tuned in results]) < 0.45
    assert_allclose(np.mean([tuned.corrected for tuned in results]), 0.5, atol=0.035)


def compute_negative_cost(y, labels, sample_weight):
    return -np.average(2 * (labels > y) + 7 * (labels < y), weights=sample_weight)


@pytest.mark.parametrize(
    ("options", "score", "sign"),
    [
        ({"metric": "f1"}, metrics.f1_score, 1),
        ({"metric": "mcc"}, metrics.matthews_corrcoef, 1),
        ({"false_positive_cost": 2, "false_negative_cost": 7}, compute_negative_cost, -1),
    ],
)
def test_threshold_and_correction_match_a_direct_search(backend, options, score, sign):
    rng = np.random.default_rng(0)
    y_proba = rng.beta(1, 2, 600).round(1)
    y = (rng.random(600) < y_proba) * 1
    weights = rng.uniform(0.5, 2, 600)
    tuned = backend.evaluate(None, y_proba, y, sample_weight=weights).tune_threshold(**options)
    all_labels = [(y_proba >= threshold) * 1 for threshold in np.unique(y_proba)]
    best_score = max(score(y, labels, sample_weight=weights) for labels in all_labels)
    assert sign * tuned.reported == pytest.approx(best_score)
    assert score(y, (y_proba >= tuned.threshold) * 1, sample_weight=weights) == pytest.approx(best_score)
    assert 0.9 * abs(best_score) < tuned.corrected < 1.1 * abs(best_score)
    assert sign * tuned.corrected < best_score


def test_corrected_mcc_of_random_labels_is_zero():
    rng = np.random.default_rng(6)
    results = [
        gpuoob.evaluate(None, rng.random(100), rng.integers(2, size=100)).tune_threshold("mcc") for _ in range(30)
    ]
    assert np.mean([tuned.reported for tuned in results]) > 0.12
    assert_allclose(np.mean([tuned.corrected for tuned in results]), 0, atol=0.04)


@pytest.mark.parametrize(
    ("options", "match"),
    [
        ({"metric": "recall"}, "takes error_rate, accuracy, balanced_error, f1, mcc"),
        ({"metric": "f1", "false_positive_cost": 2}, "metric must be None"),
        ({"false_negative_cost": 0}, "false_negative_cost must be a positive number, got 0"),
    ],
)
def test_tune_threshold_rejects_invalid_objectives(options, match):
    with pytest.raises(InputError, match=match):
        gpuoob.evaluate(None, np.linspace(0.1, 0.9, 10), np.arange(10) % 2).tune_threshold(**options)
