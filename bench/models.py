"""Fitted forests: `evaluate_model` beside scikit-learn, importance beside ranger, intervals beside MAPIE."""

import copy
from collections.abc import Callable, Iterator
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
from sklearn import datasets
from sklearn.ensemble import BaggingRegressor, RandomForestClassifier, RandomForestRegressor
from sklearn.tree import DecisionTreeRegressor

import gpuoob
from gpuoob.backends import Backend
from gpuoob.benchmark.timing import CallWithSetup
from gpuoob.core.types import Array

from .harness import Row, assert_close, limit_size, make_row, measure_peak_bytes, run_benchmark, time_call
from .r_scripts import run_r_script


def make_friedman(n_cases: int, n_features: int) -> tuple[Array, Array]:
    return datasets.make_friedman1(limit_size(n_cases), n_features, noise=1, random_state=0)


DEEP_FOREST = "regression, 100,000 x 20, 60 deep trees"
DEEP_CLASSIFIER = "7 classes, 100,000 x 50, 60 deep trees"
FORESTS: dict[str, tuple[Callable[[], tuple[Array, Array]], Any]] = {
    DEEP_FOREST: (lambda: make_friedman(100_000, 20), RandomForestRegressor(60, max_features=1 / 3)),
    DEEP_CLASSIFIER: (
        lambda: datasets.make_classification(limit_size(100_000), 50, n_informative=12, n_classes=7, random_state=0),
        RandomForestClassifier(60),
    ),
    "shallow, 100,000 x 20, 60 trees of depth 3": (
        lambda: make_friedman(100_000, 20),
        RandomForestRegressor(60, max_depth=3, max_features=4),
    ),
    "wide, 2,000 x 5,000, 100 trees": (
        lambda: datasets.make_classification(limit_size(2000), limit_size(5000), random_state=0),
        RandomForestClassifier(),
    ),
    "iris, 150 x 4, 100 trees": (lambda: datasets.load_iris(return_X_y=True), RandomForestClassifier()),
    "diabetes, 442 x 10, 500 trees": (lambda: datasets.load_diabetes(return_X_y=True), RandomForestRegressor(500)),
    "digits, 1,797 x 64, 300 trees": (lambda: datasets.load_digits(return_X_y=True), RandomForestClassifier(300)),
}


@cache
def fit_forest(name: str) -> tuple[Any, Array, Array]:
    """Return the model, X and y of an entry of `FORESTS`."""
    make_dataset, model = FORESTS[name]
    X, y = make_dataset()
    return model.set_params(n_jobs=-1, random_state=0).fit(X, y), X, y


def make_scikit_learn_baseline(model: Any, X: Array, y: Array) -> Callable[[], Array]:
    """Return scikit-learn's OOB step as `fit` runs it, on X already converted to float32."""
    model = copy.copy(model)
    X = X.astype(np.float32)
    if hasattr(model, "n_classes_"):
        model.n_classes_ = [model.n_classes_]
    return lambda: model._compute_oob_predictions(X, y[:, None]).squeeze()


def make_forest_row(backend: Backend, name: str, target: float) -> Row:
    return time_forest(backend, name, *fit_forest(name), target)


def time_forest(backend: Backend, name: str, model: Any, X: Array, y: Array, target: float = 2) -> Row:
    return run_benchmark(
        backend,
        name,
        lambda: gpuoob.evaluate_model(model, X, y, backend=backend.name).predictions,
        {"scikit-learn": make_scikit_learn_baseline(model, X, y)},
        partial(assert_close, tolerance=1e-12),
        target,
    )


def benchmark_forests(backend: Backend) -> Iterator[Row]:
    for name in FORESTS:
        if name != DEEP_FOREST:  # it is in the headline section
            yield make_forest_row(backend, name, 10 if name == DEEP_CLASSIFIER else 2)
    X, y = make_friedman(20_000, 20)
    bagging = BaggingRegressor(n_estimators=40, max_features=8, n_jobs=-1, random_state=0).fit(X, y)
    yield run_benchmark(
        backend,
        "Bagging, 20,000 x 20, 40 trees",
        lambda: gpuoob.evaluate_model(bagging, X, y, backend=backend.name).predictions,
        {"scikit-learn": lambda: bagging._set_oob_score(X, y) or bagging.oob_prediction_},
    )


