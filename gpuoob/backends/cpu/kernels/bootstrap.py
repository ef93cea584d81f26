"""Regenerates seeded bootstrap samples as in-bag counts."""

import numpy as np

from ....core.types import Array
from ...scalar.mersenne import STATE_SIZE, TWIST_OFFSET, get_seed_word, temper_word, twist_word
from ...scalar.primitives import get_worker_range


def twist_state(state: Array) -> None:
    """Three ranges, so that no index wraps and the loops vectorize."""
    n_ahead = STATE_SIZE - TWIST_OFFSET
    for index in range(n_ahead):
        state[index] = twist_word(state[index], state[index + 1], state[index + TWIST_OFFSET])
    for index in range(TWIST_OFFSET - 1):
        state[index + n_ahead] = twist_word(state[index + n_ahead], state[index + n_ahead + 1], state[index])
    state[STATE_SIZE - 1] = twist_word(state[STATE_SIZE - 1], state[0], state[TWIST_OFFSET - 1])


def count_bootstrap_draws(
    worker_id: int, n_workers: int, seeds: Array, n_draws: int, mask: int, states: Array, draws: Array, inbag: Array
) -> None:
    """`states` and `draws` are uint32 scratch, (n_workers, at least STATE_SIZE)."""
    state = states[worker_id]
    rows = draws[worker_id]
    n_cases = inbag.shape[1]
    start, stop, _ = get_worker_range(worker_id, n_workers, len(seeds))
    for tree in range(start, stop):
        counts = inbag[tree]
        for row in range(n_cases):
            counts[row] = 0
        word = np.uint32(seeds[tree])
        for index in range(STATE_SIZE):
            state[index] = word
            word = get_seed_word(word, index + 1)
        n_remaining = n_draws
        while n_remaining > 0:
            twist_state(state)
            for index in range(STATE_SIZE):
                rows[index] = temper_word(state[index]) & np.uint32(mask)
            n_accepted = 0
            for index in range(STATE_SIZE):  # compaction, since a branch on each draw would be mispredicted
                drawn = rows[index]
                rows[np.uint64(n_accepted)] = drawn
                n_accepted += int(drawn < np.uint32(n_cases))
            for index in range(min(n_accepted, n_remaining)):
                counts[rows[index]] += 1
            n_remaining -= n_accepted
