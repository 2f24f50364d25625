"""Genes across the origin of a circular sequence.

The bases around the origin are tagged once more, as one stretch. The genes that end near the origin are taken from
that, and all others from the sequence as it was cut.
"""

import numpy as np

from longrnn.data.raw.corpus import RawCorpus
from longrnn.document import Document
from longrnn.genomes.formats.transcripts import Exon, on_circle

REACH = 100_000
"""The stretch has so many bases on each side of the origin, and its genes count for half of that."""


def stretch_around(raw: RawCorpus, start: int, stop: int) -> Document:
    """Give the bases around the origin of the sequence `[start, stop)`, with any features. A short one repeats."""
    length = stop - start
    turns, rest = divmod(_reach(length), length)
    ranges = [(stop - rest, stop), *[(start, stop)] * (2 * turns), (start, start + rest)]
    features = np.concatenate([raw.side.rows.read(*each) for each in ranges]) if raw.side else None
    return Document("".join(text for each in ranges for text in raw.read(*each)), features=features)


def with_origin(linear: np.ndarray, around: np.ndarray, length: int) -> np.ndarray:
    """Join the exons of a sequence as it was cut, and those of its `stretch_around`. Both have genes in order.

    A gene across the origin comes last, with the exons at the sequence's end before those at its start. An exon across
    it has a row for each side.
    """
    reach = _reach(length)
    after = min(reach, length) // 2
    before = min(reach // 2, length - after)
    genes = [gene for gene in _genes(linear) if after <= _stop(gene) < length - before]
    for gene in _genes(around):
        fits = gene["end"][-1] - gene["start"][0] <= length
        if -before <= _stop(gene) - reach < after and fits and not gene["partial"][0]:
            genes.append(_on_circle(gene, reach, length))
    genes.sort(key=lambda gene: gene["start"][0])
    for number, gene in enumerate(genes, 1):
        gene["group"] = number
    return np.concatenate([linear[:0], *genes])


def _reach(length: int) -> int:
    """Two turns of a short circle hold every gene whole."""
    return min(REACH, 2 * length)


def _genes(exons: np.ndarray) -> list[np.ndarray]:
    return np.split(exons, np.flatnonzero(np.diff(exons["group"])) + 1) if len(exons) else []


def _stop(gene: np.ndarray) -> int:
    """The position of its last base, on which two predictions of one gene agree most often."""
    return int(gene["start"][0] if gene["label"][0] else gene["end"][-1] - 1)


def _on_circle(gene: np.ndarray, reach: int, length: int) -> np.ndarray:
    """Move a gene from the stretch to the circle, and cut any exon at the origin."""
    shift = (gene["start"][0] - reach) % length - gene["start"][0]
    strand = -1 if gene["label"][0] else 1
    exons = (Exon(start + shift, end + shift, phase) for start, end, phase in gene[["start", "end", "phase"]].tolist())
    parts = [on_circle(exon, strand, length)[::strand] for exon in exons]
    moved = gene.repeat(list(map(len, parts)))
    moved[["start", "end", "phase"]] = [part[:3] for own in parts for part in own]
    return moved
