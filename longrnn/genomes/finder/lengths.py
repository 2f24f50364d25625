"""How an automaton scores the length of a stretch, such as an intron, with a few states and not one a base.

Ticks lie at fixed distances along a sequence, and every few of them is of a higher level. A stretch passes through a
chain of states, each of which waits for a tick of some level. So the state in which it ends tells its length: finely
while it is short, and coarsely later. That state's bias is the logarithm of how densely training's lengths end there.
"""

from typing import NamedTuple, Self

import numpy as np

PERIODS = (1, 2, 8, 32)
"""Every so many ticks, one has at least the level 1, 2, 3 or 4. Level 0 is no tick."""
_FEWEST_LENGTHS = 30
"""Fewer say too little, and all lengths then score the same."""
_PRIOR_COUNT = 0.5


class Chain(NamedTuple):
    """The states of one kind of stretch."""

    waits: tuple[int, ...] = ()
    """For each state but the last: the level of the tick that leads to the next."""
    biases: tuple[float, ...] = (0.0,)
    """The scores for ending in the last so many states. In earlier ones a stretch is too short to end."""

    @property
    def last(self) -> int:
        """The number of its last state, which a stretch may stay in for good."""
        return len(self.waits)

    @property
    def fewest(self) -> int:
        """The number of the first state in which a stretch may end."""
        return self.last + 1 - len(self.biases)

    def after(self, state: int, level: int) -> int:
        """Give the state that follows at a position of this level."""
        return state + (state < self.last and level >= self.waits[state])

    def bias(self, state: int) -> float:
        """Give the score for ending in a state."""
        return self.biases[state - self.fewest]

    def fitted(self, stretches: np.ndarray, tick: int) -> Self:
        """Count the biases in `stretches[stretch, 2]`, each from the position that begins it to the one that ends it.

        The highest is 0. Ticks are taken to lie at the multiples of `tick`.
        """
        if not self.waits or len(stretches) < _FEWEST_LENGTHS:
            return self
        entries = [stretches[:, 0]]
        for level in self.waits:
            period = tick * PERIODS[level - 1]
            entries.append((entries[-1] // period + 1) * period)
        ends = stretches[:, 1]
        states = (np.array(entries[1:]) < ends).sum(0)
        beyond = (ends - entries[-1])[states == self.last]
        widths = [*np.diff(entries, axis=0).mean(1), 2 * np.median(np.r_[beyond, tick * PERIODS[-1]])]
        densities = np.log((np.bincount(states, minlength=self.last + 1) + _PRIOR_COUNT) / widths)[self.fewest :]
        return self._replace(biases=tuple(np.round(densities - densities.max(), 2).tolist()))


def levels_at(depths: np.ndarray, tick: int, highest: int) -> np.ndarray:
    """Give the level of each position that lies so far from its sequence's start, up to the `highest` in use."""
    cycle = np.arange(tick * PERIODS[-1])
    levels = np.zeros(len(cycle), np.uint8)
    for period in PERIODS[:highest]:
        levels += cycle % (tick * period) == 0
    return levels.take(depths - depths // len(cycle) * len(cycle))  # NumPy's own remainder takes several times as long
