"""An automaton's states at every position of one chunk: the best path through them, the marginals, and a path's runs.

A chunk is swept forwards from the variables that enter it. The way back needs its *ending*, the probabilities of the
states at its end, which only later chunks can tell. So the forward sweep also gives a *link*, which turns the chunk's
ending into that of the chunk before. The best path is the same in max-plus, with probabilities of 0 and 1.

`PlainTrellis` is the portable form. The C++ is in `native_paths.py`, and the CUDA in `cuda_paths.py`.
"""

import functools
import itertools
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, UInt

from longrnn.arrays import Tree
from longrnn.data.labels.automaton import FIRST, IMPOSSIBLE, KIND_SHIFT, LAST, LIVE, Automaton
from longrnn.kernels.path_sums import Stepwise

LOWEST = -1e9
"""For the best path it stands in for any lower score, and for NaN, so that the path is always a legal one."""
NO_ARC = -1
"""The pointers and the arc of padding."""
LONGEST_RUN = 256
CERTAIN = 1 << 23
"""The weight of a probability of 1. Weights are whole numbers, so their sums do not depend on where runs are cut."""
AGREEMENT = 1e-6
"""Rows of a link that differ by no more than this are the same, but for rounding."""

_FEW_ARCS = 8
_OPENING = 4096
"""The positions within which a sum's link is usually decided."""

Scores = Float[Array, "position class"]
Marks = Int[Array, " position"]
"""Padding comes only at the end."""
States = Float[Array, " state"]
Runs = tuple[UInt[Array, "position 4"], Int[Array, ""]]
"""Each run's start, first class, last class and weight; and how many of the rows are runs."""


class Swept(NamedTuple):
    """What the forward sweep of a chunk gives."""

    leaving: States
    """Logarithms, up to a constant."""
    link: Float[Array, "state state"]
    """Given the state at the end, the probability of each at the start. Rows of unreachable states mean nothing."""
    record: Tree
    """What the way back needs."""


@dataclass(frozen=True)
class Trellis(ABC):
    """One way to sweep a chunk. It is a value, by which compiled programs are shared."""

    @abstractmethod
    def sum_forward(self, automaton: Automaton, scores: Scores, marks: Marks, entering: States) -> Swept:
        """Sum over all paths."""

    @abstractmethod
    def marginals(self, automaton: Automaton, classes: int, record: Tree, ending: States) -> Scores:
        """Give the probability of each class at each position."""

    @abstractmethod
    def best_forward(self, automaton: Automaton, scores: Scores, marks: Marks, entering: States) -> Swept:
        """Find the best arc into each state at each position, and the first of equally good ones."""

    @abstractmethod
    def best_arcs(self, automaton: Automaton, record: Tree, end: Int[Array, ""]) -> Int[Array, " position"]:
        """Give the best path to the state `end`. At a document's end, any state gives that document's best."""

    @abstractmethod
    def runs(self, codes: np.ndarray, classes: Array, weights: Array, marks: Marks) -> Runs:
        """Cut a path into runs, and add up the weights of each.

        A class's code is twice its group, and 1 more if it always begins a run. One also begins where the group
        changes, with a document, and at each multiple of `LONGEST_RUN`. The classes of padding are negative.
        """

    @abstractmethod
    def floats(self, automaton: Automaton) -> int:
        """Estimate the floats that the sums and their way back take for each position."""


class StepwiseTrellis(Trellis):
    """A trellis that takes one position after another, which suits a CPU. Its record of the best paths is pointers."""

    @abstractmethod
    def advance(self, automaton: Automaton, scores: Scores, marks: Marks, entering: States) -> tuple[States, Array]:
        """Give the best scores that leave, and the pointers `[position, state]`."""

    @abstractmethod
    def trace(self, automaton: Automaton, pointers: Array, ends: Int[Array, " path"]) -> tuple[Array, Array]:
        """Follow paths back. Gives each position's arc, or `NO_ARC` where they differ, and the states they start in."""

    def best_forward(self, automaton: Automaton, scores: Scores, marks: Marks, entering: States) -> Swept:
        leaving, pointers = self.advance(automaton, scores, marks, entering)
        _, origins = self.trace(automaton, pointers, reachable(leaving))
        return Swept(leaving, jax.nn.one_hot(origins, automaton.states, dtype=jnp.float32), pointers)

    def best_arcs(self, automaton: Automaton, record: Array, end: Array) -> Array:
        return self.trace(automaton, record, end[None].astype(jnp.int32))[0]


def reachable(best: States) -> Int[Array, " state"]:
    """Give every state that some path reaches, and the best one in place of each other."""
    return jnp.where(best > IMPOSSIBLE / 2, jnp.arange(len(best)), best.argmax()).astype(jnp.int32)


