"""Fits and evaluates one candidate of a search."""

import time
import warnings
from contextlib import nullcontext
from typing import Any, NamedTuple

from joblib import parallel_config
from sklearn import get_config
from sklearn.base import clone

from ..analysis.interval import MIN_CLUSTERS
from ..analysis.ranking import CandidateSummary, summarize_candidate
from ..analysis.validity import check_valid_estimate
from ..api.models import evaluate_model
from ..core.finding import Finding
from ..core.types import ArrayLike
from ..errors import FindingWarning, InputError
from ..models.imported import Model

type Parameters = dict[str, Any]


class TrainingData(NamedTuple):
    X: ArrayLike
    y: ArrayLike
    groups: ArrayLike
    fit_params: Parameters


class CandidateResult(NamedTuple):
    grid_index: int
    name: str
    summary: CandidateSummary
    findings: tuple[Finding, ...]
    loss: float  # on the cases that this candidate covers; lower is better
    fit_seconds: float


def build_candidate(estimator: Model, parameters: Parameters, seed: int) -> Model:
    """One seed for all the candidates gives them the same bags, so that their differences are less noisy."""
    candidate = clone(estimator).set_params(**clone(parameters, safe=False))
    unseeded_names = [
        name
        for name, value in candidate.get_params().items()
        if name.rpartition("__")[2] == "random_state" and value is None
    ]
    return candidate.set_params(**dict.fromkeys(unseeded_names, seed))


def _get_weight_parameter(estimator: Model) -> str:
    if hasattr(estimator, "steps") and not get_config()["enable_metadata_routing"]:
        name, last_step = estimator.steps[-1]
        return f"{name}__{_get_weight_parameter(last_step)}"
    return "sample_weight"


def fit_candidate(estimator: Model, data: TrainingData, n_threads: int | None) -> Model:
    """Fit a clone, so that the caller's estimator holds no trees."""
    fit_params = dict(data.fit_params)
    if (sample_weight := fit_params.pop("sample_weight", None)) is not None:
        fit_params[_get_weight_parameter(estimator)] = sample_weight
    with nullcontext() if n_threads is None else parallel_config("threading", n_jobs=n_threads):
        return clone(estimator).fit(data.X, data.y, **fit_params)


class CandidateEvaluator(NamedTuple):
    """What a worker needs, without the results of an earlier `fit` of the search."""

    metric_name: str | None
    backend: str
    memory_limit: int | str | None
    data: TrainingData

    def evaluate(
        self, estimator: Model, index: int, parameters: Parameters, n_threads: int | None
    ) -> tuple[CandidateResult, Model]:
        data = self.data
        settings = ", ".join(f"{name}={' '.join(str(value).split())}" for name, value in parameters.items())
        name = f"{index}: {settings or 'no change'}"
        start_time = time.perf_counter()
        model = fit_candidate(estimator, data, n_threads)
        fit_seconds = time.perf_counter() - start_time
        if len(data.y) < MIN_CLUSTERS:
            raise InputError(f"OOBSearch needs at least {MIN_CLUSTERS} cases, got n_samples={len(data.y)}.")
        with warnings.catch_warnings(action="ignore", category=FindingWarning):  # only the best one's are issued
            evaluation = evaluate_model(
                model,
                data.X,
                data.y,
                sample_weight=data.fit_params.get("sample_weight"),
                groups=data.groups,
                backend=self.backend,
                memory_limit=self.memory_limit,
            )
        context = evaluation._context
        metric_name = self.metric_name or context.task.model_score_metric
        with context.backend.device_context():
            check_valid_estimate(context, f"OOBSearch, for candidate {name!r},")
            metric = context.task.find_metric(context, metric_name, "OOBSearch", accepts_statistic=True)
        value = evaluation.metrics[metric_name]
        summary = summarize_candidate(context, name, metric_name)
        loss = -value if metric.higher_is_better else value
        return CandidateResult(index, name, summary, evaluation.findings, loss, fit_seconds), model
