"""A fitted bagged ensemble, described independently of the library that fitted it.

An adapter in `models/` builds an `Ensemble`. `sources.forest.make_ensemble_source` turns it into a source, and
`models.verification.accumulate_verified` checks that X, y and the bags match its trees.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from .inbag import InbagProvider
from .tree import Tree
from .types import Array, ArrayLike


class BaseLearner(NamedTuple):
    model: Tree | Callable[[ArrayLike], Array]  # a tree, or a function from rows of X to (n_rows, its own columns)
    feature_indices: Array | None = None  # the columns of X that it takes, in its own order; they may repeat
    class_indices: Array | None = None  # the ensemble's column for each of its own classes, or -1 for none

    def expand_classes(self, values: Array, n_columns: int) -> Array:
        """Return (n_rows, n_columns) from (n_rows, its own columns), with zeros for the classes that it lacks."""
        if self.class_indices is None:
            return values
        expanded = np.zeros((len(values), n_columns + 1))
        expanded[:, self.class_indices] = values
        return np.ascontiguousarray(expanded[:, :-1])


class TreeInvariants(NamedTuple):
    """What a tree's stored statistics must satisfy if X, y and the bags are those that it was fitted on."""

    samples_are_distinct_cases: bool = False  # `n_node_samples` counts the distinct in-bag cases
    weights_are_draws: bool = False  # `weighted_n_node_samples` counts the draws
    values_are_means: bool = False  # `values` are means of y over the draws
    leaves_nonempty: bool = False  # every leaf holds an in-bag case; if False, no leaf is checked
    values_in_range: bool = False  # a leaf's value is some weighted mean of its cases' y
    values_are_risks: bool = False  # a leaf's value is the risk that `tasks.survival` estimates from its draws


@dataclass
class Ensemble:
    learners: list[BaseLearner]
    inbag: InbagProvider
    n_columns: int  # outputs or classes; 0 until y is known, if the model does not say
    is_classifier: bool  # y is one column of class indices; with several outputs, the learners average indicators
    classes: Array | None = None  # with several outputs, an array of them per output
    n_cases: int | None = None
    n_features: int | None = None
    feature_names: list[str] | None = None
    invariants: TreeInvariants = field(default_factory=TreeInvariants)
    fitted_inbag: InbagProvider | None = None  # the rows that a learner was fitted on, if only a part of its bag
    encode: Callable[[ArrayLike], ArrayLike] | None = None  # maps X to the numbers that the trees split on
    oob_score: float | None = None  # as the model reports it
    oob_caveat: str | None = None  # why it may differ from the evaluated metric

    @property
    def has_trees(self) -> bool:
        """Either every learner is a Tree, or none is."""
        return isinstance(self.learners[0].model, Tree)

    @property
    def trees(self) -> list[Tree]:
        return [learner.model for learner in self.learners if isinstance(learner.model, Tree)]
