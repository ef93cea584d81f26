"""Local and impurity importance, and proximities, beside ranger and randomForest where R has them."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn import datasets
from sklearn.ensemble import ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor

import gpuoob
from gpuoob.backends import CPU, Backend
from gpuoob.benchmark.timing import CallWithSetup, measure_median_seconds, measure_seconds
from gpuoob.core.types import Array

from .harness import Row, limit_size, make_row, measure_peak_bytes, time_call
from .models import make_friedman
from .r_scripts import run_r_script

GPU_TARGET = 10  # for a large forest, against the CPU backend

# Both packages compute these while they fit, so the cost is the difference between two fits of the same trees.
RANGER_SCRIPT = """
fit_forest <- function(...) ranger::ranger(
  x = data[-1], y = data[[1]], num.trees = 50, num.threads = as.integer(args[2]), seed = 1, mtry = 4,
  min.node.size = 5, verbose = FALSE, keep.inbag = TRUE, ...
)
seconds <- median(replicate(3, -time_fit() + time_fit(importance = "permutation", local.importance = TRUE)))
cat(seconds, t(fit$variable.importance.local / rowMeans(simplify2array(fit$inbag.counts) == 0)))
"""
RANDOM_FOREST_SCRIPT = """
fit_forest <- function(...) { set.seed(1); randomForest::randomForest(data[-1], factor(data[[1]]), ntree = 100, ...) }
seconds <- -time_fit() + time_fit(proximity = TRUE, oob.prox = TRUE)
seconds <- seconds + system.time(scores <- randomForest::outlier(fit))[["elapsed"]]
cat(seconds, scores)
"""


def _make_call(backend: Backend, model: Any, X: Array, y: Array, run: Callable[..., Any]) -> CallWithSetup:
    return CallWithSetup(partial(gpuoob.evaluate_model, model, X, y, backend=backend.name), run)


def _make_ratio_row(
    backend: Backend, feature: str, call: Callable[[], Any], peer: str, peer_call: Callable[[], Any], target: float
) -> Row:
    call()
    peer_call()
    seconds = measure_median_seconds(backend, {"gpuoob": call, peer: peer_call}, 2)
    return make_row(feature, seconds["gpuoob"], peer, seconds[peer], target)


def _assert_tree_noise_explains(values: Array, reseeded_values: Array, peer_values: Array) -> None:
    """The peer's forest must be about as close to gpuoob's as a refit with another seed is."""
    distance, reseeded_distance = (np.nanmean(abs(values - other)) for other in (peer_values, reseeded_values))
    assert distance < 1.25 * reseeded_distance, (distance, reseeded_distance)


def _compute_local_importance(result: gpuoob.Evaluation) -> Array:
    return result.importance(local=True).local


def _compute_outlier_scores(result: gpuoob.Evaluation) -> Array:
    return result.compute_outlier_scores().scores


def benchmark_local_importance(backend: Backend) -> Iterator[Row]:
    X, y = make_friedman(20_000, 20)
    model = RandomForestRegressor(50, max_features=4, min_samples_split=4, n_jobs=-1, random_state=0).fit(X, y)
    size = f"{len(X):,} x 20, 50 trees"
    make_call = partial(_make_call, backend, model, X, y)
    call = make_call(_compute_local_importance)
    global_call = make_call(gpuoob.Evaluation.importance)
    yield _make_ratio_row(backend, f"local importance, {size}", call, "global importance", global_call, 1 / 1.5)
    impurity_call = make_call(gpuoob.Evaluation.compute_impurity_importance)
    yield _make_ratio_row(backend, f"impurity importance, {size}", impurity_call, "evaluate_model", call.setup, 1 / 2)
    if ranger := run_r_script("ranger", RANGER_SCRIPT, X, y):
        seconds = time_call(backend, call)
        values = call()
        model.set_params(random_state=1).fit(X, y)
        _assert_tree_noise_explains(values, call(), ranger[1].reshape(values.shape))
        yield make_row(f"local importance beside R, {size}", seconds, "ranger", ranger[0], 10)


def benchmark_proximities(backend: Backend) -> Iterator[Row]:
    X, y = datasets.make_classification(limit_size(5000), 20, n_informative=8, random_state=0)
    model = RandomForestClassifier(100, n_jobs=-1, random_state=0).fit(X, y)
    call = _make_call(backend, model, X, y, _compute_outlier_scores)
    neighbors_call = _make_call(backend, model, X, y, partial(gpuoob.Evaluation.find_neighbors, n_neighbors=10))
    seconds = {"outlier scores": time_call(backend, call), "10 neighbors": time_call(backend, neighbors_call)}
    comparison: tuple[Any, ...] = ()
    if random_forest := run_r_script("randomForest", RANDOM_FOREST_SCRIPT, X, y):
        scores = call()
        model.set_params(random_state=1).fit(X, y)
        _assert_tree_noise_explains(scores, call(), random_forest[1])
        comparison = ("randomForest", random_forest[0], 10)
    for name, duration in seconds.items():
        yield make_row(f"{name}, {len(X):,} x 20, 100 trees", duration, *comparison)


def benchmark_large_forest_analyses(backend: Backend) -> Iterator[Row]:
    """Random splits keep the fit short."""
    X, y = make_friedman(500_000, 10)
    model = ExtraTreesRegressor(64, max_features=1, min_samples_split=8, bootstrap=True, n_jobs=-1, random_state=0)
    model.fit(X, y)
    size = f"{len(X):,} x 10, 64 trees"
    analyses = {
        "local importance": _compute_local_importance,
        "impurity importance": lambda result: result.compute_impurity_importance().mean,
        "10 neighbors": lambda result: result.find_neighbors(10).proximities,
    }
    for name, run in analyses.items():
        cpu_call = _make_call(CPU, model, X, y, run)
        if backend is not CPU:
            call = _make_call(backend, model, X, y, run)
            np.testing.assert_allclose(call(), cpu_call(), atol=1e-9)
            yield _make_ratio_row(backend, f"{name}, {size}", call, "the CPU backend", cpu_call, GPU_TARGET)
        elif name == "10 neighbors":
            peak_bytes = measure_peak_bytes(cpu_call)
            seconds = measure_seconds(backend, cpu_call)
            outcome = "met" if peak_bytes < 2e9 else "MISSED"
            yield make_row(f"{name}, {size}", seconds, note=f"peak {peak_bytes / 1e9:.2f} GB; target 2 GB {outcome}")
