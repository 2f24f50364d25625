"""BED, whose coordinates count from 0 and leave out the end. The thick part of a BED12 line is a transcript."""

import re
from collections.abc import Iterable, Iterator
from urllib.parse import unquote

from longrnn.config import Reading
from longrnn.errors import quote
from longrnn.files.intervals import bed_sequence, write_bed
from longrnn.files.lines import Lines
from longrnn.files.parts import OPEN_ENDS, OutputInfo, Tagged
from longrnn.genomes.formats.annotations import Annotations
from longrnn.genomes.formats.columns import columns_of, is_whole, whole_number
from longrnn.genomes.formats.models import features_of, gene_models
from longrnn.genomes.formats.transcripts import NO_PHASE, PARTIAL_BITS, STRANDS, Exon, Transcript
from longrnn.genomes.labels import CODING, stranded
from longrnn.genomes.settings import GenomeReading

UNNAMED = "feature"

_NOT_A_FEATURE = re.compile(r'#|(track|browser)( |$)|"?chr(om(osome)?)?"?\s+"?(chrom)?start"?\s|$', re.IGNORECASE)
_MISSPELT_STRAND = re.compile(
    r"[-+]?1|plus|minus|pos(itive)?|neg(ative)?|forward|reverse|fwd|rev|[cfr]|\W+", re.IGNORECASE
)
_PARTIAL = re.compile(f";partial=({'|'.join(OPEN_ENDS.values())})(?:;phase=([12]))?$")
"""The end of a partial gene's name, since BED has no column for this."""
_OWN_NAME = re.compile(r"_g[0-9]+\.t1(;|$)")
"""The name of a transcript that `write_genes` wrote, which is no type even to a model that was trained on names."""


def read(lines: Lines, found: Annotations, reading: Reading) -> None:
    """Add BED's features to `found`. The type is the name if `reading` says so, or else the one type that it gives."""
    settings = GenomeReading.within(reading)
    types = list(found.types.values()) if settings.gff_type else []
    usual = types[0] if len(types) == 1 else UNNAMED
    of_bed12 = CODING if "cds" in found.types else usual
    for line in lines:
        if _NOT_A_FEATURE.match(line := line.strip()):
            continue
        columns = columns_of(line, "\t" if "\t" in line else None)
        if len(columns) < 3:
            raise lines.error(f"{quote(line)} has {len(columns)} columns. BED has a sequence, a start and an end.")
        found.mentioned.add(columns[0])
        start = whole_number(columns[1], "start", lines)
        end = whole_number(columns[2], "end", lines)
        if end < start:
            raise lines.error(f"the feature is {start}-{end}. The start may not exceed the end, on either strand.")
        if end == start:
            found.notes["features that hold no base, which are left out"] += 1
            continue
        columns = _standard_columns(lines, columns, end - start)
        name, _, strand = [*columns[3:6], ".", ".", "."][:3]
        if settings.bed_names and name in (".", ""):
            raise lines.error("the feature has no name, which --bed-names takes as its label. Give it one.")
        kind = of_bed12 if len(columns) == 12 and strand in STRANDS else usual
        if unquote(name) in types or (settings.bed_names and not (CODING in types and _OWN_NAME.search(name))):
            kind = unquote(name)
        blocks = _blocks(lines, columns, start, end, kind)
        if not blocks:  # without a thick part, it codes for nothing
            found.skip(UNNAMED)
        elif kind == CODING and strand in STRANDS:
            found.add_transcript(columns[0], _transcript(blocks, STRANDS[strand], name, lines.number))
        else:
            for block in blocks:
                found.add(columns[0], *block, stranded(kind, strand), lines.number)


def _standard_columns(lines: Lines, columns: list[str], length: int) -> list[str]:
    """The columns that mean what BED says. A file may go on with its own after any of them."""
    if len(columns) > 5 and columns[5] not in ("+", "-", ".", ""):
        if _MISSPELT_STRAND.fullmatch(columns[5]):
            raise lines.error(
                f"the strand, in column 6, is {quote(columns[5])}. It must be + or - or a full stop. If the column "
                "means something else, remove it."
            )
        return columns[:5]
    if not all(map(is_whole, columns[6:8])):
        return columns[:6]
    is_one_block = [float(column) for column in columns[9:12] if is_whole(column)] == [1, length, 0]
    has_blocks = is_one_block or (len(columns) >= 12 and "," in columns[10] + columns[11])
    return columns[: 12 if has_blocks else 9]


def _transcript(blocks: list[tuple[int, int]], strand: int, name: str, line: int) -> Transcript:
    partial, phase = marks.groups() if (marks := _PARTIAL.search(name)) else (None, None)
    first, *later = (Exon(start, end, NO_PHASE, line) for start, end in sorted(blocks, reverse=strand < 0))
    return Transcript(strand, [first._replace(phase=int(phase or 0)), *later], partial=PARTIAL_BITS[partial])


def _blocks(lines: Lines, columns: list[str], start: int, end: int, kind: str) -> list[tuple[int, int]]:
    """The ranges of a line's blocks. Of a coding feature, only the thick part counts."""
    blocks = [(start, end)]
    if len(columns) >= 12:
        count = whole_number(columns[9], "number of blocks", lines)
        sizes, offsets = (
            [whole_number(value, what, lines) for value in column.rstrip(",").split(",")]
            for column, what in ((columns[10], "size of a block"), (columns[11], "start of a block"))
        )
        blocks = [(start + offset, start + offset + size) for offset, size in zip(offsets, sizes, strict=False)]
        if not count == len(sizes) == len(offsets) or max(stop for _, stop in blocks) > end:
            raise lines.error(
                f"the {count} blocks do not fit {start}-{end}. List that many sizes, and starts counted from {start}."
            )
    if kind == CODING and len(columns) >= 8:
        start = whole_number(columns[6], "thick start", lines)
        end = whole_number(columns[7], "thick end", lines)
    return [(max(a, start), min(b, end)) for a, b in blocks if max(a, start) < min(b, end)]


def write(documents: Iterable[Tagged], info: OutputInfo) -> Iterator[str]:
    """Write BED6, with each span's strand."""
    return write_bed(documents, info, features_of(info))


def write_genes(documents: Iterable[Tagged], info: OutputInfo) -> Iterator[str]:
    """Write BED12, with a line for each gene model. All of it is thick."""
    for document in documents:
        sequence = bed_sequence(document)
        for gene in gene_models(document, whole=False):
            name = gene.transcript_id
            if gene.partial:
                name += f";partial={OPEN_ENDS[gene.partial]}" + f";phase={gene.phase}" * (gene.phase > 0)
            sizes = "".join(f"{exon.end - exon.start}," for exon in gene.exons)
            starts = "".join(f"{exon.start - gene.start}," for exon in gene.exons)
            of_bed6 = sequence, gene.start, gene.end, name, round(1000 * gene.score), gene.sign
            yield "\t".join(map(str, (*of_bed6, gene.start, gene.end, 0, len(gene.exons), sizes, starts))) + "\n"
