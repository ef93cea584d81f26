"""Forests from R and LightGBM, beside `evaluate_model` on a scikit-learn forest with as many trees and leaves."""

import subprocess
import tempfile
from collections.abc import Iterator
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

import gpuoob
from gpuoob.backends import Backend
from gpuoob.benchmark.timing import measure_median_seconds
from gpuoob.core.types import Array

from .harness import Row, make_row, time_call
from .models import make_friedman
from .r_scripts import has_r_package

TARGET = 1 / 1.5
N_FEATURES = 20
N_R_TREES = 50
N_LIGHTGBM_TREES = 100
N_LIGHTGBM_LEAVES = 255
R_SCRIPT = """
setwd(commandArgs(TRUE)[1])
X <- as.data.frame(matrix(readBin("X.bin", "double", 1e8), ncol = {n_features}, byrow = TRUE))
y <- readBin("y.bin", "double", 1e8)
set.seed(0)
saveRDS({call}, "fit.rds", compress = FALSE)
"""
# Each has the package, the number of cases, whether y is a class, and the call.
R_FORESTS = {
    "ranger regression": ("ranger", 50_000, False, "ranger::ranger(x = X, y = y, num.trees = {n}, keep.inbag = TRUE)"),
    "ranger probability": (
        "ranger",
        50_000,
        True,
        "ranger::ranger(x = X, y = factor(y), num.trees = {n}, keep.inbag = TRUE, probability = TRUE)",
    ),
    "randomForest classification": (
        "randomForest",
        20_000,
        True,
        "randomForest::randomForest(X, factor(y), ntree = {n}, keep.inbag = TRUE)",
    ),
}


def make_data(n_cases: int, is_classifier: bool) -> tuple[pd.DataFrame, Array]:
    X, y = make_friedman(n_cases, N_FEATURES)
    frame = pd.DataFrame(X, columns=[f"V{index + 1}" for index in range(N_FEATURES)])
    return frame, (y > np.median(y)).astype(np.int64) if is_classifier else y


def compare_with_scikit_learn(
    backend: Backend, models: dict[str, Any], trees: list[Any], X: pd.DataFrame, y: Array
) -> Iterator[Row]:
    """`evaluate_model` itself checks each of `models` against the results that its library stored."""
    n_leaves = round(np.mean([tree.n_leaves for tree in trees]))
    estimator = RandomForestClassifier if y.dtype.kind == "i" else RandomForestRegressor
    baseline = estimator(len(trees), max_features="sqrt", max_leaf_nodes=max(n_leaves, 2), n_jobs=-1, random_state=0)
    calls = {
        name: partial(gpuoob.evaluate_model, model, X, y, backend=backend.name)
        for name, model in {**models, "baseline": baseline.fit(X, y)}.items()
    }
    for call in calls.values():
        assert "unverified_bags" not in [finding.code for finding in call().findings]
    seconds = measure_median_seconds(backend, calls, 1.5)
    for name in models:
        feature = f"{name}, {len(X):,} x {N_FEATURES}, {len(trees)} trees of {n_leaves:,} leaves"
        yield make_row(feature, seconds[name], "gpuoob on a scikit-learn forest", seconds["baseline"], TARGET)


def benchmark_r_forests(backend: Backend) -> Iterator[Row]:
    for name, (package, n_cases, is_classifier, call) in R_FORESTS.items():
        if not find_spec("rdata") or not has_r_package(package):
            continue
        X, y = make_data(n_cases, is_classifier)
        with tempfile.TemporaryDirectory() as directory:
            X.to_numpy().tofile(Path(directory, "X.bin"))
            y.astype(np.float64).tofile(Path(directory, "y.bin"))
            script = R_SCRIPT.format(n_features=N_FEATURES, call=call.format(n=N_R_TREES))
            subprocess.run(["Rscript", "-", directory], input=script, text=True, check=True, capture_output=True)
            load = partial(gpuoob.load_model, Path(directory, "fit.rds"))
            forest = load()
            yield from compare_with_scikit_learn(backend, {name: forest}, forest.trees, X, y)
            yield make_row(f"load_model, {name}", time_call(backend, load))


def benchmark_lightgbm_forests(backend: Backend) -> Iterator[Row]:
    if not find_spec("lightgbm"):
        return
    lightgbm = import_module("lightgbm")
    for objective in ("regression", "binary"):
        X, y = make_data(100_000, objective == "binary")
        parameters = {
            "objective": objective,
            "boosting": "rf",
            "bagging_fraction": 0.632,
            "bagging_freq": 1,
            "feature_fraction_bynode": 0.2,
            "num_leaves": N_LIGHTGBM_LEAVES,
            "verbose": -1,
        }
        booster = lightgbm.train(parameters, lightgbm.Dataset(X, y), N_LIGHTGBM_TREES)
        with tempfile.TemporaryDirectory() as directory:
            booster.save_model(Path(directory, "model.txt"))
            forest = gpuoob.load_model(Path(directory, "model.txt"))
        models = {f"LightGBM {objective} from load_model": forest, f"LightGBM {objective} Booster": booster}
        yield from compare_with_scikit_learn(backend, models, forest.trees, X, y)
