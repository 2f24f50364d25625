"""What a user should know about their data before training on it."""

import dataclasses
import hashlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from longrnn.data.corpus import extents
from longrnn.data.raw.corpus import RawCorpus
from longrnn.errors import quote
from longrnn.system.column import CHUNK, Column


@dataclass(frozen=True)
class Counts:
    """The sizes of a corpus, as a plan shows them."""

    documents: int
    positions: int
    spans: int
    lengths: dict[str, int]
    """Of documents: min, median, p95 and max. In a very large corpus the middle two come from an even sample."""
    labels: dict[str, dict[str, int]]
    """Each label's `spans` and `positions`."""


def count(raw: RawCorpus) -> Counts:
    """Count a corpus's documents, positions and spans."""
    spans, covered = raw.label_counts()
    labels = {
        label: {"spans": int(spans[index]), "positions": int(covered[index])}
        for label, index in sorted((label, index) for index, label in enumerate(raw.labels) if spans[index])
    }
    return dataclasses.replace(count_documents(raw.offsets), spans=raw.spans, labels=labels)


def count_documents(offsets: Column) -> Counts:
    """Count the documents that meet at `offsets`, and their positions. They have no spans."""
    documents = len(offsets) - 1
    every = -(-documents // CHUNK)
    positions = int(offsets.read(documents)[0])
    sample = []
    shortest = positions
    longest = 0
    for _, lengths in extents(offsets):
        sample.append(lengths[::every].copy())
        shortest = min(shortest, int(lengths.min()))
        longest = max(longest, int(lengths.max()))
    median, p95 = np.quantile(np.concatenate(sample), [0.5, 0.95], method="nearest").tolist()
    return Counts(documents, positions, 0, {"min": shortest, "median": median, "p95": p95, "max": longest}, {})


def compare(train: RawCorpus, valid: RawCorpus) -> Iterator[str]:
    """Warnings about validation data that training cannot prepare for, or that training has seen."""
    if labels := sorted(set(count(valid).labels) - set(count(train).labels)):
        yield f"Labels only in validation, where they count as misses: {_some(labels)}."
    lengths = np.unique(np.concatenate([np.unique(lengths) for _, lengths in extents(valid.offsets)]))
    if both := _count_shared(_fingerprints(valid, lengths), _fingerprints(train, lengths)):
        yield f"Documents in both training and validation, which flatter the scores: {both:,} of {valid.documents:,}."


def _count_shared(held: Column, trained: Column) -> int:
    """Count the fingerprints of `held` that are also in `trained`."""
    count = 0
    for chunk in held.chunks():
        distinct, copies = np.unique(chunk, return_counts=True)
        seen = np.zeros(len(distinct), bool)
        for others in trained.chunks():
            nearest = distinct.searchsorted(others).clip(max=len(distinct) - 1)
            seen[nearest[distinct[nearest] == others]] = True
        count += int(copies[seen].sum())
    return count


def _fingerprints(raw: RawCorpus, wanted: np.ndarray) -> Column:
    """A hash of the text of each document that has one of the `wanted` lengths."""
    fingerprints = Column(np.int64)
    for starts, lengths in extents(raw.offsets):
        for index in np.flatnonzero(np.isin(lengths, wanted) & (lengths > 0)):
            digest = hashlib.sha256()
            raw.digest(int(starts[index]), int(starts[index] + lengths[index]), digest)
            fingerprints.append(int.from_bytes(digest.digest()[:8], signed=True))
    return fingerprints


def _some(values: list[str]) -> str:
    return ", ".join(map(quote, values[:10])) + (f" and {len(values) - 10:,} more" if len(values) > 10 else "")
