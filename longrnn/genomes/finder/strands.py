"""A genome as a corpus of strands: each sequence, and then its reverse complement, as documents of their own.

Both are read from 5' to 3' by the same network and automata, so the reverse complement has the mirrored genes.
"""

import functools
import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from longrnn.data.corpus import Corpus
from longrnn.data.raw.corpus import RawCorpus, new_offsets
from longrnn.genomes.exons import EXON, exons_of
from longrnn.genomes.finder.automata import AMBIGUOUS, REACH, Surroundings
from longrnn.genomes.finder.encoder import COMPLEMENTS, PLAIN_BASES, Bases
from longrnn.genomes.finder.scheme import GeneScheme
from longrnn.system.column import CHUNK, Column, DerivedColumn
from longrnn.system.host import thread_count

_POSITIONS_A_THREAD = CHUNK // 2
_MOST_THREADS = 4


def strands_of(raw: RawCorpus, encoder: Bases) -> Corpus:
    """Give both strands of every sequence, with the transcripts on them. The bases are made as they are read."""
    offsets = new_offsets()
    for first in range(0, raw.documents, CHUNK):
        edges = raw.offsets.read(first, first + CHUNK + 1)
        offsets.append(np.stack([edges[:-1] + edges[1:], 2 * edges[1:]], axis=1))
    inputs = DerivedColumn(np.uint8, (1,), 2 * raw.positions, functools.partial(_ids, raw, encoder))
    return Corpus(inputs, offsets, (), list(GeneScheme.labels), 0, raw.unlabelled, annotations=_exons(raw))


def with_kinds(strands: Corpus, scheme: GeneScheme) -> tuple[Column, Column]:
    """Write out the strands' ids, and each position's kind. A few threads share the work."""
    inputs = Column(np.uint8, (1,))
    kinds = Column(np.uint8)
    positions = strands.positions

    def write_from(start: int) -> None:
        stop = min(start + _POSITIONS_A_THREAD, positions)
        before = min(REACH, start)
        ids = strands.inputs.read(start - before, stop + REACH)[:, 0]
        inputs.write(start, ids[before:][: stop - start])
        bases = np.pad(PLAIN_BASES.take(ids), (REACH - before, REACH), constant_values=AMBIGUOUS)
        kinds.write(start, scheme.kinds(_surroundings(bases, strands.offsets, start, stop)))

    starts = range(0, positions, _POSITIONS_A_THREAD)
    with ThreadPoolExecutor(min(_MOST_THREADS, thread_count()), "longrnn-strands") as threads:
        list(threads.map(write_from, starts) if len(starts) > 1 else map(write_from, starts))
    return inputs, kinds


def depths_of(offsets: Column, start: int, stop: int) -> np.ndarray:
    """Give the distance of each position in `[start, stop)` from its document's start."""
    edges = offsets.read(offsets.search(start + 1) - 1, offsets.search(stop) + 1)
    if len(edges) == 2:
        return np.arange(start - edges[0], stop - edges[0])
    return np.arange(start, stop) - edges[:-1].repeat(np.diff(edges.clip(start, stop)))


def ranges_of(exons: np.ndarray) -> np.ndarray:
    """Give each exon's start and end, as `[exon, 2]`."""
    return np.stack([exons["start"], exons["end"]], axis=1)


def on_both_strands(raw: RawCorpus, ranges: np.ndarray) -> np.ndarray:
    """Give ranges `[range, 2]` of the raw corpus as they lie on the forward strands, and then on the reverse ones."""
    edges = raw.offsets.read()
    documents = edges.searchsorted(ranges[:, :1], "right") - 1
    starts = edges[documents]
    stops = edges[documents + 1]
    return np.concatenate([ranges + starts, starts + 2 * stops - ranges[:, ::-1]])


def on_forward_strands(edges: np.ndarray, ranges: np.ndarray) -> np.ndarray:
    """Move `ranges[range, 2]` to the same bases of the forward strands. The strands meet at these `edges`."""
    documents = edges.searchsorted(ranges[:, :1], "right") - 1
    return np.where(documents % 2, 2 * edges[documents] - ranges[:, ::-1], ranges)


def _ids(raw: RawCorpus, encoder: Bases, start: int, stop: int) -> np.ndarray:
    edges = raw.offsets.read(raw.offsets.search(start // 2 + 1) - 1, raw.offsets.search(-(-stop // 2)) + 1)
    pieces = []
    for first, last in itertools.pairwise(edges.tolist()):
        if (low := max(first, start - first)) < (high := min(last, stop - first)):
            pieces.append(encoder.ids(raw.content.read(low, high)))
        mirror = first + 2 * last
        if (low := max(first, mirror - stop)) < (high := min(last, mirror - start)):
            pieces.append(COMPLEMENTS.take(encoder.ids(raw.content.read(low, high))[::-1]))
    return np.concatenate(pieces)[:, None]


def _exons(raw: RawCorpus) -> Column:
    """The transcripts, in the order of the strands. Each keeps its `strand`, but now runs from left to right."""
    exons = Column(EXON)
    if not len(rows := exons_of(raw).read()):
        return exons
    forward, reverse = np.split(on_both_strands(raw, ranges_of(rows)), 2)
    strand = 2 * raw.offsets.read().searchsorted(rows["start"], "right") + (rows["strand"] < 0)
    rows["start"], rows["end"] = np.where(rows["strand"][:, None] > 0, forward, reverse).T
    exons.append(rows[np.argsort(strand, kind="stable")])
    return exons


def _surroundings(padded: np.ndarray, offsets: Column, start: int, stop: int) -> Surroundings:
    """Those of `[start, stop)`, from its bases with `REACH` more on each side. None are seen in another document."""
    length = stop - start
    bases = np.stack([padded[first : first + length] for first in range(2 * REACH + 1)])
    edges = offsets.read(offsets.search(start - REACH), offsets.search(stop + REACH + 1)) - start
    for distance in range(-REACH, REACH + 1):
        beyond = (edges[:, None] + np.arange(*sorted((0, -distance)))).ravel()
        bases[REACH + distance, beyond[(beyond >= 0) & (beyond < length)]] = AMBIGUOUS
    return Surroundings(bases, depths_of(offsets, start, stop))
