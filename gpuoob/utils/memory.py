"""The host memory that this process may still allocate."""

import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path, PurePosixPath

import psutil

if sys.platform != "win32":
    import resource

CGROUP_ROOT = Path("/sys/fs/cgroup")
CGROUP_MEMBERSHIP = Path("/proc/self/cgroup")
# By controller in CGROUP_MEMBERSHIP: the limit file, the usage file, and the prefix of the keys in memory.stat.
CGROUP_FILES = {
    "": ("memory.max", "memory.current", ""),  # version 2
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),  # version 1
}


def get_free_host_memory() -> int:
    """Return the bytes available under the machine's, the cgroup's and ulimit's limits, up to a second ago."""
    return _get_cached_free_memory(int(time.monotonic()))


@lru_cache(maxsize=1)
def _get_cached_free_memory(second: int) -> int:
    return measure_free_host_memory()


def measure_free_host_memory() -> int:
    """Return the figure of `get_free_host_memory`, without its cache."""
    return max(0, min([int(psutil.virtual_memory().available), *_iter_cgroup_headroom(), *_iter_rlimit_headroom()]))


def _iter_rlimit_headroom() -> Iterator[int]:
    if sys.platform != "win32":
        for limit_id, usage_field in ((resource.RLIMIT_AS, "vms"), (resource.RLIMIT_DATA, "data")):
            limit = resource.getrlimit(limit_id)[0]
            if limit != resource.RLIM_INFINITY:
                yield limit - getattr(psutil.Process().memory_info(), usage_field, 0)


def _iter_cgroup_headroom() -> Iterator[int]:
    """psutil reports the machine's memory even in a container. The limit of every ancestor cgroup applies too."""
    with suppress(OSError):  # not Linux
        for line in CGROUP_MEMBERSHIP.read_text().splitlines():
            _, controller, name = line.split(":", 2)
            if controller in CGROUP_FILES:
                cgroup = PurePosixPath(name.lstrip("/"))
                for ancestor in (cgroup, *cgroup.parents):
                    with suppress(OSError, ValueError):  # not mounted here, or the limit is "max"
                        yield _read_cgroup_headroom(CGROUP_ROOT / controller / ancestor, *CGROUP_FILES[controller])


def _read_cgroup_headroom(directory: Path, limit_file: str, usage_file: str, key_prefix: str) -> int:
    limit = int((directory / limit_file).read_text())
    usage = int((directory / usage_file).read_text())
    statistics = dict(line.split() for line in (directory / "memory.stat").read_text().splitlines())
    # The usage includes the page cache, which the kernel reclaims on demand.
    page_cache = sum(int(statistics.get(key_prefix + key, 0)) for key in ("active_file", "inactive_file"))
    return limit - usage + page_cache
