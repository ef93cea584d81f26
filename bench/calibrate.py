"""Seeded simulations with real forests: the coverage of intervals, and the bias of corrections and tree counts.

python -m bench.calibrate [choose] [intervals] [prediction] [selection] [trees]
"""

import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from typing import Any, NamedTuple
from unittest.mock import patch
from zlib import crc32

import numpy as np
from numpy.random import Generator
from sklearn import config_context
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import gpuoob
from gpuoob.analysis.interval import compute_interval
from gpuoob.core.types import Array

from .harness import Row
from .populations import POPULATIONS, CategoricalDistribution
from .simulations import run_simulations


class Design(NamedTuple):
    population: str
    n_cases: int
    n_trees: int
    variant: str = ""  # "weights" that depend on X, or "groups" that repeat a case 1 to 3 times


class Replicate(NamedTuple):
    predictions: Array  # (n_rows, n_trees, ...), NaN where a row is in bag
    y: Array
    options: dict[str, Any]
    true_metrics: dict[str, float]


N_REPLICATES = 300
N_VALIDATION_REPLICATES = 200
LEVELS = (0.8, 0.9, 0.95)
INFLATION_FACTORS = (1.0, 1.1, 1.15, 1.2)
INFLATION_CONSTANT = "gpuoob.analysis.interval.STANDARD_ERROR_INFLATION"
# The method is tuned on the first designs, and validated on the second.
TUNING_DESIGNS = [
    Design("friedman", 150, 60),
    Design("friedman", 1000, 30),
    Design("skewed", 300, 50),
    Design("logistic", 150, 100),
    Design("logistic", 1500, 40),
    Design("imbalanced", 300, 60),
    Design("logistic", 150, 100, "groups"),
]
VALIDATION_DESIGNS = [
    Design("uneven_noise", 100, 100),
    Design("steps", 3000, 30),
    Design("linear", 400, 50, "weights"),
    Design("linear", 150, 100, "groups"),
    Design("lognormal", 300, 50),
    Design("ring", 100, 100),
    Design("ring", 3000, 30),
    Design("three_classes", 500, 50),
    Design("rare", 600, 100),
    Design("imbalanced", 500, 50, "weights"),
    Design("ring", 200, 100, "groups"),
]
PREDICTION_DESIGNS = [("uneven_noise", 100, 500), ("linear", 1000, 100), ("steps", 10_000, 30)]
warnings.simplefilter("ignore", gpuoob.FindingWarning)  # at import, so that it also applies in worker processes


def run_replicates(simulate: Callable[..., Any], *design: Any, n_replicates: int = N_REPLICATES) -> list[Any]:
    """Return `simulate(*design, seed)` for each seed."""
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        return list(pool.map(partial(simulate, *design), range(n_replicates), chunksize=10))


def fit_forest(
    population: str, n_cases: int, n_trees: int, seed: int, forest_seed: int | None = None
) -> tuple[Any, Array, Array, Generator]:
    """Return the forest, X, y, and the generator from which to sample new cases."""
    rng = np.random.default_rng([crc32(population.encode()), n_cases, seed])
    X, distribution = POPULATIONS[population](rng, n_cases)
    y = distribution.sample_y(rng)
    random_state = seed if forest_seed is None else forest_seed
    if isinstance(distribution, CategoricalDistribution):
        forest = RandomForestClassifier(n_trees, random_state=random_state)
    else:
        forest = RandomForestRegressor(n_trees, max_features=1 / 3, random_state=random_state)
    return forest.fit(X, y), X, y, rng


def predict_values(model: Any, X: Array) -> Array:
    return model.predict_proba(X) if hasattr(model, "classes_") else model.predict(X)


