"""Predicted exons as whole genes, for the writers."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import quote as escape

from longrnn.files.intervals import Feature
from longrnn.files.parts import OPEN_3, OPEN_5, Found, OutputInfo, Tagged
from longrnn.genomes.formats.transcripts import STRANDS
from longrnn.genomes.labels import CODING, FEATURES, type_and_strand


class GeneModel(NamedTuple):
    """A predicted gene, which has one transcript."""

    id: str
    """Its sequence's id and its number, in characters that no format takes for its own."""
    transcript_id: str
    strand: int
    sign: str
    """Its strand, as + or -."""
    partial: int
    exons: list[Found]
    """From left to right, with the stop codon."""
    start: int
    end: int
    length: int
    """The number of its coding bases."""
    phase: int
    """The bases before its first whole codon."""
    score: float
    """The probability that all of it is right."""


def open_sides(strand: int, partial: int) -> tuple[bool, bool]:
    """Say whether a gene goes on beyond its left end, and beyond its right."""
    left, right = (OPEN_5, OPEN_3)[::strand]
    return bool(partial & left), bool(partial & right)


def gene_models(document: Tagged, *, whole: bool = True) -> Iterator[GeneModel]:
    """Give a document's genes, in the order of their left ends.

    One across the origin of a circular sequence runs on beyond the sequence's length, as in GFF3. Unless it is wanted
    `whole`, it is a partial gene on each side.
    """
    sequence = escape(str(document.id), "|:", errors="backslashreplace")
    for number, spans in itertools.groupby(document.found(), lambda span: span.group):
        exons = list(spans)
        id = f"{sequence}_g{number}"
        before = [exon for exon in exons if exon.start >= exons[0].start]
        after = exons[len(before) :]
        if whole or not after:
            yield _model(id, _unrolled(before, after, document.length), exons[0].partial)
        else:
            left, right = (OPEN_5, OPEN_3)[:: STRANDS[exons[0].label[-1]]]
            yield _model(f"{id}a", before, right)
            yield _model(f"{id}b", after, left)


def _unrolled(before: list[Found], after: list[Found], length: int) -> list[Found]:
    """Move the exons `after` the origin on by one turn, and join any that it has cut."""
    moved = [exon._replace(start=exon.start + length, end=exon.end + length) for exon in after]
    if not moved or before[-1].end != moved[0].start:
        return before + moved
    phase = (before[-1] if moved[0].label.endswith("+") else moved[0]).phase
    return [*before[:-1], before[-1]._replace(end=moved[0].end, phase=phase), *moved[1:]]


def _model(id: str, exons: list[Found], partial: int) -> GeneModel:
    first = exons[0]
    sign = first.label[-1]
    length = sum(exon.end - exon.start for exon in exons)
    phase = exons[:: STRANDS[sign]][0].phase
    return GeneModel(
        id, f"{id}.t1", STRANDS[sign], sign, partial, exons, first.start, exons[-1].end, length, phase, first.score
    )


def features_of(info: OutputInfo) -> dict[str, Feature]:
    """Give the type and the strand of each of a tagger's labels. Only features of sequences have a strand in them."""
    split = {label: type_and_strand(label) if info.read_as == FEATURES else (label, ".") for label in info.labels}
    return {label: Feature(kind, strand, kind == CODING) for label, (kind, strand) in split.items()}
