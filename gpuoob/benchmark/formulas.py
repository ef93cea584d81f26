"""Baselines for `evaluate`: OOB predictions and the MSE or error rate from array operations alone.

`xp` is NumPy or CuPy. What `COMPILABLE_FORMULAS` names also takes `jax.numpy` and `torch`.
"""

from collections.abc import Callable
from functools import partial
from types import ModuleType

from ..core.types import Array
from .problems import Problem

# (xp, oob_mask, values, n_classes) -> the sums over OOB trees, (n_cases,) or (n_cases, n_classes)
type SumFunction = Callable[[ModuleType, Array, Array, int], Array]
# () -> the float64 OOB predictions, and the metric
type Baseline = Callable[[], tuple[Array, float]]


def sum_by_einsum(xp: ModuleType, oob_mask: Array, values: Array, n_classes: int) -> Array:
    return xp.einsum("ij,ij...->i...", oob_mask, values, dtype=xp.float64)


def sum_by_where(xp: ModuleType, oob_mask: Array, values: Array, n_classes: int) -> Array:
    return xp.where(oob_mask if values.ndim == 2 else oob_mask[:, :, None], values, 0).sum(axis=1, dtype=xp.float64)


def sum_by_matmul(xp: ModuleType, oob_mask: Array, values: Array, n_classes: int) -> Array:
    return (oob_mask[:, None, :].astype(values.dtype) @ values)[:, 0].astype(xp.float64)


def sum_by_comparing(xp: ModuleType, oob_mask: Array, values: Array, n_classes: int) -> Array:
    votes = [xp.count_nonzero((values == label) & oob_mask, axis=1) for label in range(n_classes)]
    return xp.stack(votes, axis=1)


def sum_by_bincount(xp: ModuleType, oob_mask: Array, values: Array, n_classes: int) -> Array:
    keys = (xp.arange(len(values))[:, None] * n_classes + values)[oob_mask]
    return xp.bincount(keys, minlength=len(values) * n_classes).reshape(-1, n_classes)


FORMULAS: dict[str, dict[str, SumFunction]] = {
    "regression": {"einsum": sum_by_einsum, "where": sum_by_where},
    "classification": {"einsum": sum_by_einsum, "where": sum_by_where},
    "votes": {"comparing": sum_by_comparing, "bincount": sum_by_bincount},
    "probabilities": {"einsum": sum_by_einsum, "where": sum_by_where, "matmul": sum_by_matmul},
}
COMPILABLE_FORMULAS = dict.fromkeys(FORMULAS, "where") | {"votes": "comparing"}


def apply_formula(
    xp: ModuleType, sum_oob: SumFunction, task: str, n_classes: int, inbag: Array, values: Array, y: Array
) -> tuple[Array, Array]:
    """Return the OOB predictions and the metric. No shape depends on the data, so that a compiler can fuse it."""
    oob_mask = inbag == 0
    counts = xp.count_nonzero(oob_mask, axis=1)
    sums = xp.asarray(sum_oob(xp, oob_mask, values, n_classes), dtype=xp.float64)
    means = sums / (counts if sums.ndim == 1 else counts[:, None])
    if task == "regression":
        losses = (means - y) ** 2
    elif n_classes == 2:
        losses = ((means if means.ndim == 1 else means[:, 1]) >= 0.5) != y
    else:
        losses = means.argmax(axis=1) != y
    is_covered = counts > 0
    return means, xp.where(is_covered, losses, 0).sum(dtype=xp.float64) / is_covered.sum()


def make_formula_baselines(xp: ModuleType, problem: Problem) -> dict[str, Baseline]:
    """Return each formula that applies to `problem`, by name."""

    def run_formula(sum_oob: SumFunction) -> tuple[Array, float]:
        arrays = (problem.inbag, problem.predictions, problem.y)
        means, metric = apply_formula(xp, sum_oob, problem.task, problem.n_classes, *arrays)
        return means, float(metric)

    return {name: partial(run_formula, sum_oob) for name, sum_oob in FORMULAS[problem.task].items()}
