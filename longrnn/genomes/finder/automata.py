"""The automata whose paths are the valid genes of one strand, read from 5' to 3'.

Every complete gene on a path has a start codon, a stop codon at its end and nowhere else, and introns from GT or GC to
AG. What the sequence allows at a position is its kind. A gene may run off either end of its sequence, at a cost.
"""

import itertools
from collections.abc import Collection, Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from longrnn.data.labels.automaton import IMPOSSIBLE, Automaton

BASES = "ACGT"
AMBIGUOUS = 4
"""Stands for any other letter among the indices of `BASES`. Inside a codon it never makes a stop."""
_GAP = 5
"""An ambiguous base beside another, as in a run of N. No exon has one."""
REACH = 2
"""A kind depends on so many positions on each side."""
SHORTEST_EXON = 3
TICKS = 2
"""An intron passes at least so many ticks, which bounds its length from below with a few states, and not one a base."""
_OPEN_END = -5.0
"""The score for running off an end of the sequence."""

OUTSIDE = "O"
START = "start"
STOP = "stop"
CODING = ("C1", "C2", "C3")
DONORS = ("donor1", "donor2", "donor3")
INTRONS = ("intron1", "intron2", "intron3")
ACCEPTORS = ("acceptor1", "acceptor2", "acceptor3")
"""A donor is an intron's first base, and an acceptor the first after it. A number is the next coding base's place."""
SPLICED_CLASSES = (OUTSIDE, START, *CODING, STOP, *DONORS, *INTRONS, *ACCEPTORS)
OUTSIDE_FRAMES = ("O1", "O2", "O3")
"""No gene lies in the frame in which this base has that place in a codon."""
FRAME_CLASSES = (*OUTSIDE_FRAMES, START, *CODING, STOP)


class Surroundings(NamedTuple):
    """Consecutive positions, with what lies around them."""

    bases: np.ndarray
    """`[2 * REACH + 1, position]`: the bases at each distance, and `AMBIGUOUS` beyond the sequence."""
    depths: np.ndarray
    """How far each position lies from its sequence's start."""

    def at(self, distance: int) -> np.ndarray:
        """Give the base that lies so far to the right of each position."""
        return self.bases[REACH + distance]

    def spell(self, words: Iterable[str], distance: int) -> np.ndarray:
        """Say where one of the `words`, which have one length, begins so far to the right."""
        indices = [tuple(map(BASES.index, word)) for word in words]
        length = len(indices[0])
        table = np.zeros((AMBIGUOUS + 1,) * length, bool)
        table[tuple(zip(*indices, strict=True))] = True
        number = self.at(distance)
        for further in range(1, length):
            number = number * np.uint8(AMBIGUOUS + 1) + self.at(distance + further)
        return table.ravel().take(number)

    def depths_modulo(self, period: int) -> np.ndarray:
        """Give `depths % period`, for which NumPy's own operator takes several times as long."""
        return self.depths - self.depths // period * period

    @property
    def gaps(self) -> np.ndarray:
        """Whether each position is in a run of ambiguous bases."""
        return (self.at(0) == AMBIGUOUS) & ((self.at(-1) == AMBIGUOUS) | (self.at(1) == AMBIGUOUS))


class _SplicedKind(NamedTuple):
    base: int
    start: int
    """This and the others are 1 where it may be one, and otherwise 0."""
    donor: int
    acceptor: int
    tick: int


class _FrameKind(NamedTuple):
    depth: int
    """The position's distance from the sequence's start, modulo 3."""
    start: int
    stop: int
    gap: int


class _Codon(NamedTuple):
    """As much of an unfinished codon as matters: its length, and the endings that would make it a stop."""

    place: int
    endings: frozenset[str]


@dataclass(frozen=True)
class _Exon:
    codon: _Codon
    length: int
    """Counted up to `SHORTEST_EXON`."""


@dataclass(frozen=True)
class _Intron:
    codon: _Codon
    ticks: int


_Step = tuple[Hashable, str]
"""The state that an arc enters, and its class."""


def spliced_kinds(around: Surroundings, starts: Collection[str], tick: int) -> np.ndarray:
    """Give each position's kind in the automaton for spliced genes."""
    flags = (around.spell(starts, 0), around.spell(("GT", "GC"), 0), around.spell(("AG",), -2))
    return _numbered(around.at(0) + around.gaps, *flags, around.depths_modulo(tick) == 0)


def frame_kinds(around: Surroundings, starts: Collection[str], stops: Collection[str]) -> np.ndarray:
    """Give each position's kind in the automata for genes without introns."""
    return _numbered(around.depths_modulo(3), around.spell(starts, 0), around.spell(stops, -2), around.gaps)


