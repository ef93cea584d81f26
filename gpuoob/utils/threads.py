"""One thread pool for the CPU's kernels and for host-side preparation."""

__lazy_modules__ = ["concurrent.futures", "joblib"]

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache

from joblib import cpu_count

MAX_POOL_THREADS = 256  # threads start on demand, so the limit costs nothing

_thread_state = threading.local()


@cache
def _get_cpu_count() -> int:
    return int(cpu_count())  # respects the affinity mask and a container's CPU quota


def get_thread_count() -> int:
    """Return GPUOOB_NUM_THREADS, else OMP_NUM_THREADS (which Dask and joblib set in workers), else the CPU count.

    The first call may import joblib, so small inputs should not reach it.
    """
    for name in ("GPUOOB_NUM_THREADS", "OMP_NUM_THREADS"):
        setting = os.environ.get(name, "")
        if setting.isdecimal() and int(setting) > 0:
            return int(setting)
    return _get_cpu_count()


@cache
def _get_pool() -> "ThreadPoolExecutor":
    return ThreadPoolExecutor(MAX_POOL_THREADS, "gpuoob", setattr, (_thread_state, "is_pool_thread", True))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_get_pool.cache_clear)  # a child process has none of its parent's threads
    os.register_at_fork(after_in_child=_get_cpu_count.cache_clear)


def parallel_map[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], max_threads: int | None = None
) -> list[Result]:
    """Return `function` of each item, in order. It should release the GIL for most of its run time."""
    work_items = list(items)
    is_serial = len(work_items) <= 1 or getattr(_thread_state, "is_pool_thread", False)
    n_threads = 1 if is_serial else min(max_threads or get_thread_count(), len(work_items))
    if n_threads == 1:
        return [function(item) for item in work_items]
    results: dict[int, Result] = {}
    queue = deque(enumerate(work_items))

    def drain_queue() -> None:
        try:
            while True:
                try:
                    index, item = queue.popleft()
                except IndexError:
                    return
                results[index] = function(item)
        finally:
            queue.clear()  # after an exception or Ctrl-C, the other threads stop too

    futures = [_get_pool().submit(drain_queue) for _ in range(n_threads - 1)]
    try:
        drain_queue()
    finally:
        wait(futures)
    for future in futures:
        future.result()
    return [results[index] for index in range(len(work_items))]
