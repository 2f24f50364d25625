"""GFF3, whose coordinates count from 1 and include the end. GTF is read too."""

import itertools
import re
from collections.abc import Iterable, Iterator
from urllib.parse import unquote

from longrnn.errors import quote
from longrnn.files.batches import SPAN_BYTES
from longrnn.files.intervals import gff3_escaped, gff3_region, gff_line, write_gff3
from longrnn.files.lines import Lines
from longrnn.files.parts import OPEN_3, OPEN_5, OutputInfo, Tagged
from longrnn.files.spool import KeyedSpool
from longrnn.genomes.formats import fasta
from longrnn.genomes.formats.annotations import Annotations
from longrnn.genomes.formats.columns import columns_of, whole_number
from longrnn.genomes.formats.gff_genes import GeneLine, transcripts_of
from longrnn.genomes.formats.models import GeneModel, features_of, gene_models, open_sides
from longrnn.genomes.formats.transcripts import NO_PHASE, STRANDS
from longrnn.genomes.labels import CODING, stranded

_CODING_TYPES = {"cds": 0, "start_codon": OPEN_5, "stop_codon": OPEN_3}
"""Each with the end of a transcript that it marks."""
_LEAVES = ("exon", "intron", "five_prime_utr", "three_prime_utr", "utr", "match", "match_part", "cdna_match")
"""Common types that hold no CDS, and need not be remembered."""
_REGION = re.compile(r"##sequence-region\s+(\S+)\s+([0-9]{1,18})\s+([0-9]{1,18})\s*")
_ACCESSIONS = {
    "SO:0000147": "exon",
    "SO:0000188": "intron",
    "SO:0000204": "five_prime_UTR",
    "SO:0000205": "three_prime_UTR",
    "SO:0000234": "mRNA",
    "SO:0000252": "rRNA",
    "SO:0000253": "tRNA",
    "SO:0000316": CODING,
    "SO:0000318": "start_codon",
    "SO:0000319": "stop_codon",
    "SO:0000336": "pseudogene",
    "SO:0000516": "pseudogenic_transcript",
    "SO:0000673": "transcript",
    "SO:0000704": "gene",
}
"""The Sequence Ontology's terms for the parts of genes. GFF3 allows either as a type."""


def read(lines: Lines, found: Annotations) -> Iterator[fasta.Record] | None:
    """Add the features to `found`, and give the file's own sequences if it ends with some."""
    gene_lines = KeyedSpool[str, GeneLine]()
    marked_ends = 0
    sequences = None
    for line in map(str.strip, lines):
        if sequences := _sequences_from(line, lines):
            break
        if region := _REGION.fullmatch(line):
            found.regions.add(unquote(region[1]), (max(0, int(region[2]) - 1), int(region[3]), lines.number))
        if not line or line.startswith(("#", "track ", "browser ")):
            continue
        columns = columns_of(line, most=9)
        if len(columns) < 8:
            raise lines.error(f"{quote(line)} has {len(columns)} columns. GFF3 has 9, parted by tabs.")
        sequence = unquote(columns[0])
        found.mentioned.add(sequence)
        kind = unquote(columns[2])
        if kind.casefold() not in found.types:
            kind = _ACCESSIONS.get(kind.upper(), kind)
        key = kind.casefold()
        attributes = "".join(columns[8:])
        if "is_circular=true" in attributes.lower() or 'is_circular "true"' in attributes:
            found.circular.add(sequence)
        strand = STRANDS.get(columns[6], 0) if key in _CODING_TYPES else 0
        if "cds" in found.types and key not in _LEAVES:
            place = _place(lines, columns) if strand else ()
            gene_lines.add(sequence, (key, attributes, strand, place), SPAN_BYTES + len(line))
            marked_ends |= _CODING_TYPES[key] if strand else 0
        if key not in found.types:
            found.skip(kind)
        elif not (key == "cds" and strand):
            start, end, *_ = _place(lines, columns)
            found.add(sequence, start, end, stranded(found.types[key], columns[6]), lines.number)
    for sequence in gene_lines:
        for transcript in transcripts_of(gene_lines.of(sequence), marked_ends, found.notes):
            found.add_transcript(sequence, transcript)
    return sequences


def own_sequences(lines: Lines) -> Iterator[fasta.Record] | None:
    """Pass over the features, and give the sequences that follow them, if there are any."""
    return next(filter(None, (_sequences_from(line.strip(), lines) for line in lines)), None)


def _sequences_from(line: str, lines: Lines) -> Iterator[fasta.Record] | None:
    """The rest of the file as FASTA, if that begins with this line."""
    if not (line.startswith(">") or line.upper() == "##FASTA"):
        return None
    first = line if line.startswith(">") else ""
    return fasta.read(itertools.chain([first + "\n"], lines.rest()), lines.name, lines.number)


def _place(lines: Lines, columns: list[str]) -> tuple[int, int, int, int]:
    """A line's start and end counted from 0, its phase, and its number."""
    start = whole_number(columns[3], "start", lines)
    end = whole_number(columns[4], "end", lines)
    strand, phase = columns[6:8]
    if not 1 <= start <= end:
        raise lines.error(f"the feature is {start}-{end}. GFF3 counts from 1, and the start may not exceed the end.")
    if strand not in ("+", "-", ".", "?") or phase not in ("0", "1", "2", "."):
        raise lines.error(f"strand and phase are {quote(strand)} and {quote(phase)}. Write + - or . and 0 1 2 or .")
    return start - 1, end, NO_PHASE if phase == "." else int(phase), lines.number


def write(documents: Iterable[Tagged], info: OutputInfo) -> Iterator[str]:
    """Write GFF3, with a feature on its strand for each span."""
    return write_gff3(documents, info, features_of(info))


def write_genes(documents: Iterable[Tagged], info: OutputInfo) -> Iterator[str]:
    """Write GFF3, with a gene, an mRNA and a CDS for each gene model."""
    yield "##gff-version 3\n"
    code = "" if info.scheme["genetic_code"] == 1 else f";transl_table={info.scheme['genetic_code']}"
    for document in documents:
        sequence = gff3_escaped(str(document.id))
        yield gff3_region(sequence, document.length)
        is_declared = False
        for gene in gene_models(document):
            if gene.end > document.length and not is_declared:
                is_declared = True
                yield gff_line(sequence, "region", 0, document.length, 1.0, "+", ".", f"ID={sequence};Is_circular=true")
            whole = gene.start, gene.end, gene.score, "."
            of_cds = f"ID={gene.transcript_id}.cds;Parent={gene.transcript_id}{code}"
            features = [
                ("gene", *whole, f"ID={gene.id}"),
                ("mRNA", *whole, f"ID={gene.transcript_id};Parent={gene.id}"),
                *((CODING, exon.start, exon.end, exon.score, str(exon.phase), of_cds) for exon in gene.exons),
            ]
            for kind, start, end, score, phase, attributes in features:
                marks = _partial(gene, start, end)
                yield gff_line(sequence, kind, start, end, score, gene.sign, phase, attributes + marks)


def _partial(gene: GeneModel, start: int, end: int) -> str:
    """NCBI's attributes for a feature of a partial gene."""
    left, right = open_sides(gene.strand, gene.partial)
    return (
        ";partial=true" * (left or right)
        + f";start_range=.,{start + 1}" * (left and start == gene.start)
        + f";end_range={end},." * (right and end == gene.end)
    )
