"""`Backend.select_order_statistic` and `Backend.average_subsets` against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal


def make_rows(n_columns):
    rng = np.random.default_rng(6)
    periodic = np.tile([9.0, 1.0], n_columns // 2 + 1)[:n_columns]  # a strided sample misses half of the values
    rows = [
        rng.normal(size=n_columns),
        rng.standard_cauchy(n_columns) * 1e290,
        rng.integers(3, size=n_columns),
        1 + rng.integers(2, size=n_columns) * np.finfo(float).eps,
        np.zeros(n_columns),
        periodic + rng.random(n_columns),
        -periodic + rng.random(n_columns),
    ]
    return np.array(rows)


@pytest.mark.parametrize("n_columns", [1, 300, 2500])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_select_order_statistic_matches_sort(backend, n_columns, is_weighted):
    rng = np.random.default_rng(7)
    values = make_rows(n_columns)
    weights = rng.integers(1, 5, n_columns) if is_weighted else np.ones(n_columns, int)
    ranks = np.array([0, weights.sum() // 10, weights.sum() * 3 // 5, weights.sum() - 1])
    shifts = rng.normal(size=(len(ranks), n_columns)) * is_weighted
    sorted_values = np.sort(np.repeat(values + shifts[:, None], weights, axis=2), axis=2)
    arguments = map(backend.to_backend, (values, shifts, ranks * 1.0, weights * 1.0))
    selected = backend.backend.select_order_statistic(*arguments)
    assert_array_equal(backend.to_host(selected), sorted_values[np.arange(len(ranks)), :, ranks])


@pytest.mark.parametrize(("n_rows", "n_trees", "n_subsets"), [(1, 1, 1), (9, 64, 300), (3, 139, 130)])
def test_average_subsets_matches_matrix_product(backend, n_rows, n_trees, n_subsets):
    rng = np.random.default_rng(8)
    values = rng.normal(size=(n_rows, n_trees))
    is_member = rng.random((n_subsets, n_trees)) < 0.5
    padded = np.pad(is_member, ((0, 0), (0, -n_trees % 64)))
    masks = np.packbits(padded, axis=1, bitorder="little").view("<i8").T.copy()
    scales = rng.random(n_subsets)
    means = backend.xp.empty((n_rows, n_subsets))
    backend.backend.average_subsets(*map(backend.to_backend, (values, masks, scales)), means)
    assert_allclose(backend.to_host(means), values @ is_member.T * scales, atol=1e-13)
