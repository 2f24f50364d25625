"""Coding transcripts as any format lists them, and as the exons of one sequence: in order, in frame and in genes."""

import itertools
from array import array
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from longrnn.files.parts import OPEN_3, OPEN_5
from longrnn.genomes.exons import EXON, WRAPS

NO_PHASE = -1
STRANDS = {"+": 1, "-": -1}
SIGNS = {1: "+", -1: "-"}

_SLIPPAGE = 3
"""Two parts of one CDS share fewer bases than this, where the ribosome slips back."""


class Exon(NamedTuple):
    """The coding bases `[start, end)`, counted from 0, with the line of the file that gives them."""

    start: int
    end: int
    phase: int = NO_PHASE
    line: int = 0


@dataclass(slots=True)
class Transcript:
    """The coding part of a transcript, with its stop codon."""

    strand: int
    gene: Hashable = None
    """What its isoforms share. None if the file does not say."""
    partial: int = 0
    genetic_code: int | None = None
    in_order: bool = False
    """Whether the exons are listed from 5' to 3'. Otherwise their places decide."""
    _numbers: "array[int]" = field(default_factory=lambda: array("q"))

    @property
    def exons(self) -> list[Exon]:
        """The exons as they were added. They wait as plain numbers, since a genome has a million."""
        return list(map(Exon, *(self._numbers[index::4] for index in range(4))))

    @exons.setter
    def exons(self, exons: Iterable[Exon]) -> None:
        self._numbers = array("q", itertools.chain.from_iterable(exons))

    @property
    def exon_bytes(self) -> int:
        """What its exons take while they wait."""
        return len(self._numbers) * self._numbers.itemsize

    def add(self, exon: Exon) -> None:
        """Add an exon after the others."""
        self._numbers.extend(exon)

    def from_five_prime(self) -> list[Exon]:
        """Give the exons in the order in which they are read, and each only once."""
        if self.in_order:
            return self.exons
        return sorted({exon[:2]: exon for exon in reversed(self.exons)}.values(), reverse=self.strand < 0)

    def add_stop(self, stop: Exon) -> None:
        """Add a stop codon, or its part on one side of an intron, unless an exon holds it already."""
        exons = self.exons
        for index, exon in enumerate(exons):
            if exon.start <= stop.end and stop.start <= exon.end:
                exons[index] = exon._replace(start=min(exon.start, stop.start), end=max(exon.end, stop.end))
                self.exons = exons
                return
        self.add(stop)


def has_overlaps(transcript: Transcript) -> bool:
    """Say whether any of its exons share too much to be of one transcript."""
    pairs = itertools.pairwise(transcript.from_five_prime())
    return any(min(one.end, other.end) - max(one.start, other.start) >= _SLIPPAGE for one, other in pairs)


def open_ends(strand: int, *, left: bool, right: bool) -> int:
    """Give `partial` for a transcript that goes on beyond its left or its right end."""
    return OPEN_5 * left | OPEN_3 * right if strand > 0 else OPEN_3 * left | OPEN_5 * right


def phases_count_from_one(transcripts: Iterable[Transcript]) -> list[bool]:
    """Say for each transcript of whole codons and with a 5' end whether its first phase is 1."""
    listed = (transcript.from_five_prime() for transcript in transcripts if not transcript.partial & OPEN_5)
    return [exons[0].phase == 1 for exons in listed if _length(exons) % 3 == 0]


def declared_code(transcripts: Iterable[Transcript]) -> int | None:
    """Give the genetic code that most of the transcripts declare, if any does."""
    codes = Counter(transcript.genetic_code for transcript in transcripts if transcript.genetic_code)
    return max(codes, key=codes.__getitem__, default=None)


