"""A new metric is one entry in its task's table, and then works wherever its definition allows."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

import gpuoob
from gpuoob.backends.scalar.losses import get_residual
from gpuoob.backends.scalar.primitives import fabs
from gpuoob.cli import main
from gpuoob.engine.metric import Linearization, Loss, Metric, Statistic
from gpuoob.tasks import TASKS

from .. import reference
from ..datasets import make_dataset


def huber_loss(sums, offset, n_columns, count, y_true, threshold):
    residual = fabs(get_residual(sums, offset, count, y_true))
    return residual * residual / 2 if residual < 0.5 else (residual - 0.25) / 2


def miss_probability(sums, offset, n_columns, count, y_true, threshold):
    return 1 - sums[np.uint64(offset + np.int64(y_true))] / count


class PositiveProbability(Statistic):
    """The mean probability of class 1 among its own cases: a ratio, and so not a mean over all the cases."""

    def linearize(self, context, oob_sums, case_weights):
        is_positive = context.target.values[:, 0] == 1
        y_proba = oob_sums.sums[:, 1] / context.backend.xp.maximum(oob_sums.counts, 1)
        positive_weight = (case_weights * is_positive).sum()
        value = float((case_weights * is_positive * y_proba).sum() / positive_weight)
        return Linearization(value, is_positive * (y_proba - value) / positive_weight)


def compute_huber(means, y):
    residuals = abs(means[:, 0] - y)
    return np.mean(np.where(residuals < 0.5, residuals**2 / 2, (residuals - 0.25) / 2))


@pytest.mark.parametrize(
    ("task", "prediction_format", "metric", "compute_expected"),
    [
        ("regression", "regression", Metric("huber", "Huber loss", Loss(huber_loss)), compute_huber),
        (
            "classification",
            "proba",
            Metric("miss", "probability of the other classes", Loss(miss_probability, get_upper_bound=lambda _: 1.0)),
            lambda means, y: 1 - means[np.arange(len(y)), y].mean(),
        ),
        (
            "classification",
            "proba",
            Metric("soft_recall", "a statistic", higher_is_better=True, statistic=PositiveProbability()),
            lambda means, y: means[y == 1, 1].mean(),
        ),
    ],
    ids=["huber", "miss", "soft_recall"],
)
def test_new_metric_is_one_entry(backend, monkeypatch, tmp_path, task, prediction_format, metric, compute_expected):
    monkeypatch.setitem(TASKS[task].metrics, metric.name, metric)
    dataset = make_dataset(prediction_format, 100, 20)

    def score_trees(n_trees):
        means = reference.compute_oob_means(dataset.inbag[:, :n_trees], dataset.contributions[:, :n_trees])
        is_covered = ~np.isnan(means[:, 0])
        return compute_expected(means[is_covered], dataset.y[is_covered])

    expected = score_trees(20)
    result = dataset.evaluate(backend)
    assert result.metrics[metric.name] == pytest.approx(expected)
    assert metric.name in result.baseline_metrics
    if metric.loss:
        assert result.curve(metric.name) == pytest.approx([score_trees(n_trees) for n_trees in range(1, 21)])
    interval = result.interval(metric.name)
    assert interval.low < interval.estimate < interval.high
    assert abs(interval.estimate - expected) < 0.05

    paths = [str(tmp_path / f"{name}.npz") for name in ("poor", "good")]
    poor_predictions = dataset.predictions + 1 if task == "regression" else (dataset.predictions + 1 / 3) / 2
    poor = backend.evaluate(dataset.inbag, poor_predictions, dataset.y)
    comparison = gpuoob.compare({"poor": poor, "good": result}, metric.name)
    assert (comparison.best, comparison.reported) == ("good", pytest.approx(expected))

    def run_cli(*arguments):
        arguments = [*arguments, "--json", "--backend", backend.name]
        return json.loads(CliRunner().invoke(main, arguments, catch_exceptions=False).stdout)

    for path, predictions in zip(paths, (poor_predictions, dataset.predictions), strict=True):
        np.savez(path, inbag=dataset.inbag, predictions=predictions, y=dataset.y)
    assert run_cli("evaluate", paths[1])["metrics"][metric.name] == pytest.approx(expected)
    assert run_cli("compare", *paths, "--metric", metric.name)["reported"] == pytest.approx(expected)
