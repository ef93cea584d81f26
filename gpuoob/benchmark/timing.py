"""Medians of warm, synchronized runs, and their format."""

import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ..backends import Backend

N_ROUNDS = 3


@dataclass(frozen=True)
class CallWithSetup:
    """`run(setup())`, of which only `run` is timed. An `Evaluation` caches analyses, so each run needs a new one."""

    setup: Callable[[], Any]
    run: Callable[[Any], Any]

    def __call__(self) -> Any:
        return self.run(self.setup())


def format_duration(seconds: float) -> str:
    """Return a duration in milliseconds or, from where those would round to 1000, in seconds."""
    return f"{seconds:.2f} s" if seconds >= 0.9995 else f"{seconds * 1e3:.3g} ms"


def measure_seconds(backend: Backend, call: Callable[[], Any]) -> float:
    """Return the duration of one call, including the work that it queues on `backend`."""
    function: Callable[..., Any] = call.run if isinstance(call, CallWithSetup) else call
    arguments = [call.setup()] if isinstance(call, CallWithSetup) else []
    backend.synchronize()
    start_time = time.perf_counter()
    function(*arguments)
    backend.synchronize()
    return time.perf_counter() - start_time


def measure_median_seconds(
    backend: Backend, calls: Mapping[str, Callable[[], Any]], seconds_per_call: float = 0.5
) -> dict[str, float]:
    """Return each call's median duration. Calls alternate, so that noise affects all alike. Warm them up first."""
    durations: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(N_ROUNDS):
        for name, call in calls.items():
            deadline = time.perf_counter() + seconds_per_call / N_ROUNDS
            durations[name].append(measure_seconds(backend, call))
            while time.perf_counter() < deadline:
                durations[name].append(measure_seconds(backend, call))
    return {name: statistics.median(samples) for name, samples in durations.items()}
