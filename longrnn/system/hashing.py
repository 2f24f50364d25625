"""Randomness as a function of counters, so that it depends on no order of calls and needs no saved state.

On a device the counters are `Wide`, and give the same values as on the host.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from longrnn.system.wide import Wide, Words

Bits = Any
"""64-bit whole numbers: a NumPy array, or a `Wide`."""


def mix(*counters: ArrayLike) -> np.ndarray:
    """Give a well-spread uint64 for each element of the broadcast counters, by SplitMix64's finaliser."""
    return remix(np.zeros(1, np.uint64), *counters)


def remix(state: Bits, *counters: Bits) -> Bits:
    """Go on with `mix`, from the state that it gave for some first counters."""
    for counter in counters:
        whole = counter if isinstance(counter, Wide) else np.asarray(counter).astype(np.uint64)
        state = state + np.uint64(0x9E3779B97F4A7C15) + whole
        state ^= state >> np.uint64(30)
        state *= np.uint64(0xBF58476D1CE4E5B9)
        state ^= state >> np.uint64(27)
        state *= np.uint64(0x94D049BB133111EB)
        state ^= state >> np.uint64(31)
    return state


def uniform(*counters: Bits) -> Words:
    """Give a float32 in [0, 1) for each element of the broadcast counters."""
    return (remix(np.zeros(1, np.uint64), *counters) >> np.uint64(40)).astype(np.float32) * np.float32(2**-24)
