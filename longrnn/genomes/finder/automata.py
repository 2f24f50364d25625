"""The automata whose paths are the valid genes of one strand, read from 5' to 3'.

Every complete gene on a path has a start codon, a stop codon at its end and nowhere else, and introns from GT or GC to
AG. What the sequence allows at a position is its kind. A gene may run off either end of its sequence, at a cost.
"""

import itertools
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from longrnn.data.labels.automaton import IMPOSSIBLE, Automaton
from longrnn.genomes.finder.lengths import Chain, levels_at

BASES = "ACGT"
AMBIGUOUS = 4
"""Stands for any other letter among the indices of `BASES`. Inside a codon it never makes a stop."""
_GAP = 5
"""An ambiguous base beside another, as in a run of N. No exon has one."""
REACH = 2
"""A kind depends on so many positions on each side."""
SHORTEST_EXON = 3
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
SITES = ((START,), (STOP,), DONORS, ACCEPTORS)
"""The classes of each kind of site, which share its score."""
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


class Lengths(NamedTuple):
    """The chains by which lengths are scored."""

    intron: Chain
    gap: Chain
    """Between two genes with introns, on one strand."""
    gene: Chain
    """Of a gene without introns."""

    @property
    def levels(self) -> int:
        """The number of levels that a position may have."""
        return 1 + max((level for chain in self for level in chain.waits), default=0)


class _SplicedKind(NamedTuple):
    base: int
    start: int
    """This and the next two are 1 where it may be one, and otherwise 0."""
    donor: int
    acceptor: int
    level: int


class _FrameKind(NamedTuple):
    depth: int
    """The position's distance from the sequence's start, modulo 3."""
    start: int
    stop: int
    gap: int
    level: int


class _Codon(NamedTuple):
    """As much of an unfinished codon as matters: its length, and the endings that would make it a stop."""

    place: int
    endings: frozenset[str]


@dataclass(frozen=True)
class _Gap:
    link: int
    """Its state in its chain."""


@dataclass(frozen=True)
class _Exon:
    codon: _Codon
    length: int
    """Counted up to `SHORTEST_EXON`."""


@dataclass(frozen=True)
class _Intron:
    codon: _Codon
    link: int


_State = _Gap | _Exon | _Intron
_Step = tuple[_State, str, float]
"""The state that an arc enters, its class and its bias."""
_Arc = tuple[int, int, str, float]
"""The numbers of the states that an arc leaves and enters, its class and its bias."""


def spliced_kinds(around: Surroundings, starts: Collection[str], tick: int, levels: int) -> np.ndarray:
    """Give each position's kind in the automaton for spliced genes."""
    flags = (around.spell(starts, 0), around.spell(("GT", "GC"), 0), around.spell(("AG",), -2))
    return _numbered(around.at(0) + around.gaps, *flags) * np.uint8(levels) + levels_at(around.depths, tick, levels - 1)


def frame_kinds(
    around: Surroundings, starts: Collection[str], stops: Collection[str], tick: int, levels: int
) -> np.ndarray:
    """Give each position's kind in the automata for genes without introns."""
    flags = (around.spell(starts, 0), around.spell(stops, -2), around.gaps)
    return _numbered(around.depths_modulo(3), *flags) * np.uint8(levels) + levels_at(around.depths, tick, levels - 1)


def spliced_automaton(stops: frozenset[str], lengths: Lengths) -> Automaton:
    """Make the one track of genes that have introns and do not overlap.

    Its states remember an unfinished codon through an intron, so no stop codon can hide across one.
    """
    kinds = [_SplicedKind(*fields) for fields in _all_kinds(_GAP + 1, lengths.levels)]
    states: list[_State] = [_Gap(0)]
    found = set(states)
    steps: dict[tuple[_State, _Step], list[int]] = {}
    for state in states:  # which grows as they are found
        for number, kind in enumerate(kinds):
            for step in _spliced_steps(state, kind, stops, lengths):
                if step[0] not in found:
                    found.add(step[0])
                    states.append(step[0])
                steps.setdefault((state, step), []).append(number)
    if lengths.gap.waits:  # Without, checkpoints of earlier releases have the states in the order found.
        states.sort(key=_along_chains)
    numbers = {state: number for number, state in enumerate(states)}
    arcs = {(numbers[state], numbers[step[0]], *step[1:]): own for (state, step), own in steps.items()}
    first = np.array([_first_score(state, lengths) for state in states])
    last = np.array([0 if isinstance(state, _Gap) else _OPEN_END for state in states])
    return _automaton(arcs, len(kinds), kinds.index(_SplicedKind(AMBIGUOUS, 0, 0, 0, 0)), SPLICED_CLASSES, first, last)


