"""Hold out a seeded part of the training data for validation, without cutting a span or taking a label's last one.

The part resembles the whole: short documents are taken whole, and long ones give their ends, each kind by its share.
"""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from longrnn.data.corpus import extents
from longrnn.data.labels import scheme_named
from longrnn.data.raw.corpus import RawCorpus
from longrnn.data.raw.spans import overlapping, ranges_within, starting_in
from longrnn.system.column import Column
from longrnn.system.hashing import mix

DEFAULT_FRACTION = 0.1
DEFAULT_MOST = 500_000
_CANDIDATES = 100_000
"""How many documents may be turned down before the search ends."""
_LONG = 10_000
"""A document of this length is long enough to give up its end, when whole documents are too large a share."""
_MOST_ENDS = 64
"""With more long documents than this, only some give an end, so that the ends are not scraps."""


def split(raw: RawCorpus, fraction: float | None, seed: int) -> tuple[RawCorpus, RawCorpus | None]:
    """Split a corpus for training and validation. There is no validation part if it would hold none of the spans."""
    share = raw.positions * (DEFAULT_FRACTION if fraction is None else fraction)
    wanted = math.ceil(min(share, DEFAULT_MOST) if fraction is None else share)
    if not wanted:
        return raw, None
    for choose in (_by_shares, _by_documents):
        chooser = _Chooser(raw)
        choose(chooser, wanted, seed)
        if chooser.spans > 0 if raw.spans else 0 < chooser.positions < raw.positions:
            edges = np.array(sorted(chooser.ranges)).ravel()
            return _select(raw, np.r_[0, edges, raw.positions]), _select(raw, edges)
    return raw, None


