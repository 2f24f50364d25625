"""Annotated transcripts on their strands: what keeps each from being a valid gene, and the scheme that fits most."""

import functools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from longrnn.data.corpus import Corpus
from longrnn.genomes.codes import GENETIC_CODES, genetic_code
from longrnn.genomes.finder.automata import BASES, SHORTEST_EXON, TICKS
from longrnn.genomes.finder.encoder import PLAIN_BASES
from longrnn.genomes.finder.scheme import GeneScheme
from longrnn.system.column import Column

_LETTERS = np.frombuffer((BASES + "N").encode(), np.uint8)
_MOST_SURVEYED = 2000
_RARE = 0.005
"""A start codon, or an intron so short, that less than this share of the genes have is not learned."""
_LEAST_TICK = 2
_MOST_TICK = 30
_STANDARD = 1
_BACTERIAL = 11
_MYCOPLASMA = 4


@dataclass(frozen=True)
class Transcript:
    """A transcript's coding part, which runs from left to right on its strand."""

    rows: np.ndarray
    """Of `EXON`."""
    inputs: Column
    """The ids of the strands."""

    @functools.cached_property
    def exons(self) -> np.ndarray:
        """The edges `[exon, 2]`."""
        return np.stack([self.rows["start"], self.rows["end"]], axis=1)

    @property
    def gene(self) -> int:
        """The number that its isoforms share."""
        return int(self.rows["gene"][0])

    @property
    def start(self) -> int:
        """The position of its first base."""
        return int(self.exons[0, 0])

    @property
    def end(self) -> int:
        """The position after its last base."""
        return int(self.exons[-1, 1])

    @property
    def length(self) -> int:
        """The number of its coding bases."""
        return int(np.diff(self.exons).sum())

    @property
    def intron_lengths(self) -> np.ndarray:
        """The length of each intron."""
        return self.exons[1:, 0] - self.exons[:-1, 1]

    @property
    def partial(self) -> bool:
        """Whether it lacks an end, or crosses the origin of a circular sequence."""
        return bool(self.rows["partial"][0] or self.rows["phase"][0])

    def read(self) -> "Spelling":
        """Read the bases that decide whether it is valid."""
        coding = "".join(self._letters(start, end) for start, end in self.exons.tolist())
        introns = self.exons.ravel()[1:-1].reshape(-1, 2).tolist()
        ends = {self._letters(start, start + 2) + self._letters(max(0, end - 2), end) for start, end in introns}
        inner = frozenset(coding[at : at + 3] for at in range(3, len(coding) - 3, 3))
        return Spelling(coding[:3], inner, coding[-3:], "NN" in coding, ends <= {"GTAG", "GCAG"})

    def _letters(self, start: int, stop: int) -> str:
        return _LETTERS.take(PLAIN_BASES.take(self.inputs.read(start, stop))).tobytes().decode()


class Spelling(NamedTuple):
    """A transcript's codons, and what else its bases show."""

    first: str
    inner: frozenset[str]
    last: str
    has_gap: bool
    usual_introns: bool


class Survey(NamedTuple):
    """What a sample of a genome's transcripts calls for."""

    scheme: GeneScheme
    valid_share: float
    """Of the complete transcripts, under that scheme."""


def transcripts_in(strands: Corpus, start: int = 0, stop: int | None = None) -> list[Transcript]:
    """List the transcripts of the documents from position `start` to `stop`, by default of all."""
    assert strands.annotations is not None
    exons = strands.annotations
    rows = exons.read(exons.search(start, "start"), None if stop is None else exons.search(stop, "start"))
    cuts = np.flatnonzero(np.diff(rows["transcript"])) + 1
    return [Transcript(own, strands.inputs) for own in np.split(rows, cuts)] if len(rows) else []


def fault(transcript: Transcript, spelling: Spelling, scheme: GeneScheme) -> str | None:
    """Say why no path of the scheme has this transcript, in words that follow a count. If one has, give None."""
    introns = transcript.intron_lengths
    stops = scheme.stop_codons
    faults = {
        "partial": transcript.partial,
        "in pieces": len(introns) and not scheme.spliced,
        "with a part of a codon": transcript.length % 3,
        "with another start codon": spelling.first not in scheme.start_codons,
        "without a stop codon": spelling.last not in stops,
        "with a stop codon inside": stops & spelling.inner,
        "across a gap": spelling.has_gap,
        "with other splice sites than GT or GC and AG": not spelling.usual_introns,
        "with a very short exon or intron": (
            np.diff(transcript.exons).min() < SHORTEST_EXON or (introns <= TICKS * scheme.tick).any()
        ),
    }
    return next((words for words, found in faults.items() if found), None)


def survey(strands: Corpus, code: int | None, declared: Sequence[int] = ()) -> Survey:
    """Choose the scheme under which most genes are valid. Without a `code`, a `declared` one wins ties."""
    everything = transcripts_in(strands)
    complete = [transcript for transcript in everything if not transcript.partial]
    sample = [(each, each.read()) for each in complete[:: len(complete) // _MOST_SURVEYED + 1]]
    with_introns = [each for each, spelling in sample if len(each.exons) > 1 and spelling.usual_introns]
    spliced = len(with_introns) * len(complete) > _count_overlaps(complete) * len(sample)
    shortest = np.quantile([each.intron_lengths.min() for each in with_introns] or [0], _RARE, method="lower")
    tick = int(np.clip((shortest - 1) // TICKS, _LEAST_TICK, _MOST_TICK))
    usual = (_STANDARD, _BACTERIAL) if spliced else (_BACTERIAL, _STANDARD)
    numbers = (
        [code]
        if code
        else [number for number in (*declared, *usual, _MYCOPLASMA, *GENETIC_CODES) if number in GENETIC_CODES]
    )
    spellings = [spelling for _, spelling in sample]
    fitting = {number: _count_fitting(spellings, number) for number in numbers}
    # A code with fewer stops fits nearly all that another does, so it must fit clearly more to be taken.
    best = next(number for number in numbers if fitting[number] >= 0.9 * max(fitting.values()))
    firsts = Counter(spelling.first for spelling in spellings)
    starts = sorted(codon for codon in genetic_code(best).starts if firsts[codon] > _RARE * len(sample))
    scheme = GeneScheme(spliced, best, tuple(starts or ["ATG"]), tick)
    valid = sum(fault(*pair, scheme) is None for pair in sample)
    return Survey(scheme, valid / max(1, len(sample)))


def _count_fitting(spellings: list[Spelling], number: int) -> int:
    code = genetic_code(number)
    return sum(
        each.first in code.starts and each.last in code.stops and not code.stops & each.inner for each in spellings
    )


def _count_overlaps(transcripts: list[Transcript]) -> int:
    """Count the genes without introns that begin inside another on their strand."""
    count = 0
    reach = 0
    gene = None
    for transcript in sorted(_unspliced(transcripts), key=lambda each: each.start):
        count += transcript.start < reach and transcript.gene != gene
        if transcript.end > reach:
            reach = transcript.end
            gene = transcript.gene
    return count


def _unspliced(transcripts: list[Transcript]) -> Iterator[Transcript]:
    return (transcript for transcript in transcripts if len(transcript.exons) == 1)
