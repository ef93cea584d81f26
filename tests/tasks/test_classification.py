"""Labels, class order and the decision rule."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpuoob

from .. import reference
from ..datasets import make_dataset


@pytest.mark.parametrize(
    "labels", [np.arange(300), np.arange(300) * 3 - 50, np.array([f"c{index:03}" for index in range(300)])]
)
def test_votes_support_300_classes(backend, labels):
    rng = np.random.default_rng(3)
    inbag = rng.poisson(1, (600, 9))
    votes = rng.integers(300, size=(600, 9))
    result = backend.evaluate(inbag, labels[votes], labels[np.arange(600) % 300], task="classification")
    expected = reference.compute_oob_means(inbag, reference.get_contributions(votes, range(300)))
    assert_allclose(backend.to_host(result.predictions), expected)
    expected_indices = reference.predict_classes(expected[(inbag == 0).any(axis=1)])
    assert_array_equal(result.labels.compressed(), labels[expected_indices])


def test_labels_may_have_any_dtype(backend):
    dataset = make_dataset("votes")
    expected = dataset.evaluate(backend).labels.compressed()
    for labels in (
        np.array(["a", "bb", "ç"]),
        np.array(["a", "b", "c"], object),
        np.array([-1.5, 2, 40]),
        np.array([b"a", b"b", b"c"]),
    ):
        result = backend.evaluate(dataset.inbag, labels[dataset.predictions], labels[dataset.y], task="classification")
        assert_array_equal(result.labels.compressed(), labels[expected])
        assert list(result.coverage.by_class) == labels.tolist()
    categories = ["z", "y", "x"]
    y = pd.Series(pd.Categorical.from_codes(dataset.y, categories))
    result = backend.evaluate(pd.DataFrame(dataset.inbag), pd.DataFrame(dataset.predictions + 1), y, code_base=1)
    assert result.classes.tolist() == categories
    assert_array_equal(result.labels.compressed(), np.array(categories)[expected])


def test_object_labels_are_compared_by_value():
    indices = np.random.default_rng(0).integers(3, size=(30_000, 4))
    labels = np.array(["ash", "elm", "oak"], object)
    votes = labels[indices]
    votes[1::977, 1] = [label.upper().lower() for label in votes[1::977, 1]]  # equal but distinct objects
    result = gpuoob.evaluate(np.zeros_like(indices), votes, labels[indices[:, 0]])
    assert_allclose(result.predictions, (indices[:, :, None] == np.arange(3)).mean(axis=1))


def test_labels_are_never_read_as_class_indices(backend):
    y = np.array([1, 2, 4])
    inbag = np.zeros((3, 1), int)
    assert backend.evaluate(inbag, y[:, None], y, task="classification").metrics["error_rate"] == 0
    assert backend.evaluate(inbag, np.array([[1], [2], [3]]), y, code_base=1).labels.tolist() == [1, 2, 4]
    with pytest.raises(gpuoob.InputError, match="code_base"):
        backend.evaluate(inbag, np.array([[1], [2], [3]]), y, task="classification")


def test_fractional_labels_are_not_read_as_probabilities(backend):
    y = np.array([0.1, 0.2, 0.2])
    assert backend.evaluate(np.zeros((3, 1), int), y[:, None], y, task="classification").metrics["error_rate"] == 0


def test_task_is_regression_if_only_the_last_prediction_is_fractional(backend):
    predictions = np.ones((3000, 2))
    predictions[-1, 0] = 1.5
    assert backend.evaluate(np.zeros((3000, 2), int), predictions, np.arange(3000)).task == "regression"


@pytest.mark.parametrize("container", ["arrow", "chunked", "pandas", "polars"])
def test_classes_keep_their_declared_order(container):
    y = pa.DictionaryArray.from_arrays([1, 0, 1], ["well", "ill"], ordered=True)
    if container == "polars":
        polars = pytest.importorskip("polars")
        y = polars.Series(y.to_pylist(), dtype=polars.Enum(["well", "ill"]))
    elif container != "arrow":
        y = pa.chunked_array([y]) if container == "chunked" else pd.Series(pd.arrays.ArrowExtensionArray(y))
    result = gpuoob.evaluate(np.zeros((3, 1), int), [[0.9], [0.2], [0.8]], y)
    assert (result.classes.tolist(), result.metrics["error_rate"]) == (["well", "ill"], 0)


def test_threshold_applies_to_every_binary_format(backend):
    dataset = make_dataset("binary")
    votes = dataset.predictions > 0.5
    labels = np.array([-1.0, 1.0])
    means = reference.compute_oob_means(dataset.inbag, reference.get_contributions(votes))
    expected = reference.predict_classes(means[(dataset.inbag == 0).any(axis=1)], 0.25)
    for predictions, y in [
        (votes, dataset.y),
        (votes * 1.0, dataset.y == 1),
        (np.eye(2)[votes * 1], dataset.y),
        (labels[votes * 1], labels[dataset.y]),
    ]:
        result = backend.evaluate(dataset.inbag, predictions, y, threshold=0.25, task="classification")
        assert_array_equal(result.labels.compressed(), result.classes[expected])
    soft_result = backend.evaluate(dataset.inbag, dataset.predictions, labels[dataset.y], task="classification")
    assert soft_result.metrics == dataset.evaluate(backend).metrics


@pytest.mark.parametrize(
    ("y", "y_proba", "kwargs", "error_rate"),
    [
        ([1, 0, 1, 0], [0.52, 0.48, 0.50, 0.70], {}, 0.25),
        ([1, 0, 1, 0], [0.52, 0.48, 0.50, 0.70], {"equality": None}, 0.25),
        ([1, 0, 1, 0], [0.52, 0.48, 0.50, 0.70], {"equality": "negative"}, 0.5),
        ([0, 1, 1, 0], [0.49, 0.50, 0.31, 0.51], {"equality": "positive"}, 0.5),
    ],
)
def test_threshold_matches_worked_examples(backend, y, y_proba, kwargs, error_rate):
    assert backend.evaluate(None, np.array(y_proba), np.array(y), **kwargs).metrics["error_rate"] == error_rate


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_trees", [3, 5000])
def test_equality_tolerates_rounding_error(backend, dtype, n_trees):
    inbag = np.zeros((3, n_trees), int)
    predictions = np.full((3, n_trees), 0.7, dtype) + np.array([[0], [1e-6], [-1e-6]], dtype)
    for equality, expected in (("positive", [1, 1, 0]), ("negative", [0, 1, 0])):
        result = backend.evaluate(inbag, predictions, [0, 1, 1], threshold=0.7, equality=equality)
        assert result.labels.tolist() == expected


@pytest.mark.parametrize(
    ("threshold", "equality", "expected"),
    [(0, "positive", [1, 1]), (0, "negative", [0, 1]), (1, "positive", [0, 1]), (1, "negative", [0, 0])],
)
def test_threshold_may_be_zero_or_one(backend, threshold, equality, expected):
    result = backend.evaluate(None, np.array([0.0, 1.0]), [0, 1], threshold=threshold, equality=equality)
    assert result.labels.tolist() == expected


def test_tie_is_not_broken_by_rounding_error(backend):
    y_proba = np.array([[[0.1, 0.3, 0.6], [0.7, 0.3, 0.0], [0.3, 0.5, 0.2]]])  # classes 0 and 1 both sum to 1.1
    assert y_proba[0, :, 0].sum() < y_proba[0, :, 1].sum()
    assert backend.evaluate(np.zeros((1, 3), int), y_proba, [1], classes=[0, 1, 2]).labels.tolist() == [0]
