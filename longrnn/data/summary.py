"""What a user should know about their data before training on it."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from longrnn.data.corpus import Encoder, extents
from longrnn.encoders.alphabet import Alphabet, folded
from longrnn.errors import quote
from longrnn.raw.corpus import RawCorpus
from longrnn.system.column import CHUNK


@dataclass(frozen=True)
class Counts:
    documents: int
    positions: int
    spans: int
    lengths: dict[str, int]
    """Of documents: min, median, p95 and max. In a very large corpus the middle two come from an even sample."""
    labels: dict[str, dict[str, int]]
    """Each label's `spans` and `positions`."""


def count(spool: RawCorpus) -> Counts:
    stride = -(-spool.documents // CHUNK)
    positions = int(spool.offsets.read(spool.documents)[0])
    sample, shortest, longest = [], positions, 0
    for _, lengths in extents(spool.offsets):
        sample.append(lengths[::stride].copy())
        shortest, longest = min(shortest, int(lengths.min())), max(longest, int(lengths.max()))
    median, p95 = np.quantile(np.concatenate(sample), [0.5, 0.95], method="nearest").tolist()
    spans, covered = spool.label_counts()
    labels = {
        label: {"spans": int(spans[index]), "positions": int(covered[index])}
        for label, index in sorted((label, index) for index, label in enumerate(spool.labels) if spans[index])
    }
    quantiles = {"min": shortest, "median": median, "p95": p95, "max": longest}
    return Counts(spool.documents, positions, spool.spans, quantiles, labels)


def compare(train: RawCorpus, valid: RawCorpus, encoder: Encoder) -> Iterator[str]:
    """Warnings about validation data that training cannot prepare for, or that training has seen."""
    if labels := sorted(set(count(valid).labels) - set(count(train).labels)):
        yield f"Labels only in validation, where they count as misses: {_some(labels)}."
    unseen: set[int] = set()
    if isinstance(encoder, Alphabet):
        for start in range(0, valid.positions, CHUNK):
            codes = folded(valid, start, min(start + CHUNK, valid.positions), encoder.fold)
            unseen.update(np.setdiff1d(codes, encoder.codes).tolist())
    if unseen:
        yield f"Characters only in validation, where they are read as unknown: {_some([*map(chr, sorted(unseen))])}."
    lengths = np.unique(np.concatenate([np.unique(lengths) for _, lengths in extents(valid.offsets)]))
    held, copies = np.unique(np.fromiter(_fingerprints(valid, lengths), np.int64), return_counts=True)
    seen = np.zeros(len(held), bool)
    for fingerprint in _fingerprints(train, lengths):
        index = min(int(held.searchsorted(fingerprint)), len(held) - 1)
        seen[index] |= held[index] == fingerprint
    if both := copies[seen].sum():
        yield f"Documents in both training and validation, which flatter the scores: {both:,} of {valid.documents:,}."


def _fingerprints(spool: RawCorpus, wanted: np.ndarray) -> Iterator[int]:
    """A hash of the text of each document that has one of the `wanted` lengths."""
    for starts, lengths in extents(spool.offsets):
        for index in np.flatnonzero(np.isin(lengths, wanted) & (lengths > 0)):
            digest = hashlib.sha256()
            spool.digest(int(starts[index]), int(starts[index] + lengths[index]), digest)
            yield int.from_bytes(digest.digest()[:8], signed=True)


def _some(values: list[str]) -> str:
    return ", ".join(map(quote, values[:10])) + (f" and {len(values) - 10:,} more" if len(values) > 10 else "")
