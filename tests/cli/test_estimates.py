"""`gpuoob threshold` and `gpuoob evaluate --metric`."""

from dataclasses import asdict

import pytest

import gpuoob

from .helpers import run_cli, write_bundle


@pytest.fixture
def result(working_directory):
    dataset = write_bundle(prediction_format="binary")
    return gpuoob.evaluate(dataset.inbag, dataset.predictions, dataset.y)


def test_threshold_gives_the_result_of_the_api(result):
    for arguments, options in (
        (("--metric", "mcc"), {"metric": "mcc"}),
        (("--false-negative-cost", 4), {"false_negative_cost": 4}),
    ):
        expected = asdict(result.tune_threshold(**options))
        document = run_cli("threshold", "case.npz", "--json", *arguments)
        assert {key: document[key] for key in expected} == pytest.approx(expected)
    assert repr(result.tune_threshold().threshold) in run_cli("threshold", "case.npz")
    assert "no method for 'brier'" in run_cli("threshold", "case.npz", "--metric", "brier", exit_code=2)


def test_metric_selects_the_interval(result):
    document = run_cli("evaluate", "case.npz", "--metric", "roc_auc", "--json")
    assert document["interval"] == pytest.approx(asdict(result.interval("roc_auc")))
    assert "expect f1" in " ".join(run_cli("evaluate", "case.npz", "--metric", "f1").split())
    assert "no method for 'mse'" in run_cli("evaluate", "case.npz", "--metric", "mse", exit_code=2)
