"""What is known of each case besides its predictions: y, its weight and its group."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from .types import Array


@dataclass
class Target:
    """Private copies of the user's arrays, on one backend."""

    values: Array  # (n_cases, n_outputs), in any numeric dtype; for classification, one column of class indices
    classes: Array | None = None  # on the host
    is_matrix: bool = False  # y has an axis of outputs
    weights: Array | None = None  # float64, (n_cases,)
    groups: Array | None = None  # int64 indices, (n_cases,)
    n_groups: int = 0
    # For several classification outputs, `values` holds class indicators in the columns of `core.outputs`.
    output_classes: Array | None = None
    output_names: tuple[str, ...] = ()

    @cached_property
    def y_true(self) -> Array:
        """`values` as float64. The first pass reads `values`, so that a GPU converts nothing before it."""
        return self.values.astype(np.float64, copy=False)

    @property
    def n_cases(self) -> int:
        return len(self.values)

    @property
    def n_outputs(self) -> int:
        return int(self.values.shape[1])

    @property
    def n_classes(self) -> int:
        return 0 if self.classes is None else len(self.classes)

    @property
    def declared_classes(self) -> Array | None:
        """The value of the `classes` keyword that reproduces this target."""
        return self.output_classes if self.classes is None else self.classes

    def transfer(self, asarray: Callable[[Array], Array]) -> Self:
        """Return the target on the backend whose `asarray` this is."""
        return replace(
            self,
            values=asarray(self.values),
            weights=None if self.weights is None else asarray(self.weights),
            groups=None if self.groups is None else asarray(self.groups),
        )
