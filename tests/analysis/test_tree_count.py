import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpuoob
from gpuoob.analysis.tree_count import MIN_TREES, TREE_BLOCK_COUNTS, _count_tree_blocks, _make_subforest_masks
from gpuoob.backends.portable.subforests import sum_split_deviations

from .. import reference


def test_trees_needed_matches_monte_carlo_error_across_seeds(backend):
    rng = np.random.default_rng(0)
    y, bias = rng.normal(size=(2, 100))

    def simulate_forest():
        return rng.poisson(1, (100, 200)), (y + bias)[:, None] + rng.normal(size=(100, 200))

    forests = (simulate_forest() for _ in range(400))
    errors = [reference.compute_error("mse", inbag, predictions[:, :, None], y) for inbag, predictions in forests]
    monte_carlo_error = np.std(errors)
    result = backend.evaluate(*simulate_forest(), y)
    n_trees = result.trees_needed(monte_carlo_error)
    assert 200 / 1.5 < n_trees < 200 * 1.5
    assert result.trees_needed(monte_carlo_error / 2) == pytest.approx(4 * n_trees, rel=0.1)


@pytest.mark.parametrize("n_blocks", TREE_BLOCK_COUNTS)
def test_splits_are_balanced_and_orthogonal(n_blocks):
    masks = _make_subforest_masks(n_blocks)
    halves = masks[: 2 * (n_blocks - 1)].reshape(-1, 2, n_blocks)
    quarters = masks[2 * (n_blocks - 1) :].reshape(-1, 4, n_blocks)
    for splits in (halves, quarters):
        assert (splits.sum(axis=1) == 1).all()
        assert (splits.sum(axis=2) == n_blocks // splits.shape[1]).all()
    signs = 2 * halves[:, 0] - 1
    assert_array_equal(signs @ signs.T, n_blocks * np.eye(n_blocks - 1))


def test_blocks_use_most_trees_at_every_forest_size():
    assert all(n_trees % _count_tree_blocks(n_trees) <= n_trees / 4 for n_trees in range(MIN_TREES, 300))


@pytest.mark.parametrize(("n_parts", "n_outputs"), [(2, 1), (4, 3)])
def test_sum_split_deviations_matches_array_formula(backend, n_parts, n_outputs):
    rng = np.random.default_rng(0)
    losses = rng.random((3 * n_parts, 150, n_outputs))
    counts = rng.integers(0, 4, (3 * n_parts, 150), np.int32)
    weights = rng.random(150)
    output_weights = rng.random(n_outputs)
    arrays = map(backend.to_backend, (losses, counts, weights, output_weights))
    totals = backend.backend.fetch_totals(sum_split_deviations(backend.backend, *arrays, 0.4, n_parts))[0]
    covered_weights = ((counts > 0) * weights).reshape(3, n_parts, -1)
    deviations = covered_weights * (losses @ output_weights - 0.4).reshape(3, n_parts, -1)
    squares = (deviations - deviations.mean(axis=1, keepdims=True)) ** 2
    assert_allclose(totals, np.stack([deviations, covered_weights, squares], axis=-1).sum(axis=2))


@pytest.mark.parametrize("n_trees", [30, 50, 70, 100])
def test_trees_needed_is_not_inflated_by_remainder_trees(n_trees):
    rng = np.random.default_rng(0)
    n_cases = 30_000  # with many cases, the Monte Carlo error is far below the effect of one more tree
    y, bias = rng.normal(size=(2, n_cases))
    inbag = rng.random((n_cases, n_trees)) > 0.37
    predictions = (y + bias / 2)[:, None] + rng.normal(size=(n_cases, n_trees))
    variance = 1 / (0.37 * n_trees)  # of a case's OOB prediction
    monte_carlo_error = np.sqrt((variance + 2 * variance**2) / n_cases)
    assert n_trees / 2 < gpuoob.evaluate(inbag, predictions, y).trees_needed(monte_carlo_error) < 2 * n_trees


@pytest.mark.parametrize("order", ["C", "F"])
def test_trees_needed_is_independent_of_tree_chunks(order):
    da = pytest.importorskip("dask.array")
    rng = np.random.default_rng(0)
    y = rng.normal(size=(37, 2))
    arrays = rng.poisson(1, (37, 101)), y[:, None] + rng.normal(size=(37, 101, 2))
    options = {"task": "regression", "sample_weight": rng.random(37)}
    chunks = ((20, 17), (3, 50, 45, 3), 2)  # the last has only remainder trees
    chunked = [da.from_array(np.asarray(array, order=order), chunks[: array.ndim]) for array in arrays]
    expected = gpuoob.evaluate(*arrays, y, **options).trees_needed(0.001)
    assert gpuoob.evaluate(*chunked, y, **options).trees_needed(0.001) == expected
