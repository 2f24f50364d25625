"""Randomness as a function of counters, so that it depends on no order of calls and needs no saved state."""

import numpy as np
from numpy.typing import ArrayLike


def mix(*counters: ArrayLike) -> np.ndarray:
    """Give a well-spread uint64 for each element of the broadcast counters, by SplitMix64's finaliser."""
    state = np.zeros(1, np.uint64)
    for counter in counters:
        state = state + np.uint64(0x9E3779B97F4A7C15) + np.asarray(counter).astype(np.uint64)
        state ^= state >> np.uint64(30)
        state *= np.uint64(0xBF58476D1CE4E5B9)
        state ^= state >> np.uint64(27)
        state *= np.uint64(0x94D049BB133111EB)
        state ^= state >> np.uint64(31)
    return state


def uniform(*counters: ArrayLike) -> np.ndarray:
    """Give a float32 in [0, 1) for each element of the broadcast counters."""
    return (mix(*counters) >> np.uint64(40)).astype(np.float32) * np.float32(2**-24)
