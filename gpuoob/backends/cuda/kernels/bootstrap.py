"""Regenerates seeded bootstrap samples as in-bag counts: a block per tree runs MT19937 in shared memory."""

import numpy as np
from cupyx import jit

from ....core.types import Array
from ...scalar.mersenne import STATE_SIZE, TWIST_OFFSET, get_seed_word, temper_word, twist_word

N_PARALLEL_WORDS = STATE_SIZE - TWIST_OFFSET  # consecutive words of the sequence that do not depend on each other
BOOTSTRAP_BLOCK_SIZE = 256
RING_SIZE = 1024  # holds the latest STATE_SIZE words of the sequence and the next N_PARALLEL_WORDS


def count_bootstrap_draws(seeds: Array, n_draws: int, n_cases: int, mask: int, inbag: Array) -> None:
    """`inbag` is flat zeros. Draws are counted in phases that cannot exceed `n_draws`, so none needs a rank."""
    ring = jit.shared_memory(np.uint32, RING_SIZE)
    n_counted = jit.shared_memory(np.int32, 1)
    thread = np.int32(jit.threadIdx.x)
    first_element = np.int64(jit.blockIdx.x) * n_cases
    if thread == 0:
        n_counted[0] = 0
        word = seeds[jit.blockIdx.x]
        for index in range(STATE_SIZE):
            ring[index] = word
            word = get_seed_word(word, index + 1)
    jit.syncthreads()
    ring_index = np.int32(thread)
    n_remaining = np.int64(n_draws)
    while n_remaining > 0:
        n_attempts = n_remaining  # in this phase
        n_accepted = np.int32(0)
        while n_attempts > 0:
            n_words = np.int32(n_attempts if n_attempts < N_PARALLEL_WORDS else np.int64(N_PARALLEL_WORDS))
            if thread < n_words:
                word = twist_word(
                    ring[ring_index],
                    ring[(ring_index + 1) & (RING_SIZE - 1)],
                    ring[(ring_index + TWIST_OFFSET) & (RING_SIZE - 1)],
                )
                ring[(ring_index + STATE_SIZE) & (RING_SIZE - 1)] = word
                row = np.int64(temper_word(word)) & mask
                if row < n_cases:
                    jit.atomic_add(inbag, first_element + row, np.int32(1))
                    n_accepted += np.int32(1)
            ring_index = np.int32((ring_index + n_words) & (RING_SIZE - 1))
            n_attempts -= n_words
            jit.syncthreads()
        jit.atomic_add(n_counted, 0, n_accepted)
        jit.syncthreads()
        n_remaining = n_draws - n_counted[0]
