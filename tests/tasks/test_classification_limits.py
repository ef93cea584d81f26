"""Rounding never changes a classification result, and memory does not grow with the square of the class count."""

import tracemalloc

import numpy as np
import pytest

import gpuoob


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("sample_weight", [None, np.linspace(1, 2, 1000)], ids=["unweighted", "weighted"])
def test_roc_auc_of_a_constant_predictor_is_one_half(backend, order, sample_weight):
    y = (np.arange(1000) < 100) * 1
    inbag = np.random.default_rng(0).poisson(np.where(y == 1, 2.5, 0.3)[:, None], (1000, 200))
    predictions = np.full(inbag.shape, 0.1, order=order)
    result = backend.evaluate(np.asarray(inbag, order=order), predictions, y, sample_weight=sample_weight)
    assert result.metrics["roc_auc"] == pytest.approx(0.5)


@pytest.mark.parametrize("is_one_hot", [False, True])
def test_float16_votes_give_the_labels_of_float64(is_one_hot):
    rng = np.random.default_rng(0)
    n_classes = 3 if is_one_hot else 2
    inbag = rng.poisson(1, (200, 10_000))
    votes = rng.integers(n_classes, size=inbag.shape)
    y = rng.integers(n_classes, size=200)
    vote_counts = np.stack([((votes == label) & (inbag == 0)).sum(axis=1) for label in range(n_classes)], axis=1)
    expected = vote_counts.argmax(axis=1) if is_one_hot else vote_counts[:, 1] >= vote_counts[:, 0]
    predictions = (np.eye(3)[votes] if is_one_hot else votes).astype(np.float16)
    accumulator = gpuoob.Accumulator(y, task="classification")
    accumulator.update(inbag, predictions)
    for result in (gpuoob.evaluate(inbag, predictions, y), accumulator.result()):
        np.testing.assert_array_equal(result.labels, expected)


@pytest.mark.parametrize(("n_cases", "n_classes"), [(1500, 1500), (40_000, 40_000), (100_000, 10_001)])
def test_id_column_as_y_is_rejected(n_cases, n_classes):
    y = np.arange(n_cases) % n_classes
    with pytest.raises(gpuoob.InputError, match="ID column"):
        gpuoob.evaluate(np.zeros((n_cases, 1), np.uint8), y[:, None], y, task="classification")


def test_reports_of_many_classes_hold_no_class_by_class_matrix():
    n_classes = 2000
    y = np.arange(2 * n_classes) % n_classes
    inbag = np.random.default_rng(0).poisson(1, (len(y), 20))
    result = gpuoob.evaluate(inbag, np.broadcast_to(y[:, None], inbag.shape).copy(), y, task="classification")
    dict(result.metrics), result.findings, dict(result.baseline_metrics)
    tracemalloc.start()
    document = result.to_dict()
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert document["confusion"] is None
    assert peak_bytes < 8 * n_classes**2 / 2
