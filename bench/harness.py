"""Timing one call beside its peers, once their results have been checked."""

import os
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from gpuoob.backends import CPU, Backend
from gpuoob.benchmark.timing import CallWithSetup, measure_median_seconds

type Row = dict[str, Any]

SMOKE_VARIABLE = "GPUOOB_BENCH_SMOKE"  # set by `bench.speed --smoke`
MAX_SMOKE_SIZE = 400


def is_smoke_run() -> bool:
    return bool(os.environ.get(SMOKE_VARIABLE))


def limit_size(size: int) -> int:
    """Return a number of cases or features: `size`, or a tiny one in a smoke run."""
    return min(size, MAX_SMOKE_SIZE) if is_smoke_run() else size


def assert_close(actual: Any, expected: Any, tolerance: float = 1e-9) -> None:
    np.testing.assert_allclose(CPU.asarray(actual), CPU.asarray(expected), rtol=tolerance, atol=tolerance)


def run_benchmark(
    backend: Backend,
    feature: str,
    call: Callable[[], Any],
    peers: Mapping[str, Callable[[], Any]],
    check: Callable[[Any, Any], None] = assert_close,
    target: float | None = None,
    **fields: Any,
) -> Row:
    """Time `call` against the fastest of `peers`, after `check(result, peer_result)`. `target` is a speed-up.

    An `Evaluation` caches its analyses, so pass one as a `CallWithSetup`.
    """
    result = call()
    first_seconds = {}
    for name, peer in peers.items():
        start_time = time.perf_counter()
        check(result, peer())
        first_seconds[name] = time.perf_counter() - start_time
    min_seconds = min(first_seconds.values())
    # The first call may include compilation, so only a peer that is also slow in absolute terms is dropped.
    baselines = {name: peer for name, peer in peers.items() if first_seconds[name] < max(2 * min_seconds, 1)}
    # Long calls get more time, since a median of three is unreliable on a shared machine.
    seconds = measure_median_seconds(backend, {"gpuoob": call, **baselines}, min(max(0.3, 9 * min_seconds), 3))
    fastest_peer = min(baselines, key=seconds.__getitem__)
    return make_row(feature, seconds["gpuoob"], fastest_peer, seconds[fastest_peer], target, **fields)


def time_call(backend: Backend, call: Callable[[], Any]) -> float:
    """Return the median seconds of a call that has no peer."""
    call()
    return measure_median_seconds(backend, {"gpuoob": call})["gpuoob"]


def measure_peak_bytes(call: Callable[[], Any]) -> int:
    """Return the peak host memory of a call, without its setup."""
    arguments = [call.setup()] if isinstance(call, CallWithSetup) else []
    tracemalloc.start()
    try:
        getattr(call, "run", call)(*arguments)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def make_row(
    feature: str,
    seconds: float,
    peer: str | None = None,
    peer_seconds: float | None = None,
    target: float | None = None,
    **fields: Any,
) -> Row:
    """`fields` may include `note`, `bandwidth_share`, `bandwidth_target` and `seconds_target`."""
    return {
        "feature": feature,
        "seconds": seconds,
        "peer": peer,
        "peer_seconds": peer_seconds,
        "ratio": peer_seconds and peer_seconds / seconds,
        "target": target,
        **fields,
    }


def describe_targets(row: Row) -> list[str]:
    """Return each target of a row, and whether it is met."""
    outcomes = {}
    if target := row.get("target"):
        outcomes[f"{target:.3g}x"] = (row["ratio"] or 0) >= target
    if target := row.get("bandwidth_target"):
        outcomes[f"{target:.0%}"] = row["bandwidth_share"] >= target
    if target := row.get("seconds_target"):
        outcomes[f"{target * 1e3:g} ms"] = row["seconds"] <= target
    return [f"target {label} {'met' if is_met else 'MISSED'}" for label, is_met in outcomes.items()]


def make_command(*arguments: object, **options: Any) -> Callable[[], str]:
    """Return a call that runs Python with `arguments`, and returns its standard output."""
    command = [sys.executable, *map(str, arguments)]
    return lambda: subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout
