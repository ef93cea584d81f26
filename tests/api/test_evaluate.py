"""`evaluate` against the reference implementation."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import gpuoob

from .. import reference
from ..assertions import assert_matches_reference
from ..datasets import ORDERS, PREDICTION_FORMATS, get_finding_codes, make_dataset


@pytest.mark.parametrize("prediction_format", PREDICTION_FORMATS)
@pytest.mark.parametrize("order", ORDERS)
def test_evaluate_ignores_inbag_predictions_in_every_format(backend, prediction_format, order):
    dataset = make_dataset(prediction_format, n_trees=70, order=order)
    if dataset.predictions.dtype == float:
        dataset.predictions[dataset.inbag != 0] = np.nan
        dataset.predictions[1, 0] = np.inf
    else:
        dataset.predictions[dataset.inbag != 0] = -7
    serialized_inputs = pickle.dumps((dataset.inbag, dataset.predictions, dataset.y))
    result = dataset.evaluate(backend)
    assert_matches_reference(backend, result, dataset)
    assert result.backend == backend.name
    expected_curve = reference.compute_curve(dataset.loss, dataset.inbag, dataset.contributions, dataset.y)
    assert_allclose(result.curve(), expected_curve, rtol=1e-11, atol=1e-13)
    assert pickle.dumps((dataset.inbag, dataset.predictions, dataset.y)) == serialized_inputs


@given(
    st.sampled_from(["regression", "votes", "proba_many"]),
    st.integers(1, 70),
    st.integers(1, 70),
    st.sampled_from(ORDERS),
    st.integers(0, 99),
)
def test_evaluate_matches_reference_for_any_shape(backend, prediction_format, n_cases, n_trees, order, seed):
    dataset = make_dataset(prediction_format, n_cases, n_trees, order, seed)
    result = dataset.evaluate(backend)
    assert_matches_reference(backend, result, dataset)
    assert result.curve()[-1] == pytest.approx(result.metrics[dataset.loss], abs=1e-12)


@pytest.mark.parametrize(
    ("inbag_dtype", "prediction_dtype"),
    [(bool, np.float16), (np.uint8, np.float32), (np.float32, np.int16), (np.float64, np.float64)],
)
def test_evaluate_accepts_numeric_dtypes(backend, inbag_dtype, prediction_dtype):
    dataset = make_dataset("regression")
    predictions = (dataset.predictions * 9).astype(prediction_dtype)
    dataset.contributions = reference.get_contributions(predictions)
    result = backend.evaluate(dataset.inbag.astype(inbag_dtype), predictions, dataset.y)
    assert_matches_reference(backend, result, dataset)


def test_evaluate_does_not_truncate_large_inbag_counts(backend):
    inbag = np.array([[256, 0, 65536], [0, 2**32, 512]])
    result = backend.evaluate(inbag, np.array([[9.0, 1, 9], [2, 9, 9]]), [0.5, 1.5])
    assert backend.to_host(result.predictions).tolist() == [1, 2]


@pytest.mark.parametrize("order", ORDERS)
def test_evaluate_keeps_precision_of_large_float32_over_many_trees(backend, order):
    dataset = make_dataset("regression", 9, 5000, order)
    y = dataset.y + 1e6
    predictions = (dataset.predictions + 1e6).astype(np.float32)
    result = backend.evaluate(dataset.inbag.astype(np.uint8), predictions, y)
    expected = reference.compute_oob_means(dataset.inbag, reference.get_contributions(predictions))[:, 0]
    assert_allclose(backend.to_host(result.predictions), expected, rtol=1e-15)
    is_covered = backend.to_host(result.covered)
    assert result.metrics["r2"] == pytest.approx(1 - result.metrics["mse"] / y[is_covered].var(), rel=1e-12)


@pytest.mark.parametrize("order", ORDERS)
def test_evaluate_indexes_more_than_2_to_the_31_elements(backend, order):
    n_cases = 66_000
    n_trees = 33_000
    shape = (n_cases, n_trees) if order == "case_major" else (n_trees, n_cases)
    inbag = backend.xp.zeros(shape, np.uint8)  # pages that are never written take no memory
    predictions = backend.xp.zeros(shape, np.uint8)
    inbag[-1, -1] = 1
    predictions[-1, -2] = 200
    predictions[-1, -1] = 99
    inbag, predictions = (array if order == "case_major" else array.T for array in (inbag, predictions))
    result = gpuoob.evaluate(inbag, predictions, np.zeros(n_cases), task="regression")
    expected = [0, 200 / (n_trees - 1)] if order == "case_major" else [200 / n_trees, 0]
    assert backend.to_host(result.predictions)[-2:].tolist() == expected
    assert int(backend.to_host(result.counts).sum(dtype=np.int64)) == n_cases * n_trees - 1 > 2**31


def test_aggregated_predictions_have_no_per_tree_results(backend):
    result = backend.evaluate(None, np.array([1.5, np.nan, 2.5]), [1.0, 7.5, 2.0])
    assert result.metrics["mse"] == 0.25
    assert (result.counts, result.coverage.n_trees, result.coverage.n_covered) == (None, None, 2)
    assert get_finding_codes(result) == ["uncovered_cases"]
    for analysis in (result.curve, result.tree_errors, result.interval, lambda: result.running_predictions([0])):
        with pytest.raises(gpuoob.InputError, match="aggregated"):
            analysis()


def test_evaluation_is_immutable_and_detects_modified_inputs(backend):
    dataset = make_dataset("regression", n_trees=20)
    predictions = backend.to_backend(dataset.predictions)
    y = dataset.y.copy()
    result, uncached_result = (gpuoob.evaluate(backend.to_backend(dataset.inbag), predictions, y) for _ in range(2))
    y[:] = 0
    expected_curve = result.curve()
    assert expected_curve[-1] == pytest.approx(result.metrics["mse"])
    with pytest.raises(AttributeError):
        result.metrics = {}
    with pytest.raises(TypeError):
        result.metrics["mse"] = 0
    assert pickle.loads(pickle.dumps(uncached_result)).curve()[-1] == pytest.approx(result.metrics["mse"])
    predictions[0, 0] += 1e-6
    assert_allclose(result.curve(), expected_curve, rtol=0)  # cached before the modification
    for analysis in (
        uncached_result.curve,
        result.tree_errors,
        result.interval,
        lambda: result.running_predictions(0),
        lambda: result.trees_needed(1),
    ):
        with pytest.raises(gpuoob.InputError, match="changed"):
            analysis()


def test_evaluation_host_arrays_are_read_only():
    dataset = make_dataset("votes")
    result = gpuoob.evaluate(dataset.inbag, dataset.predictions, dataset.y, **dataset.kwargs)
    for array in (result.predictions, result.counts, result.covered, result.labels, result.confusion, result.classes):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0
