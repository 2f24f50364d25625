"""Viterbi's two loops over one chunk of positions, in C++ and in NumPy. Both give the same bits.

They work on the label scheme's automaton, so a step costs O(classes) rather than O(classes squared). One lane of tiny
steps is no work for an accelerator, so neither uses JAX.
"""

import ctypes
import itertools
from abc import ABC, abstractmethod

import numpy as np

from longrnn.kernels import host_loops
from longrnn.labels.scheme import Scheme

_IMPOSSIBLE = -1e30
_LOWEST = np.float32(1e-10 * _IMPOSSIBLE)
"""Stands in for any lower score, and for NaN, so that the best path is always a legal one."""
_LANE_LENGTH = 16


class Trellis(ABC):
    """A scheme's states at every position, joined by its classes."""

    def __init__(self, scheme: Scheme) -> None:
        self.states = int(scheme.enters.max()) + 1
        self.leaves = scheme.leaves.astype(np.int32)
        """The state that each class leaves."""
        self.outside = np.array([0] + [_IMPOSSIBLE] * (self.states - 1), np.float32)
        """The states' scores where a document begins."""
        self._arcs_into = [np.flatnonzero(scheme.enters == state) for state in range(self.states)]

    @abstractmethod
    def advance(self, best: np.ndarray, rows: np.ndarray, resets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Carry each state's `best` score through `rows[position, class]`. Documents begin where `resets` says.

        Gives the new scores, and the pointers `[position, state]`: the best class into each state, and the first of
        equally good ones. A step takes scores relative to the highest, or long sums would lose precision.
        """

    @abstractmethod
    def trace(self, pointers: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """Follow the pointers back from each of the states `ends`. Gives the classes `[path, position]`."""


def trellis_of(scheme: Scheme) -> Trellis:
    """Make a scheme's trellis: the compiled form, or the plain one where there is no compiler."""
    loops = host_loops.load()
    return PlainTrellis(scheme) if loops is None else CompiledTrellis(scheme, loops)


class CompiledTrellis(Trellis):
    """The trellis in C++, which takes one position after another."""

    def __init__(self, scheme: Scheme, loops: ctypes.CDLL) -> None:
        super().__init__(scheme)
        self._loops = loops
        arcs = np.concatenate(self._arcs_into).astype(np.int32)
        edges = np.cumsum([0, *map(len, self._arcs_into)], dtype=np.int32)
        self._automaton = (self.states, edges, arcs, self.leaves[arcs], self.outside, _LOWEST)

    def advance(self, best: np.ndarray, rows: np.ndarray, resets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Carry the scores through a chunk, in one compiled loop."""
        if rows.shape != (len(resets), len(self.leaves)):
            raise ValueError(f"The scores are {rows.shape}, for {len(resets)} positions of {len(self.leaves)} classes.")
        rows = np.ascontiguousarray(rows, np.float32)
        best = best.copy()
        pointers = np.empty((len(rows), self.states), np.int16)
        self._loops.longrnn_viterbi_advance(
            len(rows), *self._automaton, rows, resets, best, np.empty_like(best), pointers
        )
        return best, pointers

    def trace(self, pointers: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """Follow the pointers back, in one compiled loop."""
        classes = np.empty((len(ends), len(pointers)), np.int64)
        self._loops.longrnn_viterbi_trace(
            len(pointers), self.states, len(ends), self.leaves, pointers, ends.astype(np.int32), classes
        )
        return classes


class PlainTrellis(Trellis):
    """The trellis in NumPy, which steps through a chunk in lanes side by side, since a call costs more than a step.

    Each lane starts from a guess. At its end it runs on over its successor's positions and corrects them, until it
    finds the very scores that it would write. So the result is exact. Relative scores soon forget where they began,
    which usually ends a lane within a few more steps. At worst the first lane takes every step.
    """

    def __init__(self, scheme: Scheme) -> None:
        super().__init__(scheme)
        # Neighbouring states with equally many arcs into them are handled as one array.
        self._groups = [np.array(list(group), np.int16) for _, group in itertools.groupby(self._arcs_into, len)]

    def advance(self, best: np.ndarray, rows: np.ndarray, resets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Find the scores that enter each position, and then all the pointers at once."""
        rows = np.fmax(rows.astype(np.float32, copy=False), _LOWEST)
        scores = self._scores_before(best, rows, resets).T[self.leaves]
        scores += rows.T
        pointers = np.concatenate([_first_best(scores, group) for group in self._groups])
        return self._best_into(scores[:, -1]), np.ascontiguousarray(pointers.T)

    def trace(self, pointers: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """Follow the pointers back, one position at a time."""
        flat = pointers.ravel().data
        leaves = self.leaves.tolist()
        backwards = []
        for state in ends.tolist():
            for row in reversed(range(0, pointers.size, self.states)):
                chosen = flat[row + state]
                backwards.append(chosen)
                state = leaves[chosen]
        return np.array(backwards, np.int64).reshape(len(ends), len(pointers))[:, ::-1]

    def _scores_before(self, best: np.ndarray, rows: np.ndarray, resets: np.ndarray) -> np.ndarray:
        """The relative scores `[position, state]` that enter each position."""
        before = np.full((len(rows), self.states), np.nan, np.float32)
        positions = np.arange(0, len(rows), _LANE_LENGTH)
        running = np.repeat(best[:, None], len(positions), axis=1)
        while len(positions):
            entering = np.where(resets[positions], self.outside[:, None], running - running.max(0))
            # A lane runs on into its successor's positions, and ends where it finds its own scores there.
            news = (entering != before.take(positions, axis=0).T).any(0)
            before[positions] = entering.T
            going_on = news & (positions + 1 < len(rows))
            positions = positions[going_on]
            running = self._best_into(entering.compress(going_on, axis=1)[self.leaves] + rows.take(positions, axis=0).T)
            positions += 1
        return before

    def _best_into(self, scores: np.ndarray) -> np.ndarray:
        """Reduce scores `[class, ...]` to the best that enters each state, `[state, ...]`."""
        return np.concatenate([scores[group].max(1) for group in self._groups])


def _first_best(scores: np.ndarray, arcs: np.ndarray) -> np.ndarray:
    """Find the first class with the highest of `scores[class, position]` in each row of `arcs[state, arc]`.

    This is an argmax, which NumPy takes slowly along a short axis.
    """
    own = scores[arcs]
    beaten = own < own.max(1, keepdims=True)
    return np.maximum(arcs[:, :, None], beaten * arcs.max()).min(1)
