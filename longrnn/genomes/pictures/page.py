"""Gene models as a page, in rows of drawings. A browser lays out only some rows at a time."""

from collections.abc import Iterable, Iterator

from longrnn.files import html
from longrnn.files.batches import OBJECT_BYTES, SPAN_BYTES
from longrnn.files.markup import escape, opening
from longrnn.files.parts import OutputInfo, Tagged
from longrnn.files.spool import KeyedSpool, Spool
from longrnn.genomes.formats.models import GeneModel, gene_models
from longrnn.genomes.pictures import drawing
from longrnn.system.units import counted

ROWS_IN_A_PART = 50

_GENES_IN_A_ROW = 8
_FEWEST_BASES_IN_A_ROW = 10_000
_MOST_BASES_IN_A_ROW = 50_000
_STYLE = "main p { margin: 4px 0; font-size: 13px }"


def write(documents: Iterable[Tagged], info: OutputInfo) -> Iterator[str]:
    """Write one page that shows the genes of all documents."""
    yield opening("Genes found by longrnn", [], html.STYLE + drawing.STYLE + _STYLE, scripts=True)
    yield (
        f'<header><p class="note">{drawing.KEY} A pale gene scores below {html.DOUBTFUL}. Point at a gene for its id, '
        f"place and score.</p>{html.NAVIGATION}</header>\n<main>"
    )
    room = ROWS_IN_A_PART
    closing = "</main>"
    for document in documents:
        genes = Spool[drawing.Gene]()
        for gene in map(_drawn, gene_models(document)):
            genes.add(gene, _bytes_of(gene))
        heading = f"<h2>{escape(document.id)}: {counted(len(genes), 'gene')} in {counted(document.length, 'base')}</h2>"
        for index, row in enumerate(_rows(genes, document.length) if genes else [""]):
            if not room:
                yield f'{closing}\n<script type="text/html">'
                closing = "</script>"
                room = ROWS_IN_A_PART
            yield (heading if not index or room == ROWS_IN_A_PART else "") + row + "\n"
            room -= 1
    yield f"{closing}\n<script>{html.SCRIPT}</script></html>\n"


def _drawn(gene: GeneModel) -> drawing.Gene:
    exons = [(exon.start, exon.end) for exon in gene.exons]
    note = f"{gene.id}, score {gene.score:.3f}: "
    return drawing.Gene(gene.strand, gene.partial, exons, note, doubtful=gene.score < html.DOUBTFUL)


def _bytes_of(gene: drawing.Gene) -> int:
    return SPAN_BYTES + 2 * OBJECT_BYTES * len(gene.exons) + len(gene.note)


def _rows(genes: Spool[drawing.Gene], length: int) -> Iterator[str]:
    """A drawing for each stretch that has a gene. The denser the genes, the shorter the stretches."""
    size = drawing.round_size(_GENES_IN_A_ROW * length / len(genes))
    size = min(max(size, _FEWEST_BASES_IN_A_ROW), _MOST_BASES_IN_A_ROW)
    rows = KeyedSpool[int, drawing.Gene]()
    for gene in genes:
        for row in range(gene.exons[0][0] // size, (gene.exons[-1][1] - 1) // size + 1):
            rows.add(row, gene, _bytes_of(gene))
    shown = 0
    for row in sorted(rows):
        start = row * size
        gap = f'<p class="note">No gene from {shown + 1:,} to {start:,}.</p>' if shown < start else ""
        shown = min(start + size, length)
        yield gap + drawing.locus(start, shown, {"": list(rows.of(row))})
