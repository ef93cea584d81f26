"""Loop nests for CUDA warps."""
