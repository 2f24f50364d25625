"""Shadows: predicted genes that lie mostly within the exons of a better one, in another frame or on the other strand.

Where stop codons are rare, as in genomes rich in G and C, a gene looks like one in those frames too. Each frame's
search knows nothing of the others, so shadows are dropped afterwards.
"""

import numpy as np

from longrnn.genomes.finder.calibration import Calibration
from longrnn.genomes.finder.strands import ranges_of

_MOST_COVERED = 0.3
_MOST_IN_TRAINING = 0.02
"""If a larger share of the annotated genes lies within others, as in many viruses, shadows may well be genes."""


def without_shadows(exons: np.ndarray, edges: np.ndarray | None = None) -> np.ndarray:
    """Drop the shadows from exons as the decoder gives them. Any `edges[exon, 2]` say where they lie on a sequence."""
    edges = ranges_of(exons) if edges is None else edges
    return exons[~_are_shadows(edges, exons["group"], Calibration()(exons["score"]))]


def are_rare(annotated: np.ndarray, edges: np.ndarray) -> bool:
    """Say whether few genes of an annotation, whose rows are `EXON` at these `edges`, would count as shadows."""
    _, firsts = np.unique(annotated["gene"], return_index=True)
    of_first_isoform = np.isin(annotated["transcript"], annotated["transcript"][firsts])
    genes = annotated["gene"][of_first_isoform]
    shadows = np.unique(genes[_are_shadows(edges[of_first_isoform], genes, np.ones(len(genes)))])
    return len(shadows) <= _MOST_IN_TRAINING * len(firsts)


def _are_shadows(edges: np.ndarray, numbers: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Whether each exon's gene is covered by weightier ones that are no shadows themselves."""
    _, firsts, genes = np.unique(numbers, return_index=True, return_inverse=True)
    lengths = np.bincount(genes, edges[:, 1] - edges[:, 0])
    weights = lengths * scores[firsts] ** 2  # A shadow is often the longer of the two, so the score counts for more.
    ranks = np.argsort(np.argsort(-weights, kind="stable"))
    left, right, shared = _overlaps(edges)
    pairs = np.sort(ranks[genes[np.stack([left, right], axis=1)]], axis=1)
    room = _MOST_COVERED * lengths[np.argsort(ranks)]
    for better, worse, bases in sorted(np.c_[pairs, shared].tolist()):
        if better != worse and room[better] >= 0:
            room[worse] -= bases
    return room[ranks[genes]] < 0


def _overlaps(edges: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The two exons of each pair that overlaps, and the number of bases that they share."""
    order = np.argsort(edges[:, 0], kind="stable")
    starts, ends = edges[order].T
    later = starts.searchsorted(ends) - np.arange(1, len(starts) + 1)
    left = np.arange(len(starts)).repeat(later)
    right = left + 1 + np.arange(len(left)) - (later.cumsum() - later).repeat(later)
    return order[left], order[right], np.minimum(ends[left], ends[right]) - starts[right]
