"""The per-case table and the metrics by subgroup, beside the pandas and scikit-learn code that they replace."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from sklearn import metrics
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier

import gpuoob
from gpuoob.backends import CPU, Backend
from gpuoob.benchmark.problems import evaluate_problem, make_problem
from gpuoob.benchmark.timing import CallWithSetup
from gpuoob.core.types import Array

from .classification import BOOTSTRAP_PEER, N_RESAMPLES, SCORERS
from .harness import Row, assert_close, limit_size, run_benchmark

N_CASES = 100_000
N_TREES = 100
N_FOREST_TREES = 20
TARGET = 2


def _make_regression_frame(inbag: Array, predictions: Array, y: Array) -> pd.DataFrame:
    is_oob = inbag == 0
    counts = np.count_nonzero(is_oob, axis=1)
    oob_predictions = predictions * is_oob
    means = oob_predictions.sum(axis=1) / counts
    variances = np.einsum("ij,ij->i", oob_predictions, oob_predictions) / counts - means**2
    columns = {"oob_trees": counts, "y": y, "prediction": means, "loss": (y - means) ** 2}
    columns["standard_error"] = np.sqrt(variances / (counts - 1))
    return pd.DataFrame(columns | {"data_value": -columns["loss"] - variances})


def _make_class_frame(y: Array, counts: Array, sums: Array, squares: Array, votes: Array) -> pd.DataFrame:
    """`sums` and `votes` have a column per class; `squares` are those of the true class's probability."""
    true_class = np.arange(len(y)), y
    counts = np.where(counts > 0, counts, np.nan)
    y_proba = sums / counts[:, None]
    y_pred = y_proba.argmax(axis=1)
    variances = np.maximum(squares / counts - y_proba[true_class] ** 2, 0)
    data_values = votes[true_class] / counts
    votes[true_class] = 0
    columns = {"y": y, "label": y_pred, **{f"p_{index}": column for index, column in enumerate(y_proba.T)}}
    columns |= {"loss": y_pred != y, "standard_error": np.sqrt(variances / np.where(counts > 1, counts - 1, np.nan))}
    return pd.DataFrame(columns | {"margin": data_values - votes.max(axis=1) / counts, "data_value": data_values})


def _make_probability_frame(inbag: Array, y_proba: Array, y: Array) -> pd.DataFrame:
    is_oob = inbag == 0
    sums = (is_oob.astype(np.float32)[:, None] @ y_proba)[:, 0]
    true_probabilities = y_proba[np.arange(len(y)), :, y] * is_oob
    squares = np.einsum("ij,ij->i", true_probabilities, true_probabilities)
    y_pred = y_proba.argmax(axis=2)
    votes = np.stack([np.count_nonzero(is_oob & (y_pred == index), axis=1) for index in range(y_proba.shape[2])], 1)
    return _make_class_frame(y, np.count_nonzero(is_oob, axis=1), sums, squares, votes)


def _make_forest_frame(forest: RandomForestClassifier, X: Array, y: Array) -> pd.DataFrame:
    counts, squares = np.zeros((2, len(y)))
    sums, votes = np.zeros((2, len(y), forest.n_classes_))
    for tree, drawn_rows in zip(forest.estimators_, forest.estimators_samples_, strict=True):
        rows = np.flatnonzero(np.bincount(drawn_rows, minlength=len(y)) == 0)
        y_proba = tree.predict_proba(X[rows], check_input=False)
        counts[rows] += 1
        sums[rows] += y_proba
        squares[rows] += y_proba[np.arange(len(rows)), y[rows]] ** 2
        votes[rows, y_proba.argmax(axis=1)] += 1
    return _make_class_frame(y, counts, sums, squares, votes)


def _check_frame(frame: pd.DataFrame, expected: pd.DataFrame) -> None:
    # Rounding error decides ties between classes, and so the label and its loss.
    columns = expected.columns.drop(["label", "loss"]) if "label" in expected else expected.columns
    assert_close(frame[columns].to_numpy(np.float64), expected[columns].to_numpy(np.float64), 1e-4)


def _score_regression(cases: pd.DataFrame) -> pd.Series:
    y, y_pred = cases.to_numpy().T
    mse = metrics.mean_squared_error(y, y_pred)
    scores = {"mae": metrics.mean_absolute_error(y, y_pred), "r2": metrics.r2_score(y, y_pred)}
    return pd.Series(scores | {"mse": mse, "rmse": mse**0.5, "n_covered": len(y)})


