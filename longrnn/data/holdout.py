"""Hold out a seeded part of the training data for validation, without cutting a span or taking a label's last one.

The part resembles the whole: short documents are taken whole, and long ones give their ends, each kind by its share.
Equal documents stay on the same side. If documents have groups, whole groups are taken instead.
"""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from longrnn.data.groups import held_groups
from longrnn.data.labels import scheme_named
from longrnn.data.raw.corpus import RawCorpus, extents
from longrnn.data.raw.selection import parted
from longrnn.data.raw.spans import overlapping, starting_in
from longrnn.data.raw.twins import MOST_TWINS, twins_of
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
_MOST_MOVES = 8
_MOST_DRAWS = 4


def split(raw: RawCorpus, fraction: float | None, seed: int) -> tuple[RawCorpus, RawCorpus | None]:
    """Split a corpus for training and validation. There is no validation part if none could show a mistake."""
    edges = held_out(raw, fraction, seed)
    return (raw, None) if edges is None else parted(raw, edges)


def held_out(raw: RawCorpus, fraction: float | None, seed: int) -> np.ndarray | None:
    """Choose the ranges of the validation part, and give their edges in order."""
    share = raw.positions * (DEFAULT_FRACTION if fraction is None else fraction)
    wanted = math.ceil(min(share, DEFAULT_MOST) if fraction is None else share)
    if raw.group_names and wanted:
        chooser = _Chooser(raw, set())
        _by_groups(chooser, wanted, seed)
        return chooser.edges()
    for choose in (_by_shares, _by_documents, _around_an_event) if wanted else ():
        common: set[int] = set()
        for _ in range(_MOST_DRAWS):
            drawn = _Chooser(raw, common)
            choose(drawn, wanted, seed)
            chooser = _with_twins(drawn)
            if 2 * chooser.positions >= drawn.positions:
                break
        if (edges := chooser.edges()) is not None:
            return edges
    return None


def can_fail(train: RawCorpus, labels: int) -> bool:
    """Say whether validation data with so many labels can tell a tagger from one that always gives the same answer."""
    return labels > (scheme_named(train.scheme).by_row and len(train.labels) > 1)


def _by_groups(chooser: "_Chooser", wanted: int, seed: int) -> None:
    """Take whole groups."""
    offsets = chooser.raw.offsets.read()

    def take(documents: np.ndarray) -> bool:
        return chooser.take(*zip(offsets[documents].tolist(), offsets[documents + 1].tolist(), strict=True))

    held_groups(chooser.raw, np.diff(offsets), wanted, seed, take)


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


def _around_an_event(chooser: "_Chooser", wanted: int, seed: int) -> None:
    """Take a stretch around the last span that is not of the commonest label."""
    raw = chooser.raw
    usual = raw.label_counts()[1].argmax() if raw.spans else None
    for spans in raw.levels[0].reversed_chunks():
        for end in spans["end"][spans["label"] != usual][:1].tolist():
            start, stop = _document_of(raw, end - 1)
            after = end + wanted // 4
            chooser.take_end(start, chooser.cut(start, stop, after) if after < stop else stop, wanted)
            return


def _with_twins(chooser: "_Chooser") -> "_Chooser":
    """Hold out the same stretches of all equal documents, or of none, and keep to about the size that was chosen."""
    raw = chooser.raw
    documents = [_document_of(raw, start) for start, _ in chooser.ranges]
    groups = twins_of(documents, raw)
    if all(len(origins) == 1 for origins in groups):
        return chooser
    again = _Chooser(raw, chooser.common)
    done = set()
    for (start, stop), (own, _), origins in zip(chooser.ranges, documents, groups, strict=True):
        room = max(2 * (stop - start), chooser.positions + chooser.positions // 2 - again.positions)
        is_wanted = again.positions < chooser.positions and origins[0] not in done
        if len(origins) > min(MOST_TWINS, room // (stop - start)):
            again.common.update(origins)
        elif is_wanted:
            again.take(*((origin + start - own, origin + stop - own) for origin in origins))
        done.add(origins[0])
    return again


def _document_of(raw: RawCorpus, position: int) -> tuple[int, int]:
    number = raw.offsets.search(position + 1)
    start, stop = raw.offsets.read(number - 1, number + 1).tolist()
    return start, stop


class _Chooser:
    """Collects the ranges of positions to hold out."""

    def __init__(self, raw: RawCorpus, common: set[int]) -> None:
        self.raw = raw
        self.common = common
        """The starts of the documents that have turned out to have too many equals."""
        self.left = raw.label_counts()[0]
        self.ranges: list[tuple[int, int]] = []
        self.positions = 0
        self.labels: set[int] = set()
        """Those that the ranges have."""

    def edges(self) -> np.ndarray | None:
        """Give the edges of the ranges in order, or None if they could not show a mistake."""
        raw = self.raw
        is_useful = can_fail(raw, len(self.labels)) if raw.spans else 0 < self.positions < raw.positions
        return np.array(sorted(self.ranges)).ravel() if is_useful else None

    def take_documents(self, wanted: int, seed: int, slack: int) -> None:
        """Take documents in a seeded order until they have `wanted` positions, and at most `slack` more."""
        refused = 0
        for document in _shuffled(self.raw.documents, seed):
            start, stop = self.raw.offsets.read(document, document + 2).tolist()
            fits = 0 < stop - start <= wanted + slack - self.positions
            if not (fits and start not in self.common and self.take((start, stop))):
                refused += 1
            if self.positions >= wanted or refused > _CANDIDATES:
                return

    def take_end(self, start: int, stop: int, wanted: int) -> None:
        """Take about the last `wanted` positions of a document.

        If they have a label's only spans, take as many from before them or, failing that, fewer.
        """
        if (start, stop) in self.ranges:
            return
        while wanted:
            end = stop
            for _ in range(_MOST_MOVES):
                cut = self.cut(start, stop, max(start + 1, end - wanted))
                if cut >= end or self.take((cut, end)):
                    return
                if (end := cut) - wanted <= start:
                    break
            wanted = wanted * 3 // 4

    def cut(self, start: int, stop: int, cut: int) -> int:
        """Give a place near `cut` at which the document `[start, stop)` can be parted."""
        for attachment in self.raw.attachments.values():
            cut = attachment.cut_near(start, stop, cut)
        kept_whole = () if scheme_named(self.raw.scheme).by_row else self.raw.levels
        while ends := [end for level in kept_whole for end in _ends_of_spans_across(level, cut)]:
            cut = max(ends)
        return cut

    def take(self, *ranges: tuple[int, int]) -> bool:
        """Take all of some ranges, unless they have the last spans of a label."""
        counts = np.zeros_like(self.left)
        for (start, stop), level in itertools.product(ranges, self.raw.levels):
            for spans in starting_in(level, start, stop):
                counts += np.bincount(spans["label"], minlength=len(counts))
        if ((counts > 0) & (counts == self.left)).any():
            return False
        self.left -= counts
        self.ranges += ranges
        self.labels.update(np.flatnonzero(counts).tolist())
        for start, stop in ranges:
            self.positions += stop - start
            self.labels.update(overlapping(self.raw.levels[0], start, start + 1)["label"].tolist())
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
