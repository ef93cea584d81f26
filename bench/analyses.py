"""Every analysis of a fitted forest's `Evaluation`, for benchmarks that time them all."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import is_classifier

import gpuoob
from gpuoob import Evaluation
from gpuoob.backends import Backend
from gpuoob.benchmark.timing import CallWithSetup
from gpuoob.core.types import Array

N_NEW_CASES = 200
QUANTILES = (0.05, 0.5, 0.95)


def make_analysis_calls(backend: Backend, model: Any, X: Array, y: Array) -> dict[str, Callable[[], Any]]:
    """Return `evaluate_model` and each analysis that suits the model, by name. An analysis gets a new result."""
    make_result = partial(gpuoob.evaluate_model, model, X, y, backend=backend.name)
    X_new = X[:N_NEW_CASES]
    analyses: dict[str, Callable[[Evaluation], Any]] = {
        "metrics": lambda result: dict(result.metrics),
        "curve": Evaluation.curve,
        "tree_errors": Evaluation.tree_errors,
        "running_predictions": partial(Evaluation.running_predictions, rows=slice(N_NEW_CASES)),
        "trees_needed": partial(Evaluation.trees_needed, tolerance=0.001),
        "interval": Evaluation.interval,
        "to_frame": Evaluation.to_frame,
        "compute_subgroup_metrics": partial(Evaluation.compute_subgroup_metrics, labels=np.arange(len(y)) % 5),
        "importance": Evaluation.importance,
        "local importance": partial(Evaluation.importance, local=True),
        "compute_impurity_importance": Evaluation.compute_impurity_importance,
        "find_neighbors": Evaluation.find_neighbors,
        "compute_outlier_scores": Evaluation.compute_outlier_scores,
        "to_dict": Evaluation.to_dict,
        "to_html": Evaluation.to_html,
    }
    if is_classifier(model):
        analyses["predict_set"] = partial(Evaluation.predict_set, X_new=X_new)
        if len(model.classes_) == 2:
            analyses["tune_threshold"] = Evaluation.tune_threshold
    else:
        analyses |= {
            "predict_interval": partial(Evaluation.predict_interval, X_new=X_new),
            "predict_quantiles": partial(Evaluation.predict_quantiles, X_new=X_new, quantiles=QUANTILES),
            "compute_oob_quantiles": partial(Evaluation.compute_oob_quantiles, quantiles=QUANTILES),
            "predict_standard_error": partial(Evaluation.predict_standard_error, X_new=X_new),
        }
    calls = {name: CallWithSetup(make_result, run) for name, run in analyses.items()}
    return {"evaluate_model": lambda: make_result().predictions, **calls}
