"""Simulate how often `mismatched_bags` is reported for wrong in-bag counts, and for correct ones.

python -m bench.bag_detection
"""

import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from sklearn import datasets
from sklearn.base import BaseEstimator, is_classifier
from sklearn.ensemble import (
    BaggingClassifier,
    BaggingRegressor,
    ExtraTreesClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.linear_model import LinearRegression
from sklearn.naive_bayes import GaussianNB

import gpuoob
from gpuoob.backends import CPU
from gpuoob.core.types import Array

from .harness import Row
from .results import save_section

SEEDS = [8, 9]  # the thresholds were chosen on other seeds
FOREST_SETTINGS: list[dict[str, Any]] = [
    {},
    {"max_features": None},
    {"max_samples": 0.6},
    {"min_samples_leaf": 2},
    {"min_samples_split": 5},
    {"max_depth": 8},
]
# Cases, features and trees. In the last two, stumps rarely share a feature.
REDUNDANT_SHAPES = [(300, 100, 200), (6000, 20, 60), (3000, 500, 100), (1000, 1000, 30), (3000, 2000, 30)]


class Input(NamedTuple):
    design: str
    is_mismatched: bool
    inbag: Array
    predictions: Array
    y: Array
    keywords: dict[str, Any]


def export_inputs(design: str, model: BaseEstimator, X: Array, y: Array) -> Iterator[Input]:
    """Fit `model`, and yield its correct inputs: numbers, or votes and probabilities."""
    X = X.astype(np.float32)
    model.fit(X, y)
    features = getattr(model, "estimators_features_", [slice(None)] * len(model.estimators_))
    inbag = np.stack([np.bincount(rows, minlength=len(y)) for rows in model.estimators_samples_], axis=1)
    methods: dict[str, dict[str, Any]] = {"predict": {"task": "regression"}}
    if is_classifier(model):
        methods = {"predict": {"task": "classification", "code_base": 0}, "predict_proba": {"task": "classification"}}
    for method, keywords in methods.items():
        learners = zip(model.estimators_, features, strict=True)
        predictions = np.stack([getattr(learner, method)(X[:, columns]) for learner, columns in learners], axis=1)
        yield Input(design, False, inbag, predictions, y, keywords)


def iter_forest_inputs(seed: int) -> Iterator[Input]:
    """Yield ordinary forests, with their bags and with the rows of their bags permuted."""
    rng = np.random.default_rng(seed)
    samples = [
        datasets.load_iris(return_X_y=True),
        datasets.load_breast_cancer(return_X_y=True),
        datasets.load_digits(return_X_y=True),
        (rng.normal(size=(1000, 4)), rng.integers(2, size=1000)),
        datasets.make_classification(3000, 6, weights=[0.9], flip_y=0.1, random_state=seed),
        datasets.make_classification(2000, 2, n_redundant=0, random_state=seed),
        datasets.load_diabetes(return_X_y=True),
        datasets.make_friedman1(1500, noise=1, random_state=seed),
    ]
    for (X, y), settings in product(samples, FOREST_SETTINGS):
        model = RandomForestRegressor(max_features=3) if y.dtype.kind == "f" else RandomForestClassifier()
        model.set_params(n_estimators=70, random_state=seed, **settings)
        design = "".join(f"Forests, `{name}={value}`" for name, value in settings.items()) or "Forests"
        for correct in export_inputs(design, model, X, y):
            yield correct._replace(design="All forests above")
            yield correct._replace(is_mismatched=True, inbag=rng.permutation(correct.inbag))


def iter_weak_inputs(seed: int) -> Iterator[Input]:
    """Yield weak learners on noisy copies of one variable: the correct inputs that most resemble wrong ones."""
    rng = np.random.default_rng(seed)
    for (n_cases, n_features, n_trees), noise, max_samples in product(REDUNDANT_SHAPES, [0.2, 0.5], [None, 0.6]):
        signal = rng.normal(size=n_cases)
        errors = noise * rng.normal(size=(n_cases, n_features))
        X = signal[:, None] + errors
        labels = (signal > 0) * 1
        separated_labels = (signal > 0.5) * 1
        fits = [
            (RandomForestClassifier(max_depth=1, max_features=1), X, labels),
            (RandomForestClassifier(max_depth=1), X, labels),
            (ExtraTreesClassifier(max_depth=1, bootstrap=True), X, labels),
            (RandomForestClassifier(max_depth=3, max_features=1), X, labels),
            (RandomForestRegressor(max_depth=3, max_features=1), X, signal),
            (BaggingRegressor(LinearRegression(), max_features=2), X, signal),
            (BaggingClassifier(GaussianNB(), max_features=4), X, labels),
            (RandomForestClassifier(max_depth=1, max_features=1), separated_labels[:, None] + errors, separated_labels),
        ]
        design = "Weak learners" + (f", `max_samples={max_samples}`" if max_samples else "")
        for model, features, y in fits:
            model.set_params(n_estimators=n_trees, max_samples=max_samples, random_state=seed)
            yield from export_inputs(design, model, features, y)


def count_findings(inputs: Iterator[Input]) -> list[Row]:
    counts: dict[tuple[bool, str], Counter[str]] = defaultdict(Counter)
    for design, is_mismatched, inbag, predictions, y, keywords in inputs:
        with warnings.catch_warnings(action="ignore", category=gpuoob.FindingWarning):
            accumulator = gpuoob.Accumulator(y, **keywords)
            accumulator.update(inbag, predictions)
            results = {
                "evaluate": gpuoob.evaluate(inbag, predictions, y, **keywords),
                "accumulator": accumulator.result(),
            }
        counts[is_mismatched, design]["inputs"] += 1
        for name, result in results.items():
            counts[is_mismatched, design][name] += any(finding.code == "mismatched_bags" for finding in result.findings)
    return [{"is_mismatched": key[0], "design": key[1], **row} for key, row in counts.items()]


if __name__ == "__main__":
    generators = product([iter_forest_inputs, iter_weak_inputs], SEEDS)
    rows = count_findings(each for iter_inputs, seed in generators for each in iter_inputs(seed))
    print(*rows, sep="\n")
    save_section("bag-detection", "findings", rows, CPU.describe(), ["scikit-learn"])
