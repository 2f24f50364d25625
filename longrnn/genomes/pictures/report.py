"""What the report of a gene finder adds: the loci of its mistakes."""

from typing import Any, NamedTuple

from markupsafe import Markup

from longrnn.genomes.pictures import drawing
from longrnn.report.layout import place


class Locus(NamedTuple):
    """The bases `[start, end)` of a document, with the gold genes and the model's."""

    place: str
    start: int
    end: int
    tracks: dict[str, list[drawing.Gene]]


def pictures(details: dict[str, Any]) -> Markup:
    """Draw the loci of a validation, if it has any."""
    if not (loci := list(map(_locus, details.get("loci") or ()))):
        return Markup()
    note = Markup('<p class="note">{} Exons that differ are <b class="differs">red</b>.</p>').format(
        Markup(drawing.KEY)
    )
    drawn = (place(each.place) + Markup(drawing.locus(each.start, each.end, each.tracks)) for each in loci)
    return Markup("\n").join([Markup(f"<style>{drawing.STYLE}</style><h2>Loci</h2>"), note, *drawn])


def _locus(about: dict[str, Any]) -> Locus:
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
