"""Small forests, and NumPy references for the methods that predict new cases."""

from functools import cache

import numpy as np
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

N_CASES = 150
_rng = np.random.default_rng(11)
X = _rng.normal(size=(N_CASES, 4))
X_NEW = _rng.normal(size=(23, 4))
Y = X[:, 0] + np.exp(X[:, 1] / 2) * _rng.normal(size=N_CASES)
Y_PAIR = np.column_stack([Y, X[:, 2].round()])  # the second output has ties
LABELS = np.digitize(Y, [0, 1.5])
GROUPS = _rng.permutation(np.repeat(np.arange(100), [1, 2] * 50))
WEIGHTS = _rng.integers(4, size=N_CASES) * 1.0


@cache
def get_regressor(n_trees=20, is_multioutput=False, **options):
    y = Y_PAIR if is_multioutput else Y
    return RandomForestRegressor(n_trees, random_state=0, **options).fit(X, y), y


@cache
def get_classifier(n_trees=30, **options):
    return RandomForestClassifier(n_trees, random_state=0, **options).fit(X, LABELS)


def count_draws(model, n_cases=N_CASES):
    return np.stack([np.bincount(rows, minlength=n_cases) for rows in model.estimators_samples_], axis=1)


def get_oob_mask(model, groups=None):
    counts = count_draws(model)
    return counts == 0 if groups is None else np.equal.outer(groups, groups) @ counts == 0


def predict_per_tree(model, X_rows):
    """Return (n_rows, n_trees, n_columns)."""
    method = "predict_proba" if hasattr(model, "classes_") else "predict"
    return np.stack([getattr(tree, method)(X_rows).reshape(len(X_rows), -1) for tree in model.estimators_], axis=1)


def compute_forest_weights(model, X_rows, is_used=True):
    """Return the dense (n_rows, n_cases) weights, over the trees that `is_used` (n_rows, n_trees) selects."""
    draws = (model.apply(X_rows)[:, None] == model.apply(X)) * count_draws(model)
    weights = draws / draws.sum(axis=1, keepdims=True)
    return (weights * np.broadcast_to(is_used, weights.shape[::2])[:, None]).sum(axis=2)


def compute_weighted_quantiles(y, weights, quantiles):
    """The levels are lowered by a rounding allowance, since a cumulative weight often equals one."""
    levels = np.maximum(np.array(quantiles) - 1e-12, 1e-300)
    missing = np.full(len(levels), np.nan)
    return np.array(
        [np.quantile(y, levels, weights=row, method="inverted_cdf") if row.any() else missing for row in weights]
    )


def compute_conformal_bound(scores, level, weights=None, groups=None):
    """Return the quantile of the scores and of infinity, which has the weight of a new case or group."""
    weights = np.ones(len(scores)) if weights is None else weights
    groups = np.arange(len(scores)) if groups is None else groups
    is_same_group = np.equal.outer(groups, groups)
    weights = weights / np.maximum(is_same_group @ (weights > 0).astype(int), 1)
    new_weight = np.average(is_same_group @ weights, weights=weights)
    return compute_weighted_quantiles([*scores, np.inf], np.array([[*weights, new_weight]]), [level])[0, 0]
