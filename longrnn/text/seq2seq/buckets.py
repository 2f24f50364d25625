"""Pairs of like length in batches of a few fixed shapes. `batch(step)` is a pure function of seed and step."""

from typing import Generic, NamedTuple

import numpy as np

from longrnn.config import Batches
from longrnn.data.corpus import Corpus
from longrnn.data.encoders.alphabet import UNKNOWN
from longrnn.data.encoders.base import WordDropout
from longrnn.data.encoders.vocabulary import EDGE
from longrnn.data.shards import Runs
from longrnn.data.windows import ABSENT, ArrayT
from longrnn.system.hashing import mix

MOST_BUCKETS = 8


class Bucket(NamedTuple):
    """The shape of a batch of pairs: its lanes, and the padded length of each side."""

    lanes: int
    source: int
    target: int


class Pairs(NamedTuple, Generic[ArrayT]):
    """A pair in each lane. Every array is `[position, lane]`, and padded at its end."""

    source: ArrayT
    real: ArrayT
    """Where the source is not padding."""
    weights: ArrayT
    """float32: 1 where the target is not padding. For a search, where it may have a symbol."""
    targets: ArrayT = ABSENT
    source_noise: ArrayT = ABSENT
    target_noise: ArrayT = ABSENT

    @property
    def lane_axis(self) -> int:
        """The axis of its arrays along which devices share them out."""
        return 1


class PairReader:
    """Reads any pairs of a corpus as a batch. It holds 16 bytes a pair in memory."""

    def __init__(self, corpus: Corpus) -> None:
        assert corpus.targets is not None and corpus.target_offsets is not None
        self.columns = (corpus.inputs, corpus.targets)
        self._edges = corpus.offsets.read(), corpus.target_offsets.read()

    def lengths(self, side: int, indices: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Give the lengths of the pairs' sources, which are side 0, or of their targets."""
        return self._edges[side][1:][indices] - self._edges[side][:-1][indices]

    def read(self, indices: np.ndarray, shape: Bucket) -> Pairs[np.ndarray]:
        """Read the pairs of those numbers, padded to `shape`."""
        at_source = self._positions(0, indices, shape.lanes, shape.source)
        at_target = self._positions(1, indices, shape.lanes, shape.target)
        source = self.columns[0].take(at_source).astype(np.int32)
        targets = self.columns[1].take(at_target).astype(np.int32)
        return Pairs(source[..., 0], at_source >= 0, (at_target >= 0).astype(np.float32), targets)

    def runs(self, side: int, indices: np.ndarray, addresses: np.ndarray) -> Runs:
        """Give one side of some pairs as runs at these addresses."""
        lengths = self.lengths(side, indices)
        kept = lengths > 0
        edges = np.ones(len(lengths), bool)[kept]
        return Runs.plain(addresses[kept], lengths[kept], self._edges[side][indices][kept], edges, edges)

    def target(self, index: int) -> list[int]:
        """Read the ids of one pair's target, without its end."""
        return [id for id in self.columns[1].read(*self._edges[1][index : index + 2]).tolist() if id != EDGE]

    def _positions(self, side: int, indices: np.ndarray, lanes: int, size: int) -> np.ndarray:
        positions = np.full((size, lanes), -1)
        offsets = np.arange(size)[:, None]
        positions[:, : len(indices)] = np.where(
            offsets < self.lengths(side, indices), self._edges[side][indices] + offsets, -1
        )
        return positions


class Buckets:
    """The training pairs in buckets by length, and the batch of each step."""

    def __init__(self, corpus: Corpus, dropout_rates: np.ndarray, batches: Batches, seed: int) -> None:
        self.reader = PairReader(corpus)
        self.word_dropout = WordDropout(dropout_rates, np.array([UNKNOWN]))
        self.seed = seed
        sources, targets = map(self.reader.lengths, range(2))
        self._members = _grouped(sources, targets)
        self.shapes = []
        for members in self._members:
            source = int(sources[members].max())
            target = int(targets[members].max())
            lanes = max(1, batches.batch_tokens // max(source, target)) if batches.batch_tokens else batches.batch_size
            self.shapes.append(Bucket(min(lanes, len(members)), source, target))
        self.steps = [
            -(-len(members) // shape.lanes) for members, shape in zip(self._members, self.shapes, strict=True)
        ]
        """Each bucket's in an epoch."""
        self.steps_per_epoch = sum(self.steps)
        self._latest = 0, self._shuffle(0)

    def epoch(self, step: int) -> int:
        """Count the epochs that are complete when `step` begins."""
        return step // self.steps_per_epoch

    def batch(self, step: int) -> tuple[int, np.ndarray]:
        """A bucket's number, and the pairs' numbers."""
        if self._latest[0] != (epoch := self.epoch(step)):
            self._latest = epoch, self._shuffle(epoch)
        members, order = self._latest[1]
        bucket, part = order[step % self.steps_per_epoch].tolist()
        # Equal parts, so that no update has only a few pairs.
        return bucket, members[bucket][part :: self.steps[bucket]]

    def _shuffle(self, epoch: int) -> tuple[list[np.ndarray], np.ndarray]:
        order = np.concatenate([np.c_[np.full(steps, n), np.arange(steps)] for n, steps in enumerate(self.steps)])
        members = [each[np.argsort(mix(self.seed, epoch, each), kind="stable")] for each in self._members]
        return members, order[np.argsort(mix(self.seed, epoch, 1, np.arange(len(order))), kind="stable")]


def _grouped(sources: np.ndarray, targets: np.ndarray) -> list[np.ndarray]:
    """The cuts by length that leave the least padding, by dynamic programming. Each must be worth a compilation."""
    sizes = np.maximum(np.ceil(sources * targets.sum() / sources.sum()), targets)
    sizes = np.ceil(128 * np.log(sizes))  # which bounds the number of ranks
    _, ranks, counts = np.unique(sizes, return_inverse=True, return_counts=True)
    longest = np.zeros((2, len(counts)), np.int64)
    for side, lengths in zip(longest, (sources, targets), strict=True):
        np.maximum.at(side, ranks, lengths)
    widths = np.maximum.accumulate(longest, axis=1).sum(0)
    before = np.r_[0, np.cumsum(counts)]
    # costs[i, j] is that of one bucket for the ranks i to j.
    costs = np.where(np.tri(len(counts), dtype=bool).T, (before[1:] - before[:-1, None]) * widths, np.inf)
    best = costs[0]
    firsts = list[np.ndarray]()
    while len(firsts) + 1 < MOST_BUCKETS:
        totals = np.r_[0, best[:-1]][:, None] + costs
        if best[-1] - totals[:, -1].min() < max(0.03 * best[-1], 5000):
            break
        best = totals.min(0)
        firsts = [*firsts, totals.argmin(0)]
    cuts = [len(counts)]
    for first in reversed(firsts):
        cuts.append(int(first[cuts[-1] - 1]) if cuts[-1] else 0)
    buckets = np.searchsorted(sorted(cuts), ranks, "right")
    return [np.flatnonzero(buckets == number) for number in np.unique(buckets)]
