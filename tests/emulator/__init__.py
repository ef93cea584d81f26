"""Runs the CuPy backend on a machine with no GPU.

Inside `redirect_launches()`, a `cupyx.jit` kernel is transpiled by CuPy, checked by NVRTC, compiled by g++ and run on
the host. `cupy` is a strict emulation of the module. Together they find type, index, barrier and host/device errors,
and count launches, synchronizations and memory sectors in `log`. They measure no time and find no race between streams.

GPUOOB_TEST_CACHE names the directory for builds. GPUOOB_TEST_FULL_HEADERS=1 gives NVRTC every header that CuPy does,
which takes ten times as long.
"""

import functools
import importlib
import shutil

from .records import builds, log

__all__ = [
    "KernelError",
    "builds",
    "cupy",
    "get_unavailable_reason",
    "limit_allocations",
    "log",
    "measure_coalescing",
    "redirect_launches",
]

# These need CuPy, which is optional, so they are imported on first use.
_MODULE_NAMES = {
    "KernelError": "launch",
    "measure_coalescing": "launch",
    "redirect_launches": "launch",
    "limit_allocations": "arrays",
    "cupy": "namespace",
}


def __getattr__(name):
    if name not in _MODULE_NAMES:
        raise AttributeError(name)
    return getattr(importlib.import_module(f".{_MODULE_NAMES[name]}", __name__), name)


@functools.cache
def get_unavailable_reason() -> str | None:
    """Return why kernels cannot run on this host, or None if they can."""
    try:
        from cupy_backends.cuda.libs import nvrtc
    except ImportError:
        return "CuPy is not installed"
    try:
        nvrtc.getVersion()
    except Exception:  # the type depends on how CuPy searched for the library
        return "NVRTC is not installed"
    return None if shutil.which("g++") else "g++ is not installed"