# ranger computes importance while it fits, so its cost is the difference between two fits.
RANGER_SCRIPT = """
fit_forest <- function(...) ranger(
  x = data[-1], y = data[[1]], num.trees = 50, num.threads = as.integer(args[2]), seed = 1,
  mtry = {max_features}, min.node.size = 5, verbose = FALSE, ...
)
seconds <- median(replicate(3, -time_fit() + time_fit(importance = "permutation")))
cat(seconds, fit$variable.importance)
"""


def benchmark_importance(backend: Backend) -> Iterator[Row]:
    for n_cases, n_features, target in ((20_000, 20, 5), (10_000, 200, 40)):
        X, y = make_friedman(n_cases, n_features)
        max_features = int(n_features**0.5)
        model = RandomForestRegressor(50, max_features=max_features, min_samples_split=6, n_jobs=-1, random_state=0)
        make_result = partial(gpuoob.evaluate_model, model.fit(X, y), X, y, backend=backend.name)
        call = CallWithSetup(make_result, gpuoob.Evaluation.importance)
        feature = f"importance, {len(X):,} x {n_features}, 50 trees"
        seconds = time_call(backend, call)
        ranger = run_r_script("ranger", RANGER_SCRIPT.format(max_features=max_features), X, y)
        if ranger is None:
            yield make_row(feature, seconds)
            continue
        importance = call()
        ranger_seconds, ranger_importances = ranger
        # Each of the two forests has its own Monte Carlo error.
        max_z_score = (abs(importance.mean - ranger_importances) / (2**0.5 * importance.se)).max()
        assert max_z_score < 4.5, max_z_score
        yield make_row(feature, seconds, "ranger", ranger_seconds, target, largest_gap_in_se=max_z_score)


def _make_interval_call(backend: Backend, X: Array, y: Array, n_train: int) -> Callable[[], tuple[Array, Array]]:
    model = RandomForestRegressor(50, max_features=4, min_samples_leaf=5, n_jobs=-1, random_state=0)
    model.fit(X[:n_train], y[:n_train])
    make_result = partial(gpuoob.evaluate_model, model, X[:n_train], y[:n_train], backend=backend.name)
    return lambda: make_result().predict_interval(X[n_train:])


def _make_mapie_row(backend: Backend) -> Row:
    regressor_class = import_module("mapie.regression").JackknifeAfterBootstrapRegressor
    X, y = make_friedman(7000, 10)
    n_train = len(X) * 5 // 7

    def run_mapie() -> Array:
        tree = DecisionTreeRegressor(max_features=4, min_samples_leaf=5)
        regressor = regressor_class(tree, 0.9, resampling=50, random_state=0)
        return regressor.fit_conformalize(X[:n_train], y[:n_train]).predict_interval(X[n_train:])[1][:, :, 0].T

    def assert_widths_close(bounds: Array, expected_bounds: Array) -> None:  # the trees differ
        assert_close(np.mean(bounds[1] - bounds[0]), np.mean(expected_bounds[1] - expected_bounds[0]), 0.05)

    feature = f"predict_interval, {n_train:,} and {len(X) - n_train:,} new, 50 trees"
    call = _make_interval_call(backend, X, y, n_train)
    return run_benchmark(backend, feature, call, {"MAPIE": run_mapie}, assert_widths_close, 10)


def benchmark_prediction_intervals(backend: Backend) -> Iterator[Row]:
    if find_spec("mapie"):
        yield _make_mapie_row(backend)
    X, y = make_friedman(60_000, 10)
    n_train = len(X) * 5 // 6
    call = _make_interval_call(backend, X, y, n_train)
    seconds = time_call(backend, call)
    peak_bytes = measure_peak_bytes(call)
    feature = f"predict_interval, {n_train:,} and {len(X) - n_train:,} new, 50 trees"
    yield make_row(feature, seconds, seconds_target=2, note=f"peak {peak_bytes / 1e6:.0f} MB on the host")
