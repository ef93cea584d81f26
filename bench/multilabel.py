"""A multilabel forest, beside scikit-learn's own OOB step."""

from collections.abc import Iterator

import numpy as np
from sklearn.ensemble import RandomForestClassifier

import gpuoob
from gpuoob.backends import Backend

from .harness import Row, limit_size, run_benchmark

N_TREES = 50
N_LABELS = 8


def benchmark_multilabel(backend: Backend) -> Iterator[Row]:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(limit_size(20_000), 20)).astype(np.float32)
    y = (X[:, :N_LABELS] + X[:, [-1]] + 0.5 * rng.normal(size=(len(X), N_LABELS)) > 0.5).astype(np.int64)
    forest = RandomForestClassifier(N_TREES, n_jobs=-1, random_state=0).fit(X, y)

    def compute_oob_score() -> float:
        forest._set_oob_score_and_attributes(X, y)
        return float(forest.oob_score_)

    yield run_benchmark(
        backend,
        f"multilabel, {len(X):,} cases, {N_LABELS} labels, {N_TREES} trees",
        lambda: gpuoob.evaluate_model(forest, X, y, backend=backend.name).metrics["accuracy"],
        {"scikit-learn": compute_oob_score},
        target=2,
    )
