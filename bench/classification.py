"""Classifier metrics, their intervals and selection, beside the scikit-learn code that they replace."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn import metrics
from sklearn.calibration import calibration_curve
from sklearn.dummy import DummyClassifier

import gpuoob
from gpuoob.analysis.probabilities import compute_calibration, compute_precision_recall
from gpuoob.backends import CPU, Backend
from gpuoob.benchmark.problems import evaluate_problem, make_problem
from gpuoob.benchmark.timing import CallWithSetup
from gpuoob.core.types import Array

from .harness import Row, assert_close, limit_size, run_benchmark

N_CASES = 100_000
N_TREES = 50
N_RESAMPLES = 40  # far fewer than an interval needs, which favors the peer and keeps the section short
BOOTSTRAP_PEER = f"scikit-learn, {N_RESAMPLES} resamples"
FALSE_NEGATIVE_COST = 3
TARGET = 2

type Scorer = Callable[..., float]  # takes y, the probability of class 1, and sample_weight


def _score_labels(score: Scorer, y: Array, y_proba: Array, **kwargs: Any) -> float:
    return score(y, y_proba >= 0.5, **kwargs)


SCORERS: dict[str, Scorer] = {
    "roc_auc": metrics.roc_auc_score,
    "average_precision": metrics.average_precision_score,
    "precision": partial(_score_labels, partial(metrics.precision_score, zero_division=np.nan)),
    "recall": partial(_score_labels, metrics.recall_score),
    "f1": partial(_score_labels, metrics.f1_score),
    "mcc": partial(_score_labels, metrics.matthews_corrcoef),
    "log_loss": metrics.log_loss,
    "balanced_error": lambda *args, **kwargs: 1 - _score_labels(metrics.balanced_accuracy_score, *args, **kwargs),
}


class _Benchmark:
    """One binary problem. The peers receive its OOB predictions, so neither side's time includes the evaluation."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.make_result = partial(
            evaluate_problem, make_problem(backend, limit_size(N_CASES), N_TREES, "classification")
        )
        result = self.make_result()
        is_covered = CPU.asarray(result.covered)
        self.y = result.y[is_covered]
        self.y_proba = CPU.asarray(result.predictions)[is_covered]

    def run(
        self,
        feature: str,
        analyze: Callable[[gpuoob.Evaluation], Any],
        peer: Callable[[Array, Array], Any],
        check: Callable[[Any, Any], None] = assert_close,
        peer_name: str = "scikit-learn",
    ) -> Row:
        call = CallWithSetup(self.make_result, analyze)
        peers = {peer_name: partial(peer, self.y, self.y_proba)}
        return run_benchmark(self.backend, f"{feature}, {limit_size(N_CASES):,} cases", call, peers, check, TARGET)


def _score_dummy(y: Array, y_proba: Array) -> list[float]:
    constant = DummyClassifier().fit(y, y).predict_proba(y)[:, 1]
    return [score(y, constant) for score in SCORERS.values()]


def _get_metric(name: str, result: gpuoob.Evaluation) -> float:
    return result.metrics[name]


def benchmark_classifier_metrics(backend: Backend) -> Iterator[Row]:
    benchmark = _Benchmark(backend)
    for name in ("average_precision", "precision", "recall", "f1", "mcc"):
        yield benchmark.run(name, partial(_get_metric, name), SCORERS[name])
    yield benchmark.run(
        "class_metrics",
        lambda result: np.asarray(result.class_metrics).T,
        lambda y, y_proba: np.array(metrics.precision_recall_fscore_support(y, y_proba >= 0.5, average=None)),
    )
    yield benchmark.run(
        "baseline_metrics", lambda result: [result.baseline_metrics[name] for name in SCORERS], _score_dummy
    )
    yield benchmark.run(
        "precision-recall curve",
        lambda result: _integrate_curve(*result._run(compute_precision_recall, 1)[:2]),
        lambda y, y_proba: _integrate_curve(
            *(values[::-1] for values in metrics.precision_recall_curve(y, y_proba)[:2])
        ),
        partial(assert_close, tolerance=1e-3),  # the plotted curve has 500 points
    )
    # gpuoob assigns a probability within float32 rounding error of a bin edge to that edge; scikit-learn does not.
    edges = benchmark.y_proba.round(1)
    is_on_edge = np.isclose(benchmark.y_proba, edges, rtol=np.finfo(np.float32).eps, atol=0)
    snapped_proba = np.where(is_on_edge, edges, benchmark.y_proba)
    yield benchmark.run(
        "calibration curve",
        lambda result: np.array(result._run(compute_calibration, 1)[1::-1]),
        lambda y, _: np.array(calibration_curve(y, snapped_proba, n_bins=10, strategy="uniform")),
    )


def _integrate_curve(precision: Array, recall: Array) -> float:
    return float(precision @ np.diff(recall, prepend=0))


