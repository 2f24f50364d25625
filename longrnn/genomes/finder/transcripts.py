"""Annotated transcripts on their strands: what keeps each from being a valid gene, and the scheme that fits most."""

import dataclasses
import itertools
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from longrnn.data.corpus import Corpus
from longrnn.genomes.codes import genetic_code, genetic_codes
from longrnn.genomes.finder import shadows
from longrnn.genomes.finder.automata import BASES, SHORTEST_EXON, Lengths
from longrnn.genomes.finder.encoder import PLAIN_BASES
from longrnn.genomes.finder.lengths import Chain
from longrnn.genomes.finder.scheme import GeneScheme
from longrnn.genomes.finder.strands import on_forward_strands, ranges_of
from longrnn.system.column import Column

_LETTERS = np.frombuffer((BASES + "N").encode(), np.uint8)
_MOST_SURVEYED = 2000
_RARE = 0.005
"""A start codon, or an intron so short, that less than this share of the genes have is not learned."""
_LEAST_TICK = 1
_MOST_TICK = 15
_INTRON = Chain(waits=(1,) * 8 + (2, 3, 4), biases=(0.0,) * 8)
"""The shortest intron passes four ticks. The next four tell apart the lengths that most introns have."""
_GAP = Chain(waits=(3, 3, 3), biases=(0.0,) * 4)
_GENE = Chain(waits=(1,) * 6 + (2, 2, 3), biases=(0.0,) * 10)
_TICK_OF_GENES = 30
SPLICED_LENGTHS = Lengths(_INTRON, _GAP, Chain())
UNSPLICED_LENGTHS = Lengths(Chain(), Chain(), _GENE)
"""The chains of a scheme before they have been fitted."""
_SPLICED_BONUS = 0.6
_UNSPLICED_BONUS = 1.25
"""A gene without introns has only two sites to get it."""
_STANDARD = 1
_BACTERIAL = 11
_MYCOPLASMA = 4


class Transcript(NamedTuple):
    """The coding part of an annotated or a predicted transcript, which runs from left to right on its strand."""

    exons: tuple[tuple[int, int], ...]
    start: int
    end: int
    length: int
    """The number of its coding bases."""
    gene: int
    """The number that its isoforms share."""
    partial: int
    """The bits for the ends that it lacks, and for crossing the origin of a circular sequence."""

    @property
    def introns(self) -> list[tuple[int, int]]:
        """The ranges between its exons."""
        return [(start, end) for (_, start), (end, _) in itertools.pairwise(self.exons)]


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


def transcripts_of(rows: np.ndarray, transcript: str = "transcript", gene: str = "gene") -> list[Transcript]:
    """Join the exons that follow each other with one number in the field `transcript`."""
    firsts = np.flatnonzero(np.diff(rows[transcript], prepend=-1))
    exons = tuple(rows[["start", "end"]].tolist())
    parted = (exons[first:stop] for first, stop in itertools.pairwise([*firsts.tolist(), len(rows)]))
    return [
        Transcript(own, own[0][0], own[-1][1], sum(end - start for start, end in own), *about)
        for own, about in zip(parted, rows[[gene, "partial"]][firsts].tolist(), strict=True)
    ]


def transcripts_in(strands: Corpus, start: int = 0, stop: int | None = None) -> list[Transcript]:
    """List the transcripts of the documents from position `start` to `stop`, by default of all."""
    exons = strands.annotations
    assert exons is not None
    return transcripts_of(exons.read(exons.search(start, "start"), stop and exons.search(stop, "start")))


def spelling_of(transcript: Transcript, inputs: Column) -> Spelling:
    """Read the bases that decide whether a transcript is valid, from the ids of the strands."""

    def letters(start: int, stop: int) -> str:
        return _LETTERS.take(PLAIN_BASES.take(inputs.read(start, stop))).tobytes().decode()

    coding = "".join(itertools.starmap(letters, transcript.exons))
    ends = {letters(start, start + 2) + letters(max(0, end - 2), end) for start, end in transcript.introns}
    inner = frozenset(coding[at : at + 3] for at in range(3, len(coding) - 3, 3))
    return Spelling(coding[:3], inner, coding[-3:], "NN" in coding, ends <= {"GTAG", "GCAG"})