def _score_classification(cases: pd.DataFrame) -> pd.Series:
    y, y_proba = (column.to_numpy() for _, column in cases.items())
    scores = {name: score(y, y_proba) for name, score in SCORERS.items()}
    scores |= {"accuracy": metrics.accuracy_score(y, y_proba >= 0.5), "brier": metrics.brier_score_loss(y, y_proba)}
    return pd.Series(scores | {"n_covered": len(y)})


SCORE_FUNCTIONS = {"regression": _score_regression, "classification": _score_classification}


def _benchmark_frames(backend: Backend, n_cases: int) -> Iterator[Row]:
    for task, make_frame in (("regression", _make_regression_frame), ("probabilities", _make_probability_frame)):
        problem = make_problem(backend, n_cases, N_TREES, task)
        call = CallWithSetup(partial(evaluate_problem, problem), gpuoob.Evaluation.to_frame)
        peer = partial(make_frame, *map(CPU.asarray, (problem.inbag, problem.predictions, problem.y)))
        yield run_benchmark(backend, f"to_frame, {task}", call, {"NumPy and pandas": peer}, _check_frame, TARGET)
    X, y = make_classification(n_cases, 10, n_informative=5, n_classes=3, random_state=0)
    X = X.astype(np.float32)
    forest = RandomForestClassifier(N_FOREST_TREES, max_features=1, min_samples_leaf=5, n_jobs=-1, random_state=0)
    make_result = partial(gpuoob.evaluate_model, forest.fit(X, y), X, y, backend=backend.name)
    call = CallWithSetup(make_result, gpuoob.Evaluation.to_frame)
    peers = {"scikit-learn's trees and pandas": partial(_make_forest_frame, forest, X, y)}
    yield run_benchmark(backend, "to_frame, forest", call, peers, _check_frame, TARGET)


def _bootstrap_primary_metric(cases: pd.DataFrame, task: str) -> pd.Series:
    y, y_pred = (column.to_numpy() for _, column in cases.items())
    score = metrics.mean_squared_error if task == "regression" else metrics.zero_one_loss
    y_pred = y_pred if task == "regression" else y_pred >= 0.5
    resamples = np.random.default_rng(0).integers(len(y), size=(N_RESAMPLES, len(y)))
    bounds = np.quantile([score(y[rows], y_pred[rows]) for rows in resamples], [0.05, 0.95])
    return pd.concat([SCORE_FUNCTIONS[task](cases), pd.Series(bounds, ["low", "high"])])


def _check_subgroups(table: pd.DataFrame, expected: pd.DataFrame) -> None:
    columns = expected.columns.drop(["low", "high"], errors="ignore")
    assert_close(table[columns].to_numpy(), expected[columns].to_numpy(), 1e-4)
    if "low" in expected:  # the methods differ, but their intervals must overlap
        low, high = table.iloc[:, -2:].to_numpy().T
        np.testing.assert_array_less(np.maximum(low, expected["low"]), np.minimum(high, expected["high"]))


def _benchmark_subgroups(backend: Backend, n_cases: int, task: str, n_subgroups: int, with_intervals: bool) -> Row:
    """The peer receives the OOB predictions, so neither side's time includes the evaluation."""
    make_result = partial(evaluate_problem, make_problem(backend, n_cases, N_TREES, task))
    result = make_result()
    labels = pd.Series(np.random.default_rng(0).integers(n_subgroups, size=n_cases)).map("site {}".format)
    cases = pd.DataFrame({"y": CPU.asarray(result.y), "prediction": CPU.asarray(result.predictions)})
    score = partial(_bootstrap_primary_metric, task=task) if with_intervals else SCORE_FUNCTIONS[task]
    peer_name = f"groupby and {BOOTSTRAP_PEER if with_intervals else 'scikit-learn'}"
    intervals = None if with_intervals else ()
    return run_benchmark(
        backend,
        f"compute_subgroup_metrics, {task}, {n_subgroups} subgroups{', with intervals' * with_intervals}",
        CallWithSetup(make_result, lambda result: result.compute_subgroup_metrics(labels, intervals=intervals)),
        {peer_name: lambda: cases.groupby(labels).apply(score)},
        _check_subgroups,
        TARGET,
    )


def benchmark_diagnosis(backend: Backend) -> Iterator[Row]:
    n_cases = limit_size(N_CASES)
    yield from _benchmark_frames(backend, n_cases)
    for task in SCORE_FUNCTIONS:
        for with_intervals in (False, True):
            yield _benchmark_subgroups(backend, n_cases, task, 10, with_intervals)
    yield _benchmark_subgroups(backend, n_cases, "regression", n_cases // 200, False)
