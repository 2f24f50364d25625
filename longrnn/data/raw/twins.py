"""Documents with equal content. If one is trained on and another is scored, the score flatters."""

import hashlib
from collections import Counter
from collections.abc import Iterator

import numpy as np

from longrnn.data.raw.corpus import RawCorpus, extents

MOST_TWINS = 1000


def twins_of(documents: list[tuple[int, int]], raw: RawCorpus) -> list[list[int]]:
    """For each document's `[start, stop)`, give the starts of those that equal it, up to just over `MOST_TWINS`."""
    counts = Counter[int]()
    wanted = [stop - start for start, stop in documents]
    for _, lengths in extents(raw.offsets):
        counts.update(lengths[np.isin(lengths, wanted)].tolist())
    shared = [length for length, count in counts.items() if count > 1]
    own = {start: fingerprint_of(raw, start, stop) for start, stop in documents if counts[stop - start] > 1}
    found: dict[int, list[int]] = {fingerprint: [] for fingerprint in own.values()}
    for start, stop in _of_lengths(raw, shared):
        starts = found.get(own[start] if start in own else fingerprint_of(raw, start, stop))
        if starts is not None and len(starts) <= MOST_TWINS:
            starts.append(start)
    return [found[own[start]] if start in own else [start] for start, _ in documents]


def count_seen(valid: RawCorpus, train: RawCorpus) -> int:
    """Count the documents of `valid` that `train` has too."""
    count = 0
    for starts, lengths in extents(valid.offsets, 1 << 18):
        pairs = zip(starts.tolist(), (starts + lengths).tolist(), strict=True)
        unseen = Counter(fingerprint_of(valid, start, stop) for start, stop in pairs if start < stop)
        for start, stop in _of_lengths(train, lengths[lengths > 0].tolist()):
            count += unseen.pop(fingerprint_of(train, start, stop), 0)
    return count


def _of_lengths(raw: RawCorpus, wanted: list[int]) -> Iterator[tuple[int, int]]:
    for starts, lengths in extents(raw.offsets):
        chosen = np.isin(lengths, wanted)
        yield from zip(starts[chosen].tolist(), (starts + lengths)[chosen].tolist(), strict=True)


def fingerprint_of(raw: RawCorpus, start: int, stop: int) -> int:
    """Give 64 bits that are the same for equal content."""
    digest = hashlib.sha256()
    raw.digest(start, stop, digest)
    return int.from_bytes(digest.digest()[:8])