class PlainTrellis(StepwiseTrellis):
    """The trellis as scans over positions. Its link and marginals are derivatives of the sum."""

    def sum_forward(self, automaton: Automaton, scores: Scores, marks: Marks, entering: States) -> Swept:
        def link_of(stop: int) -> tuple[Array, Array]:
            def variables(entering: Array) -> tuple[Array, Array]:
                total, leaving = _sums(automaton, scores[:stop], marks[:stop], entering)
                return total + leaving, leaving

            link, leaving = jax.jacfwd(variables, has_aux=True)(entering)
            return link[reachable(leaving)], leaving

        # A link costs a sweep for each state. Once its rows agree, those of any longer stretch agree with them.
        opening, _ = link_of(_OPENING)
        agrees = jnp.ptp(opening, axis=0).max() <= AGREEMENT / 2
        link = jax.lax.cond(agrees, lambda: opening, lambda: link_of(len(marks))[0])
        return Swept(_sums(automaton, scores, marks, entering)[1], link, (scores, marks, entering))

    def marginals(self, automaton: Automaton, classes: int, record: Tree, ending: States) -> Scores:
        scores, marks, entering = record
        _, pull = jax.vjp(lambda scores: _sums(automaton, scores, marks, entering), scores)
        return pull((jnp.ones((), scores.dtype), ending))[0]

    def advance(self, automaton: Automaton, scores: Scores, marks: Marks, entering: States) -> tuple[States, Array]:
        first, last = edge_scores(automaton)
        tables = _arcs_into(automaton)

        def step(best: Array, position: tuple[Array, Array]) -> tuple[Array, Array]:
            row, mark = position
            before = jnp.where(mark & FIRST, first, best - best.max())
            terms = before[automaton.leaves] + (jnp.fmax(row, LOWEST)[automaton.classes] + automaton.biases)
            terms = jnp.where(jnp.asarray(automaton.permitted)[mark >> KIND_SHIFT], terms, -jnp.inf)
            firsts = [jnp.asarray(arcs)[np.arange(len(arcs)), terms[arcs].argmax(1)] for arcs in tables]
            pointers = jnp.concatenate(firsts)
            after = jnp.maximum(terms[pointers], IMPOSSIBLE)
            pointers = jnp.where(mark & LAST, pointers[(after + last).argmax()], pointers)
            return jnp.where(mark & LIVE, after, best), jnp.where(mark & LIVE, pointers, NO_ARC)

        best, pointers = jax.lax.scan(step, entering, (scores, marks))
        return jnp.maximum(best - best.max(), IMPOSSIBLE), pointers

    def trace(self, automaton: Automaton, pointers: Array, ends: Array) -> tuple[Array, Array]:
        def step(states: Array, row: Array) -> tuple[Array, Array]:
            arcs = row[states].astype(jnp.int32)
            before = jnp.where(arcs == NO_ARC, states, jnp.asarray(automaton.leaves, jnp.int32)[arcs])
            return before, jnp.where((arcs == arcs[0]).all(), arcs[0], NO_ARC)

        origins, arcs = jax.lax.scan(step, ends, pointers, reverse=True)
        return arcs, origins

    def runs(self, codes: np.ndarray, classes: Array, weights: Array, marks: Marks) -> Runs:
        size = len(classes)
        positions = jnp.arange(size, dtype=jnp.int32)
        own = jnp.asarray(codes)[classes]
        is_live = classes >= 0
        begins = is_live & ((own != jnp.roll(own, 1) & ~1) | (marks & FIRST != 0) | (positions % LONGEST_RUN == 0))
        numbers = jnp.where(is_live, begins.cumsum() - 1, size)
        starts = jax.ops.segment_min(positions, numbers, size)
        lasts = jax.ops.segment_max(positions, numbers, size)
        fields = (starts, classes[starts], classes[lasts], jax.ops.segment_sum(weights, numbers, size))
        return jnp.stack([field.astype(jnp.uint32) for field in fields], axis=1), begins.sum(dtype=jnp.int32)

    def floats(self, automaton: Automaton) -> int:
        return Stepwise().floats(automaton)


def edge_scores(automaton: Automaton) -> tuple[np.ndarray, np.ndarray]:
    """Give each state's score for beginning a document, and for ending one, as the kernels read them."""
    return automaton.first.astype(np.float32), automaton.last.astype(np.float32)


def arc_fields(automaton: Automaton) -> np.ndarray:
    """Give int32 `[arc, 4]`: the state that each leaves, the one that it enters, its class, and its bias's bits."""
    fields = (automaton.leaves, automaton.enters, automaton.classes, automaton.biases.view(np.int32))
    return np.stack(fields, axis=1).astype(np.int32)


@functools.lru_cache(64)
def arcs_by_kind(automaton: Automaton) -> tuple[np.ndarray, np.ndarray]:
    """Give the `edges` and the `arcs` of `ArcsByKind` in paths/common.h."""
    fields = arc_fields(automaton)
    by_kind = []
    for numbers in map(np.flatnonzero, automaton.permitted):
        arcs = np.c_[numbers, fields[numbers]]
        entered, firsts = np.unique(automaton.enters[numbers], return_index=True)
        leading = np.array([(0, automaton.states, state, 0, 0) for state in range(automaton.states)])
        leading[entered] = arcs[firsts]
        follows = (np.diff(leading, axis=0) == (1, 1, 1, 0, 0)).all(1)
        leads_four = np.flatnonzero(follows[:-2] & follows[1:-1] & follows[2:])
        rows = np.concatenate([leading, np.delete(arcs, firsts, axis=0)])
        by_kind.append(np.c_[rows, np.isin(np.arange(len(rows)), leads_four)])
    return np.r_[0, list(map(len, by_kind))].cumsum(dtype=np.int32), np.concatenate(by_kind, dtype=np.int32)


def _sums(automaton: Automaton, scores: Array, marks: Array, entering: Array) -> tuple[Array, Array]:
    marks = marks[:, None]
    total, leaving = Stepwise()(automaton, scores[:, None], marks, jnp.full_like(marks, -1), entering[None])
    return total[0], leaving[0]


def _arcs_into(automaton: Automaton) -> list[np.ndarray]:
    """The arcs `[state, arc]` into neighbouring states that all have few, or all many. A short row repeats itself."""
    into = (np.flatnonzero(automaton.enters == state) for state in range(automaton.states))
    groups = [list(group) for _, group in itertools.groupby(into, lambda arcs: len(arcs) > _FEW_ARCS)]
    return [np.array([np.resize(arcs, max(map(len, group))) for arcs in group], np.int16) for group in groups]
