"""Gene models as GTF, whose CDS leaves out the stop codon. `gff` reads it."""

import re
from collections.abc import Iterable, Iterator
from urllib.parse import quote as escape

from longrnn.files.intervals import gff_line
from longrnn.files.parts import OPEN_3, OPEN_5, Found, OutputInfo, Tagged
from longrnn.genomes.formats.gff_genes import OPEN_TAGS
from longrnn.genomes.formats.models import GeneModel, gene_models
from longrnn.genomes.labels import CODING


def write(documents: Iterable[Tagged], info: OutputInfo) -> Iterator[str]:
    """Write a transcript for each gene, with its exons, its CDS, and the start and stop codons that it has."""
    number = info.scheme["genetic_code"]
    code = "" if number == 1 else f' transl_table "{number}";'
    for document in documents:
        sequence = re.sub(r"[\s%]|^[#>]", lambda match: escape(match[0]), str(document.id))
        for gene in gene_models(document):
            attributes = f'gene_id "{gene.id}"; transcript_id "{gene.transcript_id}";'
            attributes += "".join(f' tag "{tag}";' for bit, tag in OPEN_TAGS.items() if gene.partial & bit)
            attributes += ' is_circular "true";' * (gene.end > document.length)
            for kind, start, end, score, phase in _lines(gene):
                yield gff_line(
                    sequence, kind, start, end, score, gene.sign, phase, attributes + code * (kind == CODING)
                )


def _lines(gene: GeneModel) -> Iterator[tuple[str, int, int, float, str]]:
    yield "transcript", gene.start, gene.end, gene.score, "."
    for exon in gene.exons:
        yield "exon", exon.start, exon.end, exon.score, "."
    stop = gene.length if gene.partial & OPEN_3 else gene.length - 3
    ranges = {CODING: (0, stop), "start_codon": (0, 0 if gene.partial & OPEN_5 else 3), "stop_codon": (stop, stop + 3)}
    for kind, (first, last) in ranges.items():
        for piece in sorted(_pieces(gene, first, last)):
            yield kind, piece.start, piece.end, piece.score, str(piece.phase)


def _pieces(gene: GeneModel, first: int, last: int) -> Iterator[Found]:
    """The parts of the exons that hold the coding bases `[first, last)`, counted from the 5' end."""
    passed = 0
    for exon in gene.exons[:: gene.strand]:
        length = exon.end - exon.start
        lost_5 = max(0, first - passed)
        lost_3 = max(0, passed + length - last)
        if lost_5 + lost_3 < length:
            left, right = (lost_5, lost_3)[:: gene.strand]
            yield exon._replace(start=exon.start + left, end=exon.end - right, phase=(exon.phase - lost_5) % 3)
        passed += length
