"""Coding transcripts as any format lists them, and as the exons of one sequence: in order, in frame and in genes."""

import itertools
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from longrnn.files.parts import OPEN_3, OPEN_5, OPEN_ENDS
from longrnn.genomes.codes import genetic_codes, on_strand
from longrnn.genomes.exons import EXON, WRAPS
from longrnn.system.column import Column

NO_PHASE = -1
STRANDS = {"+": 1, "-": -1}
SIGNS = {1: "+", -1: "-"}
PARTIAL_BITS = {None: 0} | {name: bits for bits, name in OPEN_ENDS.items()}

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
    exons: list[Exon]
    """From 5' to 3'."""
    gene: Hashable = None
    """What its isoforms share. None if the file does not say."""
    partial: int = 0
    genetic_code: int | None = None
    in_order: bool = False
    """Whether the file states the order of the exons. Otherwise their places decide."""

    @property
    def length(self) -> int:
        """The number of its bases."""
        return sum(exon.end - exon.start for exon in self.exons)

    def rotate(self, circle: int) -> None:
        """Begin after the widest gap, if the exons meet at a circle's origin or that gap is most of the circle."""
        gaps = _gaps(self.exons)
        at_origin = circle - max(exon.end for exon in self.exons) + min(exon.start for exon in self.exons)
        if at_origin >= 0 and max(gaps, default=0) > (circle // 2 if at_origin else 0):
            first = gaps.index(max(gaps)) + 1
            self.exons = self.exons[first:] + self.exons[:first]

    def add_missing_stop(self, bases: Column) -> bool:
        """Take in a stop codon that comes next in the frame, unless it ends with one. Say whether it grew.

        GTF leaves the stop codon out of the CDS, and the other formats keep it in. Programs break either rule, so only
        the sequence can tell.
        """
        last = self.exons[-1]
        longer = last._replace(end=last.end + 3) if self.strand > 0 else last._replace(start=last.start - 3)
        tail = [*self.exons[-3:-1], longer]
        if self.partial & OPEN_3 or (self.length - max(0, self.exons[0].phase)) % 3:
            return False
        if longer.start < 0 or max(exon.end for exon in tail) > len(bases):
            return False
        letters = "".join(on_strand(bases.read(exon.start, exon.end).tobytes().decode(), self.strand) for exon in tail)
        stops = genetic_codes().get(self.genetic_code or 1, genetic_codes()[1]).stops
        if grows := letters[-3:] in stops and letters[-6:-3] not in stops:
            self.exons[-1] = longer
        return grows

    def count_phases(self) -> None:
        """Count the phases on from the first. Later ones are believed only where a frameshift would explain them."""
        phase = max(0, self.exons[0].phase)
        shifts = not self.partial & OPEN_3 and (self.length - phase) % 3 != 0
        self.partial |= OPEN_5 * (phase > 0)
        for index, (start, end, given, line) in enumerate(self.exons):
            if shifts and given != NO_PHASE:
                phase = given
            self.exons[index] = Exon(start, end, phase, line)
            phase = (phase - (end - start)) % 3

    def wrap(self, circle: int) -> None:
        """Bring the exons back from beyond the end of a circular sequence."""
        self.exons = [side for exon in self.exons for side in on_circle(exon, self.strand, circle)]
        if any((after.start - before.start) * self.strand < 0 for before, after in itertools.pairwise(self.exons)):
            self.partial |= WRAPS


def from_five_prime(exons: list[Exon], strand: int) -> list[Exon]:
    """Put exons in the order in which they are read, and drop those that repeat another."""
    return sorted({exon[:2]: exon for exon in reversed(exons)}.values(), reverse=strand < 0)


def have_overlaps(exons: list[Exon]) -> bool:
    """Say whether any neighbours among exons share too much to be of one transcript."""
    return any(gap <= -_SLIPPAGE for gap in _gaps(exons))


def open_ends(strand: int, *, left: bool, right: bool) -> int:
    """Give `partial` for a transcript that goes on beyond its left or its right end."""
    return OPEN_5 * left | OPEN_3 * right if strand > 0 else OPEN_3 * left | OPEN_5 * right


def on_circle(exon: Exon, strand: int, circle: int) -> list[Exon]:
    """Bring an exon back from beyond the end of a circular sequence. One that crosses the origin becomes two."""
    if circle <= exon.start and exon.end <= 2 * circle:
        return [exon._replace(start=exon.start - circle, end=exon.end - circle)]
    if not exon.start < circle < exon.end <= exon.start + circle:
        return [exon]
    first, second = [exon._replace(end=circle), exon._replace(start=0, end=exon.end - circle)][::strand]
    return [first, second._replace(phase=(first.phase - (first.end - first.start)) % 3)]


def exon_rows(transcripts: Iterable[Transcript]) -> np.ndarray:
    """Give one sequence's transcripts as rows of `EXON`, from left to right in whatever order their file has them."""
    ordered = sorted(transcripts, key=lambda each: (sorted(exon[:2] for exon in each.exons), each.strand))
    rows = (
        (start, end, gene, number, transcript.strand, phase, transcript.partial)
        for number, (transcript, gene) in enumerate(zip(ordered, _gene_numbers(ordered), strict=True))
        for start, end, phase, _ in transcript.exons
    )
    return np.fromiter(rows, EXON)


def _gaps(exons: list[Exon]) -> list[int]:
    """The bases between each two neighbours, which are negative where they overlap."""
    return [max(one.start, other.start) - min(one.end, other.end) for one, other in itertools.pairwise(exons)]


def _gene_numbers(transcripts: list[Transcript]) -> list[int]:
    """Number each gene by its first transcript. Those that name none are isoforms if they read a base in one frame."""
    firsts: dict[Hashable, int] = {}
    leaders = [n if each.gene is None else firsts.setdefault(each.gene, n) for n, each in enumerate(transcripts)]

    def leader(number: int) -> int:
        while leaders[number] != number:
            leaders[number] = leaders[leaders[number]]
            number = leaders[number]
        return number

    farthest: dict[tuple[int, int], tuple[int, int]] = {}
    unnamed = ((exon, n, each.strand) for n, each in enumerate(transcripts) if each.gene is None for exon in each.exons)
    for (start, end, phase, _), number, strand in sorted(unnamed):
        frame = strand, (start + phase if strand > 0 else end - phase) % 3
        reach, other = farthest.get(frame, (0, 0))
        if start < reach:
            earlier, later = sorted((leader(number), leader(other)))
            leaders[later] = earlier
        farthest[frame] = max((reach, other), (end, number))
    return list(map(leader, range(len(transcripts))))