def fault(transcript: Transcript, spelling: Spelling, scheme: GeneScheme) -> str | None:
    """Say why no path of the scheme has this transcript, in words that follow a count. If one has, give None."""
    faults = {
        "partial": transcript.partial,
        "in pieces": transcript.introns and not scheme.spliced,
        "with a part of a codon": transcript.length % 3,
        "with another start codon": spelling.first not in scheme.start_codons,
        "without a stop codon": spelling.last not in scheme.stop_codons,
        "with a stop codon inside": scheme.stop_codons & spelling.inner,
        "across a gap": spelling.has_gap,
        "with other splice sites than GT or GC and AG": not spelling.usual_introns,
        "with a very short exon or intron": (
            _shortest(transcript.exons) < SHORTEST_EXON
            or _shortest(transcript.introns) <= scheme.lengths.intron.fewest * scheme.tick
        ),
    }
    return next((words for words, found in faults.items() if found), None)


def survey(strands: Corpus, code: int | None, declared: Sequence[int] = ()) -> Survey:
    """Choose the scheme under which most genes are valid. Without a `code`, a `declared` one wins ties."""
    complete = [transcript for transcript in transcripts_in(strands) if not transcript.partial]
    sample = [(each, spelling_of(each, strands.inputs)) for each in complete[:: len(complete) // _MOST_SURVEYED + 1]]
    introns = [_shortest(each.introns) for each, spelling in sample if each.introns and spelling.usual_introns]
    spliced = len(introns) * len(complete) > _count_overlaps(complete) * len(sample)
    shortest = np.quantile(introns or [0], _RARE, method="lower")
    tick = int(np.clip((shortest - 1) // _INTRON.fewest, _LEAST_TICK, _MOST_TICK)) if spliced else _TICK_OF_GENES
    usual = (_STANDARD, _BACTERIAL) if spliced else (_BACTERIAL, _STANDARD)
    known = genetic_codes()
    numbers = [code] if code else [number for number in (*declared, *usual, _MYCOPLASMA, *known) if number in known]
    spellings = [spelling for _, spelling in sample]
    fitting = {number: _count_fitting(spellings, number) for number in numbers}
    # A code with fewer stops fits nearly all that another does, so it must fit clearly more to be taken.
    best = next(number for number in numbers if fitting[number] >= 0.9 * max(fitting.values()))
    firsts = Counter(spelling.first for spelling in spellings)
    starts = sorted(codon for codon in known[best].starts if firsts[codon] > _RARE * len(sample))
    lengths, bonus = (SPLICED_LENGTHS, _SPLICED_BONUS) if spliced else (UNSPLICED_LENGTHS, _UNSPLICED_BONUS)
    scheme = GeneScheme(spliced, best, tuple(starts or ["ATG"]), tick, lengths, bonus, _has_few_shadows(strands))
    valid = sum(fault(*pair, scheme) is None for pair in sample)
    return Survey(scheme, valid / max(1, len(sample)))


def with_lengths(scheme: GeneScheme, strands: Corpus) -> GeneScheme:
    """Fit a scheme's chains to the lengths of the complete transcripts."""
    complete = [each for each in transcripts_in(strands) if not each.partial]
    genes = sorted({each.exons for each in complete})
    introns = {intron for each in complete for intron in each.introns}
    extents = np.array([(exons[0][0], exons[-1][1] - 1) for exons in genes], np.int64).reshape(-1, 2)
    gaps = np.stack([np.maximum.accumulate(extents[:-1, 1]), extents[1:, 0]], axis=1)
    documents = strands.offsets.read().searchsorted(gaps, "right")
    gaps = gaps[(gaps[:, 0] < gaps[:, 1]) & (documents[:, 0] == documents[:, 1])]
    stretches = (np.array(sorted(introns)), gaps, extents)
    chains = (chain.fitted(own, scheme.tick) for chain, own in zip(scheme.lengths, stretches, strict=True))
    return dataclasses.replace(scheme, lengths=Lengths(*chains))


def _has_few_shadows(strands: Corpus) -> bool:
    assert strands.annotations is not None
    exons = strands.annotations.read()
    return shadows.are_rare(exons, on_forward_strands(strands.offsets.read(), ranges_of(exons)))


def _shortest(ranges: Sequence[tuple[int, int]]) -> float:
    return min((end - start for start, end in ranges), default=np.inf)


def _count_fitting(spellings: list[Spelling], number: int) -> int:
    starts, stops, _ = genetic_code(number)
    return sum(each.first in starts and each.last in stops and not stops & each.inner for each in spellings)


def _count_overlaps(transcripts: list[Transcript]) -> int:
    """Count the genes without introns that begin inside another on their strand."""
    count = 0
    farthest = None
    for transcript in sorted(each for each in transcripts if len(each.exons) == 1):
        count += bool(farthest and transcript.start < farthest.end and transcript.gene != farthest.gene)
        if not farthest or transcript.end > farthest.end:
            farthest = transcript
    return count
