"""The forest that is fitted for a table that comes without a model. This module needs scikit-learn."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OrdinalEncoder

from ..core.types import Array, ArrayLike
from ..errors import InputError
from ..utils.progress import ProgressBar
from ..utils.threads import get_thread_count
from .imported import Model

SEED = 0
FORESTS: dict[str, tuple[type, dict[str, Any]]] = {  # with the settings of Breiman's randomForest
    "classification": (RandomForestClassifier, {"max_features": "sqrt"}),
    "regression": (RandomForestRegressor, {"max_features": 1 / 3, "min_samples_split": 6}),
}
MIN_ELEMENTS_FOR_THREADS = 20_000  # of X; below it, fitting a tree mostly holds the GIL
N_TREES_PER_THREAD = 10  # between updates of the progress bar
MAX_DRAWS_PER_GROUP = 2  # a group is then OOB for exp(-2) of the trees, 14%
MIN_DRAWS = 20


def make_settings(task_name: str, n_trees: int, groups: Array | None) -> dict[str, Any]:
    """Return the forest's parameters. `groups` are indices of shape (n_cases,)."""
    settings = {"n_estimators": n_trees, **FORESTS[task_name][1], "random_state": SEED}
    if groups is None:
        return settings
    group_size = np.bincount(groups)[groups].mean()
    if group_size <= MAX_DRAWS_PER_GROUP:
        return settings
    # A full bootstrap sample draws from nearly every large group, which would leave no case OOB.
    n_draws = round(MAX_DRAWS_PER_GROUP * len(groups) / group_size)
    if n_draws < MIN_DRAWS:
        raise InputError(
            f"--groups must have at least {MIN_DRAWS // MAX_DRAWS_PER_GROUP} groups of similar size, got "
            f"{groups.max() + 1:,} with {group_size:,.0f} rows in a typical one. Cross-validate by group instead."
        )
    return settings | {"max_samples": n_draws}


def fit_default_forest(
    X: pd.DataFrame, y: ArrayLike, text_names: Sequence[str], task_name: str, settings: dict[str, Any], progress: bool
) -> Model:
    """Return a fitted forest, after an encoder if X has text. Neither the encoder nor the settings depend on y."""
    forest = FORESTS[task_name][0](**settings)
    if not text_names:
        return _fit_in_batches(forest, X, y, progress)
    # One code per column keeps one importance per column. A new category is treated as a missing value.
    ordinal_encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=np.nan)
    encoder = ColumnTransformer(
        [("text", ordinal_encoder, list(text_names))], remainder="passthrough", verbose_feature_names_out=False
    )
    return Pipeline([("encoder", encoder), ("forest", _fit_in_batches(forest, encoder.fit_transform(X), y, progress))])


def _fit_in_batches(forest: Model, X: ArrayLike, y: ArrayLike, progress: bool) -> Model:
    """A warm start gives the same trees as a single fit, whatever the batches."""
    n_trees = forest.n_estimators
    n_threads = get_thread_count() if X.size >= MIN_ELEMENTS_FOR_THREADS else 1
    batch_size = N_TREES_PER_THREAD * n_threads if progress else n_trees
    forest.set_params(warm_start=True, n_jobs=n_threads)
    with ProgressBar(progress, "Fitting trees", n_trees) as progress_bar:
        for start in range(0, n_trees, batch_size):
            forest.set_params(n_estimators=min(start + batch_size, n_trees)).fit(X, y)
            progress_bar.advance(forest.n_estimators - start)
    return forest.set_params(warm_start=False, n_jobs=None)
