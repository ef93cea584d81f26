"""Populations with a known conditional distribution of y, so that a predictor's true error can be computed."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.special import ndtr, softmax

from gpuoob.core.types import Array


def _summarize_regression(
    mean: Array, variance: Array | float, absolute_errors: Array, predictions: Array, weights: Array | None
) -> dict[str, float]:
    mse = np.average((predictions - mean) ** 2 + variance, weights=weights)
    y_variance = np.average((mean - np.average(mean, weights=weights)) ** 2 + variance, weights=weights)
    return {"mse": mse, "r2": 1 - mse / y_variance, "mae": np.average(absolute_errors, weights=weights)}


class NormalDistribution(NamedTuple):
    """y given X, for regression."""

    mean: Array  # (n_cases,)
    variance: Array | float

    def sample_y(self, rng: Generator) -> Array:
        return self.mean + np.sqrt(self.variance) * rng.standard_normal(len(self.mean))

    def compute_true_metrics(self, predictions: Array, weights: Array | None = None) -> dict[str, float]:
        """Return expected metrics. Integrating over y removes most of the test set's sampling error."""
        scale = np.sqrt(self.variance)
        z = (predictions - self.mean) / scale
        absolute_errors = scale * (z * (2 * ndtr(z) - 1) + np.sqrt(2 / np.pi) * np.exp(-z * z / 2))
        return _summarize_regression(self.mean, self.variance, absolute_errors, predictions, weights)


class LogNormalDistribution(NamedTuple):
    """A skewed y given X."""

    log_mean: Array  # (n_cases,)
    log_scale: float

    def sample_y(self, rng: Generator) -> Array:
        return rng.lognormal(self.log_mean, self.log_scale)

    def compute_true_metrics(self, predictions: Array, weights: Array | None = None) -> dict[str, float]:
        mean = np.exp(self.log_mean + self.log_scale**2 / 2)
        z = (np.log(predictions) - self.log_mean) / self.log_scale
        absolute_errors = predictions * (2 * ndtr(z) - 1) - mean * (2 * ndtr(z - self.log_scale) - 1)
        variance = mean**2 * np.expm1(self.log_scale**2)
        return _summarize_regression(mean, variance, absolute_errors, predictions, weights)


def _compute_ranking_metrics(scores: Array, positive_weights: Array, negative_weights: Array) -> tuple[float, float]:
    """Return ROC AUC and average precision where each case is partly positive and partly negative."""
    ranks = np.unique(-scores.round(12), return_inverse=True)[1]
    positives = np.bincount(ranks, positive_weights)
    negatives = np.bincount(ranks, negative_weights)
    roc_auc = np.average(positives.cumsum() - positives / 2, weights=negatives) / positives.sum()
    return roc_auc, np.average(positives.cumsum() / (positives + negatives).cumsum(), weights=positives)


class CategoricalDistribution(NamedTuple):
    """y given X, for classification."""

    probabilities: Array  # (n_cases, n_classes)

    def sample_y(self, rng: Generator) -> Array:
        return (rng.random((len(self.probabilities), 1)) > self.probabilities.cumsum(axis=1)[:, :-1]).sum(axis=1)

    def compute_true_metrics(self, predictions: Array, weights: Array | None = None) -> dict[str, float]:
        probabilities = self.probabilities
        n_cases, n_classes = probabilities.shape
        weights = np.full(n_cases, 1 / n_cases) if weights is None else weights / weights.sum()
        joint = probabilities * weights[:, None]
        scored = slice(1, 2) if n_classes == 2 else slice(None)
        squared_errors = (predictions - probabilities) ** 2 + probabilities * (1 - probabilities)
        confusion = joint.T @ np.eye(n_classes)[predictions.argmax(axis=1)]
        correct, actual, predicted = confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)
        roc_auc, average_precision = np.mean(
            [
                _compute_ranking_metrics(predictions[:, index], joint[:, index], weights - joint[:, index])
                for index in range(n_classes)[scored]
            ],
            axis=0,
        )
        variance_product = (1 - actual @ actual) * (1 - predicted @ predicted)
        return {
            "error_rate": 1 - correct.sum(),
            "balanced_error": 1 - np.mean(correct / actual),
            "brier": weights @ squared_errors[:, scored].sum(axis=1),
            "log_loss": -(joint * np.log(np.maximum(predictions, np.finfo(float).eps))).sum(),
            "roc_auc": roc_auc,
            "average_precision": average_precision,
            "precision": np.mean((correct / np.maximum(predicted, 1e-12))[scored]),
            "recall": np.mean((correct / actual)[scored]),
            "f1": np.mean((2 * correct / (actual + predicted))[scored]),
            "mcc": (correct.sum() - actual @ predicted) / np.sqrt(max(variance_product, 1e-12)),
        }


