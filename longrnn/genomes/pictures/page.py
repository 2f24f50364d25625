"""Gene models as a page, in rows of drawings. A browser lays out only some rows at a time."""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from longrnn.files.batches import OBJECT_BYTES, SPAN_BYTES
from longrnn.files.markup import DOUBTFUL, round_step, templates
from longrnn.files.parts import OutputInfo, Tagged
from longrnn.files.spool import KeyedSpool, Spool
from longrnn.genomes.formats.models import gene_models
from longrnn.genomes.pictures.drawing import Gene, Locus
from longrnn.system.units import counted

ROWS_IN_A_PART = 50

_GENES_IN_A_ROW = 8
_FEWEST_BASES_IN_A_ROW = 10_000
_MOST_BASES_IN_A_ROW = 50_000


class _Row(NamedTuple):
    part: int
    heading: str
    after: int
    """Where the row before it ends."""
    locus: Locus | None


def write(documents: Iterable[Tagged], info: OutputInfo) -> Iterator[str]:
    """Write one page that shows the genes of all documents."""
    return templates(__package__).get_template("page.html").generate(blocks=_rows(documents))


def _rows(documents: Iterable[Tagged]) -> Iterator[_Row]:
    numbers = itertools.count()
    for document in documents:
        genes = Spool[Gene]()
        for model in gene_models(document, whole=False):
            exons = [(exon.start, exon.end) for exon in model.exons]
            note = f"{model.id}, score {model.score:.3f}: "
            gene = Gene(model.strand, model.partial, exons, note, doubtful=model.score < DOUBTFUL)
            genes.add(gene, _bytes_of(gene))
        heading = f"{document.id}: {counted(len(genes), 'gene')} in {counted(document.length, 'base')}"
        after = 0
        for locus in _loci(genes, document.length) if genes else [None]:
            part, place = divmod(next(numbers), ROWS_IN_A_PART)
            yield _Row(part, "" if after and place else heading, after, locus)
            after = locus.end if locus else 0


def _bytes_of(gene: Gene) -> int:
    return SPAN_BYTES + 2 * OBJECT_BYTES * len(gene.exons) + len(gene.note)


def _loci(genes: Spool[Gene], length: int) -> Iterator[Locus]:
    """Yield each stretch that has a gene. The denser the genes, the shorter the stretches."""
    size = int(round_step(_GENES_IN_A_ROW * length / len(genes)))
    size = min(max(size, _FEWEST_BASES_IN_A_ROW), _MOST_BASES_IN_A_ROW)
    rows = KeyedSpool[int, Gene]()
    for gene in genes:
        for row in range(gene.exons[0][0] // size, (gene.exons[-1][1] - 1) // size + 1):
            rows.add(row, gene, _bytes_of(gene))
    for row in sorted(rows):
        yield Locus(row * size, min((row + 1) * size, length), {"": list(rows.of(row))})
