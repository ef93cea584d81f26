"""The two large inputs of `evaluate`."""

from typing import NamedTuple, Self

from ..backends import Backend, get_array_backend
from ..core.types import Array, ArrayLike
from ..errors import InputError
from ..utils.ranges import split_range
from .alignment import align_tree_columns
from .arrays import as_array, as_native_numbers, compute_if_dask, is_dask

PREFIX_ELEMENTS = 1024
TILE_ELEMENTS = 1 << 22


def add_missing_axes(predictions: Array) -> Array:
    """Return a view of shape (n_cases, n_trees or 1, K or 1)."""
    return predictions[(..., *[None] * (3 - predictions.ndim))]


class ArrayInputs(NamedTuple):
    """In-bag counts and predictions whose shapes are consistent."""

    inbag: Array | None
    predictions: Array  # (n_cases, n_trees, K or 1)
    given_predictions: Array  # without added axes
    is_dask: bool

    @classmethod
    def from_arguments(cls, inbag: ArrayLike, predictions: ArrayLike, n_cases: int) -> Self:
        if inbag is not None:
            inbag = as_array(align_tree_columns(inbag, predictions), "inbag")
        predictions = as_array(predictions, "predictions")
        _check_shapes(inbag, predictions, n_cases)
        return cls(inbag, add_missing_axes(predictions), predictions, is_dask(predictions) or is_dask(inbag))

    @property
    def is_aggregated(self) -> bool:
        return self.given_predictions.ndim == 1

    @property
    def backend(self) -> Backend:
        """Where the arrays, or the chunks of Dask arrays, reside."""
        if self.is_dask:
            return get_array_backend(*(getattr(array, "_meta", array) for array in (self.predictions, self.inbag)))
        return get_array_backend(self.predictions, self.inbag)

    @property
    def has_aggregated_columns(self) -> bool:
        """Whether `predictions` is (n_cases, 1, K) without `inbag`: aggregated class probabilities or outputs."""
        return self.inbag is None and self.predictions.shape[1] == 1 and self.predictions.shape[2] > 1

    def has_fractional_prediction(self, *, prefix_only: bool = False) -> bool:
        """Return whether an OOB prediction is not an integer; with `prefix_only`, among the first few cases."""
        predictions: ArrayLike = self.predictions
        if predictions.dtype.kind not in "fO":
            return False
        elements_per_case = predictions.shape[1] * predictions.shape[2]
        if self._has_fraction_in(slice(0, 1 + PREFIX_ELEMENTS // elements_per_case)):
            return True
        max_rows = predictions.chunksize[0] if is_dask(predictions) else TILE_ELEMENTS // elements_per_case
        return not prefix_only and any(map(self._has_fraction_in, split_range(len(predictions), max_rows)))

    def _has_fraction_in(self, rows: slice) -> bool:
        values = as_native_numbers(compute_if_dask(self.predictions[rows]), "predictions")
        backend = get_array_backend(values)
        is_fractional = values - backend.xp.floor(values) > 0
        if self.inbag is not None:
            is_oob = as_native_numbers(compute_if_dask(self.inbag[rows]), "inbag") == 0
            is_fractional &= backend.asarray(is_oob)[:, :, None]
        return bool(is_fractional.any())


def _check_shapes(inbag: Array | None, predictions: Array, n_cases: int) -> None:
    if predictions.ndim > 3 or (inbag is not None and (inbag.ndim != 2 or predictions.ndim == 1)):
        raise InputError(
            "inbag must have shape (cases, trees), and predictions (cases, trees) or (cases, trees, K); got "
            f"{getattr(inbag, 'shape', None)} and {predictions.shape}. For aggregated predictions, pass inbag=None."
        )
    for name, array in (("inbag", inbag), ("predictions", predictions)):
        if array is None:
            continue
        if array.size != array.size:  # Dask gives NaN
            raise InputError(f"{name} has chunks of unknown size. Call compute_chunk_sizes() on it first.")
        if array.size == 0:
            raise InputError(f"{name} is empty: its shape is {array.shape}.")
        if array.shape[0] != n_cases:
            hint = " It looks transposed: cases go on the first axis." if n_cases in array.shape[1:] else ""
            raise InputError(f"{name} has shape {array.shape}, but y has {n_cases} cases.{hint}")
    if inbag is not None and inbag.shape[1] != predictions.shape[1]:
        is_swapped = predictions.shape[2:] == inbag.shape[1:]
        hint = " It looks like (cases, K, trees): pass predictions.transpose(0, 2, 1)." if is_swapped else ""
        raise InputError(f"inbag has shape {inbag.shape}, but predictions has shape {predictions.shape}.{hint}")


def check_masked_elements(n_oob: int, n_elements: int) -> None:
    """Without `inbag`, only NaN or a mask distinguishes the in-bag elements, so there must be some."""
    if n_oob == n_elements:
        raise InputError(
            "inbag is None, but no prediction is NaN or masked, so in-bag elements cannot be distinguished from OOB "
            "ones. Pass inbag. Aggregated predictions have shape (cases,); for (cases, K), pass "
            "predictions[:, None, :]."
        )


def check_not_row_indices(mean_count: float, n_cases: int) -> None:
    """Counts of draws average about 1, and row indices half the number of cases."""
    if max(n_cases / 4, 4) < mean_count <= n_cases:
        raise InputError(
            f"inbag must hold counts of draws, got values that average {mean_count:,.1f}, like the indices of the "
            f"drawn rows. Convert each tree's indices with np.bincount(indices, minlength={n_cases})."
        )