type Sample = tuple[Array, NormalDistribution | LogNormalDistribution | CategoricalDistribution]


def _make_binary_distribution(logits: Array) -> CategoricalDistribution:
    return CategoricalDistribution(softmax(np.stack([np.zeros(len(logits)), logits], axis=1), axis=1))


def sample_friedman(rng: Generator, n_cases: int) -> Sample:
    """Friedman's first function (1991), with five uninformative features."""
    X = rng.random((n_cases, 10), np.float32)
    mean = 10 * np.sin(np.pi * X[:, 0] * X[:, 1]) + 20 * (X[:, 2] - 0.5) ** 2 + 10 * X[:, 3] + 5 * X[:, 4]
    return X, NormalDistribution(mean, 1.0)


def sample_linear(rng: Generator, n_cases: int) -> Sample:
    X = rng.standard_normal((n_cases, 8), np.float32)
    return X, NormalDistribution(X[:, :4] @ [1.0, 0.8, 0.5, 0.3], 1.0)


def sample_heteroscedastic(rng: Generator, n_cases: int) -> Sample:
    X = rng.random((n_cases, 5), np.float32)
    return X, NormalDistribution(3 * np.sin(5 * X[:, 0]) + 2 * X[:, 1], (0.5 + X[:, 2]) ** 2)


def sample_steps(rng: Generator, n_cases: int) -> Sample:
    X = rng.random((n_cases, 6), np.float32)
    return X, NormalDistribution(3.0 * (X[:, 0] > 0.5) * (X[:, 1] > 0.3) + 4 * X[:, 2] * X[:, 3], 0.25)


def sample_skewed(rng: Generator, n_cases: int) -> Sample:
    X = rng.random((n_cases, 5), np.float32)
    return X, LogNormalDistribution(1.5 * X[:, 0] + X[:, 1], 0.5)


def sample_lognormal(rng: Generator, n_cases: int) -> Sample:
    X = rng.random((n_cases, 5), np.float32)
    return X, LogNormalDistribution(X[:, 0] + X[:, 1] * X[:, 2], 1.0)


def sample_rare(rng: Generator, n_cases: int) -> Sample:
    """About 5% of the cases are positive."""
    X = rng.standard_normal((n_cases, 4), np.float32)
    return X, _make_binary_distribution(2 * X[:, 0] + X[:, 1] - 4.8)


def sample_logistic(rng: Generator, n_cases: int) -> Sample:
    X = rng.standard_normal((n_cases, 10), np.float32)
    return X, _make_binary_distribution(X[:, :5] @ [1.5, 1.0, 1.0, 0.5, 0.5])


def sample_ring(rng: Generator, n_cases: int) -> Sample:
    X = rng.standard_normal((n_cases, 5), np.float32)
    return X, _make_binary_distribution(2 * ((X[:, :2] ** 2).sum(axis=1) - 1.4))


def sample_imbalanced(rng: Generator, n_cases: int) -> Sample:
    X = rng.standard_normal((n_cases, 6), np.float32)
    return X, _make_binary_distribution(2 * X[:, 0] + X[:, 1] * X[:, 2] - 2.8)


def sample_three_classes(rng: Generator, n_cases: int) -> Sample:
    X = rng.standard_normal((n_cases, 6), np.float32)
    return X, CategoricalDistribution(softmax(2 * np.stack([X[:, 0], X[:, 1], X[:, 2] * X[:, 3]], axis=1), axis=1))


# A population's name seeds its samples, so renaming one changes the saved results.
POPULATIONS: dict[str, Callable[[Generator, int], Sample]] = {
    "friedman": sample_friedman,
    "linear": sample_linear,
    "uneven_noise": sample_heteroscedastic,
    "steps": sample_steps,
    "skewed": sample_skewed,
    "lognormal": sample_lognormal,
    "rare": sample_rare,
    "logistic": sample_logistic,
    "ring": sample_ring,
    "imbalanced": sample_imbalanced,
    "three_classes": sample_three_classes,
}
