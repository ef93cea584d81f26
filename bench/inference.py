"""Intervals, tree counts, comparison and thresholds."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import gpuoob
from gpuoob.backends import CPU, Backend
from gpuoob.benchmark.problems import evaluate_problem, make_problem
from gpuoob.benchmark.timing import CallWithSetup, measure_median_seconds
from gpuoob.core.types import Array

from .harness import Row, assert_close, limit_size, make_row, run_benchmark

N_RESAMPLES = 1000


def benchmark_intervals(backend: Backend) -> Iterator[Row]:
    for task, n_cases, n_trees, order in (
        ("regression", 200_000, 500, "cases"),
        ("regression", 2_000_000, 50, "trees"),
        ("classification", 200_000, 500, "cases"),
        ("classification", 2_000_000, 50, "trees"),
        ("votes", 200_000, 500, "trees"),
        ("probabilities", 20_000, 100, "cases"),
    ):
        problem = make_problem(backend, limit_size(n_cases), n_trees, task, order=order)
        make_result = partial(evaluate_problem, problem)
        compute_interval = CallWithSetup(make_result, gpuoob.Evaluation.interval)
        compute_interval()
        seconds = measure_median_seconds(backend, {"evaluate": make_result, "interval": compute_interval})
        note = f"{seconds['interval'] / seconds['evaluate']:.1f} evaluations"
        feature = f"interval, {task}, {len(problem.y):,} x {n_trees}"
        yield make_row(feature, seconds["interval"], note=note, seconds_target=10 * seconds["evaluate"])


def benchmark_selection(backend: Backend) -> Iterator[Row]:
    yield _make_compare_row(backend)
    yield _make_threshold_row(backend)
    yield _make_trees_needed_row(backend)


def _bootstrap_selected_loss(losses: Array) -> float:
    """Return the mean held-out loss of each resample's best candidate. `losses` is (n_cases, n_candidates)."""
    rng = np.random.default_rng(0)
    n_cases = len(losses)
    scores = []
    for _ in range(N_RESAMPLES):
        counts = np.bincount(rng.integers(n_cases, size=n_cases), minlength=n_cases)
        scores.append(losses[counts == 0, (counts @ losses).argmin()].mean())
    return float(np.mean(scores))


def _assert_estimates_close(n_cases: int, estimate: float, expected: float) -> None:
    assert_close(estimate, expected, 0.3 / n_cases**0.5)  # the resamples differ


def _make_compare_row(backend: Backend) -> Row:
    rng = np.random.default_rng(0)
    n_cases = limit_size(100_000)
    y = rng.normal(size=n_cases)
    predictions = y[:, None] + rng.normal(size=(n_cases, 100))
    columns = [backend.asarray(column.copy()) for column in predictions.T]
    call = CallWithSetup(
        lambda: {index: gpuoob.evaluate(None, column, y) for index, column in enumerate(columns)},
        lambda candidates: gpuoob.compare(candidates).corrected,
    )
    peers = {"NumPy loop": lambda: _bootstrap_selected_loss((predictions - y[:, None]) ** 2)}
    feature = f"compare, 100 candidates x {n_cases:,} cases"
    return run_benchmark(backend, feature, call, peers, partial(_assert_estimates_close, n_cases), 10)


def _make_threshold_row(backend: Backend) -> Row:
    n_cases = limit_size(20_000)
    problem = make_problem(backend, n_cases, 100, "classification")
    y_proba = CPU.asarray(evaluate_problem(problem).predictions)
    y_true = CPU.asarray(problem.y)

    def bootstrap_thresholds() -> float:
        thresholds = np.quantile(y_proba, np.linspace(0, 1, 256))
        return _bootstrap_selected_loss(((y_proba[:, None] > thresholds) != y_true[:, None]) * 1.0)

    return run_benchmark(
        backend,
        f"tune_threshold, {n_cases:,} x 100",
        CallWithSetup(partial(evaluate_problem, problem), lambda result: result.tune_threshold().corrected),
        {"NumPy loop": bootstrap_thresholds},
        partial(_assert_estimates_close, n_cases),
    )


def _make_trees_needed_row(backend: Backend) -> Row:
    xp = backend.xp
    rng = np.random.default_rng(0)
    n_trees = 200
    tolerance = 1e-5
    problem = make_problem(backend, limit_size(20_000), n_trees, "regression")

    def compute_by_half_samples() -> float:
        oob_mask = (problem.inbag == 0) * 1.0
        first_halves = xp.asarray(rng.permuted(np.arange(n_trees)[:, None].repeat(48, axis=1) % 2, axis=0))
        halves = xp.concatenate([first_halves, 1 - first_halves], axis=1) * 1.0
        means = (oob_mask * problem.predictions) @ halves / (oob_mask @ halves)
        errors = ((means - problem.y[:, None]) ** 2).mean(axis=0)
        return n_trees / 2 * float(errors.reshape(2, -1).var(axis=0, ddof=1).mean()) / tolerance**2

    def assert_within_factor_of_two(actual: float, expected: float) -> None:
        assert 0.5 < actual / expected < 2, (actual, expected)

    return run_benchmark(
        backend,
        f"trees_needed, {len(problem.y):,} x {n_trees}",
        CallWithSetup(partial(evaluate_problem, problem), lambda result: result.trees_needed(tolerance)),
        {"matmul": compute_by_half_samples},
        assert_within_factor_of_two,
    )
