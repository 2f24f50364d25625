"""The proteins of gene models, as FASTA."""

from collections.abc import Iterable, Iterator

from longrnn.files.parts import OPEN_3, OPEN_5, OPEN_ENDS, Found, OutputInfo, Tagged
from longrnn.genomes.codes import GeneticCode, genetic_code, on_strand
from longrnn.genomes.formats.models import GeneModel, gene_models

_WIDTH = 60


def write(documents: Iterable[Tagged], info: OutputInfo) -> Iterator[str]:
    """Write a record for each gene, under the id of its transcript. Its place counts from 1, as in GFF3."""
    code = genetic_code(info.scheme["genetic_code"])
    for document in documents:
        sequence = "_".join(str(document.id).split())
        for gene in gene_models(document):
            partial = f" partial={OPEN_ENDS[gene.partial]}" if gene.partial else ""
            place = f"{sequence}:{gene.start + 1}-{gene.end}({gene.sign})"
            yield f">{gene.transcript_id} {place} score={gene.score:.3f}{partial}\n"
            protein = _protein(document, gene, code)
            yield "".join(protein[at : at + _WIDTH] + "\n" for at in range(0, len(protein), _WIDTH))


def _protein(document: Tagged, gene: GeneModel, code: GeneticCode) -> str:
    bases = on_strand("".join(_letters(document, exon) for exon in gene.exons), gene.strand)[gene.phase :]
    protein = "".join(code.amino_acids.get(bases[at : at + 3], "X") for at in range(0, len(bases) - 2, 3))
    if not gene.partial & OPEN_5 and bases[:3] in code.starts:
        protein = "M" + protein[1:]
    return protein if gene.partial & OPEN_3 else protein.removesuffix("*")


def _letters(document: Tagged, exon: Found) -> str:
    """An exon's bases, which may lie beyond the origin of a circular sequence."""
    length = document.length
    before = document.text(min(exon.start, length), min(exon.end, length))
    return before + document.text(max(0, exon.start - length), max(0, exon.end - length))
