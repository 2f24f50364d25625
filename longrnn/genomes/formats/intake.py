"""Sequence files with their annotation files, and genes whose exons are given as spans."""

import itertools
from collections.abc import Iterator

from longrnn.config import Reading
from longrnn.files.input_file import File
from longrnn.files.intake import Intake
from longrnn.files.parts import End, Part, RawSpans
from longrnn.genomes import BED, FASTA, GFF3, GTF, THREE_LINE
from longrnn.genomes.formats.genomes import read_paired
from longrnn.genomes.formats.span_genes import LABELS, SpanGenes


class GenomeIntake(Intake):
    """Pairs sequences with annotations in the order given, and joins the exons of JSON and of `Document`s."""

    def __init__(self, reading: Reading, *, labelled: bool) -> None:
        super().__init__(reading, labelled=labelled)
        self._unpaired: list[File] = []

    def keeps(self, file: File) -> bool:
        """Keep a file that may have only sequences, or only annotations."""
        if is_paired := file.format in (FASTA, THREE_LINE, GFF3, GTF, BED):
            self._unpaired.append(file)
        return is_paired

    def finish(self) -> Iterator[Part]:
        """Read the pairs."""
        return read_paired(self._unpaired, self.reading)

    def applied(self, parts: Iterator[Part]) -> Iterator[Part]:
        """Add the transcripts of each document whose coding spans were written one by one."""
        return _with_transcripts(parts) if self.labelled else parts


def _with_transcripts(parts: Iterator[Part]) -> Iterator[Part]:
    genes = None
    for part in parts:
        if isinstance(part, End) and genes:
            yield from genes.parts(part.place)
            genes = None
        yield part
        if isinstance(part, RawSpans) and part.details is not None:
            for (start, end, label), details in zip(part.spans, part.details or itertools.repeat({}), strict=False):
                if label in LABELS:
                    genes = genes or SpanGenes()
                    genes.add(start, end, label, details.get("gene"), details.get("phase"), details.get("partial"))
