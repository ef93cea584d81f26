"""Invalid input raises an InputError that names the cause."""

import numpy as np
import pandas as pd
import pytest

import gpuoob
from gpuoob import InputError

from ..datasets import ORDERS, make_dataset

INBAG = np.array([[0, 1], [1, 0], [0, 0]])
NUMBERS = np.array([[0.5, 1], [2, 3], [4, 5]])
VOTES = np.array([[1, 2], [1, 2], [2, 1]])
Y = np.array([0.5, 1, 2])


def make_invalid_input(prediction_format, array_name, value, order):
    dataset = make_dataset(prediction_format, n_trees=70, order=order)
    dataset.inbag[7, 5] = 0
    array = getattr(dataset, array_name)
    array = array.astype(float) if isinstance(value, float) else array
    array[(7, 5, 0)[: array.ndim]] = value
    setattr(dataset, array_name, array)
    return dataset


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize(
    ("prediction_format", "array_name", "value", "match"),
    [
        ("regression", "inbag", -1, "negative"),
        ("votes_many", "inbag", -1, "negative"),
        ("regression", "inbag", 0.5, "fractional"),
        ("regression", "inbag", np.nan, "missing"),
        ("regression", "inbag", np.inf, "inf"),
        ("regression", "predictions", np.nan, "finite"),
        ("multioutput", "predictions", -np.inf, "finite"),
        ("proba_hard", "predictions", np.nan, "finite"),
        ("binary", "predictions", 1.01, r"\[0, 1\]"),
        ("binary_hard", "predictions", -0.01, r"\[0, 1\]"),
        ("proba", "predictions", 1.0, "sum to 1"),
        ("proba_many", "predictions", 1.0, "sum to 1"),
        ("proba_many_hard", "predictions", 7.0, r"\[0, 1\]"),
        ("votes", "predictions", 3, "not a class.*code_base"),
        ("votes_many", "predictions", 11, "not a class"),
        ("votes_many", "predictions", 1.5, "not a class"),
    ],
)
def test_invalid_element_error_gives_its_index(backend, prediction_format, array_name, value, match, order):
    with pytest.raises(InputError, match=match) as error:
        make_invalid_input(prediction_format, array_name, value, order).evaluate(backend, memory_limit=50_000)
    assert "case 7, tree 5" in str(error.value)


@pytest.mark.parametrize(
    ("arguments", "kwargs", "match"),
    [
        ((INBAG.T, NUMBERS.T, Y), {}, "transposed"),
        ((INBAG, NUMBERS.T, Y), {}, "transposed"),
        ((INBAG, NUMBERS[:, :1], Y), {}, r"\(3, 2\).*\(3, 1\)"),
        ((INBAG, NUMBERS, np.ones(4)), {}, "4 cases"),
        ((INBAG, np.ones((3, 4, 2)), Y), {}, r"\(cases, K, trees\)"),
        ((INBAG, NUMBERS[:, 0], Y), {}, "inbag=None"),
        ((INBAG[:, :0], NUMBERS[:, :0], Y), {}, "empty"),
        ((INBAG[:0], NUMBERS[:0], Y[:0]), {}, "empty"),
        (([[0], [0, 1], [1]], NUMBERS, Y), {}, "rectangular"),
        ((INBAG, NUMBERS, None), {}, "y must be an array"),
        ((INBAG, NUMBERS + 0j, Y), {}, "complex"),
        ((INBAG, NUMBERS, np.array([0.5, np.nan, 1])), {}, "y must be finite.*case 1"),
        ((INBAG, NUMBERS, np.array([0, 1, np.inf])), {}, "y must be finite.*case 2"),
        ((INBAG, VOTES, ["a", None, "b"]), {}, "missing.*case 1"),
        ((INBAG, VOTES, pd.Categorical(["a", None, "b"])), {}, "missing.*case 1"),
        ((INBAG, VOTES, np.array([1, 2, 3])), {}, "task is unclear"),
        ((INBAG, NUMBERS, np.array([1, 5, 5])), {}, "task is unclear"),
        ((INBAG * 0 + 1, NUMBERS, Y), {}, "No case is out of bag"),
        ((INBAG, NUMBERS, Y), {"groups": [1, 1, 1]}, "every group"),
        ((None, NUMBERS, Y), {}, "no prediction is NaN"),
        ((None, np.array([[0.2, 0.8], [np.nan] * 2, [1, 0]]), [0, 1, 1]), {}, "aggregated probabilities"),
        ((INBAG, VOTES, ["a", "b", "b"]), {}, "not a class.*--code-base 1"),
        ((INBAG, VOTES * 1.0, ["a", "b", "b"]), {}, "--code-base 1"),
        ((INBAG, VOTES, np.array([1, 2, 4])), {"task": "classification"}, "could be labels.*code_base"),
        ((INBAG, VOTES, np.array([1, 2, 2])), {"classes": [2, 1]}, "could be labels.*code_base"),
        ((INBAG, VOTES, np.array([1, 2, 4])), {"classes": [1, 2]}, "one of the classes.*case 2"),
        ((INBAG, VOTES, np.array([1, 2, 2])), {"classes": [1, 2, 1]}, "each class once"),
        ((INBAG, VOTES.astype(str), ["1", "1", "1"]), {}, "two classes"),
        ((INBAG, VOTES.astype(str), Y), {}, "must hold numbers"),
        ((INBAG, np.ones((3, 2, 4)) / 4, [0, 1, 2]), {}, "4 probabilities"),
        ((INBAG, NUMBERS, np.ones((3, 2)) / 2), {}, "y has 2"),
        ((INBAG, NUMBERS, Y), {"task": "ranking"}, "task must be"),
        ((INBAG, NUMBERS, Y), {"threshold": 0.3}, "apply to classification"),
        ((INBAG, VOTES, [0, 1, 2]), {"threshold": 0.3, "code_base": 0}, "two classes"),
        ((INBAG, NUMBERS, Y), {"threshold": 2}, "from 0 to 1"),
        ((INBAG, NUMBERS, Y), {"voting": "unknown"}, "voting must be"),
        ((INBAG, NUMBERS, Y), {"sample_weight": [1, -1, 1]}, "negative.*case 1"),
        ((INBAG, NUMBERS, Y), {"sample_weight": [0, 0, 0]}, "zero for every case"),
        ((INBAG, NUMBERS, Y), {"sample_weight": [1, 1]}, "sample_weight has shape"),
        ((INBAG, NUMBERS, Y), {"groups": [1, 1]}, "groups has shape"),
        ((INBAG, NUMBERS, Y), {"choices": ["unknown"]}, "choices must be one of"),
        ((INBAG, NUMBERS, Y), {"memory_limit": "large"}, "memory_limit"),
        ((INBAG, NUMBERS, Y), {"memory_limit": "1e400"}, "memory_limit"),
        ((INBAG, NUMBERS, Y), {"sample_weight": [1e308] * 3}, "finite sum"),
        ((INBAG, NUMBERS, Y), {"groups": []}, "groups has shape"),
        ((INBAG, NUMBERS, Y), {"groups": [[1, 2, 3]]}, r"groups has shape \(1, 3\)"),
        ((INBAG, NUMBERS, Y), {"groups": ["a", np.nan, "b"]}, "groups .*missing.*case 1"),
        ((INBAG, NUMBERS, Y), {"groups": pd.Categorical(["a", None, "b"])}, "groups .*missing.*case 1"),
        ((INBAG, VOTES * 0.25, ["a", np.nan, "a"]), {}, "y .*missing.*case 1"),
        ((INBAG, VOTES, [1, 2, 2]), {"classes": [1, 2, np.nan]}, "classes must be free of missing"),
        ((INBAG, VOTES, [1, 2, 2]), {"classes": []}, "classes must have shape"),
        ((INBAG, VOTES, [1, 2, 2]), {"classes": [[1, 2]]}, "classes must have shape"),
        ((INBAG, np.full((3, 2), pd.NA), ["a", "b", "c"]), {}, "is <NA>, but must be finite"),
        ((INBAG, np.full((3, 2), {}), ["a", "b", "c"]), {}, "numbers or text.*dict"),
        ((np.where(INBAG > 0, np.inf, 0), NUMBERS, Y), {}, "inbag is inf.*that large"),
    ],
)
def test_invalid_argument_error_names_the_cause(backend, arguments, kwargs, match):
    with pytest.raises(InputError, match=match):
        backend.evaluate(*arguments, **kwargs)


