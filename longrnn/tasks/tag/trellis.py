"""Viterbi's two loops over one chunk of positions, in C++ and in NumPy. Both give the same bits.

They work on an automaton, so a step costs O(arcs) rather than O(classes squared). One lane of tiny steps is no work
for an accelerator, so neither uses JAX.
"""

import ctypes
import itertools
from abc import ABC, abstractmethod

import numpy as np

from longrnn.kernels import host_loops
from longrnn.labels.automaton import FIRST, IMPOSSIBLE, KIND_SHIFT, LAST, Automaton

_IMPOSSIBLE = np.float32(IMPOSSIBLE)
LOWEST = np.float32(1e-10 * IMPOSSIBLE)
"""Stands in for any lower score, and for NaN, so that the best path is always a legal one."""
_LANE_LENGTH = 16


class Trellis(ABC):
    """An automaton's states at every position, joined by its arcs."""

    def __init__(self, automaton: Automaton) -> None:
        self.automaton = automaton
        self.states = automaton.states
        self.leaves = automaton.leaves.astype(np.int32)
        """The state that each arc leaves."""
        self.first = automaton.first.astype(np.float32)
        self.last = automaton.last.astype(np.float32)

    @abstractmethod
    def advance(self, best: np.ndarray, rows: np.ndarray, marks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Carry each state's `best` score through `rows[position, class]`, whose positions have these `marks`.

        Gives the new scores, and the pointers `[position, state]`: the best arc into each state, and the first of
        equally good ones. At a document's end all states point to the arc of its best path. A step takes scores
        relative to the highest, or long sums would lose precision.
        """

    @abstractmethod
    def trace(self, pointers: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """Follow the pointers back from each of the states `ends`. Gives the arcs `[path, position]`."""


def trellis_of(automaton: Automaton) -> Trellis:
    """Make an automaton's trellis: the compiled form, or the plain one where there is no compiler."""
    loops = host_loops.load()
    return PlainTrellis(automaton) if loops is None else CompiledTrellis(automaton, loops)


class CompiledTrellis(Trellis):
    """The trellis in C++, which takes one position after another, and only the arcs that it permits."""

    def __init__(self, automaton: Automaton, loops: ctypes.CDLL) -> None:
        super().__init__(automaton)
        self._loops = loops
        by_kind = [self._arcs(np.flatnonzero(permitted)) for permitted in automaton.permitted]
        edges = np.r_[0, list(map(len, by_kind))].cumsum(dtype=np.int32)
        self._tables = (edges, np.concatenate(by_kind, dtype=np.int32), self.first, self.last, LOWEST)

    def _arcs(self, numbers: np.ndarray) -> np.ndarray:
        """One kind's rows for the compiled loop: the first arc into each state, and then the others."""
        automaton = self.automaton
        arcs = np.stack([numbers, self.leaves[numbers], automaton.enters[numbers], automaton.classes[numbers]], axis=1)
        entered, firsts = np.unique(automaton.enters[numbers], return_index=True)
        leading = np.array([(0, self.states, state, 0) for state in range(self.states)])
        leading[entered] = arcs[firsts]
        return np.concatenate([leading, np.delete(arcs, firsts, axis=0)])

    def advance(self, best: np.ndarray, rows: np.ndarray, marks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Carry the scores through a chunk, in one compiled loop."""
        automaton = self.automaton
        kinds = marks.max() >> KIND_SHIFT
        if len(rows) != len(marks) or rows.shape[1] <= automaton.classes.max() or kinds > automaton.free_kind:
            raise ValueError(f"The scores, {rows.shape}, or their {len(marks)} marks do not fit the automaton.")
        rows = np.ascontiguousarray(rows, np.float32)
        best = best.copy()
        pointers = np.empty((len(rows), self.states), np.int16)
        before = np.empty(self.states + 1, np.float32)
        self._loops.longrnn_viterbi_advance(
            len(rows), self.states, rows.shape[1], *self._tables, rows, marks, best, before, pointers
        )
        return best, pointers

    def trace(self, pointers: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """Follow the pointers back, in one compiled loop."""
        arcs = np.empty((len(ends), len(pointers)), np.int64)
        self._loops.longrnn_viterbi_trace(
            len(pointers), self.states, len(ends), self.leaves, pointers, ends.astype(np.int32), arcs
        )
        return arcs


class PlainTrellis(Trellis):
    """The trellis in NumPy, which steps through a chunk in lanes side by side, since a call costs more than a step.

    Each lane starts from a guess. At its end it runs on over its successor's positions and corrects them, until it
    finds the very scores that it would write. So the result is exact. Relative scores soon forget where they began,
    which usually ends a lane within a few more steps. At worst the first lane takes every step.
    """

    def __init__(self, automaton: Automaton) -> None:
        super().__init__(automaton)
        arcs_into = (np.flatnonzero(automaton.enters == state) for state in range(self.states))
        # Neighbouring states with equally many arcs into them are handled as one array.
        self._groups = [np.array(list(group), np.int16) for _, group in itertools.groupby(arcs_into, len)]

    def advance(self, best: np.ndarray, rows: np.ndarray, marks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Find the scores that enter each position, and then all the pointers at once."""
        rows = np.fmax(rows.astype(np.float32, copy=False), LOWEST)[:, self.automaton.classes]
        rows[~self.automaton.permitted[marks >> KIND_SHIFT]] = -np.inf
        scores = self._scores_before(best, rows, marks & FIRST > 0).T[self.leaves]
        scores += rows.T
        pointers = np.ascontiguousarray(np.concatenate([_first_best(scores, group) for group in self._groups]).T)
        ends = np.flatnonzero(marks & LAST)
        final_states = (self._best_into(scores[:, ends]) + self.last[:, None]).argmax(0)
        pointers[ends] = pointers[ends, final_states][:, None]
        return self._best_into(scores[:, -1]), pointers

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
            entering = np.where(resets[positions], self.first[:, None], running - running.max(0))
            # A lane runs on into its successor's positions, and ends where it finds its own scores there.
            news = (entering != before.take(positions, axis=0).T).any(0)
            before[positions] = entering.T
            going_on = news & (positions + 1 < len(rows))
            positions = positions[going_on]
            running = self._best_into(entering.compress(going_on, axis=1)[self.leaves] + rows.take(positions, axis=0).T)
            positions += 1
        return before

    def _best_into(self, scores: np.ndarray) -> np.ndarray:
        """Reduce scores `[arc, ...]` to the best that enters each state, `[state, ...]`."""
        return np.maximum(np.concatenate([scores[group].max(1) for group in self._groups]), _IMPOSSIBLE)


def _first_best(scores: np.ndarray, arcs: np.ndarray) -> np.ndarray:
    """Find the first arc with the highest of `scores[arc, position]` in each row of `arcs[state, arc]`.

    This is an argmax, which NumPy takes slowly along a short axis.
    """
    own = scores[arcs]
    beaten = own < own.max(1, keepdims=True)
    return np.maximum(arcs[:, :, None], beaten * arcs.max()).min(1)