def _by_shares(chooser: "_Chooser", wanted: int, seed: int) -> None:
    """Take the ends of the documents that are too long to take whole, and the others' share of whole documents."""
    raw = chooser.raw
    long = _too_long(raw, wanted)
    if not long:
        return
    in_long = sum(stop - start for start, stop in long)
    if of_others := wanted * (raw.positions - in_long) // raw.positions:
        chooser.take_documents(of_others, seed, slack=of_others // 2)
    of_long = max(0, wanted - chooser.positions)
    passed = 0
    asked = 0
    for index in _shuffled(len(long), seed):
        start, stop = long[index]
        passed += stop - start
        owed = of_long * passed // in_long - asked
        if owed >= of_long // _MOST_ENDS or passed == in_long:
            own_share = -(-of_long * (stop - start) // in_long)
            size = min(owed, max(own_share, (stop - start) // 2))
            chooser.take_end(start, stop, size)
            asked += size


def _too_long(raw: RawCorpus, wanted: int) -> list[tuple[int, int]]:
    """The long documents that far exceed what they and all shorter ones together are to give."""
    long: list[tuple[int, int]] = []
    for starts, lengths in extents(raw.offsets):
        long += zip(starts[lengths >= _LONG].tolist(), (starts + lengths)[lengths >= _LONG].tolist(), strict=True)
    long.sort(key=lambda pair: pair[0] - pair[1])
    rest = raw.positions
    for count, (start, stop) in enumerate(long):
        share = wanted * rest // raw.positions
        if stop - start <= share + share // 2:
            return long[:count]
        rest -= stop - start
    return long


def _by_documents(chooser: "_Chooser", wanted: int, seed: int) -> None:
    """Take whole documents and, only if those fall far short, the end of the longest."""
    raw = chooser.raw
    longest_of_chunks = ((starts[lengths.argmax()], lengths.max()) for starts, lengths in extents(raw.offsets))
    start, length = max(longest_of_chunks, key=lambda pair: pair[1])
    if length < raw.positions:
        chooser.take_documents(wanted, seed, slack=wanted // 2 if length >= _LONG else raw.positions)
    if length == raw.positions or (chooser.positions < wanted // 2 and length >= _LONG):
        chooser.take_end(int(start), int(start + length), wanted - chooser.positions)


class _Chooser:
    """Collects the ranges of positions to hold out."""

    def __init__(self, raw: RawCorpus) -> None:
        self.raw = raw
        self.left = raw.label_counts()[0]
        self.ranges: list[tuple[int, int]] = []
        self.positions = self.spans = 0

    def take_documents(self, wanted: int, seed: int, slack: int) -> None:
        """Take documents in a seeded order until they have `wanted` positions, and at most `slack` more."""
        refused = 0
        for document in _shuffled(self.raw.documents, seed):
            start, stop = self.raw.offsets.read(document, document + 2).tolist()
            if not (0 < stop - start <= wanted + slack - self.positions and self._take(start, stop)):
                refused += 1
            if self.positions >= wanted or refused > _CANDIDATES:
                return

    def take_end(self, start: int, stop: int, wanted: int) -> None:
        """Take about the last `wanted` positions of a document, or fewer until every label is left in training."""
        if (start, stop) in self.ranges:
            return
        kept_whole = () if scheme_named(self.raw.scheme).by_row else self.raw.levels
        while wanted:
            cut = max(start + 1, stop - wanted)
            for attachment in self.raw.attachments.values():
                cut = attachment.cut_near(start, stop, cut)
            while ends := [end for level in kept_whole for end in _ends_of_spans_across(level, cut)]:
                cut = max(ends)
            if cut >= stop or self._take(cut, stop):
                return
            wanted = wanted * 3 // 4

    def _take(self, start: int, stop: int) -> bool:
        counts = np.zeros_like(self.left)
        for level in self.raw.levels:
            for spans in starting_in(level, start, stop):
                counts += np.bincount(spans["label"], minlength=len(counts))
        if ((counts > 0) & (counts == self.left)).any():
            return False
        self.left -= counts
        self.ranges.append((start, stop))
        self.positions += stop - start
        self.spans += int(counts.sum()) or len(overlapping(self.raw.levels[0], start, start + 1))
        return True


def _ends_of_spans_across(level: Column, cut: int) -> list[int]:
    spans = overlapping(level, cut, cut + 1)
    return spans["end"][spans["start"] < cut].tolist()


def _shuffled(count: int, seed: int) -> Iterator[int]:
    """All of `range(count)` in a seeded order, in constant memory: a Feistel network, skipping what it maps beyond."""
    bits = max(1, (count.bit_length() + 1) // 2)
    for first in range(0, 1 << 2 * bits, 4096):
        left, right = np.divmod(np.arange(first, min(first + 4096, 1 << 2 * bits)), 1 << bits)
        for stage in range(4):
            left ^= (mix(seed, stage, right) % np.uint64(1 << bits)).astype(np.int64)
            left, right = right, left
        yield from (index for index in (left << bits | right).tolist() if index < count)


def _select(raw: RawCorpus, edges: np.ndarray) -> RawCorpus:
    """The ranges between each pair of `edges`. A range's end also ends a document."""
    part = raw.blank()
    for start, stop in edges.reshape(-1, 2).tolist():
        if start == stop:
            continue
        shift = part.positions - start
        for rows in raw.content.chunks(start, stop, raw.chunk):
            part.content.append(rows)
        inside = raw.offsets.search(start + 1), raw.offsets.search(stop)
        for offsets in itertools.chain(raw.offsets.chunks(*inside), [np.array([stop])]):
            part.offsets.append(offsets + shift)
        for level, copy in zip(raw.levels, part.levels, strict=True):
            for whole in level.chunks(level.search(start + 1, "end"), level.search(stop, "start")):
                spans = scheme_named(raw.scheme).preparation.clipped(whole, start, stop, raw.labels)
                spans["start"] += shift
                spans["end"] += shift
                copy.append(spans)
        for key, attachment in raw.attachments.items():
            part.attachments[key].copy_from(attachment, raw.offsets, start, stop, shift)
        for words in raw.words.chunks(raw.words.search(start), raw.words.search(stop)):
            part.words.append(words.clip(max=stop) + shift)
        part.unlabelled_ranges.append(ranges_within(raw.unlabelled_ranges, start, stop) + shift)
    for name in _names_within(raw, edges):
        part.names.append(name)
    return part


def _names_within(raw: RawCorpus, edges: np.ndarray) -> Iterator[tuple[str, int]]:
    """The recording and the first row of each document that `_select` makes."""
    names = iter(raw.names)
    taken = 0
    latest = ("", 0)
    for start, stop in edges.reshape(-1, 2).tolist() if len(raw.names.column) else ():
        for document in range(raw.offsets.search(start + 1) - 1, raw.offsets.search(stop)) if start < stop else ():
            if document >= taken:
                latest = next(itertools.islice(names, document - taken, None))
                taken = document + 1
            yield latest[0], latest[1] + max(0, start - int(raw.offsets.read(document, document + 1)[0]))
