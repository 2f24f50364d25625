"""What the report of a gene finder adds: the loci of its mistakes."""

from longrnn.files.markup import templates
from longrnn.genomes.pictures.drawing import Gene, Locus
from longrnn.own_code import Scores


def pictures(details: Scores) -> str:
    """Draw the loci of a validation, if it has any, with the gold genes above the model's."""
    loci = []
    for each in details.get("loci") or ():
        tracks = {"gold": _genes(each["gold"], each["predicted"]), "model": _genes(each["predicted"], each["gold"])}
        loci.append((each["document"], Locus(each["start"], each["end"], tracks)))
    return templates(__package__).get_template("report.html").render(loci=loci) if loci else ""


def _genes(genes: list[Scores], others: list[Scores]) -> list[Gene]:
    """Mark the exons that the `others` lack."""
    shared = {(gene["strand"], *exon) for gene in others for exon in gene["exons"]}
    drawn = []
    for gene in genes:
        exons = sorted((start, end) for start, end in gene["exons"])
        marked = {exon for exon in exons if (gene["strand"], *exon) not in shared}
        drawn.append(Gene(gene["strand"], gene["partial"], exons, marked=marked))
    return drawn
