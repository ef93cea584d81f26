"""The pickled form of an Accumulator's state. The keys are a stored format, so they never change their spelling."""

from typing import Any

from .. import backends
from ..backends import CPU, select_backend
from ..core.prediction_format import PredictionFormat, PredictionKind
from ..core.sums import OOBSums
from ..errors import InputError
from .state import State

PICKLE_FORMAT = 2


def migrate_format(stored: dict[str, Any]) -> dict[str, Any]:
    """Return a pickle of any earlier format in the current one."""
    if stored["format"] > PICKLE_FORMAT:
        raise InputError(
            f"This Accumulator has format {stored['format']}, from a later version of gpuoob; this version opens "
            f"formats up to {PICKLE_FORMAT}. Upgrade to open it."
        )
    if stored["format"] == 1:
        state = stored["tallies"] and stored["tallies"] | {"squares": None, "bag_totals": None}
        stored = stored | {"format": 2, "tallies": state}
    return stored


def get_available_backend_name(name: str) -> str:
    return "numpy" if name == "cupy" and backends.get_gpu_unavailable_reason() else name


def serialize_state(state: State) -> dict[str, Any]:
    kind, n_columns, labels = state.prediction_format
    return {
        "form": (kind.value, n_columns, labels),
        "backend": state.backend.name,
        "home": state.output_backend.name,
        "dtype": state.dtype,
        "sums": CPU.asarray(state.oob_sums.sums),
        "counts": CPU.asarray(state.oob_sums.counts),
        "squares": None if state.squares is None else CPU.asarray(state.squares),
        "seen": CPU.asarray(state.tree_counts),
        "bag_totals": state.bag_totals,
        "draws": state.n_draws,
        "n_oob": state.n_oob,
        "n_cells": state.n_elements,
        "masked": state.is_masked,
    }


def deserialize_state(stored: dict[str, Any]) -> State:
    kind, n_columns, labels = stored["form"]
    state = State(
        prediction_format=PredictionFormat(PredictionKind(kind), n_columns, labels),
        backend=CPU,
        output_backend=select_backend(get_available_backend_name(stored["home"]), CPU),
        dtype=stored["dtype"],
        oob_sums=OOBSums(stored["sums"], stored["counts"]),
        squares=stored["squares"],
        tree_counts=stored["seen"],
        bag_totals=stored["bag_totals"],
        n_draws=stored["draws"],
        n_oob=stored["n_oob"],
        n_elements=stored["n_cells"],
        is_masked=stored["masked"],
    )
    return state.copy_to(select_backend(get_available_backend_name(stored["backend"]), CPU))
