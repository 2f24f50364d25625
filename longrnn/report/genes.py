"""What the report of a gene finder adds: scores for bases, exons and genes, and drawings of its mistakes."""

from typing import Any

from longrnn.formats.genome import drawing
from longrnn.report.layout import table
from longrnn.report.tables import LEVEL_HEADERS, level_rows


def levels(details: dict[str, Any]) -> str:
    """Write the table of scores for bases, exons and genes, if there are any."""
    if not details.get("levels"):
        return ""
    return f"<div><h2>Bases, exons and genes</h2>{table(LEVEL_HEADERS, level_rows(details['levels']))}</div>"


def loci(details: dict[str, Any]) -> str:
    """Draw the gold genes above the model's at each locus, if there are any."""
    if not details.get("loci"):
        return ""
    parts = [f'<h2>Loci</h2><p class="note">{drawing.KEY} Exons that differ are <b class="differs">red</b>.</p>']
    for each in details["loci"]:
        tracks = {"gold": _genes(each["gold"], each["predicted"]), "model": _genes(each["predicted"], each["gold"])}
        place = f"Validation document {each['document']:,}, from {each['start'] + 1:,} to {each['end']:,}"
        parts.append(f'<div class="place">{place}</div>{drawing.locus(each["start"], each["end"], tracks)}')
    return "\n".join(parts)


def _genes(genes: list[dict[str, Any]], others: list[dict[str, Any]]) -> list[drawing.Gene]:
    shared = {(gene["strand"], *exon) for gene in others for exon in gene["exons"]}
    drawn = []
    for gene in genes:
        exons = sorted((start, end) for start, end in gene["exons"])
        marked = {exon for exon in exons if (gene["strand"], *exon) not in shared}
        drawn.append(drawing.Gene(gene["strand"], gene["partial"], exons, marked=marked))
    return drawn