def frame_automaton(frame: int, lengths: Lengths) -> Automaton:
    """Make the track of the genes without introns whose codons begin at depths of `frame`, modulo 3.

    State 0 lies outside genes, and the others are a gene's chain.
    """
    kinds = [_FrameKind(*fields) for fields in _all_kinds(3, lengths.levels)]
    chain = lengths.gene
    arcs: dict[_Arc, list[int]] = {}
    for number, kind in enumerate(kinds):
        place = (kind.depth - frame) % 3
        steps = [(0, 0, OUTSIDE_FRAMES[place], 0.0)]
        for link in () if kind.gap else range(chain.last + 1):
            if place == 2 and kind.stop:
                steps.append((1 + link, 0, STOP, chain.bias(link)))
            else:
                steps.append((1 + link, 1 + chain.after(link, kind.level), CODING[place], 0.0))
        if place == 0 and kind.start:
            steps.append((0, 1, START, 0.0))
        for step in steps:
            arcs.setdefault(step, []).append(number)
    first = np.array([0, *[IMPOSSIBLE] * chain.last, _OPEN_END])
    return _automaton(arcs, len(kinds), 0, FRAME_CLASSES, first, np.array([0, *[_OPEN_END] * (chain.last + 1)]))


def _spliced_steps(state: _State, kind: _SplicedKind, stops: frozenset[str], lengths: Lengths) -> Iterator[_Step]:
    if isinstance(state, _Exon):
        yield from _coding_steps(state.codon, state.length, kind, stops, 0.0)
        if kind.donor and state.length == SHORTEST_EXON:
            yield _Intron(state.codon, 0), DONORS[state.codon.place], 0.0
    elif isinstance(state, _Intron):
        yield _Intron(state.codon, lengths.intron.after(state.link, kind.level)), INTRONS[state.codon.place], 0.0
        if kind.acceptor and state.link >= lengths.intron.fewest:
            yield from _coding_steps(state.codon, 0, kind, stops, lengths.intron.bias(state.link))
    else:
        yield _Gap(lengths.gap.after(state.link, kind.level)), OUTSIDE, 0.0
        if kind.start:
            yield _Exon(_Codon(1, frozenset()), 1), START, lengths.gap.bias(state.link)


def _coding_steps(
    codon: _Codon, length: int, kind: _SplicedKind, stops: frozenset[str], bias: float
) -> Iterator[_Step]:
    """The arc for one more base of an exon that has `length` so far, if it can have that base."""
    if kind.base == _GAP:
        return
    letter = BASES[kind.base : kind.base + 1]
    endings = frozenset(ending[1:] for ending in codon.endings if ending[0] == letter)
    if "" not in endings:
        longer = _Codon(codon.place + 1, endings) if codon.place < 2 else _Codon(0, stops)
        yield _Exon(longer, min(SHORTEST_EXON, length + 1)), (CODING if length else ACCEPTORS)[codon.place], bias
    elif length + 1 >= SHORTEST_EXON:
        yield _Gap(0), STOP, bias


def _along_chains(state: _State) -> tuple[int, int, list[str], int]:
    """Sort each chain's states side by side, so that the CPU's kernel takes their arcs in bundles."""
    if isinstance(state, _Gap):
        return 0, 0, [], state.link
    part, link = (1, state.length) if isinstance(state, _Exon) else (2, state.link)
    return part, state.codon.place, sorted(state.codon.endings), link


def _first_score(state: _State, lengths: Lengths) -> float:
    """A sequence begins in a stretch that is long already. Bases that it lacks are taken to make no stop."""
    if isinstance(state, _Gap):
        return 0 if state.link == lengths.gap.last else IMPOSSIBLE
    is_long = state.length == SHORTEST_EXON if isinstance(state, _Exon) else state.link == lengths.intron.last
    return _OPEN_END if is_long and (state.codon.place == 0 or not state.codon.endings) else IMPOSSIBLE


def _all_kinds(values: int, levels: int) -> Iterator[tuple[int, ...]]:
    """The fields of every kind, in the order of their numbers: a value, three flags and a level."""
    return itertools.product(range(values), *[range(2)] * 3, range(levels))


def _numbered(values: np.ndarray, *flags: np.ndarray) -> np.ndarray:
    number = values.astype(np.uint8)
    for flag in flags:
        number = 2 * number + flag
    return number


def _automaton(
    arcs: dict[_Arc, list[int]], kinds: int, unknown: int, names: tuple[str, ...], first: np.ndarray, last: np.ndarray
) -> Automaton:
    """Make an automaton from the kinds that permit each arc. Arcs that run side by side follow each other.

    Every position has a kind, so the free one only repeats that of an `unknown` base. One with all arcs would triple
    the memory of the sums.
    """
    arcs = dict(sorted(arcs.items(), key=lambda item: (item[0][1] - item[0][0], item[0][0])))
    permitted = np.zeros((kinds + 1, len(arcs)), bool)
    for arc, numbers in enumerate(arcs.values()):
        permitted[numbers, arc] = True
    permitted[-1] = permitted[unknown]
    leaves, enters, classes = np.array([(leaves, enters, names.index(name)) for leaves, enters, name, _ in arcs]).T
    return Automaton(leaves, enters, classes, permitted, first, last, np.array([bias for *_, bias in arcs]))
