"""`evaluate` and its error curve on matrices, beside array formulas."""

from collections.abc import Callable, Iterator
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from gpuoob import Evaluation
from gpuoob.backends import Backend
from gpuoob.backends.bandwidth import make_bandwidth_probe
from gpuoob.benchmark.evaluate import get_bandwidth_fraction, time_evaluate
from gpuoob.benchmark.problems import ORDER_NAMES, Problem, evaluate_problem, make_problem
from gpuoob.benchmark.timing import CallWithSetup, format_duration
from gpuoob.core.types import Array

from .harness import Row, assert_close, limit_size, make_row, run_benchmark, time_call

MAX_CUMSUM_VALUES = 3e8  # its float64 temporaries are as large as the input
N_64_BIT_CASES = {"numpy": 200_000, "cupy": 1_000_000}


def describe_problem(problem: Problem, order: str) -> str:
    task_names = {"classification": "P(class 1)", "regression": "regression"}
    task = task_names.get(problem.task, f"{problem.task}, {problem.n_classes} classes")
    n_cases, n_trees = problem.inbag.shape
    precision = "64-bit, " if problem.inbag.itemsize == 8 else ""
    return f"{task}, {n_cases:,} x {n_trees:,}, {precision}{ORDER_NAMES[order]}"


def make_evaluate_row(
    backend: Backend,
    n_cases: int,
    n_trees: int,
    task: str,
    n_classes: int = 3,
    order: str = "cases",
    is_64_bit: bool = False,
    with_compilers: bool = False,
    **targets: Any,
) -> Row:
    problem = make_problem(backend, limit_size(n_cases), n_trees, task, n_classes, order, is_64_bit)
    return time_problem(backend, problem, describe_problem(problem, order), with_compilers, **targets)


def time_problem(backend: Backend, problem: Problem, feature: str, with_compilers: bool = False, **targets: Any) -> Row:
    timings = time_evaluate(backend, problem, with_compilers)
    peer_seconds = timings.formula_seconds | timings.compiled_seconds
    peer = min(peer_seconds, key=peer_seconds.__getitem__)
    notes = [f"{name} {format_duration(seconds)}" for name, seconds in timings.compiled_seconds.items()]
    notes += [f"{name} failed ({error})" for name, error in timings.compiler_errors.items()]
    return make_row(
        feature,
        timings.seconds,
        peer,
        peer_seconds[peer],
        bandwidth_share=get_bandwidth_fraction(problem.n_bytes, timings.seconds, timings.bandwidth),
        metric_seconds=timings.metric_seconds,
        note=", ".join(notes),
        **targets,
    )


def make_curve_baselines(xp: ModuleType, problem: Problem) -> dict[str, Callable[[], Array]]:
    inbag = problem.inbag
    y = problem.y[:, None]

    def get_contributions(values: Array) -> Array:
        if problem.task == "votes":
            return values[..., None] == xp.arange(problem.n_classes)
        return values.reshape(*values.shape[:2], -1)

    def compute_mean_losses(sums: Array, counts: Array) -> Array:
        if problem.task == "regression":
            losses = (sums[..., 0] / xp.maximum(counts, 1) - y) ** 2
        elif problem.n_classes == 2:  # a tie goes to class 1, within rounding
            losses = (sums[..., 1] >= counts * (0.5 - 1e-12)) != y
        else:
            losses = sums.argmax(axis=-1) != y
        return (losses * (counts > 0)).sum(axis=0) / (counts > 0).sum(axis=0)

    def compute_by_cumsum() -> Array:
        oob_mask = inbag == 0
        contributions = xp.where(oob_mask[:, :, None], get_contributions(problem.predictions), 0)
        return compute_mean_losses(
            contributions.cumsum(axis=1, dtype=np.float64), oob_mask.cumsum(axis=1, dtype=np.int32)
        )

    def compute_by_loop() -> Array:
        sums: Any = 0.0
        counts: Any = 0
        curve = []
        for tree in range(inbag.shape[1]):
            oob_mask = inbag[:, tree : tree + 1] == 0
            contributions = get_contributions(problem.predictions[:, tree : tree + 1])
            sums = sums + contributions * oob_mask[:, :, None].astype(np.float64)
            counts = counts + oob_mask
            curve.append(compute_mean_losses(sums, counts))
        return xp.concatenate(curve)

    if inbag.size * problem.n_classes > MAX_CUMSUM_VALUES:
        return {"loop": compute_by_loop}
    return {"loop": compute_by_loop, "cumsum": compute_by_cumsum}


def make_curve_row(
    backend: Backend, n_cases: int, n_trees: int, task: str, n_classes: int = 3, order: str = "cases", **targets: Any
) -> Row:
    problem = make_problem(backend, limit_size(n_cases), n_trees, task, n_classes, order)
    return time_curve(backend, problem, f"curve, {describe_problem(problem, order)}", **targets)


def time_curve(backend: Backend, problem: Problem, feature: str, **targets: Any) -> Row:
    row = run_benchmark(
        backend,
        feature,
        CallWithSetup(partial(evaluate_problem, problem), Evaluation.curve),
        make_curve_baselines(backend.xp, problem),
        partial(assert_close, tolerance=1e-4),
        **targets,
    )
    probe = make_bandwidth_probe(backend, [problem.inbag, problem.predictions])
    bandwidth = probe.n_bytes / time_call(backend, probe.run)
    return row | {"bandwidth_share": get_bandwidth_fraction(problem.n_bytes, row["seconds"], bandwidth)}


def benchmark_shapes(backend: Backend) -> Iterator[Row]:
    make_64_bit_row = partial(make_evaluate_row, backend, is_64_bit=True)
    for order in ORDER_NAMES:
        yield make_64_bit_row(N_64_BIT_CASES[backend.name], 500, "regression", order=order)
    for n_cases, n_trees in ((300, 50), (2000, limit_size(20_000)), (5_000_000, 30)):
        for order in ORDER_NAMES:
            yield make_64_bit_row(n_cases, n_trees, "regression", order=order)
        yield make_64_bit_row(n_cases, n_trees, "votes", 2, "trees")
        yield make_curve_row(backend, n_cases, n_trees, "regression")
    for order in ORDER_NAMES:
        yield make_64_bit_row(100_000, 300, "probabilities", 2, order)
        yield make_64_bit_row(50_000, 300, "votes", 100, order)
        yield make_64_bit_row(10_000, 100, "probabilities", 100, order)
    for task, n_classes in (("votes", 3), ("probabilities", 3), ("votes", 100)):
        yield make_curve_row(backend, 20_000, 200, task, n_classes)
