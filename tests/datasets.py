"""Seeded inputs in every prediction format that `evaluate` takes."""

from dataclasses import dataclass, field

import numpy as np

from . import reference

# "binary" is P(class 1); "hard" turns probabilities into votes; "many" is 11 classes in place of 3.
PREDICTION_FORMATS = (
    "regression",
    "multioutput",
    "binary",
    "binary_hard",
    "votes",
    "votes_many",
    "proba",
    "proba_hard",
    "proba_many",
    "proba_many_hard",
)
ORDERS = ("case_major", "tree_major")


@dataclass
class Dataset:
    inbag: np.ndarray
    predictions: np.ndarray
    y: np.ndarray
    contributions: np.ndarray  # (n_cases, n_trees, n_columns): what the reference adds up
    kwargs: dict = field(default_factory=dict)

    @property
    def loss(self):
        return "mse" if self.kwargs.get("task") == "regression" else "error_rate"

    def evaluate(self, backend, **kwargs):
        return backend.evaluate(self.inbag, self.predictions, self.y, **self.kwargs | kwargs)


def to_tree_major(array):
    """Return the same values, with each tree's elements contiguous in memory."""
    return np.ascontiguousarray(array.swapaxes(0, 1)).swapaxes(0, 1)


def make_dataset(prediction_format, n_cases=45, n_trees=13, order="case_major", seed=0, inbag=None):
    """Return random inputs whose in-bag predictions fit y better than the OOB ones, as those of fitted trees do.

    Unless `inbag` is given, case 0 is OOB for tree 0, and case 1 is never OOB.
    """
    if prediction_format not in PREDICTION_FORMATS:
        raise ValueError(f"prediction_format must be one of {PREDICTION_FORMATS}, got {prediction_format!r}")
    if order not in ORDERS:
        raise ValueError(f"order must be one of {ORDERS}, got {order!r}")
    rng = np.random.default_rng(seed)
    n_classes = 11 if "many" in prediction_format else 2 if "binary" in prediction_format else 3
    is_votes = "votes" in prediction_format
    is_hard = "hard" in prediction_format
    if inbag is None:
        inbag = rng.poisson(1, (n_cases, n_trees))
        inbag[0, 0] = 0
        inbag[1:2] = 1
    y = rng.integers(n_classes, size=n_cases)
    kwargs = {"classes": np.arange(n_classes)}
    if prediction_format in ("regression", "multioutput"):
        y = rng.normal(size=(n_cases,) if prediction_format == "regression" else (n_cases, 3))
        residuals = rng.normal(size=(n_cases, n_trees, *y.shape[1:]))
        residuals[inbag > 0] *= 0.3
        predictions = y[:, None] + residuals
        kwargs = {"task": "regression"}
    elif is_votes:
        is_correct = rng.random(inbag.shape) < np.where(inbag > 0, 0.9, 0.3)
        predictions = np.where(is_correct, y[:, None], rng.integers(n_classes, size=inbag.shape))
        kwargs["code_base"] = "labels"
    else:
        y_weights = np.where(inbag > 0, 0.6, 0.1)[:, :, None]
        noise = rng.dirichlet(np.ones(n_classes), inbag.shape)
        predictions = noise * (1 - y_weights) + y_weights * np.eye(n_classes)[y][:, None]
        if n_classes == 2:
            predictions = predictions[:, :, 1].copy()
        kwargs["voting"] = "hard" if is_hard else "soft"
    contributions = reference.get_contributions(predictions, range(n_classes) if is_votes else None, is_hard)
    if order == "tree_major":
        inbag = to_tree_major(inbag)
        predictions = to_tree_major(predictions)
    return Dataset(inbag, predictions, y, contributions, kwargs)


def get_finding_codes(result):
    return [finding.code for finding in result.findings]


def get_inbag_counts(model, n_cases):
    """Return (n_cases, n_trees) counts from a scikit-learn ensemble's own record of its samples."""
    return np.stack([np.bincount(indices, minlength=n_cases) for indices in model.estimators_samples_], axis=1)
