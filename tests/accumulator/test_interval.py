"""An Accumulator gives the interval that `evaluate` gives, for squared losses."""

import pickle
from dataclasses import astuple
from pathlib import Path

import numpy as np
import pytest

import gpuoob

from ..datasets import make_dataset

FORMAT_1_DIRECTORY = Path(__file__).parent.parent / "fixtures" / "format1"


@pytest.mark.parametrize(
    ("prediction_format", "metric"),
    [("regression", "mse"), ("multioutput", "r2"), ("binary", "brier"), ("proba", "brier"), ("votes", "brier")],
)
@pytest.mark.parametrize("has_groups", [False, True])
def test_accumulator_interval_equals_that_of_evaluate(backend, prediction_format, metric, has_groups):
    dataset = make_dataset(prediction_format, n_cases=60, n_trees=40)
    kwargs = dataset.kwargs | {"sample_weight": np.linspace(1, 2, 60)}
    kwargs |= {"groups": np.arange(60) // 2} if has_groups else {}
    first, second = (gpuoob.Accumulator(dataset.y, backend=backend.name, **kwargs) for _ in range(2))
    first.update(dataset.inbag[:, :1], dataset.predictions[:, :1])
    if has_groups:
        second.update(dataset.inbag[:, 1:], dataset.predictions[:, 1:])
    else:
        for rows in (np.arange(59, 0, -2), slice(0, 60, 2)):
            second.update(dataset.inbag[rows, 1:], dataset.predictions[rows, 1:], rows)
    first.merge(pickle.loads(pickle.dumps(second)))
    expected = dataset.evaluate(backend, **kwargs).interval(metric)
    assert astuple(first.result().interval(metric))[1:] == pytest.approx(astuple(expected)[1:], rel=1e-9)


def test_accumulator_interval_keeps_precision_at_a_large_offset():
    dataset = make_dataset("regression", n_cases=60, n_trees=40)
    accumulator = gpuoob.Accumulator(dataset.y + 1e9)
    accumulator.update(dataset.inbag, dataset.predictions + 1e9)
    expected = gpuoob.evaluate(dataset.inbag, dataset.predictions, dataset.y).interval()
    assert astuple(accumulator.result().interval())[1:] == pytest.approx(astuple(expected)[1:], rel=1e-4)


def test_accumulator_has_no_interval_for_an_error_rate():
    dataset = make_dataset("binary")
    accumulator = gpuoob.Accumulator(dataset.y)
    accumulator.update(dataset.inbag, dataset.predictions)
    with pytest.raises(gpuoob.InputError, match="Accumulator"):
        accumulator.result().interval("error_rate")


def test_format_1_pickle_gives_no_interval_from_partial_squares():
    accumulator = pickle.loads((FORMAT_1_DIRECTORY / "multioutput.pickle").read_bytes())
    y = accumulator.result().y
    accumulator.update(np.zeros((len(y), 1)), y[:, None] + 1)
    migrated = pickle.loads(pickle.dumps(accumulator))
    assert migrated.__getstate__()["format"] == 2
    assert migrated.result().metrics == accumulator.result().metrics
    with pytest.raises(gpuoob.InputError, match="Accumulator"):
        migrated.result().interval()
