"""DNA reads the same way on both strands, so each training sequence also serves as its reverse complement."""

from collections.abc import Iterator

import numpy as np

from longrnn.errors import quote
from longrnn.formats.genome.annotations import CODING, stranded, type_and_strand
from longrnn.raw.corpus import RawCorpus
from longrnn.system.column import CHUNK

_PAIRS = ("AT", "CG", "RY", "KM", "BV", "DH")
_START_CODONS = [list(codon) for codon in (b"ATG", b"GTG", b"TTG")]


def _letter_counts(spool: RawCorpus) -> np.ndarray:
    return np.bincount(spool.content.read(0, CHUNK) & ~np.uint8(32), minlength=256)


def is_nucleic(spool: RawCorpus) -> bool:
    """FASTA also holds proteins."""
    counts = _letter_counts(spool)
    return bool(counts[list(b"ACGTUN")].sum() >= 0.75 * counts.sum())


def _complements(spool: RawCorpus) -> np.ndarray:
    counts, table = _letter_counts(spool), np.arange(256, dtype=np.uint8)
    for pair in (*_PAIRS, "AU") if counts[ord("U")] > counts[ord("T")] else ("AU", *_PAIRS):
        for one, other in (pair.encode(), pair.lower().encode()):
            table[one], table[other] = other, one
    return table


def with_reverse_complements(spool: RawCorpus) -> RawCorpus:
    """The documents, and then all of them again from the other end."""
    both, size, (spans, _) = spool.blank(), spool.positions, spool.levels
    opposites = [
        stranded(kind, {"+": "-", "-": "+"}.get(strand, ".")) for kind, strand in map(type_and_strand, spool.labels)
    ]
    both.labels += [label for label in opposites if label not in spool.labels]
    mirrored, complements = np.array([both.labels.index(label) for label in opposites]), _complements(spool)
    for source, copy in ((spool.content, both.content), (spans, both.levels[0])):
        for rows in source.chunks():
            copy.append(rows)
    for offsets in spool.offsets.chunks(1):
        both.offsets.append(offsets)
    for codes in spool.content.reversed_chunks():
        both.content.append(complements[codes])
    for offsets in spool.offsets.reversed_chunks(spool.documents):
        both.offsets.append(2 * size - offsets)
    for rows in spans.reversed_chunks():
        rows["start"], rows["end"] = 2 * size - rows["end"], 2 * size - rows["start"]
        rows["label"] = mirrored[rows["label"]]
        both.levels[0].append(rows)
    return both


def misfits(spool: RawCorpus) -> Iterator[str]:
    """A warning if many genes in a row have no start codon, as when annotations are shifted or of another genome."""
    label = stranded(CODING, "+")
    if label not in spool.labels:
        return
    for spans in spool.levels[0].chunks(size=2000):
        spans = spans[(spans["label"] == spool.labels.index(label)) & (spans["end"] - spans["start"] > 300)]
        if len(spans) >= 100:
            codons = spool.content.take(spans["start"] + np.arange(3)[:, None]).T & ~np.uint8(32)
            if (share := np.mean([codon in _START_CODONS for codon in codons.tolist()])) < 0.1:
                yield (
                    f"In a stretch of {len(spans):,} features of type {quote(CODING)}, only {share:.0%} begin with a "
                    "start codon. Unless they are inner exons, the annotations may belong to other sequences."
                )
                return
