"""Synthetic problems are independent random data, the same on every backend."""

import math

import numpy as np
import pytest

from gpuoob.backends import CPU
from gpuoob.benchmark.formulas import make_formula_baselines
from gpuoob.benchmark.problems import TASKS, make_problem


@pytest.mark.parametrize("task", ["regression", "votes", "probabilities"])
def test_problem_is_identical_on_every_backend(cuda_backend, task):
    with cuda_backend.backend.device_context():
        problem = make_problem(cuda_backend.backend, 37, 11, task, order="trees")
    expected = make_problem(CPU, 37, 11, task, order="trees")
    np.testing.assert_array_equal(cuda_backend.to_host(problem.inbag), expected.inbag)
    np.testing.assert_allclose(cuda_backend.to_host(problem.predictions), expected.predictions, rtol=1e-6)
    assert problem.inbag.flags.f_contiguous


def test_predictions_have_no_period():
    values = make_problem(CPU, 2100, 1000, "regression", is_64_bit=True).predictions
    assert len(np.unique(values)) == values.size


def test_elements_are_uncorrelated():
    problem = make_problem(CPU, 1000, 200, "regression")
    values = problem.predictions.ravel()
    other_seed_values = make_problem(CPU, 1000, 200, "regression", seed=1).predictions.ravel()
    series = [values, np.roll(values, 1), np.roll(values, 200), problem.inbag.ravel(), other_seed_values]
    np.testing.assert_allclose(np.corrcoef(series), np.eye(len(series)), atol=0.01)


def test_counts_are_poisson_and_votes_are_uniform():
    problem = make_problem(CPU, 1000, 200, "votes", n_classes=5)
    poisson_pmf = [math.exp(-1) / math.factorial(count) for count in range(5)]
    np.testing.assert_allclose(np.bincount(problem.inbag.ravel())[:5] / 200_000, poisson_pmf, atol=0.005)
    np.testing.assert_allclose(np.bincount(problem.predictions.ravel()) / 200_000, [0.2] * 5, atol=0.005)


def test_probabilities_sum_to_one():
    probabilities = make_problem(CPU, 50, 20, "probabilities", n_classes=7).predictions
    assert probabilities.shape == (50, 20, 7) and probabilities.min() > 0
    np.testing.assert_allclose(probabilities.sum(axis=2), 1, rtol=1e-6)


@pytest.mark.parametrize("task", TASKS)
def test_formulas_match_a_loop_over_cases(task):
    problem = make_problem(CPU, 40, 4, task)
    values = np.eye(3)[problem.predictions] if task == "votes" else problem.predictions.astype(float)
    covered_rows = [row for row in range(40) if (problem.inbag[row] == 0).any()]
    expected = np.array([values[row, problem.inbag[row] == 0].mean(axis=0) for row in covered_rows])
    y = problem.y[covered_rows]
    if task == "regression":
        losses = (expected - y) ** 2
    else:
        losses = (expected >= 0.5 if task == "classification" else expected.argmax(axis=1)) != y
    assert len(covered_rows) < 40
    for formula in make_formula_baselines(np, problem).values():
        with np.errstate(invalid="ignore"):
            means, metric = formula()
        np.testing.assert_allclose(means[covered_rows], expected, rtol=1e-6)
        assert metric == pytest.approx(losses.mean())
