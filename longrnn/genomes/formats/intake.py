"""Sequence files with their annotation files, and genes whose exons are given as spans."""

import itertools
import logging
from collections.abc import Hashable, Iterator, Mapping

import numpy as np

from longrnn.config import Reading
from longrnn.errors import LongRNNError, quote
from longrnn.files.input_file import File
from longrnn.files.intake import Intake
from longrnn.files.parts import OPEN_ENDS, End, Opening, Part, RawSpans
from longrnn.genomes import BED, FASTA, GFF3, GTF
from longrnn.genomes.exons import RawGenes
from longrnn.genomes.formats import bed, fasta, gff
from longrnn.genomes.formats.annotations import Annotations
from longrnn.genomes.formats.transcripts import (
    NO_PHASE,
    PARTIAL_BITS,
    STRANDS,
    Exon,
    Transcript,
    exon_rows,
    from_five_prime,
    have_overlaps,
)
from longrnn.genomes.labels import CODING

_CODING_STRANDS = {CODING + sign: strand for sign, strand in STRANDS.items()}

log = logging.getLogger(__name__)


class GenomeIntake(Intake):
    """Pairs sequences with annotations in the order given, and joins the exons of JSON and of `Document`s."""

    def __init__(self, reading: Reading, *, labelled: bool) -> None:
        super().__init__(reading, labelled=labelled)
        self._sequences: list[File] = []
        self._annotations: list[File] = []

    def keeps(self, file: File) -> bool:
        """Keep a file that may have only sequences, or only annotations."""
        if is_paired := file.format in (FASTA, GFF3, GTF, BED):
            (self._sequences if file.format == FASTA else self._annotations).append(file)
        return is_paired

    def finish(self) -> Iterator[Part]:
        """Read the pairs."""
        sequences = self._sequences
        if len(sequences) > len(self._annotations):
            raise _unpaired(f"{sequences[len(self._annotations)].name} has no annotations")
        each_has_one = len(sequences) == len(self._annotations)
        for file in self._annotations:
            found = Annotations(file.name, self.reading)
            own = None
            if file.format == BED:
                bed.read(file.lines(), found, self.reading)
            else:
                own = gff.read(file.lines(), found)
            source = file
            if each_has_one or own is None:
                if not sequences:
                    raise _unpaired(f"{file.name} has no sequences, or only some with their own lines of labels")
                source = sequences.pop(0)
                own = fasta.read(source.text(), source.name)
            yield Opening(file.name, FASTA)
            yield from found.label(own, source.name)
        if sequences:
            raise _unpaired(f"{sequences[0].name} has no annotations, since the GFF3 files hold their own sequences")

    def applied(self, parts: Iterator[Part]) -> Iterator[Part]:
        """Add the transcripts of each document whose coding spans were written one by one."""
        return _with_transcripts(parts) if self.labelled else parts


def read(file: File, reading: Reading, *, labelled: bool) -> Iterator[Part]:
    """Read one file's sequences, if it has any. Labels come only from `GenomeIntake`."""
    own = fasta.read(file.text(), file.name) if file.format == FASTA else gff.own_sequences(file.lines())
    if own is None:
        log.warning(f"{file.name} holds annotations and no sequence, so there is nothing in it to tag.")
        return
    yield Opening(file.name, FASTA)
    yield from own


def _unpaired(problem: str) -> LongRNNError:
    return LongRNNError(f"{problem}. Give a GFF3 or BED file for each FASTA file: they are paired in the order given.")


def _with_transcripts(parts: Iterator[Part]) -> Iterator[Part]:
    transcripts: dict[Hashable, Transcript] = {}
    for part in parts:
        if isinstance(part, End) and transcripts:
            for gene, transcript in transcripts.items():
                transcript.exons = from_five_prime(transcript.exons, transcript.strand)
                if have_overlaps(transcript.exons):
                    raise LongRNNError(
                        f"{part.place}: the spans of the gene {quote(gene)} overlap. Number each isoform apart."
                    )
                transcript.count_phases()
            yield RawGenes(exon_rows(transcripts.values()))
            transcripts = {}
        yield part  # which has the offsets of spans checked
        if isinstance(part, RawSpans) and part.details is not None:
            for (start, end, label), details in zip(part.spans, part.details or itertools.repeat({}), strict=False):
                if label in _CODING_STRANDS:
                    _add_exon(transcripts, Exon(int(start), int(end)), _CODING_STRANDS[label], details, part.place)


def _add_exon(
    transcripts: dict[Hashable, Transcript], exon: Exon, strand: int, details: Mapping[str, object], place: str
) -> None:
    """Add a coding span to its gene's transcript. One that names no gene is a transcript by itself."""
    gene = details.get("gene")
    partial = details.get("partial")
    if not (
        isinstance(gene, int | np.integer | str | None) and isinstance(partial, str | None) and partial in PARTIAL_BITS
    ):
        raise LongRNNError(
            f"{place}: span {exon.start}-{exon.end} has the gene {quote(gene)} and partial {quote(partial)}. The "
            f"first must be a whole number or a name, and the second one of {quote(list(OPEN_ENDS.values()))}."
        )
    transcript = transcripts.setdefault((exon, strand) if gene is None else gene, Transcript(strand, [], gene))
    if transcript.strand != strand:
        raise LongRNNError(f"{place}: the gene {quote(gene)} has spans on both strands. Number them apart.")
    transcript.partial |= PARTIAL_BITS[partial]
    phase = next((phase for phase in range(3) if phase == details.get("phase")), NO_PHASE)
    transcript.exons.append(exon._replace(phase=phase))
