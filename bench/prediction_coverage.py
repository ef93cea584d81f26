"""Simulate the coverage of prediction intervals and sets, and the accuracy of standard errors.

python -m bench.prediction_coverage [SECTION...]
"""

import re
import warnings
from collections.abc import Iterator

import numpy as np
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

import gpuoob
from gpuoob.core.types import Array

from .harness import Row
from .simulations import run_simulations

CLASS_FRACTIONS = [0.45, 0.3, 0.15, 0.1]
N_NEW = 2000
GROUP_SIZE = 3


def draw_heteroscedastic(rng: np.random.Generator, n_cases: int) -> tuple[Array, Array, Array]:
    """Return X, y and the standard deviation of the noise, which varies ninefold."""
    X = rng.random((n_cases, 5))
    noise = 0.25 + 2 * X[:, 0]
    return X, 2 * np.sin(np.pi * X[:, 1]) + 2 * X[:, 2] + noise * rng.normal(size=n_cases), noise


def draw_classes(rng: np.random.Generator, n_cases: int) -> tuple[Array, Array]:
    """Return X and y for four overlapping classes of unequal size."""
    y = rng.choice(len(CLASS_FRACTIONS), n_cases, p=CLASS_FRACTIONS)
    return rng.normal(size=(n_cases, 6)) + 1.5 * np.eye(len(CLASS_FRACTIONS), 6)[y], y


def _simulate_intervals(n_cases: int, n_trees: int, leaf_size: int, group_size: int, seed: int) -> list[list[float]]:
    """Return each method's coverage overall and in the noisiest fifth, and its width."""
    rng = np.random.default_rng(seed)
    X, y, _ = draw_heteroscedastic(rng, n_cases // group_size)
    groups = np.repeat(np.arange(len(y)), group_size)
    X = X[groups] + 0.01 * rng.normal(size=(len(groups), 5))  # the rows of a group are near copies
    y = y[groups] + 0.01 * rng.normal(size=len(groups))
    X_new, y_new, noise = draw_heteroscedastic(rng, N_NEW)
    model = RandomForestRegressor(n_trees, min_samples_leaf=leaf_size, max_features=3, random_state=seed).fit(X, y)
    result = gpuoob.evaluate_model(model, X, y, groups=groups if group_size > 1 else None)
    outcomes = []
    for method in ("jackknife+", "quantile"):
        low, high = result.predict_interval(X_new, method=method)
        is_covered = (low <= y_new) & (y_new <= high)
        outcomes.append([is_covered.mean(), is_covered[noise > np.quantile(noise, 0.8)].mean(), np.mean(high - low)])
    return outcomes


def simulate_intervals() -> Iterator[Row]:
    for *design, n_replicates in (
        (300, 100, 1, 1, 40),
        (1000, 30, 1, 1, 30),
        (2000, 100, 5, 1, 15),
        (900, 200, 5, GROUP_SIZE, 20),
        (900, 600, 5, GROUP_SIZE, 20),
    ):
        means = np.mean([_simulate_intervals(*design, seed) for seed in range(n_replicates)], axis=0)
        for method, (coverage, noisy_coverage, width) in zip(("jackknife+", "quantile"), means, strict=True):
            yield {
                **dict(zip(("cases", "trees", "leaf_size", "group_size"), design, strict=True)),
                "replicates": n_replicates,
                "method": method,
                "coverage": coverage,
                "noisy_coverage": noisy_coverage,
                "width": width,
            }


def _simulate_sets(n_cases: int, n_trees: int, seed: int) -> list[list[float]]:
    """Return the coverage, the mean size and each class's coverage, without `per_class` and with it."""
    rng = np.random.default_rng(seed)
    X, y = draw_classes(rng, n_cases)
    X_new, y_new = draw_classes(rng, N_NEW)
    result = gpuoob.evaluate_model(RandomForestClassifier(n_trees, random_state=seed).fit(X, y), X, y)
    outcomes = []
    for per_class in (False, True):
        sets = result.predict_set(X_new, per_class=per_class)
        is_covered = sets[np.arange(N_NEW), y_new]
        outcomes.append(
            [is_covered.mean(), sets.sum(axis=1).mean(), *np.bincount(y_new, is_covered) / np.bincount(y_new)]
        )
    return outcomes


def simulate_sets() -> Iterator[Row]:
    for n_cases, n_trees, n_replicates in ((300, 100, 40), (2000, 100, 15)):
        means = np.mean([_simulate_sets(n_cases, n_trees, seed) for seed in range(n_replicates)], axis=0)
        for per_class, (coverage, size, *class_coverages) in zip((False, True), means, strict=True):
            yield {
                "cases": n_cases,
                "trees": n_trees,
                "replicates": n_replicates,
                "per_class": per_class,
                "coverage": coverage,
                "min_class_coverage": min(class_coverages),
                "size": size,
            }


def _simulate_standard_errors(
    n_cases: int, n_trees: int, X_new: Array, seed: int
) -> tuple[Array, list[Array], list[int]]:
    """Return the predictions, each method's standard errors, and the numbers of trees that the warnings advise."""
    X, y, _ = draw_heteroscedastic(np.random.default_rng(seed), n_cases)
    model = RandomForestRegressor(n_trees, min_samples_leaf=5, max_features=3, random_state=seed).fit(X, y)
    result = gpuoob.evaluate_model(model, X, y)
    with warnings.catch_warnings(record=True, action="always") as records:
        standard_errors = [result.predict_standard_error(X_new, method) for method in ("infinitesimal", "jackknife")]
    advice = re.findall(r"About ([\d,]+) trees", " ".join(str(record.message) for record in records))
    return model.predict(X_new), standard_errors, [int(text.replace(",", "")) for text in advice]


def simulate_standard_errors() -> Iterator[Row]:
    """The true standard error is the spread of the predictions between training samples."""
    X_new = draw_heteroscedastic(np.random.default_rng(1000), 100)[0]
    for n_cases, n_trees, n_replicates in ((200, 100, 20), (200, 2000, 20)):
        outcomes = [_simulate_standard_errors(n_cases, n_trees, X_new, seed) for seed in range(n_replicates)]
        predictions, standard_errors, advice = zip(*outcomes, strict=True)
        true_variance = np.var(predictions, axis=0, ddof=1).mean()
        advised_trees = [count for counts in advice for count in counts]
        for method, values in zip(("infinitesimal", "jackknife"), np.swapaxes(standard_errors, 0, 1), strict=True):
            yield {
                "cases": n_cases,
                "trees": n_trees,
                "replicates": n_replicates,
                "method": method,
                "fraction_negative": np.isnan(values).mean(),
                "ratio": np.sqrt(np.nanmean(values**2) / true_variance),
                "median_advised_trees": np.median(advised_trees) if advised_trees else None,
            }


SECTIONS = {"intervals": simulate_intervals, "sets": simulate_sets, "standard_errors": simulate_standard_errors}

if __name__ == "__main__":
    run_simulations("prediction-coverage", SECTIONS, __doc__)
