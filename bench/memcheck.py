"""Small public calls at odd sizes that reach each family of kernels. `bench.gpu` runs them under compute-sanitizer.

python -m bench.memcheck cases|trees|forests
"""

import argparse
import warnings

import numpy as np
from sklearn.datasets import make_friedman1
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

import gpuoob
from gpuoob.backends import Backend, get_gpu_backend
from gpuoob.benchmark.formulas import make_formula_baselines
from gpuoob.benchmark.problems import ORDER_NAMES, evaluate_problem, make_problem

from .harness import assert_close

FORMATS = (
    ("regression", 2),
    ("classification", 2),
    ("votes", 3),
    ("votes", 37),
    ("probabilities", 3),
    ("probabilities", 37),
)
SHAPES = ((1031, 7), (131, 203), (37, 2053))  # few trees, typical, and few cases


def check_arrays(backend: Backend, order: str) -> None:
    for task, n_classes in FORMATS:
        for n_cases, n_trees in SHAPES:
            problem = make_problem(backend, n_cases, n_trees, task, n_classes, order)
            result = evaluate_problem(problem)
            expected_predictions, expected_metric = next(iter(make_formula_baselines(backend.xp, problem).values()))()
            assert_close(result.predictions, expected_predictions)
            assert_close(result.curve()[-1], expected_metric)
            print(f"{task}, {n_classes} classes, {n_cases} x {n_trees}", flush=True)
    problem = make_problem(backend, *SHAPES[1], "regression", order=order)
    groups = backend.xp.arange(len(problem.y)) // 2
    evaluate_problem(problem, groups=groups, sample_weight=problem.y).interval()


def check_forests(backend: Backend) -> None:
    X, y = make_friedman1(331, 7, random_state=0)
    for model_class, target in ((RandomForestRegressor, y), (RandomForestClassifier, np.digitize(y, [12, 16]))):
        model = model_class(37, oob_score=True, random_state=0).fit(X, target)
        result = gpuoob.evaluate_model(model, X, target, backend=backend.name)
        is_regression = model_class is RandomForestRegressor
        assert_close(result.predictions, model.oob_prediction_ if is_regression else model.oob_decision_function_)
        result.curve()
        result.importance()
        if is_regression:
            result.predict_interval(X[:33])
        print(model_class.__name__, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=[*ORDER_NAMES, "forests"])
    workload = parser.parse_args().workload
    warnings.simplefilter("ignore", gpuoob.FindingWarning)
    backend = get_gpu_backend()
    backend.xp.cuda.set_allocator(None)  # CuPy's pool would hide an overrun inside a larger allocation
    with backend.device_context():
        if workload == "forests":
            check_forests(backend)
        else:
            check_arrays(backend, workload)


if __name__ == "__main__":
    main()
