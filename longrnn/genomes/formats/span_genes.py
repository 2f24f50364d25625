"""Transcripts from spans that name their gene, as those of JSON and of a `Document` may."""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np

from longrnn.errors import LongRNNError, quote
from longrnn.files.parts import OPEN_ENDS
from longrnn.genomes.exons import RawGenes
from longrnn.genomes.formats.transcripts import NO_PHASE, STRANDS, Exon, Transcript, exon_rows, has_overlaps
from longrnn.genomes.labels import CODING

LABELS = tuple(CODING + sign for sign in STRANDS)
"""The labels of coding exons."""

_PARTIAL_BITS = {None: 0} | {name: bits for bits, name in OPEN_ENDS.items()}


class SpanGenes:
    """Gathers one document's coding spans. One that names no gene is a gene by itself."""

    def __init__(self) -> None:
        self._spans: list[tuple[Any, ...]] = []

    def add(self, start: Any, end: Any, label: str, gene: Any, phase: Any = None, partial: Any = None) -> None:
        """Take a span with one of the `LABELS`, as it was written."""
        self._spans.append((start, end, label, gene, phase, partial))

    def parts(self, place: str) -> Iterator[RawGenes]:
        """Give the transcripts, if there are any. The spans' offsets must have been checked by now."""
        transcripts: dict[Hashable, Transcript] = {}
        for start, end, label, gene, phase, partial in self._spans:
            if not isinstance(gene, int | np.integer | str | None) or partial not in tuple(_PARTIAL_BITS):
                raise LongRNNError(
                    f"{place}: span {start}-{end} has the gene {quote(gene)} and partial {quote(partial)}. The first "
                    f"must be a whole number or a name, and the second one of {quote(list(OPEN_ENDS.values()))}."
                )
            strand = STRANDS[label[-1]]
            transcript = transcripts.setdefault((start, end, label) if gene is None else gene, Transcript(strand, gene))
            if transcript.strand != strand:
                raise LongRNNError(f"{place}: the gene {quote(gene)} has spans on both strands. Number them apart.")
            transcript.partial |= _PARTIAL_BITS[partial]
            transcript.add(Exon(int(start), int(end), int(phase) if phase in (0, 1, 2) else NO_PHASE))
        for gene, transcript in transcripts.items():
            if has_overlaps(transcript):
                raise LongRNNError(f"{place}: the spans of the gene {quote(gene)} overlap. Number each isoform apart.")
        if transcripts:
            yield RawGenes(exon_rows(list(transcripts.values()))[0])