def _iter_resample_weights(n_cases: int) -> Iterator[Array]:
    rng = np.random.default_rng(0)
    return (np.bincount(rng.integers(n_cases, size=n_cases), minlength=n_cases) for _ in range(N_RESAMPLES))


def _bootstrap_width(score: Scorer, y: Array, y_proba: Array) -> float:
    values = [score(y, y_proba, sample_weight=weights) for weights in _iter_resample_weights(len(y))]
    return float(2 * 1.645 * np.std(values, ddof=1))


def _assert_widths_close(actual: float, expected: float) -> None:
    """The peer has few resamples, and allows for neither the finite ensemble nor the dependence between cases."""
    assert 0.8 < actual / expected < 2, (actual, expected)


def _get_width(name: str, result: gpuoob.Evaluation) -> float:
    return result.interval(name).high - result.interval(name).low


def _get_corrected_threshold_metric(options: dict[str, Any], result: gpuoob.Evaluation) -> float:
    return result.tune_threshold(**options).corrected


def _bootstrap_f1_threshold(y: Array, y_proba: Array) -> float:
    scores = []
    for weights in _iter_resample_weights(len(y)):
        precision, recall, thresholds = metrics.precision_recall_curve(y, y_proba, sample_weight=weights)
        threshold = thresholds[np.argmax((precision * recall / np.maximum(precision + recall, 1e-12))[:-1])]
        scores.append(metrics.f1_score(y[weights == 0], y_proba[weights == 0] >= threshold))
    return float(np.mean(scores))


def _bootstrap_cost_threshold(y: Array, y_proba: Array) -> float:
    costs = []
    for weights in _iter_resample_weights(len(y)):
        _, false_positives, false_negatives, _, thresholds = metrics.confusion_matrix_at_thresholds(
            y, y_proba, sample_weight=weights
        )
        labels = y_proba >= thresholds[np.argmin(false_positives + FALSE_NEGATIVE_COST * false_negatives)]
        costs.append(((labels > y) + FALSE_NEGATIVE_COST * (labels < y))[weights == 0].mean())
    return float(np.mean(costs))


def _bootstrap_selection(y: Array, all_y_proba: Array) -> float:
    scores = []
    for weights in _iter_resample_weights(len(y)):
        best = max(all_y_proba, key=lambda y_proba: metrics.roc_auc_score(y, y_proba, sample_weight=weights))
        scores.append(metrics.roc_auc_score(y[weights == 0], best[weights == 0]))
    return float(np.mean(scores))


def _make_compare_row(backend: Backend, tolerance: float) -> Row:
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=limit_size(N_CASES))
    all_y_proba = 0.2 * y + 0.8 * rng.random((2, len(y)))
    call = CallWithSetup(
        lambda: {index: gpuoob.evaluate(None, backend.asarray(row), y) for index, row in enumerate(all_y_proba)},
        lambda candidates: gpuoob.compare(candidates, "roc_auc").corrected,
    )
    peers = {BOOTSTRAP_PEER: partial(_bootstrap_selection, y, all_y_proba)}
    feature = f"compare, roc_auc, 2 candidates x {len(y):,} cases"
    return run_benchmark(backend, feature, call, peers, partial(assert_close, tolerance=tolerance), TARGET)


def _make_mae_row(backend: Backend) -> Row:
    problem = make_problem(backend, limit_size(N_CASES), N_TREES, "regression")
    y, predictions = evaluate_problem(problem).score(lambda *arrays: list(map(CPU.asarray, arrays)))
    call = CallWithSetup(partial(evaluate_problem, problem), partial(_get_width, "mae"))
    peers = {BOOTSTRAP_PEER: partial(_bootstrap_width, metrics.mean_absolute_error, y, predictions)}
    feature = f"interval, mae, {len(problem.y):,} cases"
    return run_benchmark(backend, feature, call, peers, _assert_widths_close, TARGET)


def benchmark_classifier_estimates(backend: Backend) -> Iterator[Row]:
    benchmark = _Benchmark(backend)
    tolerance = 0.7 / len(benchmark.y) ** 0.5  # the peer has few resamples, and no finite-ensemble correction
    for name in ("roc_auc", "average_precision", "balanced_error", "f1", "log_loss"):
        bootstrap = partial(_bootstrap_width, SCORERS[name])
        yield benchmark.run(
            f"interval, {name}", partial(_get_width, name), bootstrap, _assert_widths_close, BOOTSTRAP_PEER
        )
    yield _make_mae_row(backend)
    yield _make_compare_row(backend, tolerance)
    for label, options, peer in (
        ("f1", {"metric": "f1"}, _bootstrap_f1_threshold),
        ("costs", {"false_negative_cost": FALSE_NEGATIVE_COST}, _bootstrap_cost_threshold),
    ):
        tune = partial(_get_corrected_threshold_metric, options)
        yield benchmark.run(
            f"tune_threshold, {label}", tune, peer, partial(assert_close, tolerance=tolerance), BOOTSTRAP_PEER
        )
