"""Metrics that are not means over cases: their values against scikit-learn's, and their influence values."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics

import gpuoob
from gpuoob.engine.metric import compute_weighted_metric
from gpuoob.tasks.confusion_metrics import F1, MCC, ConfusionTotals

from ..datasets import make_dataset

NAMES = ("roc_auc", "average_precision", "precision", "recall", "f1", "mcc")


def compute_expected(y, y_proba, labels, weights):
    is_binary = y_proba.ndim == 1
    kwargs = {"sample_weight": weights, "average": "binary" if is_binary else "macro", "zero_division": 0}
    indicators = y if is_binary else np.eye(y_proba.shape[1])[y]
    return {
        "roc_auc": metrics.roc_auc_score(indicators, y_proba, sample_weight=weights),
        "average_precision": metrics.average_precision_score(indicators, y_proba, sample_weight=weights),
        "precision": metrics.precision_score(y, labels, **kwargs),
        "recall": metrics.recall_score(y, labels, **kwargs),
        "f1": metrics.f1_score(y, labels, **kwargs),
        "mcc": metrics.matthews_corrcoef(y, labels, sample_weight=weights),
    }


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("prediction_format", ["binary", "votes", "proba_many"])
def test_statistics_and_class_table_match_scikit_learn(backend, prediction_format, is_weighted):
    dataset = make_dataset(prediction_format, 300)
    weights = np.random.default_rng(1).integers(0, 4, 300) * 0.7 if is_weighted else None
    result = dataset.evaluate(backend, sample_weight=weights)
    is_covered = backend.to_host(result.covered)
    y = dataset.y[is_covered]
    labels = result.labels.compressed()
    weights = weights[is_covered] if is_weighted else None
    expected = compute_expected(y, backend.to_host(result.predictions)[is_covered], labels, weights)
    assert {name: result.metrics[name] for name in NAMES} == pytest.approx(expected, rel=1e-11)
    expected_table = metrics.precision_recall_fscore_support(
        y, labels, average=None, sample_weight=weights, zero_division=np.nan
    )
    assert list(result.class_metrics) == ["precision", "recall", "f1", "support"]
    assert_allclose(result.class_metrics.T, expected_table)
    assert_allclose(list(result.to_dict()["class_metrics"].values()), expected_table)


def test_macro_averages_follow_scikit_learn_for_unpredicted_and_absent_classes():
    y = np.array([0, 0, 1, 1, 2, 2, 0, 1])
    labels = np.array([0, 3, 1, 0, 1, 0, 0, 1])  # class 2 is never predicted, 3 never occurs, and 4 does neither
    result = gpuoob.evaluate(np.zeros((8, 1)), np.eye(5)[labels][:, None], y, classes=np.arange(5))
    for name in ("precision", "recall", "f1"):
        expected = getattr(metrics, f"{name}_score")(y, labels, average="macro", zero_division=0)
        assert result.metrics[name] == pytest.approx(expected)
    assert result.class_metrics["precision"].isna().tolist() == [False, False, True, False, True]


@pytest.mark.parametrize("prediction_format", ["binary", "votes"])
def test_influence_values_match_finite_differences(prediction_format):
    dataset = make_dataset(prediction_format, 40)
    context = gpuoob.evaluate(dataset.inbag, dataset.predictions, dataset.y, backend="numpy", **dataset.kwargs)._context
    weights = context.get_case_weights() * np.random.default_rng(0).uniform(0.5, 2, 40)
    rows = np.flatnonzero(weights)
    with context.backend.device_context():
        for metric in map(context.task.metrics.get, NAMES):
            value, influence = metric.statistic.linearize(context, context.oob_sums, weights)
            shifted = [compute_weighted_metric(context, metric, weights + 1e-6 * np.eye(40)[row]) for row in rows]
            assert_allclose(influence[rows], (np.array(shifted) - value) / 1e-6, atol=1e-7, err_msg=metric.name)


def test_average_precision_ties_means_that_differ_by_rounding(backend):
    y = (np.arange(400) < 40) * 1
    inbag = np.random.default_rng(0).poisson(np.where(y == 1, 2.5, 0.3)[:, None], (400, 200))
    assert backend.evaluate(inbag, np.full(inbag.shape, 0.1), y).metrics["average_precision"] == pytest.approx(0.1)


@pytest.mark.parametrize(
    ("y", "y_proba", "explanation"),
    [
        ([0, 1, 0, 1], [0.1, 0.2, 0.3, 0.4], "precision is undefined: no covered case with any weight is predicted"),
        ([0, 0, 0, 0], [0.1, 0.2, 0.3, 0.6], "roc_auc, average_precision, recall and mcc are undefined: no covered"),
        ([1, 1, 1, 1], [0.1, 0.2, 0.3, 0.6], "roc_auc and mcc are undefined: no covered case with any weight is of"),
    ],
)
def test_undefined_metrics_are_nan_and_explained(backend, y, y_proba, explanation):
    result = backend.evaluate(None, np.array(y_proba), np.array(y), classes=[0, 1])
    [message] = [finding.message for finding in result.findings if finding.code == "undefined_metric"]
    assert message.startswith(explanation)
    assert [name for name in NAMES if np.isnan(result.metrics[name])] == [
        name for name in NAMES if name in explanation.split(":")[0].replace(",", "").split()
    ]


def test_statistics_do_not_build_the_confusion_matrix():
    y = np.arange(100_000)  # a matrix of these classes would need 80 GB
    totals = ConfusionTotals(y % 2 * 1.0, np.ones(len(y)), np.ones(len(y)))
    assert F1.score_totals(totals)[0] == pytest.approx(0.5)
    assert MCC.score_totals(totals)[0] == pytest.approx(0.5, abs=1e-4)
