"""What the report of a gene finder adds: scores for bases, exons and genes, and the loci of its mistakes."""

from typing import Any, NamedTuple

from longrnn.formats.genome import drawing
from longrnn.report.layout import Section, Table
from longrnn.report.tables import LEVEL_HEADERS, level_rows


class Locus(NamedTuple):
    """The bases `[start, end)` of a document, with the gold genes and the model's."""

    place: str
    start: int
    end: int
    tracks: dict[str, list[drawing.Gene]]


def levels(details: dict[str, Any]) -> Section:
    """Give the scores for bases, exons and genes."""
    return Section("Bases, exons and genes", Table(LEVEL_HEADERS, level_rows(details["levels"])))


def locus(about: dict[str, Any]) -> Locus:
    """Put the gold genes above the model's, and mark the exons that differ."""
    tracks = {"gold": _genes(about["gold"], about["predicted"]), "model": _genes(about["predicted"], about["gold"])}
    place = f"Validation document {about['document']:,}, from {about['start'] + 1:,} to {about['end']:,}"
    return Locus(place, about["start"], about["end"], tracks)


def _genes(genes: list[dict[str, Any]], others: list[dict[str, Any]]) -> list[drawing.Gene]:
    shared = {(gene["strand"], *exon) for gene in others for exon in gene["exons"]}
    drawn = []
    for gene in genes:
        exons = sorted((start, end) for start, end in gene["exons"])
        marked = {exon for exon in exons if (gene["strand"], *exon) not in shared}
        drawn.append(drawing.Gene(gene["strand"], gene["partial"], exons, marked=marked))
    return drawn
