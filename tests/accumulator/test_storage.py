"""Pickles in format 1 open in every later version. The fixtures must never be regenerated."""

import io
import json
import pickle
from pathlib import Path
from unittest.mock import ANY

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpuoob import InputError

FIXTURES_DIRECTORY = Path(__file__).parent.parent / "fixtures"
EXPECTED_RESULTS = json.loads((FIXTURES_DIRECTORY / "format1" / "expected.json").read_text())
N_CASES = 24
LATER_FINDING_CODES = {"no_better_than_baseline"}  # the fixtures hold random predictions
# For each pickle: one tree's prediction for a case, and what that adds to the case's sums.
UPDATES = {
    "weighted_grouped": (2.5, [2.5]),
    "masked_float32": (2.5, [2.5]),
    "multioutput": ([2.5, -1.5], [2.5, -1.5]),
    "binary_threshold": (0.25, [0.25]),
    "string_votes": ("high", [0, 0, 1]),
    "coded_votes": (2, [0, 1, 0]),
    "probabilities": ([0.2, 0.5, 0.3], [0.2, 0.5, 0.3]),
    "hard_voting": ([0.2, 0.5, 0.3], [0, 1, 0]),
}


def read_fixture(name):
    return (FIXTURES_DIRECTORY / "format1" / f"{name}.pickle").read_bytes()


class RawState:
    def __setstate__(self, state):
        self.state = state


class RawStateUnpickler(pickle.Unpickler):
    """Reads the stored dictionary without running gpuoob's code."""

    def find_class(self, module, name):
        if (module, name) == ("gpuoob.accumulator", "Accumulator"):
            return RawState
        assert not module.startswith("gpuoob"), f"format 1 does not name {module}.{name}"
        return super().find_class(module, name)


def load_raw_state(serialized):
    return RawStateUnpickler(io.BytesIO(serialized)).load().state


def assert_contains(actual, expected):
    """Compare JSON values. Later versions may add keys, and reword sentences."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_contains(actual[key], ANY if key in ("description", "message") else value)
    elif isinstance(expected, list):
        for actual_item, expected_item in zip(actual, expected, strict=True):
            assert_contains(actual_item, expected_item)
    else:
        assert actual == (pytest.approx(expected, rel=1e-12) if isinstance(expected, float) else expected)


@pytest.mark.parametrize("name", EXPECTED_RESULTS)
def test_stored_accumulator_gives_expected_results(name):
    result = pickle.loads(read_fixture(name)).result()
    document = json.loads(json.dumps(result.to_dict()))
    document["findings"] = [finding for finding in document["findings"] if finding["code"] not in LATER_FINDING_CODES]
    assert_contains(document, EXPECTED_RESULTS[name])


@pytest.mark.parametrize("name", EXPECTED_RESULTS)
def test_stored_accumulator_accepts_updates(name):
    prediction, contribution = UPDATES[name]
    stored = load_raw_state(read_fixture(name))["tallies"]
    accumulator = pickle.loads(read_fixture(name))
    accumulator.update(np.zeros((N_CASES, 1), int), np.array([[prediction]] * N_CASES))
    accumulator.merge(pickle.loads(read_fixture(name)))
    result = accumulator.result()
    expected_counts = 2 * stored["counts"] + 1
    assert_array_equal(result.counts, expected_counts)
    expected_means = (2 * stored["sums"] + contribution) / expected_counts[:, None]
    assert_allclose(result.predictions.reshape(N_CASES, -1), expected_means, rtol=1e-12)


@pytest.mark.parametrize("name", [*EXPECTED_RESULTS, "empty"])
def test_stored_accumulator_loses_nothing_when_written_back(name):
    stored = load_raw_state(read_fixture(name))
    rewritten = load_raw_state(pickle.dumps(pickle.loads(read_fixture(name))))
    assert_array_equal(rewritten["y"], stored["y"])
    for section in ("keywords", "tallies"):
        for key, value in (stored[section] or {}).items():
            np.testing.assert_equal(rewritten[section][key], value, err_msg=key)


def test_stored_empty_accumulator_accepts_updates():
    y = np.asarray(load_raw_state(read_fixture("empty"))["y"])
    accumulator = pickle.loads(read_fixture("empty"))
    with pytest.raises(InputError, match="empty"):
        accumulator.result()
    accumulator.update(np.zeros((len(y), 1), int), y[:, None])
    assert accumulator.result().metrics["mse"] == 0


def test_stored_docstring_example_can_be_completed():
    accumulator = pickle.loads((FIXTURES_DIRECTORY / "accumulator-1.pickle").read_bytes())
    accumulator.update([[0], [0]], [[9], [17]], rows=[1, 2])
    assert accumulator.result().metrics["mse"] == 3
