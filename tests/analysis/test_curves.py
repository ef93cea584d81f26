"""Error curves, per-tree errors and running predictions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gpuoob

from .. import reference
from ..datasets import make_dataset


@pytest.mark.parametrize(
    ("prediction_format", "metrics"),
    [("multioutput", ["mse", "mae"]), ("binary", ["brier", "log_loss"]), ("votes", ["error_rate", "brier"])],
)
def test_weighted_curve_matches_reference(backend, prediction_format, metrics):
    dataset = make_dataset(prediction_format, order="tree_major")
    inputs = dataset.inbag, dataset.contributions, dataset.y
    weights = np.random.default_rng(2).random(45)
    result = dataset.evaluate(backend, sample_weight=weights)
    for metric in metrics:
        assert_allclose(result.curve(metric), reference.compute_curve(metric, *inputs, weights), rtol=1e-11)
    for metric in ["rmse"] if dataset.loss == "mse" else ["accuracy", "balanced_error"]:
        assert result.curve(metric)[-1] == pytest.approx(result.metrics[metric])
    if dataset.loss == "error_rate":
        expected = [
            reference.compute_curve("error_rate", *inputs, weights * (dataset.y == label)) for label in result.classes
        ]
        assert_allclose(result.curve("class_errors"), np.transpose(expected), atol=1e-13)
    with pytest.raises(gpuoob.InputError, match="no method for 'r2'"):
        result.curve("r2")


@pytest.mark.parametrize("prediction_format", ["regression", "multioutput", "votes", "proba_many_hard"])
def test_tree_errors_and_running_predictions_match_reference(backend, prediction_format):
    dataset = make_dataset(prediction_format, order="tree_major")
    inbag = dataset.inbag
    contributions = dataset.contributions
    inbag[:, 4] = 1
    result = dataset.evaluate(backend, memory_limit=3000)
    expected_errors = [
        reference.compute_error(dataset.loss, inbag[:, [tree]], contributions[:, [tree]], dataset.y)
        for tree in range(13)
    ]
    assert_allclose(result.tree_errors(), expected_errors)
    rows = [44, 1, 3, 3]
    expected = np.stack(
        [reference.compute_oob_means(inbag[rows, :stop], contributions[rows, :stop]) for stop in range(1, 14)], axis=1
    )
    if prediction_format == "regression":
        expected = expected[..., 0]
    assert_allclose(backend.to_host(result.running_predictions(rows)), expected)


@pytest.mark.parametrize(("inbag_dtype", "prediction_dtype"), [(np.uint8, np.float32), (np.uint16, np.float64)])
def test_case_major_curve_spans_several_tiles(backend, inbag_dtype, prediction_dtype):
    rng = np.random.default_rng(0)
    inbag = rng.poisson(1, (301, 277)).astype(inbag_dtype)
    predictions = rng.random((301, 277)).astype(prediction_dtype)
    y = rng.random(301)
    is_oob = inbag == 0
    counts = is_oob.cumsum(axis=1)
    losses = ((predictions * is_oob).cumsum(axis=1, dtype=float) / np.maximum(counts, 1) - y[:, None]) ** 2
    assert_allclose(backend.evaluate(inbag, predictions, y).curve(), losses.mean(axis=0, where=counts > 0), rtol=1e-12)