def test_unavailable_gpu_raises_unless_backend_is_auto(monkeypatch):
    monkeypatch.setattr("gpuoob.backends.get_gpu_unavailable_reason", lambda: "there is no driver")
    with pytest.raises(gpuoob.BackendError, match="no driver"):
        gpuoob.evaluate(INBAG, NUMBERS, Y, backend="cupy")
    assert gpuoob.evaluate(INBAG, NUMBERS, Y).backend == "numpy"
    with pytest.raises(InputError, match="backend must be"):
        gpuoob.evaluate(INBAG, NUMBERS, Y, backend="tpu")


def test_frames_with_differently_ordered_indices_are_rejected():
    index = ["ann", "bo", "cy"]
    inbag = pd.DataFrame(np.zeros((3, 2), int), index)
    predictions = pd.DataFrame([[1.5, 2], [3, 4], [5, 6]], index)
    y = pd.Series([1.75, 3.5, 5.5], index)
    assert gpuoob.evaluate(inbag, predictions, y).metrics["mse"] == 0
    with pytest.raises(InputError, match=r"inbag and y .* same cases in different orders: 'ann' is beside 'cy'"):
        gpuoob.evaluate(inbag, predictions, y[::-1])
    unindexed_frames = [frame.reset_index(drop=True) for frame in (inbag, predictions)]
    shuffled_y = y.set_axis([2, 0, 1])
    with pytest.raises(InputError, match=r"different orders: 0 is beside 2.*to_numpy"):
        gpuoob.evaluate(*unindexed_frames, shuffled_y)
    assert gpuoob.evaluate(*unindexed_frames, shuffled_y.to_numpy()).metrics["mse"] == 0


@pytest.mark.parametrize("rows", [slice(0, 2, 0), slice(0, 2.0)])
def test_invalid_slice_of_rows_is_an_input_error(rows):
    with pytest.raises(InputError, match="slice of integers"):
        gpuoob.evaluate(INBAG, NUMBERS, Y).running_predictions(rows)


def test_non_iterable_choices_and_extreme_level_are_input_errors():
    with pytest.raises(InputError, match="choices must be one of"):
        gpuoob.evaluate(INBAG, NUMBERS, Y, choices=3)
    with pytest.raises(InputError, match="level must"):
        gpuoob.evaluate(INBAG, NUMBERS, Y).interval(level=1 - 1e-16)
