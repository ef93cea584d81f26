"""The data that the operations on fitted trees take and return."""

import math
from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from ..core.ensemble import TreeInvariants
from ..core.types import Array
from .scalar.losses import squared_loss, zero_one_loss
from .specialize import Constants


class Features(NamedTuple):
    """X as the kernels read it. The dtype of `values` is the backend's own choice."""

    shape: tuple[int, int]
    values: Array  # (n_cases, n_features); if sparse (1, n_stored + 1), the CSR values and then a zero
    indices: Array  # the CSR column indices; empty if dense
    row_starts: Array
    is_sparse: bool
    may_have_missing: bool
    host_copy_bytes: int  # of a private copy on the host

    @property
    def arrays(self) -> tuple[Array, Array, Array]:
        return self.values, self.indices, self.row_starts


class PackedTrees(NamedTuple):
    """A batch of trees on a backend, in the format of `scalar.splits`.

    A leaf is a row of `leaf_values`. Those of tree k are `first_leaves[k]:first_leaves[k + 1]`, in node order.
    """

    nodes: Array  # flat pairs of key and link
    roots: Array  # int64, (n_trees,)
    category_words: Array
    leaf_values: Array  # float64, (n_leaves + 1, n_columns); row 0, which is no leaf, is zeros
    first_leaves: Array  # int64, (n_trees + 1,), on the host
    leaf_nodes: Array  # int32, (n_leaves + 1,), on the host: each leaf's node index in its Tree
    leaf_sizes: Array  # float64, (n_leaves + 1, 2): the stored sample count and weight; empty unless requested
    max_depth: int
    constants: Constants  # those of `scalar.splits`

    @property
    def arrays(self) -> tuple[Array, Array, Array]:
        return self.nodes, self.roots, self.category_words


class LeafCheck(NamedTuple):
    """What `count_leaf_mismatches` compares. One score per case stands for its class or for all of its outputs."""

    invariants: TreeInvariants
    is_classifier: bool
    y_true: Array  # float64, (n_cases, n_outputs); needed only where ranges are checked instead of means
    output_atols: Array  # (n_outputs,)
    scores: Array  # (n_cases,)
    projection: Array  # (n_columns,): the score of a prediction is its dot product with this
    center: float  # a typical score
    atol: float  # of a mean score


class Permutations(NamedTuple):
    """For group g, OOB case j of a tree takes the values of its donor (j + shifts[tree, g]) % n_oob.

    The last group holds the features that are not permuted. The arrays may be on the host or on the backend.
    """

    rows: Array  # int32: each tree's OOB cases in turn
    donors: Array  # the same, in a random order within each tree
    oob_starts: Array  # (n_trees + 1,), on the host: where each tree's cases start in both
    shifts: Array  # (n_trees, n_groups + 1)
    feature_groups: Array  # int32, (n_features,), on the host: each feature's group


class CaseLoss(NamedTuple):
    """The loss of one tree for one case: zero-one with a `decision_threshold`, else squared, averaged over outputs."""

    y_true: Array  # float64, (n_cases, n_outputs)
    weights: Array | None
    decision_threshold: float | None

    @property
    def function(self) -> Callable[..., Any]:
        return squared_loss if self.decision_threshold is None else zero_one_loss

    @property
    def constants(self) -> Constants:
        is_classifier = self.decision_threshold is not None
        return {"IS_CLASSIFIER": is_classifier, "IS_WEIGHTED": self.weights is not None, "LOSS": self.function}

    def get_arguments(self, xp: ModuleType) -> tuple[Array, Array, float]:
        """Return the fields as the kernels take them."""
        weights = xp.empty(0) if self.weights is None else self.weights
        return self.y_true.reshape(-1), weights, float(self.decision_threshold or 0)


class Divergences(NamedTuple):
    """The other leaves that OOB cases reach when a group is permuted. An element is one OOB case of one tree."""

    leaf_values: Array  # float64, (n_leaves + 1, n_columns)
    leaves: Array  # int32, (n_trees, n_cases): without a permutation; 0 for an in-bag case
    elements: Array  # int32, (n_trees, n_cases): the index of the element, where `leaves` is not 0
    counts: Array  # int32, (n_elements,)
    records: Array  # int32, (n_elements, max_count, 2): a group, which occurs once per element, and its leaf


class ImpurityTerms(NamedTuple):
    """What each OOB case adds to the totals of `portable.impurity`."""

    case_terms: Array  # fixed-point int64 viewed as uint64, (n_cases, 2 + n_outputs)
    first_columns: Array  # int32, (n_cases,): the class; 0 for regression
    scales: Array  # see `merge_siblings`


class Workspace:
    """State that lasts from batch to batch. An array from one operation is valid until that operation's next call."""

    def __init__(self) -> None:
        self._buffers: dict[str, Array] = {}
        self.upload_event: Any = None  # the GPU's record of the previous batch's upload

    def get_array(self, name: str, shape: tuple[int, ...], dtype: Any, xp: ModuleType = np) -> Array:
        """Return an uninitialized array of `xp`. Reuse avoids the page faults of new memory."""
        n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
        if name not in self._buffers or len(self._buffers[name]) < n_bytes:
            self._buffers.pop(name, None)
            self._buffers[name] = xp.empty(n_bytes // 15 * 16 + 16, np.uint8)  # a multiple of every item size
        return self._buffers[name].view(dtype)[: math.prod(shape)].reshape(shape)
