"""The Nelson-Aalen and Kaplan-Meier estimates of leaves, as lists of steps, and their sums over a case's trees.

A leaf has at most one step per in-bag case, so no array has an entry per leaf and time.
"""

from typing import NamedTuple

import numpy as np

from ...core.types import Array
from ..base import Backend
from ..scalar.primitives import fmax, get_worker_range


class LeafSteps(NamedTuple):
    """Leaf k has the steps from `starts[k]` to `stops[k]`. Leaf 0, which stands for no leaf, has none."""

    starts: Array  # int64, (n_leaves + 1,)
    stops: Array
    columns: Array  # int32: the first requested time that the step affects
    sizes: Array  # float64: the increase in the cumulative hazard, or the decrease in the survival probability
    risks: Array  # (n_leaves + 1,): the sum of the cumulative hazard over the requested times


def _estimate_leaves(
    worker_id: int,
    n_workers: int,
    starts: Array,
    indices: Array,
    draws: Array,
    times: Array,
    events: Array,
    case_columns: Array,
    n_columns: int,
    is_survival: bool,
    stops: Array,
    columns: Array,
    sizes: Array,
    risks: Array,
) -> None:
    start, stop, step = get_worker_range(worker_id, n_workers, len(stops))
    for leaf in range(start, stop, step):
        first_entry = np.int64(starts[leaf])
        stop_entry = np.int64(starts[leaf + 1])
        n_at_risk = np.float64(0)
        for entry in range(first_entry, stop_entry):
            n_at_risk += draws[entry]
        stop_step = np.int64(first_entry)
        survival = np.float64(1)
        risk = np.float64(0)
        n_events = np.float64(0)
        n_leaving = np.float64(0)
        for entry in range(first_entry, stop_entry):
            index = indices[entry]
            n_events += draws[entry] * events[index]
            n_leaving += draws[entry]
            if entry + 1 == stop_entry or times[indices[entry + 1]] != times[index]:
                column = case_columns[index]
                if n_events > 0 and column < n_columns:
                    size = n_events / n_at_risk
                    risk += size * (n_columns - column)
                    if is_survival:
                        size *= survival
                        survival -= size
                    if stop_step > first_entry and columns[stop_step - 1] == column:
                        sizes[stop_step - 1] += size
                    else:
                        columns[stop_step] = column
                        sizes[stop_step] = size
                        stop_step += 1
                n_at_risk -= n_leaving
                n_events = np.float64(0)
                n_leaving = np.float64(0)
        stops[leaf] = stop_step
        risks[leaf] = risk


def estimate_leaves(
    backend: Backend,
    leaves: Array,
    inbag_counts: Array,
    n_leaves: int,
    times: Array,
    events: Array,
    requested_times: Array,
    *,
    is_survival: bool = False,
) -> LeafSteps:
    """Estimate every leaf's curve at the ascending `requested_times`, from the cases that its tree drew.

    `leaves` and `inbag_counts` are (n_trees, n_cases), with leaves numbered from 1 to `n_leaves` across the trees.
    The cases must be in the order of ascending `times`, and `events` is float64.
    """
    xp = backend.xp
    elements = xp.flatnonzero(inbag_counts > 0)
    element_bits = leaves.size.bit_length()
    keys = (leaves.ravel()[elements].astype(np.int64) << element_bits) | elements
    keys.sort()
    starts = xp.searchsorted(keys, xp.arange(n_leaves + 2, dtype=np.int64) << element_bits)
    elements = keys & ((1 << element_bits) - 1)
    stops = xp.empty(n_leaves + 1, np.int64)
    steps = LeafSteps(starts, stops, xp.empty(len(keys), np.int32), xp.empty(len(keys)), xp.empty(n_leaves + 1))
    backend.launch_portable(
        _estimate_leaves,
        backend.count_workers(n_leaves + 1, 16 * len(keys) // (n_leaves + 1) + 1),
        starts,
        elements % len(times),
        inbag_counts.ravel()[elements].astype(np.float64),
        times,
        events,
        xp.searchsorted(requested_times, times),
        len(requested_times),
        is_survival,
        *steps[1:],
    )
    return steps


def _add_steps(
    worker_id: int,
    n_workers: int,
    leaves: Array,
    starts: Array,
    stops: Array,
    columns: Array,
    sizes: Array,
    sums: Array,
) -> None:
    start, stop, step = get_worker_range(worker_id, n_workers, len(sums))
    for row in range(start, stop, step):
        for tree in range(leaves.shape[0]):
            leaf = np.uint64(leaves[np.uint64(tree), np.uint64(row)])
            for entry in range(starts[leaf], stops[leaf]):
                sums[np.uint64(row), np.uint64(columns[np.uint64(entry)])] += sizes[np.uint64(entry)]


def add_steps(backend: Backend, steps: LeafSteps, leaves: Array, sums: Array) -> None:
    """Add the steps of `leaves` (n_trees, n_rows) to `sums` (n_rows, n_times)."""
    n_workers = backend.count_workers(len(sums), 32 * len(leaves))
    backend.launch_portable(_add_steps, n_workers, backend.xp.ascontiguousarray(leaves), *steps[:4], sums)


def _integrate_steps(worker_id: int, n_workers: int, counts: Array, is_survival: bool, sums: Array) -> None:
    start, stop, step = get_worker_range(worker_id, n_workers, len(sums))
    for row in range(start, stop, step):
        total = np.float64(0)
        scale = np.float64(1) / np.float64(counts[row])  # infinite, and so every value NaN, without a tree
        for column in range(sums.shape[1]):
            total += sums[np.uint64(row), np.uint64(column)]
            value = total * scale
            if is_survival and counts[row] > 0:
                value = fmax(1 - value, np.float64(0))
            sums[np.uint64(row), np.uint64(column)] = value


def integrate_steps(backend: Backend, sums: Array, counts: Array, *, is_survival: bool) -> None:
    """Convert the sums of the steps of `counts` trees to mean curves, in place."""
    n_workers = backend.count_workers(len(sums), 4 * sums.shape[1])
    backend.launch_portable(_integrate_steps, n_workers, counts, is_survival, sums)
