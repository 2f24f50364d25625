"""The classes that a gene finder learns, from transcripts that may be broken, overlap, or be isoforms of one gene.

Each gene is taught by its longest valid transcript. Where the others say something else, positions are left without
a label, and the CRF sums over all that could lie there.
"""

import dataclasses
import itertools
from collections import Counter

import numpy as np

from longrnn.data.corpus import Corpus
from longrnn.data.encoders.side_scales import side_for
from longrnn.data.labels.scheme import LACKING, UNLABELLED
from longrnn.data.raw.corpus import RawCorpus
from longrnn.data.raw.overlaps import take_range
from longrnn.errors import LongRNNError
from longrnn.genomes.finder.automata import INTRONS
from longrnn.genomes.finder.encoder import Bases
from longrnn.genomes.finder.scheme import GeneScheme
from longrnn.genomes.finder.strands import depths_of, on_both_strands, strands_of, with_kinds
from longrnn.genomes.finder.transcripts import Transcript, fault, spelling_of, transcripts_in
from longrnn.genomes.labels import CODING
from longrnn.system.column import CHUNK, Column


def encode(raw: RawCorpus, encoder: Bases, scheme: GeneScheme) -> Corpus:
    """Encode both strands of every sequence, without targets."""
    return _with_features(_of_bases(raw, encoder, scheme), raw, encoder)


def _of_bases(raw: RawCorpus, encoder: Bases, scheme: GeneScheme) -> Corpus:
    strands = strands_of(raw, encoder)
    inputs, kinds = with_kinds(strands, scheme)
    return dataclasses.replace(strands, inputs=inputs, spacing=kinds)


def _with_features(strands: Corpus, raw: RawCorpus, encoder: Bases) -> Corpus:
    """Add any numbers beside the sequences. The reverse strand has the same, from the other end."""
    if not ((side := side_for(encoder.side, raw, "char")) and encoder.side):
        return strands
    by_strand = (each(*edges) for edges in raw.document_ranges() for each in (side.chunks, side.reversed_chunks))
    inputs = encoder.side.joined(strands.inputs, itertools.chain.from_iterable(by_strand))
    return dataclasses.replace(strands, inputs=inputs)


def encode_labelled(raw: RawCorpus, encoder: Bases, scheme: GeneScheme) -> tuple[Corpus, Counter[str]]:
    """Encode both strands with their targets `[position, track]`, and count the genes that cannot be taught, by why.

    A target is `UNLABELLED` where the annotation says nothing, and `LACKING` where it says what no path can.
    """
    if CODING in raw.labels:
        raise LongRNNError(
            f"{raw.place} and on: some CDS have no strand, and would count as no gene. Give each + or -, or learn "
            "them as plain spans with --task tag."
        )
    corpus = _of_bases(raw, encoder, scheme)
    targets = Column(np.int8, (len(scheme.automata),))
    for start in range(0, corpus.positions, CHUNK):
        targets.append(scheme.outside(depths_of(corpus.offsets, start, min(start + CHUNK, corpus.positions))))
    taught, others, untaught = _chosen(corpus, scheme)
    for transcript in others:
        wraps = any(end < start for start, end in transcript.introns)
        for start, stop in transcript.exons if wraps else [(transcript.start, transcript.end)]:
            _fill(targets, start, stop, LACKING)
    for transcript, track in taught:
        classes = targets.read(transcript.start, transcript.end)
        classes[:, track] = scheme.path(np.array(transcript.exons))
        targets.write(transcript.start, classes)
    in_intron = np.r_[scheme.among(*INTRONS), False, False]  # the last two are for negative targets
    for transcript in others if scheme.spliced else ():
        for start, stop in transcript.exons:
            classes = targets.read(start, stop + 1)
            targets.write(start, np.where(in_intron[classes], LACKING, classes))
    for start, stop in on_both_strands(raw, raw.unlabelled_ranges.read()).tolist():
        _fill(targets, start, stop, UNLABELLED)
    gaps = sum(int(np.count_nonzero((classes < 0).all(1))) for classes in targets.chunks())
    return dataclasses.replace(_with_features(corpus, raw, encoder), targets=targets, gaps=gaps), untaught


def _chosen(corpus: Corpus, scheme: GeneScheme) -> tuple[list[tuple[Transcript, int]], list[Transcript], Counter[str]]:
    """The transcripts to teach, each with its track; the others; and why each gene that is not taught is not."""
    edges = corpus.offsets.read()
    taken: list[list[int]] = [[] for _ in scheme.automata]
    taught = []
    others = []
    reasons: dict[int, str | None] = {}
    for transcript in sorted(transcripts_in(corpus), key=lambda each: -each.length):
        if reasons.get(transcript.gene, "") is None:
            others.append(transcript)
            continue
        track = scheme.track_of(transcript.start - int(edges[edges.searchsorted(transcript.start, "right") - 1]))
        reason = fault(transcript, spelling_of(transcript, corpus.inputs), scheme)
        if not (reason or take_range(taken[track], transcript.start, transcript.end)):
            reason = "overlapping a longer one on their strand"
        reasons[transcript.gene] = reason
        if reason:
            others.append(transcript)
        else:
            taught.append((transcript, track))
    return taught, others, Counter(filter(None, reasons.values()))


def _fill(targets: Column, start: int, stop: int, value: int) -> None:
    for first in range(start, stop, CHUNK):
        targets.write(first, np.full((min(CHUNK, stop - first), *targets.shape), value))