def spliced_automaton(stops: frozenset[str]) -> Automaton:
    """Make the one track of genes that have introns and do not overlap.

    Its states remember an unfinished codon through an intron, so no stop codon can hide across one.
    """
    kinds = [_SplicedKind(*fields) for fields in _all_kinds(_GAP + 1, 4)]
    states: list[Hashable] = [OUTSIDE]
    arcs: dict[tuple[int, int, str], list[int]] = {}
    for leaves, state in enumerate(states):  # which grows as they are found
        for number, kind in enumerate(kinds):
            for entered, name in _spliced_steps(state, kind, stops):
                if entered not in states:
                    states.append(entered)
                arcs.setdefault((leaves, states.index(entered), name), []).append(number)
    first = np.array([0, *(_OPEN_END if _may_begin(state) else IMPOSSIBLE for state in states[1:])])
    return _automaton(arcs, len(kinds), SPLICED_CLASSES, first)


def frame_automaton(frame: int) -> Automaton:
    """Make the track of the genes without introns whose codons begin at depths of `frame`, modulo 3."""
    kinds = [_FrameKind(*fields) for fields in _all_kinds(3, 3)]
    arcs: dict[tuple[int, int, str], list[int]] = {}
    for number, kind in enumerate(kinds):
        place = (kind.depth - frame) % 3
        steps = [(0, 0, OUTSIDE_FRAMES[place])]
        if not kind.gap:
            steps.append((1, 0, STOP) if place == 2 and kind.stop else (1, 1, CODING[place]))
        if place == 0 and kind.start:
            steps.append((0, 1, START))
        for step in steps:
            arcs.setdefault(step, []).append(number)
    return _automaton(arcs, len(kinds), FRAME_CLASSES, np.array([0, _OPEN_END]))


def _spliced_steps(state: Hashable, kind: _SplicedKind, stops: frozenset[str]) -> Iterator[_Step]:
    if isinstance(state, _Exon):
        yield from _coding_steps(state.codon, state.length, kind, stops)
        if kind.donor and state.length == SHORTEST_EXON:
            yield _Intron(state.codon, 0), DONORS[state.codon.place]
    elif isinstance(state, _Intron):
        yield _Intron(state.codon, min(TICKS, state.ticks + kind.tick)), INTRONS[state.codon.place]
        if kind.acceptor and state.ticks == TICKS:
            yield from _coding_steps(state.codon, 0, kind, stops)
    else:
        yield OUTSIDE, OUTSIDE
        if kind.start:
            yield _Exon(_Codon(1, frozenset()), 1), START


def _coding_steps(codon: _Codon, length: int, kind: _SplicedKind, stops: frozenset[str]) -> Iterator[_Step]:
    """The arc for one more base of an exon that has `length` so far, if it can have that base."""
    if kind.base == _GAP:
        return
    letter = BASES[kind.base : kind.base + 1]
    endings = frozenset(ending[1:] for ending in codon.endings if ending[0] == letter)
    if "" not in endings:
        longer = _Codon(codon.place + 1, endings) if codon.place < 2 else _Codon(0, stops)
        yield _Exon(longer, min(SHORTEST_EXON, length + 1)), (CODING if length else ACCEPTORS)[codon.place]
    elif length + 1 >= SHORTEST_EXON:
        yield OUTSIDE, STOP


def _may_begin(state: Hashable) -> bool:
    """Whether a sequence may begin in this state of a gene. Bases that it lacks are taken to make no stop."""
    assert isinstance(state, _Exon | _Intron)
    mature = state.length == SHORTEST_EXON if isinstance(state, _Exon) else state.ticks == TICKS
    return mature and (state.codon.place == 0 or not state.codon.endings)


def _all_kinds(values: int, flags: int) -> Iterator[tuple[int, ...]]:
    """The fields of every kind, in the order of `_numbered`."""
    return itertools.product(range(values), *[range(2)] * flags)


def _numbered(values: np.ndarray, *flags: np.ndarray) -> np.ndarray:
    number = values.astype(np.uint8)
    for flag in flags:
        number = 2 * number + flag
    return number


def _automaton(
    arcs: dict[tuple[int, int, str], list[int]], kinds: int, names: tuple[str, ...], first: np.ndarray
) -> Automaton:
    """Make an automaton from the kinds that permit each arc, which is the two states and the class's name."""
    permitted = np.zeros((kinds + 1, len(arcs)), bool)
    for arc, numbers in enumerate(arcs.values()):
        permitted[[*numbers, kinds], arc] = True
    leaves, enters, classes = np.array([(leaves, enters, names.index(name)) for leaves, enters, name in arcs]).T
    last = np.where(np.arange(len(first)) == 0, 0, _OPEN_END)
    return Automaton(leaves, enters, classes, permitted, first, last)
