"""The steps of MT19937 (Matsumoto and Nishimura 1998), as NumPy's `RandomState` runs it. Words are uint32.

`randint(0, n)` takes one tempered word per attempt, masks it to the bits of n - 1, and rejects it unless it is below n.
"""

import numpy as np

from ...core.types import Scalar

STATE_SIZE = 624
TWIST_OFFSET = 397


def get_rejection_mask(n_cases: int) -> int:
    return (1 << (n_cases - 1).bit_length()) - 1


def get_seed_word(previous: Scalar, index: Scalar) -> Scalar:
    """Return word `index` of the initial state, whose word 0 is the seed."""
    return np.uint32(np.uint32(1812433253) * (previous ^ (previous >> np.uint32(30))) + np.uint32(index))


def twist_word(word: Scalar, next_word: Scalar, offset_word: Scalar) -> Scalar:
    joined = np.uint32((word & np.uint32(0x80000000)) | (next_word & np.uint32(0x7FFFFFFF)))
    return np.uint32(offset_word ^ (joined >> np.uint32(1)) ^ ((joined & np.uint32(1)) * np.uint32(0x9908B0DF)))


def temper_word(word: Scalar) -> Scalar:
    word = np.uint32(word ^ (word >> np.uint32(11)))
    word = np.uint32(word ^ ((word << np.uint32(7)) & np.uint32(0x9D2C5680)))
    word = np.uint32(word ^ ((word << np.uint32(15)) & np.uint32(0xEFC60000)))
    return np.uint32(word ^ (word >> np.uint32(18)))
