"""Simulate how often the p-value of `importance(local=True)` rejects a feature at 5%.

python -m bench.importance_calibration
"""

import warnings
from typing import NamedTuple

import numpy as np
from scipy import stats
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

import gpuoob
from gpuoob.analysis.local_importance import STANDARD_ERROR_INFLATION
from gpuoob.core.types import Array

from .harness import Row
from .simulations import run_simulations

ALPHA = 0.05
NOISE_CARDINALITIES = [2, 4, 20, 10**6, 10**6] * 3
CAUSE = 0
CORRELATED = 1


class Design(NamedTuple):
    outcome: str
    n_cases: int = 300
    n_trees: int = 60
    n_replicates: int = 60
    group_size: int = 1
    n_noise_features: int = 15


DESIGNS = [
    Design("regression"),
    Design("regression", n_trees=500, n_replicates=40),
    Design("regression", n_cases=50),
    Design("regression", n_cases=2000, n_replicates=30),
    Design("two classes"),
    Design("two classes", n_trees=500, n_replicates=40),
    Design("a class of 10%"),
    Design("heavy tails"),
    Design("no signal"),
    Design("groups of 3", n_trees=200, n_replicates=30, group_size=3),
    Design("regression", n_cases=200, n_trees=300, n_replicates=100, n_noise_features=4),
]


def draw_dataset(design: Design, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """Return X, y and groups. The features are a cause, one with correlation 0.8 to it and no effect, and noise."""
    groups = np.arange(design.n_cases) // design.group_size
    cause, independent, errors = rng.normal(size=(3, groups[-1] + 1))
    noise = rng.integers(NOISE_CARDINALITIES[-design.n_noise_features :], size=(len(cause), design.n_noise_features))
    X = np.column_stack([cause, 0.8 * cause + 0.6 * independent, noise])[groups]
    errors = rng.standard_t(3, len(cause)) if design.outcome == "heavy tails" else errors
    y = (cause * (design.outcome != "no signal") + errors)[groups]
    if design.group_size > 1:
        X[:, :2] += 0.3 * rng.normal(size=(design.n_cases, 2))
        y += 0.3 * rng.normal(size=design.n_cases)
    thresholds = {"two classes": 0, "a class of 10%": 1.81}
    return X, y > thresholds[design.outcome] if design.outcome in thresholds else y, groups


def simulate_design(design: Design) -> Row:
    p_values = []
    for seed in range(design.n_replicates):
        X, y, groups = draw_dataset(design, np.random.default_rng([DESIGNS.index(design), seed]))
        forest_class = RandomForestClassifier if y.dtype == bool else RandomForestRegressor
        model = forest_class(design.n_trees, max_features=4, random_state=seed).fit(X, y)
        with warnings.catch_warnings(action="ignore", category=gpuoob.FindingWarning):
            result = gpuoob.evaluate_model(model, X, y, groups=groups if design.group_size > 1 else None)
        p_values.append(result.importance(seed=seed, local=True).p_value)
    noise_p_values = np.array(p_values)[:, CORRELATED + 1 :]
    distribution = stats.t(design.n_cases // design.group_size - 1)
    uncorrected_alpha = distribution.sf(distribution.isf(ALPHA) / STANDARD_ERROR_INFLATION)
    rejections = np.mean(np.array(p_values) < ALPHA, axis=0)
    return {
        "outcome": design.outcome,
        "cases": design.n_cases,
        "noise_features": design.n_noise_features,
        "trees": design.n_trees,
        "replicates": design.n_replicates,
        "fraction_undefined": np.isnan(noise_p_values).mean(),
        "noise": (noise_p_values < ALPHA).mean(),
        "noise_uncorrected": (noise_p_values < uncorrected_alpha).mean(),
        "cause": rejections[CAUSE],
        "correlated": rejections[CORRELATED],
    }


if __name__ == "__main__":
    run_simulations("importance-calibration", {"p_values": lambda: map(simulate_design, DESIGNS)}, __doc__)
