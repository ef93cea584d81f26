"""Blocks that arrive in any order give the result of the whole matrices."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from gpuoob import Accumulator, InputError

from ..datasets import make_dataset


def make_bounds_strategy(size):
    return st.sets(st.integers(1, size - 1), max_size=3).map(lambda splits: [0, *sorted(splits), size])


@given(
    st.sampled_from(["regression", "binary", "votes", "proba_many"]),
    make_bounds_strategy(45),
    make_bounds_strategy(13),
    st.randoms(),
)
def test_accumulator_is_invariant_to_split_and_merge_order(backend, prediction_format, row_bounds, tree_bounds, random):
    dataset = make_dataset(prediction_format)
    permutation = np.array(random.sample(range(45), 45))
    blocks = [
        (permutation[slice(*rows)], slice(*trees)) for rows in pairwise(row_bounds) for trees in pairwise(tree_bounds)
    ]
    random.shuffle(blocks)
    accumulators = [Accumulator(dataset.y, **dataset.kwargs) for _ in range(3)]
    for rows, trees in blocks:
        arrays = [backend.to_backend(array[rows, trees]) for array in (dataset.inbag, dataset.predictions)]
        random.choice(accumulators).update(*arrays, rows)
    random.shuffle(accumulators)
    accumulators[1].merge(pickle.loads(pickle.dumps(accumulators[2])))
    accumulators[0].merge(accumulators[1])
    result = accumulators[0].result()
    expected = dataset.evaluate(backend)
    assert_allclose(backend.to_host(result.predictions), backend.to_host(expected.predictions), rtol=1e-12, atol=1e-15)
    assert_array_equal(result.labels, expected.labels)
    assert dict(result.metrics) == pytest.approx(dict(expected.metrics))
    assert (result.coverage, result.findings, result.backend) == (expected.coverage, expected.findings, backend.name)


def test_accumulator_is_unchanged_by_rejected_input(backend):
    dataset = make_dataset("binary")
    inbag = dataset.inbag
    predictions = dataset.predictions
    accumulator = Accumulator(dataset.y, backend=backend.name)
    with pytest.raises(InputError, match="empty"):
        accumulator.result()
    accumulator.update(inbag, predictions)
    first_result = accumulator.result()
    serialized_state = pickle.dumps(accumulator)
    predictions_with_nan = np.where(np.arange(45)[:, None] == 44, np.nan, predictions)
    for arguments, match in [
        ((inbag * 0, predictions_with_nan), "case 44"),
        ((inbag[:3], predictions[:3]), "45 cases"),
        ((inbag[:2], predictions[:2], [4, 4]), "twice"),
        ((inbag[:2], predictions[:2], [4, 45]), "45 cases"),
        ((inbag, np.eye(2)[inbag % 2]), "same form"),
        ((None, predictions[:, 0]), "shape"),
    ]:
        with pytest.raises(InputError, match=match):
            accumulator.update(*arguments)
    for other, match in (
        (Accumulator(1 - dataset.y), "differ in y"),
        (Accumulator(dataset.y, threshold=0.4), "threshold"),
        (accumulator, "another"),
    ):
        with pytest.raises(InputError, match=match):
            accumulator.merge(other)
    assert pickle.dumps(accumulator) == serialized_state
    accumulator.update(inbag[5:9], predictions[5:9], slice(5, 9))
    assert_array_equal(first_result.counts, (inbag == 0).sum(axis=1))
    for analysis in (first_result.curve, first_result.interval, first_result.tree_errors):
        with pytest.raises(InputError, match="Accumulator keeps only sums"):
            analysis()


def test_accumulator_rejects_result_if_inbag_was_omitted():
    accumulator = Accumulator([0.5, 1])
    accumulator.update(None, [[1.0], [2.0]])
    with pytest.raises(InputError, match="no prediction is NaN"):
        accumulator.result()
    accumulator.update(None, [[np.nan], [4.0]])
    assert accumulator.result().predictions.tolist() == [1, 3]


def test_accumulator_with_groups_requires_every_case(backend):
    dataset = make_dataset("regression", 40, 30)
    groups = np.arange(40) // 2
    accumulator = Accumulator(dataset.y, groups=groups, backend=backend.name)
    for trees in (slice(0, 11), slice(11, 30)):
        accumulator.update(dataset.inbag[:, trees], dataset.predictions[:, trees])
    expected = dataset.evaluate(backend, groups=groups)
    assert accumulator.result().metrics["mse"] == pytest.approx(expected.metrics["mse"])
    with pytest.raises(InputError, match="With groups, rows must be None"):
        accumulator.update(dataset.inbag[:2], dataset.predictions[:2], [0, 1])


def test_accumulator_update_is_thread_safe():
    dataset = make_dataset("votes", 3000, 64)
    accumulator = Accumulator(dataset.y, **dataset.kwargs)

    def add_tree(tree):
        accumulator.update(dataset.inbag[:, [tree]], dataset.predictions[:, [tree]])

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(add_tree, range(64)))
    assert_array_equal(accumulator.result().counts, (dataset.inbag == 0).sum(axis=1))


def test_accumulator_keeps_prediction_format_when_probabilities_equal_labels():
    accumulator = Accumulator([1, 2], task="classification")
    accumulator.update([[0], [0]], [[0.25], [0.5]])
    accumulator.update([[0]], [[1.0]], rows=[1])
    assert accumulator.result().predictions.tolist() == [0.25, 0.75]


@pytest.mark.parametrize("name", ["y", "sample_weight", "groups", "inbag", "predictions"])
def test_permuted_pandas_index_is_rejected(name):
    inputs = {key: pd.Series([1.0, 2.0, 4.0]) for key in ("y", "sample_weight", "groups")}
    inputs |= {"inbag": pd.DataFrame(np.eye(3)), "predictions": pd.DataFrame(np.ones((3, 3)))}
    inputs[name] = inputs[name][::-1]
    block = inputs.pop("inbag"), inputs.pop("predictions")
    with pytest.raises(InputError, match=rf"\b{name} .*must have their index in the same order"):
        Accumulator(**inputs, task="regression").update(*block)


def test_permuted_block_is_rejected_unless_rows_gives_its_order():
    accumulator = Accumulator(pd.Series([1.0, 2.0, 4.0]), task="regression")
    inbag = pd.DataFrame(np.eye(3))[::-1]
    predictions = pd.DataFrame(np.outer([1.0, 2.0, 5.0], np.ones(3)))[::-1]
    with pytest.raises(InputError, match="inbag and y must have their index in the same order"):
        accumulator.update(inbag, predictions)
    accumulator.update(inbag, predictions, rows=[2, 1, 0])
    assert_array_equal(accumulator.result().predictions, [1, 2, 5])
