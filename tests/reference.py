"""Slow and obvious OOB arithmetic. It imports nothing of gpuoob."""

import math

import numpy as np


def get_contributions(predictions, classes=None, is_hard=False):
    """Return (n_cases, n_trees, n_columns): what each element adds. With `classes`, the predictions are labels."""
    predictions = np.asarray(predictions)
    if classes is not None:
        return np.stack([predictions == label for label in classes], axis=2).astype(float)
    values = predictions.astype(float).reshape(*predictions.shape[:2], -1)
    if is_hard:
        return (values > 0.5) * 1.0 if values.shape[2] == 1 else np.eye(values.shape[2])[values.argmax(axis=2)]
    return values


def compute_oob_means(inbag, contributions):
    means = np.full((len(contributions), contributions.shape[2]), np.nan)
    for case_index, row in enumerate(contributions):
        if len(oob_values := row[np.asarray(inbag)[case_index] == 0]):
            means[case_index] = [math.fsum(column) / len(oob_values) for column in oob_values.T]
    return means


def predict_classes(y_proba, threshold=0.5, equality="positive"):
    y_proba = np.round(y_proba, 9)
    if y_proba.shape[1] > 2:
        return y_proba.argmax(axis=1)
    return (y_proba[:, -1] >= threshold if equality == "positive" else y_proba[:, -1] > threshold).astype(int)


def compute_losses(metric, predictions, y_true, **decision_rule):
    """Return the loss per case. `y_true` holds targets, or class indices."""
    if metric in ("mse", "mae"):
        return (abs(predictions - y_true.reshape(len(y_true), -1)) ** (2 if metric == "mse" else 1)).mean(axis=1)
    if metric == "error_rate":
        return (predict_classes(predictions, **decision_rule) != y_true) * 1.0
    y_proba = np.hstack([1 - predictions, predictions]) if predictions.shape[1] == 1 else predictions
    if metric == "log_loss":
        return -np.log(np.clip(y_proba[np.arange(len(y_true)), y_true], 2.0**-52, 1 - 2.0**-52))
    squares = (y_proba - np.eye(y_proba.shape[1])[y_true]) ** 2
    return squares[:, 1] if y_proba.shape[1] == 2 else squares.sum(axis=1)


def compute_error(metric, inbag, contributions, y_true, weights=None, **decision_rule):
    is_oob = np.asarray(inbag) == 0
    weights = (np.ones(len(y_true)) if weights is None else weights) * is_oob.any(axis=1)
    if not weights.any():
        return np.nan
    is_scored = weights > 0
    sums = np.where(is_oob[:, :, None], contributions, 0).sum(axis=1)
    means = sums[is_scored] / is_oob.sum(axis=1)[is_scored, None]
    return np.average(compute_losses(metric, means, y_true[is_scored], **decision_rule), weights=weights[is_scored])


def compute_curve(metric, inbag, contributions, y_true, weights=None, **decision_rule):
    return np.array(
        [
            compute_error(metric, inbag[:, :n_trees], contributions[:, :n_trees], y_true, weights, **decision_rule)
            for n_trees in range(1, contributions.shape[1] + 1)
        ]
    )


def mask_groups(inbag, groups):
    """Return 1 where the tree drew any case of the case's group."""
    return np.array([(inbag[groups == group] != 0).any(axis=0) for group in groups]).astype(int)


def compute_jackknife_plus(inbag, predictions, y, new_predictions, level):
    """Return (lower, upper) bounds. `predictions` and `new_predictions` are (n_cases, n_trees)."""
    covered = [index for index in range(len(y)) if (inbag[index] == 0).any()]
    residuals = np.array([abs(y[index] - predictions[index, inbag[index] == 0].mean()) for index in covered])
    n_covered = len(covered)
    lower_rank = math.floor(round((1 - level) * (n_covered + 1), 6))
    upper_rank = math.ceil(round(level * (n_covered + 1), 6))
    bounds = []
    for row in new_predictions:
        centers = np.array([row[inbag[index] == 0].mean() for index in covered])
        lower = sorted(centers - residuals)[lower_rank - 1] if lower_rank >= 1 else -np.inf
        upper = sorted(centers + residuals)[upper_rank - 1] if upper_rank <= n_covered else np.inf
        bounds.append((lower, upper))
    return np.array(bounds).T
