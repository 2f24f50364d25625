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
    """The mean of its exons' scores, by their lengths."""


def open_sides(strand: int, partial: int) -> tuple[bool, bool]:
    """Say whether a gene goes on beyond its left end, and beyond its right."""
    left, right = (OPEN_5, OPEN_3)[::strand]
    return bool(partial & left), bool(partial & right)


def gene_models(document: Tagged) -> Iterator[GeneModel]:
    """Give a document's genes, in the order of their left ends."""
    sequence = escape(str(document.id), "|:", errors="backslashreplace")
    for number, spans in itertools.groupby(document.found(), lambda span: span.group):
        exons = list(spans)
        id = f"{sequence}_g{number}"
        first = exons[0]
        sign = first.label[-1]
        length = sum(exon.end - exon.start for exon in exons)
        phase = exons[:: STRANDS[sign]][0].phase
        score = sum(exon.score * (exon.end - exon.start) for exon in exons) / length
        yield GeneModel(
            id, f"{id}.t1", STRANDS[sign], sign, first.partial, exons, first.start, exons[-1].end, length, phase, score
        )


def features_of(info: OutputInfo) -> dict[str, Feature]:
    """Give the type and the strand of each of a tagger's labels. Only features of sequences have a strand in them."""
    split = {label: type_and_strand(label) if info.read_as == FEATURES else (label, ".") for label in info.labels}
    return {label: Feature(kind, strand, kind == CODING) for label, (kind, strand) in split.items()}
