"""What an Accumulator keeps of the blocks that it has been given."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..analysis.tree_variance import recenter_squares
from ..backends import Backend
from ..core.prediction_format import PredictionFormat, PredictionKind
from ..core.sums import BagTotal, OOBSums
from ..core.types import Array, PartialSums
from ..engine.bag_sample import sample_bag_statistics
from ..engine.diagnosis import describe_invalid_element
from ..engine.reducers import accumulate_source, make_zero_sums, split_squares, sum_statuses
from ..errors import InputError
from ..sources.base import Source


@dataclass(frozen=True)
class State:
    prediction_format: PredictionFormat
    backend: Backend
    output_backend: Backend
    dtype: np.dtype[Any]  # the least precise among the blocks
    oob_sums: OOBSums
    # Sums of squared deviations from `get_centers`. None for votes, which need none, and after a format-1 pickle.
    squares: Array | None
    tree_counts: Array  # trees that each case has been given, in bag or not; one value if it is the same for all
    bag_totals: Array | None  # of `BagTotal`, on the host; None if no block gave a sample
    n_draws: int = 0  # these three describe the bags as given, before any grouping
    n_oob: int = 0
    n_elements: int = 0
    is_masked: bool = False  # some block came without inbag

    def copy_to(self, backend: Backend) -> Self:
        def copy(array: Array) -> Array:
            return backend.asarray(array).copy()

        with backend.device_context():
            return replace(
                self,
                backend=backend,
                oob_sums=OOBSums(copy(self.oob_sums.sums), copy(self.oob_sums.counts)),
                squares=None if self.squares is None else copy(self.squares),
                tree_counts=copy(self.tree_counts),
            )

    def make_empty(self, n_cases: int) -> "State":
        """Return a state of `n_cases` cases and no tree, in this one's format."""
        xp = self.backend.xp
        shape = (n_cases, self.prediction_format.n_columns)
        return State(
            self.prediction_format,
            self.backend,
            self.output_backend,
            self.dtype,
            make_zero_sums(self.backend, *shape),
            squares=None if self.squares is None else xp.zeros(shape),
            tree_counts=xp.zeros(n_cases, np.int32),
            bag_totals=None,
        )

    def add(self, addend: "State", rows: slice | Array) -> Self:
        """Return the sum, which reuses this state's arrays. The check precedes the first change to them."""
        expected = self.prediction_format
        actual = addend.prediction_format
        if actual != expected:
            raise InputError(
                f"These predictions read as {actual.kind} in {actual.n_columns} columns, but the earlier ones as "
                f"{expected.kind} in {expected.n_columns}. Give every block the same format and dtype."
            )
        to_backend = self.backend.asarray
        rows = rows if isinstance(rows, slice) else to_backend(rows)
        self.oob_sums.sums[rows] += to_backend(addend.oob_sums.sums)
        self.oob_sums.counts[rows] += to_backend(addend.oob_sums.counts)
        self.tree_counts[rows] += to_backend(addend.tree_counts)
        if self.squares is not None and addend.squares is not None:
            self.squares[rows] += to_backend(addend.squares)
        bag_totals = [state.bag_totals for state in (self, addend) if state.bag_totals is not None]
        return replace(
            self,
            dtype=max(self.dtype, addend.dtype, key=lambda dtype: expected.get_rtol(dtype, 0)),
            squares=None if addend.squares is None else self.squares,
            bag_totals=sum(bag_totals, np.zeros(len(BagTotal))) if bag_totals else None,
            n_draws=self.n_draws + addend.n_draws,
            n_oob=self.n_oob + addend.n_oob,
            n_elements=self.n_elements + addend.n_elements,
            is_masked=self.is_masked or addend.is_masked,
        )

    def compute_squared_deviations(self, y_true: Array) -> Array | None:
        """Return the sums of squared deviations from the OOB means, or None if they were not kept."""
        if self.prediction_format.is_votes:
            return recenter_squares(self.backend, self.oob_sums, self.oob_sums.sums, 0.0)
        if self.squares is None:
            return None
        centers = get_centers(self.backend, self.prediction_format, y_true)
        return recenter_squares(self.backend, self.oob_sums, self.squares, centers)


def get_centers(backend: Backend, prediction_format: PredictionFormat, y_true: Array) -> Array:
    """Return centers that are the same for every block, so that squares add, and near enough to keep precision."""
    if y_true.shape[1] == prediction_format.n_columns:
        return y_true
    return backend.xp.zeros((len(y_true), prediction_format.n_columns))


def accumulate_block(source: Source, y_true: Array, *, predicts_y: bool) -> State:
    """Validate and sum one block, whose cases have `y_true`."""
    backend = source.resources.backend
    prediction_format = source.prediction_format
    oob_sums, squares, statuses = accumulate_with_squares(source, y_true)
    n_draws, n_invalid = sum_statuses(backend.fetch_totals(*statuses))
    n_oob = int(oob_sums.counts.sum())
    prediction_sum = float(oob_sums.sums.sum())
    has_unknown_label = prediction_format.kind == PredictionKind.LABELS and prediction_sum != n_oob
    if n_invalid or has_unknown_label or not math.isfinite(prediction_sum):
        raise InputError(describe_invalid_element(source))
    bag_sums = sample_bag_statistics(source, y_true, oob_sums) if predicts_y else None
    return State(
        prediction_format,
        backend,
        output_backend=backend,
        dtype=np.dtype(source.dtype),
        oob_sums=oob_sums,
        squares=squares,
        tree_counts=np.full(1, source.n_trees, np.int32),
        bag_totals=None if bag_sums is None else backend.fetch_totals(bag_sums)[0],
        n_draws=n_draws,
        n_oob=n_oob,
        n_elements=source.n_cases * source.n_trees,
    )


def accumulate_with_squares(source: Source, y_true: Array) -> tuple[OOBSums, Array | None, list[PartialSums]]:
    """Return the sums, `State.squares` and the statuses of one pass."""
    if source.prediction_format.is_votes:
        oob_sums, statuses = accumulate_source(source)
        return oob_sums, None, statuses
    centers = get_centers(source.resources.backend, source.prediction_format, y_true)
    oob_sums, statuses = accumulate_source(source, centers)
    return *split_squares(oob_sums), statuses
