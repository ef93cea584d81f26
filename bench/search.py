"""`OOBSearch` beside `GridSearchCV`, and the command that fits a default forest beside the script that it replaces."""

import json
import math
import tempfile
import time
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.base import is_classifier
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.model_selection import GridSearchCV, ParameterGrid, train_test_split

import gpuoob
from gpuoob.backends import Backend
from gpuoob.core.types import Array
from gpuoob.utils.threads import get_thread_count

from .harness import Row, is_smoke_run, make_command, make_row
from .models import make_friedman

SEARCH_TARGET = 4
MAX_Z_SCORE = 3


def _time_once(function: Any, *arguments: Any) -> tuple[float, Any]:
    """These calls take seconds, so one run of each is precise enough."""
    start_time = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start_time, result


def _compute_test_losses(search: Any, X: Array, y: Array) -> Array:
    return (search.predict(X) != y).astype(float) if is_classifier(search) else (search.predict(X) - y) ** 2


def _make_search_row(backend: Backend, name: str, forest: Any, grid: dict[str, list[Any]], X: Array, y: Array) -> Row:
    X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.5, random_state=0)
    n_jobs = get_thread_count()
    searches = (
        gpuoob.OOBSearch(forest, grid, n_jobs=n_jobs, backend=backend.name),
        GridSearchCV(forest, grid, cv=5, n_jobs=n_jobs),
    )
    for search in searches:  # starts the workers, and loads the kernels
        warm_up_grid = {"max_depth": [1] * 2 * n_jobs}
        search.set_params(param_grid=warm_up_grid).fit(X_train[:200], y_train[:200]).set_params(param_grid=grid)
    seconds, peer_seconds = (_time_once(search.fit, X_train, y_train)[0] for search in searches)
    losses, peer_losses = (_compute_test_losses(search, X_test, y_test) for search in searches)
    differences = losses - peer_losses
    assert differences.mean() <= MAX_Z_SCORE * differences.std() / math.sqrt(len(differences)), differences.mean()
    feature = f"OOBSearch, {name}, {len(X_train):,} x {X.shape[1]}, {len(ParameterGrid(grid))} candidates"
    note = f"test error of the best candidate {losses.mean():.4g}, against {peer_losses.mean():.4g}"
    return make_row(feature, seconds, "GridSearchCV", peer_seconds, SEARCH_TARGET, note=note)


def benchmark_search(backend: Backend) -> Iterator[Row]:
    n_trees = 8 if is_smoke_run() else 100
    X, y = datasets.load_digits(return_X_y=True)
    grid: dict[str, list[Any]] = {"max_features": [4, 16], "min_samples_leaf": [1, 5, 20]}
    yield _make_search_row(backend, "digits", RandomForestClassifier(n_trees, random_state=0), grid, X, y)
    X, y = make_friedman(200_000, 5)
    forest = RandomForestRegressor(min(n_trees, 20), max_features=1, random_state=0)
    yield _make_search_row(backend, "regression", forest, {"min_samples_leaf": [5, 20, 80, 320]}, X, y)


# The same forest, and the usual way to get an error with a spread from it.
CROSS_VALIDATION_SCRIPT = """
import sys
import pandas as pd
from sklearn.ensemble import RandomForestRegressor
from sklearn.model_selection import cross_val_score
X = pd.read_csv(sys.argv[1])
y = X.pop("y")
forest = RandomForestRegressor(20, max_features=1 / 3, min_samples_split=6, n_jobs=-1, random_state=0)
print(-cross_val_score(forest, X, y, scoring="neg_mean_squared_error").mean())
"""


def benchmark_default_forest(backend: Backend) -> Iterator[Row]:
    if not find_spec("polars"):
        return
    X, y = make_friedman(100_000, 10)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "data.csv")
        pd.DataFrame(X).add_prefix("x").assign(y=y).to_csv(path, index=False)
        options = ["--data", path, "--target", "y", "--trees", 20, "--backend", backend.name, "--json"]
        command = make_command("-m", "gpuoob", "evaluate", *options)
        estimate = json.loads(command())["interval"]["estimate"]
        peer_seconds, peer_output = _time_once(make_command("-c", CROSS_VALIDATION_SCRIPT, path))
        # Cross-validation fits on four fifths of the rows, so its error is somewhat larger.
        np.testing.assert_allclose(estimate, float(peer_output), rtol=max(0.1, 8 / math.sqrt(len(y))))
        seconds = _time_once(command)[0]
    feature = f"gpuoob evaluate --data, {len(y):,} x 10, 20 trees, with the fit"
    yield make_row(feature, seconds, "cross_val_score", peer_seconds, 2)
