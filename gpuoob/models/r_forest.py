"""A forest fitted in R, as `load_model` returns it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

from ..core.ensemble import TreeInvariants
from ..core.tree import Tree
from ..core.types import Array
from .named_columns import NamedColumns, NewCategories
from .ranks import RankEncoder

RESERVED_WORDS = frozenset(
    "if else repeat while function for next break in TRUE FALSE NULL Inf NaN NA".split()  # noqa: SIM905
)


def make_r_name(name: str) -> str:
    """Return the syntactic name that `read.csv` and `data.frame` give a column."""
    name = name if re.match(r"[^\W\d_]|\.(?!\d)", name) else f"X{name}"
    return re.sub(r"[^\w.]", ".", name) + "." * (name in RESERVED_WORDS)


def make_r_columns(
    n_features: int, names: list[str] | None, levels: Sequence[list[str]], new_levels: NewCategories
) -> NamedColumns:
    """`levels` is empty for a feature that is not a factor, or whose levels the fit does not store."""
    categories = {feature: labels for feature, labels in enumerate(levels) if labels}
    return NamedColumns(n_features, names, make_r_name, categories, first_code=1, new_categories=new_levels)


class MissingValues(Enum):
    """What the fit did with missing values in X."""

    ROUTED = auto()  # the trees take them
    REJECTED = auto()
    IMPUTED = auto()  # by the column's median or most frequent level


@dataclass(repr=False, eq=False)
class RForest:
    """A ranger or randomForest fit. Pass it to `evaluate_model` with its training data."""

    package: str
    task_name: str
    trees: list[Tree]
    encoder: RankEncoder
    columns: NamedColumns
    inbag_counts: Array  # (n_trees, n_cases)
    missing_values: MissingValues
    invariants: TreeInvariants = field(default_factory=TreeInvariants)
    classes: Array | None = None
    # R's own OOB results. A case without one has NaN.
    oob_predictions: Array | None = None  # (n_cases, n_columns)
    oob_class_indices: Array | None = None  # (n_cases,): the classes with the most votes, with ties broken at random
    oob_error: float = float("nan")  # ranger's `prediction.error`
    y: Array | None = None  # (n_cases,): numbers or class indices
    omitted_rows: Array | None = None  # the rows of the training data that `na.omit` removed
    time_grid: Array | None = None  # the times over which a survival forest's risks sum the cumulative hazard
    cutoff: Array | None = None  # the divisors of the class votes, if they are unequal

    def __repr__(self) -> str:
        n_trees, n_cases = self.inbag_counts.shape
        return f"<{self.package} forest for {self.task_name}: {n_trees:,} trees, {n_cases:,} cases>"
