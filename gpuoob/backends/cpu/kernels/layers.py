"""Sums of selected layers. Unlike a matrix product, this skips the others and starts no BLAS threads."""

from ....core.types import Array
from ...scalar.primitives import get_worker_range
from ..vector import make_zeros
from ..vector_memory import load_planar, store_planar
from .lanes import N_LANES, SUM_DTYPE


def sum_selected_layers(
    worker_id: int, n_workers: int, layers: Array, offsets: Array, bounds: Array, length: int, unions: Array
) -> None:
    """Union i adds the `length` >= N_LANES items of flat `layers` at each of `offsets[bounds[i] : bounds[i + 1]]`."""
    start, stop, _ = get_worker_range(worker_id, n_workers, length)
    for next_index in range(start, stop, N_LANES):
        index = min(next_index, stop - N_LANES)  # the last vector overlaps the one before
        for union in range(len(bounds) - 1):
            total = make_zeros(SUM_DTYPE, 1, N_LANES)
            for member in range(bounds[union], bounds[union + 1]):
                total = total + load_planar(layers, offsets[member] + index, 0, 1, N_LANES)
            store_planar(unions, union * length + index, 0, total)
