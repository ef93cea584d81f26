"""Counter-based random numbers, which are the same on every backend, tile size and thread count."""

import numpy as np

from ...core.types import Scalar

# The multipliers of MurmurHash3's finalizer (Appleby, public domain).
FIRST_MULTIPLIER = np.uint64(0xFF51AFD7ED558CCD)
SECOND_MULTIPLIER = np.uint64(0xC4CEB9FE1A85EC53)


def fmix64(bits: Scalar) -> Scalar:
    bits = (bits ^ (bits >> np.uint64(33))) * FIRST_MULTIPLIER
    bits = (bits ^ (bits >> np.uint64(33))) * SECOND_MULTIPLIER
    return bits ^ (bits >> np.uint64(33))