def simulate_forest(design: Design, seed: int) -> Replicate:
    """Bag scikit-learn's trees as `fit_forest` does, without the overhead per tree that dominates small forests."""
    population, n_cases, n_trees, variant = design
    rng = np.random.default_rng([crc32(population.encode()), n_cases, seed])
    X, distribution = POPULATIONS[population](rng, n_cases)
    y = distribution.sample_y(rng)
    options: dict[str, Any] = {"task": "regression"}
    tree = DecisionTreeRegressor(max_features=1 / 3, random_state=np.random.RandomState(seed))
    if isinstance(distribution, CategoricalDistribution):
        options = {"task": "classification", "equality": "negative"}
        tree = DecisionTreeClassifier(max_features="sqrt", random_state=tree.random_state)
    if variant == "groups":
        options["groups"] = np.repeat(np.arange(n_cases), np.arange(n_cases) % 3 + 1)
        X = X[options["groups"]]
        y = y[options["groups"]]
    X_new, distribution = POPULATIONS[population](rng, max(3000, 6 * n_cases))
    columns = []
    new_predictions = 0.0
    with config_context(skip_parameter_validation=True):
        for _ in range(n_trees):
            counts = np.bincount(rng.integers(len(y), size=len(y)), minlength=len(y))
            tree.fit(X, y, sample_weight=counts * 1.0, check_input=False)
            columns.append(np.where(counts[:, None] > 0, np.nan, tree.tree_.predict(X)))
            new_predictions += tree.tree_.predict(X_new)
    predictions = np.squeeze(np.stack(columns, axis=1))
    new_predictions = np.squeeze(new_predictions) / n_trees
    new_weights = None
    if variant == "weights":
        options["sample_weight"], new_weights = (np.exp(0.7 * features[:, 1]) for features in (X, X_new))
    return Replicate(predictions, y, options, distribution.compute_true_metrics(new_predictions, new_weights))


def simulate_intervals(design: Design, factors: Sequence[float], seed: int) -> dict[str, dict[str, float]]:
    """Return each metric's results at every level, or at 90% with each of `factors`. One forest serves them all."""
    predictions, y, options, true_metrics = simulate_forest(design, seed)
    result = gpuoob.evaluate(None, predictions, y, **options)
    is_flagged = any(finding.code == "heavy_tailed_loss" for finding in result.findings)
    record = {}
    for metric, true_value in true_metrics.items():
        if np.isnan(result.metrics[metric]):
            continue
        intervals = {} if factors else {f"coverage at {level:.0%}": result.interval(metric, level) for level in LEVELS}
        for factor in factors:
            with patch(INFLATION_CONSTANT, factor):
                intervals[f"coverage at {factor}"] = result._run(compute_interval.__wrapped__, metric, 0.9)  # type: ignore[attr-defined]
        interval = result.interval(metric)
        record[metric] = {
            "true_value": true_value,
            "uncorrected": result.metrics[metric],
            "estimate": interval.estimate,
            "width": interval.high - interval.low,
            "heavy_tailed_loss": is_flagged,
            **{key: each.low <= true_value <= each.high for key, each in intervals.items()},
        }
    return record


def calibrate_intervals(designs: list[Design], factors: Sequence[float], n_replicates: int) -> Iterator[Row]:
    for design in designs:
        records = run_replicates(simulate_intervals, design, factors, n_replicates=n_replicates)
        for metric in max(records, key=len):
            defined = [record[metric] for record in records if metric in record]
            yield {
                **dict(zip(("population", "cases", "trees", "variant"), design, strict=True)),
                "metric": metric,
                "replicates": len(defined),
                **{field: np.mean([record[field] for record in defined]) for field in defined[0]},
            }


def simulate_prediction(population: str, n_cases: int, n_trees: int, seed: int) -> tuple[float, float]:
    forest, X, y, rng = fit_forest(population, n_cases, n_trees, seed)
    X_new, distribution = POPULATIONS[population](rng, max(4000, 8 * n_cases))
    low, high = gpuoob.evaluate_model(forest, X, y).predict_interval(X_new[:200])
    y_new = distribution.sample_y(rng)[:200]
    return np.mean((low <= y_new) & (y_new <= high)), np.mean(high - low)


def calibrate_prediction() -> Iterator[Row]:
    for design in PREDICTION_DESIGNS:
        coverage, width = np.mean(run_replicates(simulate_prediction, *design), axis=0)
        row = dict(zip(("population", "cases", "trees"), design, strict=True))
        yield {**row, "replicates": N_REPLICATES, "coverage": coverage, "width": width}


def simulate_independent_selection(n_cases: int, seed: int) -> tuple[float, float, float]:
    """Select among fifty candidates whose 0/1 losses are independent, each with an error rate of 0.2."""
    rng = np.random.default_rng([n_cases, seed])
    y = rng.integers(2, size=n_cases)
    candidates = {
        index: gpuoob.evaluate(None, np.where(rng.random(n_cases) < 0.2, 1.0 - y, y), y) for index in range(50)
    }
    comparison = gpuoob.compare(candidates, seed=seed)
    return comparison.reported, comparison.corrected, 0.2


