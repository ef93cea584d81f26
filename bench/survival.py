"""Survival forests beside scikit-survival, and the coverage of the interval for the concordance.

python -m bench.survival runs the simulation. It and the peers need scikit-survival, which has its own requirements on
Python and scikit-learn, so install it in a separate environment. Without it, only the concordance is timed.
"""

from collections.abc import Iterator
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

import gpuoob
from gpuoob.backends import Backend
from gpuoob.core.types import Array

from .harness import Row, limit_size, make_row, run_benchmark, time_call
from .simulations import run_simulations

N_REPLICATES = 200
FIRST_SEED = 1000  # the concordance's `standard_error_factor` was chosen on seeds from 0
N_TEST_CASES = 10_000
DESIGNS = ((100, 30), (100, 100), (400, 30))  # cases and trees


def draw_survival(rng: np.random.Generator, n_cases: int, n_features: int) -> tuple[Array, Array]:
    """Return X and y: proportional hazards, in days, with follow-up of at most 1,600 and about 40% censored."""
    X = rng.normal(size=(n_cases, n_features)).astype(np.float32)
    event_times = np.ceil(rng.exponential(800 * np.exp(-0.8 * X[:, 0] - 0.5 * np.abs(X[:, 1]) + 0.4)))
    censoring_times = np.minimum(np.ceil(rng.exponential(2000, n_cases)), 1600)
    columns = [event_times <= censoring_times, np.minimum(event_times, censoring_times)]
    return X, np.rec.fromarrays(columns, names=["event", "time"])


def _loop_survival_curves(forest: Any, X: Array) -> Array:
    sums = np.zeros((len(X), len(forest.unique_times_)))
    counts = np.zeros(len(X))
    for tree, drawn_rows in zip(forest.estimators_, forest.estimators_samples_, strict=True):
        rows = np.flatnonzero(np.bincount(drawn_rows, minlength=len(X)) == 0)
        sums[rows] += tree.predict_survival_function(X[rows], check_input=False, return_array=True)
        counts[rows] += 1
    return sums / counts[:, None]


def _compute_oob_score(forest: Any, X: Array, y: Array) -> float:
    forest._set_oob_score_and_attributes(X, (y["event"], y["time"]))
    return float(forest.oob_score_)


def _make_concordance_row(backend: Backend) -> Row:
    X, y = draw_survival(np.random.default_rng(0), limit_size(50_000), 2)
    risks = X[:, 0].astype(np.float64)
    backend_risks = backend.asarray(risks)
    feature = f"c_index, {len(y):,} cases"

    def call() -> float:
        return gpuoob.evaluate(None, backend_risks, y).metrics["c_index"]

    if not find_spec("sksurv"):
        return make_row(feature, time_call(backend, call), note="scikit-survival is not installed")
    score = import_module("sksurv.metrics").concordance_index_censored
    peers = {"scikit-survival": lambda: score(y["event"], y["time"], risks)[0]}
    return run_benchmark(backend, feature, call, peers, target=100)


def benchmark_survival(backend: Backend) -> Iterator[Row]:
    yield _make_concordance_row(backend)
    if not find_spec("sksurv"):
        return
    X, y = draw_survival(np.random.default_rng(0), limit_size(10_000), 10)
    # Extra trees have the same OOB work as a random forest, and are much faster to fit.
    forest_class = import_module("sksurv.ensemble").ExtraSurvivalTrees
    forest = forest_class(100, min_samples_leaf=15, n_jobs=-1, random_state=0).fit(X, y)
    evaluate = partial(gpuoob.evaluate_model, forest, X, y, backend=backend.name)
    size = f"{len(y):,} cases, 100 trees"
    yield run_benchmark(
        backend,
        f"OOB survival curves, {size}, {len(forest.unique_times_):,} times",
        lambda: evaluate().compute_oob_survival().values,
        {"scikit-survival": partial(_loop_survival_curves, forest, X)},
        target=10,
    )
    yield run_benchmark(
        backend,
        f"OOB risk and c_index, {size}",
        lambda: evaluate().metrics["c_index"],
        {"scikit-survival": partial(_compute_oob_score, forest, X, y)},
        target=2,
    )


def simulate_coverage(n_cases: int, n_trees: int) -> Iterator[Row]:
    """Compare 90% intervals with each fitted forest's concordance on new cases."""
    forest_class = import_module("sksurv.ensemble").RandomSurvivalForest
    outcomes: dict[str, list[tuple[float, ...]]] = {"c_index": [], "uno_c": []}
    for seed in range(N_REPLICATES):
        rng = np.random.default_rng([n_cases, n_trees, FIRST_SEED + seed])
        X, y = draw_survival(rng, n_cases, 5)
        X_test, y_test = draw_survival(rng, N_TEST_CASES, 5)
        forest = forest_class(n_trees, low_memory=True, random_state=seed).fit(X, y)
        result = gpuoob.evaluate_model(forest, X, y)
        test_metrics = gpuoob.evaluate(None, forest.predict(X_test), y_test).metrics
        for name, values in outcomes.items():
            interval = result.interval(name)
            is_covered = interval.low <= test_metrics[name] <= interval.high
            values.append((is_covered, interval.high - interval.low, interval.estimate - test_metrics[name]))
    for name, values in outcomes.items():
        means = dict(zip(("coverage", "width", "bias"), np.mean(values, axis=0), strict=True))
        yield {"metric": name, "n_cases": n_cases, "n_trees": n_trees, "n_replicates": N_REPLICATES, **means}


def simulate_designs() -> Iterator[Row]:
    for design in DESIGNS:
        yield from simulate_coverage(*design)


if __name__ == "__main__":
    run_simulations("survival", {"coverage": simulate_designs}, __doc__, "scikit-survival")