def exon_rows(
    transcripts: Sequence[Transcript], circle: int | None = None, *, trusted: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """Give one sequence's transcripts as rows of `EXON`, and the line of each row.

    `circle` is the length of a circular sequence. The phases that are given count only if they are `trusted`.
    """
    rows = []
    lines = []
    for number, transcript in enumerate(transcripts):
        exons = transcript.from_five_prime()
        partial = transcript.partial
        if circle and not transcript.in_order:
            exons = _rotated(exons, circle)
        if not trusted:
            exons = [exon._replace(phase=NO_PHASE) for exon in exons]
        exons = _in_frame(exons, partial)
        if exons[0].phase:
            partial |= OPEN_5
        if circle:
            exons = [side for exon in exons for side in _on_circle(exon, transcript.strand, circle)]
            if any((after.start - before.start) * transcript.strand < 0 for before, after in itertools.pairwise(exons)):
                partial |= WRAPS
        rows += [(exon.start, exon.end, 0, number, transcript.strand, exon.phase, partial) for exon in exons]
        lines += [exon.line for exon in exons]
    table = np.array(rows, EXON)
    table["gene"] = _gene_numbers(transcripts, table)[table["transcript"]]
    return table, np.array(lines, np.int64)


def _length(exons: Iterable[Exon]) -> int:
    return sum(exon.end - exon.start for exon in exons)


def _rotated(exons: list[Exon], circle: int) -> list[Exon]:
    """Begin after the widest gap, if the exons meet at the origin or that gap is most of the circle."""
    gaps = [max(one.start, other.start) - min(one.end, other.end) for one, other in itertools.pairwise(exons)]
    at_origin = circle - max(exon.end for exon in exons) + min(exon.start for exon in exons)
    widest = max(gaps, default=0)
    if at_origin < 0 or widest <= (circle // 2 if at_origin else 0):
        return exons
    first = gaps.index(widest) + 1
    return exons[first:] + exons[:first]


def _in_frame(exons: list[Exon], partial: int) -> list[Exon]:
    """Count the phases on from the first. The later ones are believed only where a frameshift would explain them."""
    phase = max(0, exons[0].phase)
    shifts = not partial & OPEN_3 and (_length(exons) - phase) % 3 != 0
    framed = []
    for start, end, given, line in exons:
        if shifts and given != NO_PHASE:
            phase = given
        framed.append(Exon(start, end, phase, line))
        phase = (phase - (end - start)) % 3
    return framed


def _on_circle(exon: Exon, strand: int, circle: int) -> list[Exon]:
    """Bring an exon back from beyond the end of a circular sequence. One that crosses the origin becomes two."""
    if circle <= exon.start and exon.end <= 2 * circle:
        return [exon._replace(start=exon.start - circle, end=exon.end - circle)]
    if not exon.start < circle < exon.end <= exon.start + circle:
        return [exon]
    first, second = [exon._replace(end=circle), exon._replace(start=0, end=exon.end - circle)][::strand]
    return [first, second._replace(phase=(first.phase - _length([first])) % 3)]


def _gene_numbers(transcripts: Sequence[Transcript], exons: np.ndarray) -> np.ndarray:
    """Number the genes. Transcripts that name none are isoforms if they read a base in the same frame."""
    firsts: dict[Hashable, int] = {}
    leaders = [
        number if transcript.gene is None else firsts.setdefault(transcript.gene, number)
        for number, transcript in enumerate(transcripts)
    ]

    def leader(number: int) -> int:
        while leaders[number] != number:
            leaders[number] = leaders[leaders[number]]
            number = leaders[number]
        return number

    farthest: dict[tuple[int, int], tuple[int, int]] = {}
    for start, end, _, number, strand, phase, _ in sorted(exons.tolist()):
        if transcripts[number].gene is None:
            frame = strand, (start + phase if strand > 0 else end - phase) % 3
            reach, other = farthest.get(frame, (0, 0))
            if start < reach:
                leaders[leader(number)] = leader(other)
            farthest[frame] = max((reach, other), (end, number))
    return np.array([leader(number) for number in range(len(transcripts))], np.int64)
