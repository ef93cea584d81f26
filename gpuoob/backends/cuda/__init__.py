"""The `cupy` backend: cupyx.jit kernels on the current stream."""
