"""GFF3, whose coordinates count from 1 and include the end. GTF is read too."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from urllib.parse import unquote

from longrnn.config import Reading
from longrnn.errors import quote
from longrnn.files.intervals import SOURCE, gff3_escaped, gff3_region, write_gff3
from longrnn.files.lines import Lines
from longrnn.files.parts import End, OutputInfo, Tagged
from longrnn.genomes.formats import fasta
from longrnn.genomes.formats.annotations import Annotations, Region, none_of_the_types, wanted_types
from longrnn.genomes.formats.gff_genes import CODONS, GeneLines
from longrnn.genomes.formats.models import GeneModel, features_of, gene_models, open_sides
from longrnn.genomes.formats.transcripts import NO_PHASE, STRANDS, Exon
from longrnn.genomes.labels import CODING, stranded
from longrnn.genomes.settings import GenomeReading

_GROUPS = [re.compile(rf"(?:^|;)\s*{key}([^;]+)") for key in ("Parent=", "ID=", "transcript_id ")]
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


def read(lines: Lines, reading: Reading, *, labelled: bool = True) -> tuple[Annotations, Iterator[str | End] | None]:
    """The features of the types that `reading` names, and the file's own sequences if it ends with some."""
    wanted = wanted_types(GenomeReading.within(reading).gff_type) if labelled else {}
    found = Annotations(lines.name)
    found.has_genes = "cds" in wanted
    genes = GeneLines()
    others = Counter[str]()
    sequences = None
    for line in lines:
        if (line := line.strip()).upper() == "##FASTA" or line.startswith(">"):
            sequences = _sequences(lines, line)
            break
        if region := _REGION.fullmatch(line):
            _add_region(found, lines, region)
        if not line or line.startswith(("#", "track ", "browser ")):
            continue
        columns = [column.strip() for column in line.split("\t", 8)]
        if len(columns) < 8:
            raise lines.error(f"{quote(line)} has {len(columns)} columns. GFF3 has 9, parted by tabs.")
        sequence = unquote(columns[0])
        found.mentioned.add(sequence)
        kind = unquote(columns[2])
        if kind.casefold() not in wanted:
            kind = _ACCESSIONS.get(kind.upper(), kind)
        key = kind.casefold()
        attributes = "".join(columns[8:])
        if attributes.startswith('"'):  # as a spreadsheet saves a cell with quotes or commas
            attributes = attributes[1:].removesuffix('"').replace('""', '"')
        if "is_circular=true" in attributes.lower() or 'is_circular "true"' in attributes:
            found.circular.add(sequence)
        of_transcript = found.has_genes and key in ("cds", *CODONS) and columns[6] in STRANDS
        if of_transcript:
            genes.add_coding(sequence, key, STRANDS[columns[6]], _range(lines, columns), attributes)
        elif found.has_genes:
            genes.add_parent(sequence, key, attributes)
        if key not in wanted:
            if kind in others or len(others) < 1000:
                others[kind] += 1
        elif not (of_transcript and key == "cds"):
            _add(found, sequence, stranded(wanted[key], columns[6]), _range(lines, columns), attributes)
    genes.hand_over(found)
    if others and wanted and not found and not found.notes:
        raise none_of_the_types(lines.name, wanted, others)
    return found, sequences


def _add_region(found: Annotations, lines: Lines, match: re.Match[str]) -> None:
    sequence = unquote(match[1])
    region = Region(max(0, int(match[2]) - 1), int(match[3]), lines.number)
    found.regions.add(sequence, region)


def _range(lines: Lines, columns: list[str]) -> Exon:
    """A line's place and phase, checked."""
    start = lines.count(columns[3], "start")
    end = lines.count(columns[4], "end")
    strand, phase = columns[6:8]
    if not 1 <= start <= end:
        raise lines.error(f"the feature is {start}-{end}. GFF3 counts from 1, and the start may not exceed the end.")
    if strand not in ("+", "-", ".", "?") or phase not in ("0", "1", "2", "."):
        raise lines.error(f"strand and phase are {quote(strand)} and {quote(phase)}. Write + - or . and 0 1 2 or .")
    return Exon(start - 1, end, NO_PHASE if phase == "." else int(phase), lines.number)


def _add(found: Annotations, sequence: str, label: str, place: Exon, attributes: str) -> None:
    group = next((match[1] for pattern in _GROUPS if (match := pattern.search(attributes))), place.line)
    digest = int.from_bytes(hashlib.blake2b(ascii((label, group)).encode(), digest_size=7).digest())
    found.add(sequence, place.start, place.end, label, place.phase, digest, place.line)


def _sequences(lines: Lines, first: str) -> Iterator[str | End]:
    def chunks() -> Iterator[str]:
        yield first + "\n" if first.startswith(">") else "\n"
        yield from lines.rest()

    return fasta.read(chunks(), lines.name, lines.number)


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
        for gene in gene_models(document):
            whole = gene.start, gene.end, gene.score, "."
            of_cds = f"ID={gene.transcript_id}.cds;Parent={gene.transcript_id}{code}"
            features = [
                ("gene", *whole, f"ID={gene.id}"),
                ("mRNA", *whole, f"ID={gene.transcript_id};Parent={gene.id}"),
                *((CODING, exon.start, exon.end, exon.score, str(exon.phase), of_cds) for exon in gene.exons),
            ]
            for kind, start, end, score, phase, attributes in features:
                columns = sequence, SOURCE, kind, start + 1, end, f"{score:.3f}", gene.sign, phase, attributes
                yield "\t".join(map(str, columns)) + _partial(gene, start, end) + "\n"


def _partial(gene: GeneModel, start: int, end: int) -> str:
    """NCBI's attributes for a feature of a partial gene."""
    left, right = open_sides(gene.strand, gene.partial)
    return (
        ";partial=true" * (left or right)
        + f";start_range=.,{start + 1}" * (left and start == gene.start)
        + f";end_range={end},." * (right and end == gene.end)
    )
