"""The constant predictor's metrics, and the paired test against it."""

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics
from sklearn.dummy import DummyClassifier, DummyRegressor

import gpuoob

from ..datasets import get_finding_codes, make_dataset


@pytest.mark.parametrize("prediction_format", ["multioutput", "binary", "votes"])
def test_baseline_metrics_match_dummy_estimators(backend, prediction_format):
    dataset = make_dataset(prediction_format, 120)
    weights = np.random.default_rng(1).random(120)
    result = dataset.evaluate(backend, sample_weight=weights, threshold=0.1 if prediction_format == "binary" else 0.5)
    is_covered = backend.to_host(result.covered)
    y = dataset.y[is_covered]
    kwargs = {"sample_weight": weights[is_covered]}
    if dataset.loss == "mse":
        y_pred = DummyRegressor().fit(y, y, **kwargs).predict(y)
        expected = {
            "mse": metrics.mean_squared_error(y, y_pred, **kwargs),
            "mae": metrics.mean_absolute_error(y, y_pred, **kwargs),
            "r2": 0,
        }
    else:
        dummy = DummyClassifier().fit(y, y, **kwargs)
        is_binary = prediction_format == "binary"
        expected = {
            "accuracy": dummy.score(y, y, **kwargs),
            "log_loss": metrics.log_loss(y, dummy.predict_proba(y), **kwargs),
            "f1": metrics.f1_score(y, dummy.predict(y), average="binary" if is_binary else "macro", **kwargs),
            "average_precision": dummy.class_prior_[1] if is_binary else 1 / 3,
            "roc_auc": 0.5,
            "mcc": 0,
        }
    assert list(result.baseline_metrics) == list(result.metrics)
    for reported in (result.baseline_metrics, result.to_dict()["baseline_metrics"]):
        assert {name: reported[name] for name in expected} == pytest.approx(expected)


def test_reports_show_the_baseline_beside_the_model():
    y = (np.arange(80) < 10) * 1
    result = gpuoob.evaluate(None, 0.1 + 0.8 * y, y)
    assert "Baseline (a constant predictor): error_rate 0.125," in str(result)
    page = result.to_html()
    assert all(
        text in page for text in ("Baseline", "0.125", "Metrics by class", "Precision and recall", "Calibration")
    )


def test_finding_agrees_with_one_sided_paired_t_test(backend):
    rng = np.random.default_rng(0)
    outcomes = set()
    for slope in np.linspace(0, 1, 20):
        signal = slope * rng.normal(size=30)
        y = signal + rng.normal(size=30)
        is_significant = stats.ttest_rel((signal - y) ** 2, (y.mean() - y) ** 2, alternative="less").pvalue < 0.05
        codes = get_finding_codes(backend.evaluate(None, signal, y))
        assert ("no_better_than_baseline" not in codes) == is_significant
        outcomes.add(is_significant)
    assert outcomes == {False, True}


def test_repeating_rows_within_groups_does_not_make_an_improvement_significant():
    y = np.tile([-1.1, 1.1], 10)
    signal = y * np.where(np.arange(20) < 14, 0.3, -0.3)
    inputs = (None, signal.repeat(50), y.repeat(50))
    assert "no_better_than_baseline" not in get_finding_codes(gpuoob.evaluate(*inputs))
    assert "no_better_than_baseline" in get_finding_codes(gpuoob.evaluate(*inputs, groups=np.arange(1000) // 50))
