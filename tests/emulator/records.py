"""What the emulated device has been asked to do."""

from typing import NamedTuple

SECTOR_BYTES = 32


class AccessTotals(NamedTuple):
    """A launch's warp-wide loads and stores of one array."""

    n_requests: int
    n_sectors: int  # summed over the requests
    used_bytes: int  # distinct bytes, summed over the requests

    @property
    def efficiency(self):
        """The fraction of the touched sectors' bytes that is used: 1 for aligned, coalesced requests."""
        return self.used_bytes / (SECTOR_BYTES * self.n_sectors)


class Launch(NamedTuple):
    name: str
    grid: tuple
    block: tuple
    stream: object
    build: object
    accesses: dict[str, AccessTotals]  # by parameter name; empty outside `measure_coalescing`


class Copy(NamedTuple):
    nbytes: int
    stream: object


class Log:
    def __init__(self):
        self.reset()

    def reset(self):
        self.launches: list[Launch] = []  # of cupyx.jit kernels
        self.cupy_launches: list[str] = []  # operations for which CuPy launches at least one kernel of its own
        self.memsets: list[str] = []  # operations that CuPy queues as a memset
        self.syncs: list[str] = []  # operations that made the host wait
        self.uploads: list[Copy] = []
        self.downloads: list[Copy] = []

    @property
    def kernel_names(self):
        """The launches of both kinds."""
        return [launch.name for launch in self.launches] + self.cupy_launches

    @property
    def bytes_to_device(self):
        return sum(copy.nbytes for copy in self.uploads)

    @property
    def bytes_to_host(self):
        return sum(copy.nbytes for copy in self.downloads)


log = Log()
builds = []  # a `compilers.Build` for each distinct kernel launched
