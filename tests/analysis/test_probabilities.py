"""The precision-recall and calibration plots against scikit-learn's curves."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.calibration import calibration_curve
from sklearn.metrics import precision_recall_curve

import gpuoob

from ..datasets import make_dataset


@pytest.mark.parametrize(("prediction_format", "class_indices"), [("binary", [1]), ("votes", [0, 1, 2])])
def test_plots_match_scikit_learn(backend, prediction_format, class_indices):
    dataset = make_dataset(prediction_format, 300)
    result = dataset.evaluate(backend)
    is_covered = backend.to_host(result.covered)
    y_proba = backend.to_host(result.predictions)[is_covered].reshape(is_covered.sum(), -1)
    steps = gpuoob.plot.precision_recall(result, Figure().subplots()).lines[::2]
    lines = gpuoob.plot.calibration(result, Figure().subplots()).lines[:-1]
    for index, step, line, scores in zip(class_indices, steps, lines, y_proba.T, strict=True):
        is_positive = dataset.y[is_covered] == index
        precision, recall, _ = precision_recall_curve(is_positive, scores)
        is_step = np.flatnonzero(np.diff(recall))[::-1]
        assert_allclose(step.get_xydata()[1:], np.c_[recall[is_step], precision[is_step]])
        assert_allclose(line.get_data()[::-1], calibration_curve(is_positive, scores, n_bins=10, strategy="uniform"))


def test_weights_equal_repeated_cases_in_plots(backend):
    rng = np.random.default_rng(0)
    y_proba = rng.random(100)
    y = (rng.random(100) < y_proba) * 1
    counts = rng.integers(3, size=100)
    weighted = backend.evaluate(None, y_proba, y, sample_weight=counts)
    repeated = backend.evaluate(None, y_proba.repeat(counts), y.repeat(counts))
    for plot in (gpuoob.plot.precision_recall, gpuoob.plot.calibration):
        assert_allclose(*(plot(result, Figure().subplots()).lines[0].get_xydata() for result in (weighted, repeated)))


def test_plots_need_a_positive_case():
    result = gpuoob.evaluate(None, np.array([0.1, 0.7]), np.array([0, 0]), classes=[0, 1])
    with pytest.raises(gpuoob.InputError, match="positive class"):
        gpuoob.plot.precision_recall(result, Figure().subplots())
    assert "Calibration" not in result.to_html()