def simulate_forest_selection(population: str, n_cases: int, seed: int) -> tuple[float, float, float]:
    """Select among fifty equally good forests on one data set: each is a random 100 of 800 trees."""
    forest, X, y, rng = fit_forest(population, n_cases, 800, seed)
    X_new, distribution = POPULATIONS[population](rng, 4000)
    inbag = np.stack([np.bincount(indices, minlength=n_cases) for indices in forest.estimators_samples_], axis=1)
    values = np.stack([tree.tree_.predict(X).reshape(n_cases, -1)[:, -1] for tree in forest.estimators_], axis=1)
    subforests = [rng.choice(800, 100, replace=False) for _ in range(50)]
    candidates = {
        index: gpuoob.evaluate(inbag[:, trees], values[:, trees], y, equality="negative")
        for index, trees in enumerate(subforests)
    }
    comparison = gpuoob.compare(candidates, seed=seed)
    best_trees = [forest.estimators_[tree] for tree in subforests[comparison.best]]
    predictions = np.mean([predict_values(tree, X_new) for tree in best_trees], axis=0)
    return comparison.reported, comparison.corrected, distribution.compute_true_metrics(predictions)[comparison.metric]


def calibrate_selection() -> Iterator[Row]:
    for label, simulate, design, n_replicates in (
        ("independent 0/1 losses", simulate_independent_selection, (200,), 1000),
        ("independent 0/1 losses", simulate_independent_selection, (2000,), 1000),
        ("100-tree forests, logistic", simulate_forest_selection, ("logistic", 200), 2 * N_REPLICATES),
        ("100-tree forests, friedman", simulate_forest_selection, ("friedman", 200), 4 * N_REPLICATES),
    ):
        reported, corrected, true_values = np.transpose(run_replicates(simulate, *design, n_replicates=n_replicates))
        yield {
            "candidates": label,
            "cases": design[-1],
            "replicates": n_replicates,
            "true_value": true_values.mean(),
            "optimism": np.mean(true_values - reported),
            "corrected_bias": np.mean(corrected - true_values),
            "se": np.std(corrected - true_values, ddof=1) / np.sqrt(n_replicates),
        }


def simulate_refit(population: str, n_cases: int, seed: int) -> Array:
    """Fit the same data with a new seed, and return the metric at 50 and at 400 trees."""
    forest, X, y, _ = fit_forest(population, n_cases, 400, 0, forest_seed=seed)
    return gpuoob.evaluate_model(forest, X, y).curve()[[49, 399]]


def simulate_trees_needed(population: str, n_cases: int, tolerances: Array, seed: int) -> list[int]:
    forest, X, y, _ = fit_forest(population, n_cases, 100, 0, forest_seed=N_REPLICATES + seed)
    result = gpuoob.evaluate_model(forest, X, y)
    return [result.trees_needed(tolerance) for tolerance in tolerances]


def calibrate_trees_needed() -> Iterator[Row]:
    """Each tolerance is the Monte Carlo error of refits of some size, so that size is the expected estimate."""
    for population, n_cases in (("linear", 300), ("three_classes", 300)):
        tolerances = np.std(run_replicates(simulate_refit, population, n_cases), axis=0, ddof=1)
        all_estimates = np.transpose(run_replicates(simulate_trees_needed, population, n_cases, tolerances))
        for n_trees, tolerance, estimates in zip((50, 400), tolerances, all_estimates, strict=True):
            yield {
                "population": population,
                "cases": n_cases,
                "replicates": N_REPLICATES,
                "tolerance": tolerance,
                "required_trees": n_trees,
                "median_estimate": np.median(estimates),
                "fraction_within": np.mean((estimates <= 1.5 * n_trees) & (estimates >= n_trees / 1.5)),
            }


SECTIONS: dict[str, Callable[[], Iterator[Row]]] = {
    "choose": partial(calibrate_intervals, TUNING_DESIGNS, INFLATION_FACTORS, N_REPLICATES),
    "intervals": partial(calibrate_intervals, VALIDATION_DESIGNS, (), N_VALIDATION_REPLICATES),
    "prediction": calibrate_prediction,
    "selection": calibrate_selection,
    "trees": calibrate_trees_needed,
}


if __name__ == "__main__":
    run_simulations("calibration", SECTIONS, __doc__)
