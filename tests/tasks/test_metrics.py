"""Each task's metrics against scikit-learn's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics

from .. import reference
from ..datasets import make_dataset


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("prediction_format", ["regression", "multioutput", "binary", "votes", "proba_many"])
def test_metrics_match_scikit_learn(backend, prediction_format, is_weighted):
    dataset = make_dataset(prediction_format, 300)
    weights = np.random.default_rng(1).integers(0, 4, 300) * 0.7 if is_weighted else None
    result = dataset.evaluate(backend, sample_weight=weights)
    is_covered = backend.to_host(result.covered)
    y = dataset.y[is_covered]
    predictions = backend.to_host(result.predictions)[is_covered]
    kwargs = {"sample_weight": weights[is_covered] if is_weighted else None}
    if dataset.loss == "mse":
        expected = {
            "mse": metrics.mean_squared_error(y, predictions, **kwargs),
            "rmse": metrics.root_mean_squared_error(y, predictions, **kwargs),
            "mae": metrics.mean_absolute_error(y, predictions, **kwargs),
            "r2": metrics.r2_score(y, predictions, **kwargs),
        }
    else:
        labels = result.labels.compressed()
        brier_losses = reference.compute_losses("brier", predictions.reshape(len(y), -1), y)
        expected = {
            "error_rate": metrics.zero_one_loss(y, labels, **kwargs),
            "accuracy": metrics.accuracy_score(y, labels, **kwargs),
            "balanced_error": 1 - metrics.balanced_accuracy_score(y, labels, **kwargs),
            "brier": np.average(brier_losses, weights=kwargs["sample_weight"]),
            "log_loss": metrics.log_loss(y, predictions, **kwargs),
            "roc_auc": metrics.roc_auc_score(y, predictions, multi_class="ovr", **kwargs),
        }
        assert_allclose(result.confusion, metrics.confusion_matrix(y, labels, **kwargs))
        assert_allclose(result.class_errors, 1 - metrics.recall_score(y, labels, average=None, **kwargs))
    assert {name: result.metrics[name] for name in expected} == pytest.approx(expected, rel=1e-11)
    assert result.score(lambda y_true, y_pred: (len(y_true), len(y_pred))) == (is_covered.sum(),) * 2


@pytest.mark.parametrize(
    ("y", "predictions", "mse", "rmse"),
    [([12, 18, 20], [10, 21, 19], 14 / 3, 2.160), ([8, 11, 14], [9, 9, 16], 3, 1.732)],
)
def test_squared_error_matches_worked_examples(backend, y, predictions, mse, rmse):
    result = backend.evaluate(None, np.array(predictions), np.array(y), task="regression")
    assert result.metrics["mse"] == pytest.approx(mse)
    assert result.metrics["rmse"] == pytest.approx(rmse, abs=5e-4)
