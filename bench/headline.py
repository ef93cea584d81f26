"""The workloads that the kernels are tuned for, each with its target."""

from collections.abc import Iterator
from typing import NamedTuple

from gpuoob.backends import Backend
from gpuoob.benchmark.compilers import find_compilers
from gpuoob.benchmark.problems import ORDER_NAMES, TASKS

from .arrays import make_curve_row, make_evaluate_row
from .harness import Row
from .models import DEEP_FOREST, make_forest_row

N_TREES = 500
SMALL_SHAPE = (500, 100)


class Targets(NamedTuple):
    n_cases: int
    bandwidth_fractions: dict[str, float]  # by task
    curve_bandwidth_fraction: float | None
    small_call_seconds: float
    forest_speedup: float


TARGETS = {
    "numpy": Targets(200_000, dict.fromkeys(TASKS, 0.75) | {"votes": 0.5}, None, 0.1e-3, 10),
    "cupy": Targets(2_000_000, dict.fromkeys(TASKS, 0.8) | {"votes": 0.55}, 0.5, 0.3e-3, 40),
}


def benchmark_headline(backend: Backend) -> Iterator[Row]:
    targets = TARGETS[backend.name]
    shape = (targets.n_cases, N_TREES)
    for task, fraction in targets.bandwidth_fractions.items():
        for order in ORDER_NAMES:
            yield make_evaluate_row(backend, *shape, task, order=order, bandwidth_target=fraction)
    for order in ORDER_NAMES:
        yield make_curve_row(
            backend, *shape, "regression", order=order, bandwidth_target=targets.curve_bandwidth_fraction
        )
    for order in ORDER_NAMES:
        yield make_evaluate_row(
            backend, *SMALL_SHAPE, "regression", order=order, seconds_target=targets.small_call_seconds
        )
    yield make_forest_row(backend, DEEP_FOREST, targets.forest_speedup)


def benchmark_compilers(backend: Backend) -> Iterator[Row]:
    """The same shapes beside `jax.jit` and `torch.compile`, which take too long to compile for the first section."""
    if not find_compilers():
        print("Skipped: neither JAX nor PyTorch is installed.")
        return
    for order in ORDER_NAMES:
        for task in TASKS:
            yield make_evaluate_row(
                backend, TARGETS[backend.name].n_cases, N_TREES, task, order=order, with_compilers=True
            )
    yield make_evaluate_row(backend, *SMALL_SHAPE, "regression", with_compilers=True)
