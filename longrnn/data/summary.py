"""What a user should know about their data before training on it."""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from longrnn.data.groups import require_apart
from longrnn.data.raw.corpus import RawCorpus, extents
from longrnn.data.raw.twins import count_seen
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
    understood: Sequence[str] = ()
    """Sentences that say how the files were read, where they could have been read otherwise."""


def count(raw: RawCorpus) -> Counts:
    """Count a corpus's documents, positions and spans."""
    spans, covered = raw.label_counts()
    labels = {
        label: {"spans": int(spans[index]), "positions": int(covered[index])}
        for label, index in sorted((label, index) for index, label in enumerate(raw.labels) if spans[index])
    }
    return dataclasses.replace(
        count_documents(raw.offsets), spans=raw.spans, labels=labels, understood=list(raw.understood)
    )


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
    """Warn of validation data that was given, and that training cannot prepare for or has seen."""
    require_apart(train, valid)
    if labels := sorted(set(count(valid).labels) - set(count(train).labels)):
        yield f"Labels only in validation, where they count as misses: {_some(labels)}."
    if both := count_seen(valid, train):
        yield f"Documents in both training and validation, which flatter the scores: {both:,} of {valid.documents:,}."


def _some(values: list[str]) -> str:
    return ", ".join(map(quote, values[:10])) + (f" and {len(values) - 10:,} more" if len(values) > 10 else "")
