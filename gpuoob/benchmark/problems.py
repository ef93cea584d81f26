"""Synthetic in-bag counts and predictions on a backend."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..api.arrays import evaluate
from ..backends import Backend
from ..backends.portable.synthetic import generate_bootstrap_counts, generate_probabilities, generate_uniform
from ..core.types import Array
from ..evaluation import Evaluation
from ..utils.checks import check_choice

TASKS = ("regression", "classification", "votes", "probabilities")  # "classification" is P(class 1)
ORDER_NAMES = {"cases": "case-major", "trees": "tree-major"}  # by the slow axis


@dataclass(frozen=True)
class Problem:
    task: str
    inbag: Array  # (n_cases, n_trees)
    predictions: Array  # (n_cases, n_trees), or (n_cases, n_trees, n_classes) for "probabilities"
    y: Array  # (n_cases,)
    n_classes: int

    @property
    def options(self) -> dict[str, Any]:
        """The keywords that `evaluate` needs for these arrays."""
        if self.task == "regression":
            return {"task": "regression"}
        return {"classes": np.arange(self.n_classes), "code_base": "labels" if self.task == "votes" else None}

    @property
    def n_bytes(self) -> int:
        return int(self.inbag.nbytes + self.predictions.nbytes)

    @property
    def metric_name(self) -> str:
        """The metric that the baseline formulas compute."""
        return "mse" if self.task == "regression" else "error_rate"


def make_problem(
    backend: Backend,
    n_cases: int,
    n_trees: int,
    task: str,
    n_classes: int = 3,
    order: str = "cases",
    is_64_bit: bool = False,
    seed: int = 0,
) -> Problem:
    """Generate independent random elements, which are the same on every backend.

    Counts and votes are uint8 and other predictions float32, unless `is_64_bit`. `order` names the slow axis.
    """
    check_choice(task, "task", TASKS)
    check_choice(order, "order", ORDER_NAMES)
    n_classes = 2 if task == "classification" else n_classes
    float_dtype: type = np.float64 if is_64_bit else np.float32
    integer_dtype: type = np.int64 if is_64_bit else np.uint8
    n_elements = n_cases * n_trees

    def arrange_elements(elements: Array) -> Array:
        if order == "cases":
            return elements.reshape(n_cases, n_trees, *elements.shape[1:])
        return elements.reshape(n_trees, n_cases, *elements.shape[1:]).swapaxes(0, 1)

    rng = np.random.default_rng(seed)
    inbag_seed, prediction_seed = rng.integers(2**62, size=2).tolist()
    if task == "votes":
        vote_dtype = integer_dtype if n_classes <= 256 else np.int64
        predictions = generate_uniform(backend, n_elements, vote_dtype, prediction_seed, high=n_classes)
    elif task == "probabilities":
        predictions = generate_probabilities(backend, n_elements, n_classes, float_dtype, prediction_seed)
    else:
        predictions = generate_uniform(backend, n_elements, float_dtype, prediction_seed)
    inbag = generate_bootstrap_counts(backend, n_elements, integer_dtype, inbag_seed)
    inbag[0] = 0  # even the smallest problem has an OOB case
    y = rng.random(n_cases) if task == "regression" else rng.integers(n_classes, size=n_cases)
    return Problem(task, arrange_elements(inbag), arrange_elements(predictions), backend.asarray(y), n_classes)


def evaluate_problem(problem: Problem, **options: Any) -> Evaluation:
    """Call `evaluate` on the backend on which `problem` resides."""
    return evaluate(problem.inbag, problem.predictions, problem.y, **problem.options, **options)
