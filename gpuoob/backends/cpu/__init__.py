"""The `numpy` backend: Numba kernels on a thread pool."""
