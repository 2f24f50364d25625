"""What kinds of mistake predicted genes have: whole genes by what is wrong with each, and their parts one by one."""

import bisect
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from longrnn.files.parts import OPEN_3, OPEN_5
from longrnn.genomes.finder.transcripts import Transcript

KINDS = (
    *("missed gene", "extra gene", "split gene", "gene joined to another", "wrong start codon", "wrong first exons"),
    *("wrong last exons", "both ends wrong", "wrong splice site", "missed or extra intron"),
)
"""A gold gene that was not found exactly has one of these. An extra gene is a predicted one that overlaps none."""
_MISSED, _EXTRA, _SPLIT, _JOINED, _START, _FIRST, _LAST, _BOTH_ENDS, _SPLICE_SITE, _INTRON = KINDS
_INTRON_LIMITS = (100, 1000, 10_000)
_INTRONS = ("introns under 100", "introns under 1,000", "introns under 10,000", "longer introns")
PARTS = (
    *("start codons", "stop codons", "donor sites", "acceptor sites"),
    *("first exons", "inner exons", "last exons", *_INTRONS),
)
_STARTS, _STOPS, _DONORS, _ACCEPTORS, _FIRST_EXONS, _INNER_EXONS, _LAST_EXONS = PARTS[:7]


def kinds_of(gold: Sequence[Transcript], predicted: Sequence[Transcript]) -> Counter[str]:
    """Count the mistakes on one strand. Genes overlap if they share a coding base in the same frame."""
    structures = {each.exons for each in predicted}
    found = {each.gene for each in gold if each.exons in structures}
    partners = defaultdict[int, set[int]](set)
    genes_of = defaultdict[int, set[int]](set)
    shared = defaultdict[int, Counter[Transcript]](Counter)
    for transcript, number, bases in _overlaps(gold, predicted):
        partners[transcript.gene].add(number)
        genes_of[number].add(transcript.gene)
        shared[transcript.gene][transcript] += bases
    kinds = Counter({_EXTRA: len(predicted) - len(genes_of)})
    for gene in {each.gene for each in gold} - found:
        numbers = list(partners[gene])
        if len(numbers) != 1:
            kinds[_SPLIT if numbers else _MISSED] += 1
        elif len(genes_of[numbers[0]]) > 1:
            kinds[_JOINED] += 1
        else:
            ((nearest_isoform, _),) = shared[gene].most_common(1)
            kinds[_difference(nearest_isoform, predicted[numbers[0]])] += 1
    return +kinds


def part_counts(gold: Sequence[Transcript], predicted: Sequence[Transcript]) -> list[tuple[int, int, int]]:
    """For each of `PARTS`, count those of one strand that are right, predicted, and gold."""
    of_gold, of_predicted = ({part for each in side for part in _parts(each)} for side in (gold, predicted))
    counts = [Counter(name for name, _ in parts) for parts in (of_gold & of_predicted, of_predicted, of_gold)]
    return [(counts[0][name], counts[1][name], counts[2][name]) for name in PARTS]


def _parts(transcript: Transcript) -> Iterator[tuple[str, object]]:
    """The name and the place of each part."""
    if not transcript.partial & OPEN_5:
        yield _STARTS, transcript.start
    if not transcript.partial & OPEN_3:
        yield _STOPS, transcript.end
    for start, end in transcript.introns:
        yield _DONORS, start
        yield _ACCEPTORS, end
        yield _INTRONS[bisect.bisect_right(_INTRON_LIMITS, end - start)], (start, end)
    if transcript.introns:
        yield _FIRST_EXONS, transcript.exons[0]
        yield from ((_INNER_EXONS, exon) for exon in transcript.exons[1:-1])
        yield _LAST_EXONS, transcript.exons[-1]


def _difference(gold: Transcript, predicted: Transcript) -> str:
    if gold.start != predicted.start and gold.end != predicted.end:
        return _BOTH_ENDS
    if gold.start != predicted.start:
        return _START if gold.introns == predicted.introns else _FIRST
    if gold.end != predicted.end:
        return _LAST
    return _SPLICE_SITE if len(gold.exons) == len(predicted.exons) else _INTRON


def _overlaps(gold: Sequence[Transcript], predicted: Sequence[Transcript]) -> Iterator[tuple[Transcript, int, int]]:
    """For each two exons that overlap: the gold one's transcript, the number of the other's, and the bases shared."""
    by_frame = defaultdict[int, list[tuple[int, int, int]]](list)
    for number, each in enumerate(predicted):
        for frame, start, end in _framed(each):
            by_frame[frame].append((start, end, number))
    for exons in by_frame.values():
        exons.sort()  # which sorts their ends too, since a frame's predicted exons never overlap
    for each in gold:
        for frame, start, end in _framed(each):
            exons = by_frame[frame]
            first = bisect.bisect_right(exons, start, key=lambda exon: exon[1])
            stop = bisect.bisect_left(exons, end, key=lambda exon: exon[0])
            for other_start, other_end, number in exons[first:stop]:
                yield each, number, min(end, other_end) - max(start, other_start)


def _framed(transcript: Transcript) -> Iterator[tuple[int, int, int]]:
    """Each exon after its frame: the place, modulo 3, at which its codons begin."""
    first = -transcript.length if transcript.partial & OPEN_5 else 0
    coded = itertools.accumulate((end - start for start, end in transcript.exons), initial=first)
    return (((start - before) % 3, start, end) for (start, end), before in zip(transcript.exons, coded, strict=False))
