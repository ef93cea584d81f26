"""Text labels, weights, groups, NaN masks, mixed memory orders, and the smaller analyses."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

import gpuoob
from gpuoob.backends import CPU, Backend
from gpuoob.benchmark.formulas import make_formula_baselines
from gpuoob.benchmark.problems import Problem, evaluate_problem, make_problem
from gpuoob.benchmark.timing import CallWithSetup
from gpuoob.core.types import Array

from .harness import Row, assert_close, limit_size, run_benchmark

N_CASES = 60_000
N_TREES = 300
TREES_PER_UPDATE = 30
CLASS_NAMES = np.array(["setosa", "versicolor", "virginica"])


def benchmark_options(backend: Backend) -> Iterator[Row]:
    n_cases = limit_size(N_CASES)
    size = f"{n_cases:,} x {N_TREES}"
    for label_type in (str, object):
        yield _make_text_label_row(backend, n_cases, label_type)
    problem = make_problem(backend, n_cases, N_TREES, "regression", is_64_bit=True)
    yield from _make_input_rows(backend, problem, size)
    yield from _make_analysis_rows(backend, problem, size)
    yield _make_accumulator_row(backend, problem, size)
    yield _make_roc_auc_row(backend)


def _make_prediction_call(backend: Backend, *arrays: Array | None, **options: Any) -> Callable[[], Array]:
    return lambda: gpuoob.evaluate(*arrays, backend=backend.name, **options).predictions


def _make_text_label_row(backend: Backend, n_cases: int, label_type: type) -> Row:
    problem = make_problem(CPU, n_cases, N_TREES, "votes", is_64_bit=True)
    names = CLASS_NAMES.astype(label_type)
    labels = names[problem.predictions]

    def compute_by_comparing() -> Array:
        oob_mask = problem.inbag == 0
        votes = np.stack([((labels == name) & oob_mask).sum(axis=1) for name in CLASS_NAMES], axis=1)
        return votes / oob_mask.sum(axis=1)[:, None]

    return run_benchmark(
        backend,
        f"text labels ({label_type.__name__}), {n_cases:,} x {N_TREES}",
        _make_prediction_call(backend, problem.inbag, labels, names[problem.y]),
        {"comparing": compute_by_comparing},
    )


def _make_input_rows(backend: Backend, problem: Problem, size: str) -> Iterator[Row]:
    xp = backend.xp
    rng = np.random.default_rng(0)
    inbag = problem.inbag
    values = problem.predictions
    y = problem.y

    def compute_means(oob_mask: Array) -> Array:
        return xp.einsum("ij,ij->i", oob_mask, values) / oob_mask.sum(axis=1)

    weights = xp.asarray(rng.random(len(y)))
    yield run_benchmark(
        backend,
        f"weights, {size}",
        lambda: evaluate_problem(problem, sample_weight=weights).metrics["mse"],
        {"einsum": lambda: float(xp.average((compute_means(inbag == 0) - y) ** 2, weights=weights))},
    )
    permutation = xp.asarray(rng.permutation(len(y)))
    groups = xp.argsort(permutation) // 2
    yield run_benchmark(
        backend,
        f"groups of two, {size}",
        _make_prediction_call(backend, inbag, values, y, groups=groups),
        {"reshape": lambda: compute_means((inbag[permutation] == 0).reshape(-1, 2, N_TREES).all(axis=1)[groups])},
    )
    masked_values = xp.where(inbag == 0, values, np.nan)
    yield run_benchmark(
        backend,
        f"NaN mask, {size}",
        _make_prediction_call(backend, None, masked_values, y),
        {"nanmean": lambda: xp.nanmean(masked_values, axis=1)},
    )
    inbag_mask = xp.asfortranarray(inbag != 0)
    yield run_benchmark(
        backend,
        f"mixed memory orders, {size}",
        _make_prediction_call(backend, inbag_mask, values, y),
        {"einsum": lambda: compute_means(~inbag_mask)},
    )


def _make_analysis_rows(backend: Backend, problem: Problem, size: str) -> Iterator[Row]:
    xp = backend.xp
    make_result = partial(evaluate_problem, problem)

    def compute_tree_errors() -> Array:
        oob_mask = problem.inbag == 0
        return xp.einsum("ij,ij->j", oob_mask, (problem.predictions - problem.y[:, None]) ** 2) / oob_mask.sum(axis=0)

    call = CallWithSetup(make_result, gpuoob.Evaluation.tree_errors)
    yield run_benchmark(backend, f"tree_errors, {size}", call, {"einsum": compute_tree_errors})

    rows = xp.arange(0, len(problem.y), 20)

    def compute_running_means() -> Array:
        oob_mask = problem.inbag[rows] == 0
        return xp.where(oob_mask, problem.predictions[rows], 0).cumsum(axis=1) / oob_mask.cumsum(axis=1)

    call = CallWithSetup(make_result, lambda result: result.running_predictions(rows))
    yield run_benchmark(backend, f"running_predictions, {len(rows):,} cases", call, {"cumsum": compute_running_means})


def _make_accumulator_row(backend: Backend, problem: Problem, size: str) -> Row:
    xp = backend.xp
    blocks = [
        [
            xp.ascontiguousarray(array[:, first_tree : first_tree + TREES_PER_UPDATE])
            for array in (problem.inbag, problem.predictions)
        ]
        for first_tree in range(0, N_TREES, TREES_PER_UPDATE)
    ]

    def run_accumulator() -> Array:
        accumulator = gpuoob.Accumulator(problem.y)
        for inbag, values in blocks:
            accumulator.update(inbag, values)
        return accumulator.result().predictions

    def compute_by_einsum() -> Array:
        sums: Any = 0
        counts: Any = 0
        for inbag, values in blocks:
            oob_mask = inbag == 0
            sums = sums + xp.einsum("ij,ij->i", oob_mask, values)
            counts = counts + oob_mask.sum(axis=1)
        return sums / counts

    feature = f"Accumulator, {size} in {len(blocks)} blocks"
    return run_benchmark(backend, feature, run_accumulator, {"einsum": compute_by_einsum})


def _make_roc_auc_row(backend: Backend) -> Row:
    problem = make_problem(backend, limit_size(1_000_000), 30, "classification")
    formula = make_formula_baselines(backend.xp, problem)["einsum"]

    def compute_by_scikit_learn() -> float:
        y_proba = CPU.asarray(formula()[0])
        is_covered = ~np.isnan(y_proba)
        return roc_auc_score(CPU.asarray(problem.y)[is_covered], y_proba[is_covered])

    return run_benchmark(
        backend,
        f"roc_auc, {len(problem.y):,} x 30",
        lambda: evaluate_problem(problem).metrics["roc_auc"],
        {"einsum, scikit-learn": compute_by_scikit_learn},
        partial(assert_close, tolerance=1e-6),
    )
