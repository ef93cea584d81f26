"""Time and memory at ten times the cases, trees, features or classes."""

from collections.abc import Callable, Iterator
from typing import Any

from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from gpuoob.backends import Backend
from gpuoob.benchmark.problems import ORDER_NAMES, Problem, evaluate_problem, make_problem
from gpuoob.benchmark.timing import measure_median_seconds

from .analyses import make_analysis_calls
from .harness import Row, limit_size, make_row, measure_peak_bytes
from .models import make_friedman

N_TREES = 500
MAX_GROWTH = 12  # of the time, for ten times the input
BASE_SIZES = {"cases": 5000, "trees": 40, "features": 16, "classes": 3}
N_WORST_ANALYSES = 2


def _make_prediction_call(problem: Problem) -> Callable[[], Any]:
    evaluate_problem(problem)
    return lambda: evaluate_problem(problem).predictions


def benchmark_growth(backend: Backend) -> Iterator[Row]:
    n_cases = limit_size(100_000)
    shapes = {"base": (n_cases, N_TREES), "cases": (10 * n_cases, N_TREES), "trees": (n_cases, 10 * N_TREES)}
    for order, order_name in ORDER_NAMES.items():
        calls = {
            name: _make_prediction_call(make_problem(backend, *shape, "regression", order=order))
            for name, shape in shapes.items()
        }
        seconds = measure_median_seconds(backend, calls)
        for axis in ("cases", "trees"):
            yield make_row(
                f"ten times the {axis} of {n_cases:,} x {N_TREES}, {order_name}",
                seconds[axis],
                note=f"{seconds[axis] / seconds['base']:.1f} times as long",
                seconds_target=MAX_GROWTH * seconds["base"],
            )


def _fit_calls(backend: Backend, sizes: dict[str, int], is_classifier: bool) -> dict[str, Callable[[], Any]]:
    if is_classifier:
        X, y = make_classification(
            limit_size(sizes["cases"]), sizes["features"], n_informative=8, n_classes=sizes["classes"], random_state=0
        )
    else:
        X, y = make_friedman(sizes["cases"], sizes["features"])
    model_class = RandomForestClassifier if is_classifier else RandomForestRegressor
    model = model_class(sizes["trees"], max_features=4, n_jobs=-1, random_state=0).fit(X, y)
    return make_analysis_calls(backend, model, X, y)


def _measure_calls(backend: Backend, calls: dict[str, Callable[[], Any]]) -> tuple[dict[str, float], dict[str, float]]:
    """Return each call's seconds and peak bytes."""
    for call in calls.values():
        call()
    peak_bytes = {name: float(measure_peak_bytes(call)) for name, call in calls.items()}
    return measure_median_seconds(backend, calls, 0.05), peak_bytes


def _describe_growth(values: dict[str, float], base_values: dict[str, float]) -> str:
    ratios = {name: value / base_values[name] for name, value in values.items()}
    names = sorted(ratios, key=ratios.__getitem__, reverse=True)[:N_WORST_ANALYSES]
    return ", ".join(f"{name} {ratios[name]:.1f}x" for name in names)


def benchmark_forest_growth(backend: Backend) -> Iterator[Row]:
    """Each row has the time of `evaluate_model` and every analysis together, and names those that grow most."""
    for task, is_classifier in (("regression", False), ("classification", True)):
        base_seconds, base_bytes = _measure_calls(backend, _fit_calls(backend, BASE_SIZES, is_classifier))
        for axis, size in BASE_SIZES.items():
            if axis == "classes" and not is_classifier:
                continue
            calls = _fit_calls(backend, BASE_SIZES | {axis: 10 * size}, is_classifier)
            seconds, peak_bytes = _measure_calls(backend, calls)
            time_growth = _describe_growth(seconds, base_seconds)
            yield make_row(
                f"{len(calls)} calls, {task}, {size:,} to {10 * size:,} {axis}",
                sum(seconds.values()),
                note=f"time: {time_growth}; memory: {_describe_growth(peak_bytes, base_bytes)}",
            )
