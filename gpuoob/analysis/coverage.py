"""How many OOB trees the cases had, beside what bootstrap sampling predicts."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..backends import CPU
from ..engine.context import EvaluationContext, cache_in_context
from ..theory import oob_probability


@dataclass(frozen=True)
class Coverage:
    """The OOB trees per case. The fields about trees are None for predictions that came aggregated."""

    n_cases: int
    n_covered: int
    by_class: Mapping[Any, tuple[int, int]] = field(default_factory=dict)  # label to (covered, total)
    n_trees: int | None = None
    min_trees: int | None = None
    median_trees: float | None = None
    max_trees: int | None = None
    oob_probability: float | None = None  # that a case is OOB for a tree, from the mean bag size
    expected_trees: float | None = None
    expected_uncovered: float | None = None
    histogram: tuple[int, ...] = field(default=(), repr=False)  # cases with 0, 1, 2, ... OOB trees


def estimate_oob_probability(context: EvaluationContext, n_trees: int) -> float:
    """Return the probability implied by the mean bag size, or the observed fraction if no bag repeats a case."""
    n_cases = context.target.n_cases
    n_oob = context.summary.n_oob
    has_repeats = context.n_draws > n_cases * n_trees - n_oob
    return oob_probability(n_cases, context.n_draws / n_trees) if has_repeats else n_oob / (n_cases * n_trees)


@cache_in_context
def compute_coverage(context: EvaluationContext) -> Coverage:
    n_cases = context.target.n_cases
    n_trees = context.n_trees
    by_class = context.task.get_class_coverage(context)
    if n_trees is None:
        return Coverage(n_cases, context.summary.n_covered, by_class)
    histogram = CPU.asarray(context.backend.xp.bincount(context.oob_sums.counts))
    ranks = [1, (n_cases + 1) // 2, n_cases // 2 + 1]
    min_trees, lower_median, upper_median = np.searchsorted(histogram.cumsum(), ranks).tolist()
    probability = estimate_oob_probability(context, n_trees)
    return Coverage(
        n_cases,
        context.summary.n_covered,
        by_class,
        n_trees,
        min_trees=min_trees,
        median_trees=(lower_median + upper_median) / 2,
        max_trees=len(histogram) - 1,
        oob_probability=probability,
        expected_trees=probability * n_trees,
        expected_uncovered=n_cases * (1 - probability) ** n_trees,
        histogram=tuple(histogram.tolist()),
    )
