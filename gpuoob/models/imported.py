"""What an adapter returns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..core.ensemble import Ensemble
from ..core.finding import Finding
from ..core.sums import OOBSums
from ..core.target import Target
from ..core.types import Array, ArrayLike
from ..sources.forest import ForestSource

# A fitted model of any library.
type Model = Any
type FeaturePreparer = Callable[[ArrayLike], ArrayLike]


class TreeOutputs(NamedTuple):
    leaves: Array | None  # (n_rows,) node indices, if the library reports them
    predictions: Array  # (n_rows, the tree's own columns)


class NativeModel(NamedTuple):
    """The library's own routines. The imported trees are compared with them, and replaced if they differ."""

    # Takes rows of the prepared X, on the host, and estimator indices. Returns the outputs of those trees.
    apply_trees: Callable[[ArrayLike, list[int]], list[TreeOutputs]]
    # Returns the same model with learners that call the library's predict.
    build_fallback: Callable[[], "ImportedModel"]


class VerifiedSums(NamedTuple):
    oob_sums: OOBSums
    n_draws: int  # the sum of all in-bag counts; 0 if groups decide what is OOB
    unverified_reason: str | None


@dataclass
class ImportedModel:
    ensemble: Ensemble
    # Validates a user's X, for training or new cases, and returns what the learners take. It must be picklable, and
    # unaffected by a later refit of the model.
    prepare_features: FeaturePreparer
    task_name: str
    native: NativeModel | None = None  # None if the learners already call the library, or it cannot be run
    # Replaces `accumulate_verified`, if the library stores other evidence of its data. The target is on the host.
    accumulate: Callable[[ForestSource, Target], VerifiedSums] | None = None
    is_fitted_row: Array | None = None  # a mask over the rows of X, if the fit omitted some of them
    has_text_classes: bool = False  # the library turns numbers and Booleans in y into text
    score_trees_per_iteration: int = 0  # positive if the trees give raw scores: see `sources.softmax`
    findings: tuple[Finding, ...] = ()
