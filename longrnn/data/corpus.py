"""The encoded corpus: inputs and targets for every position of every document, end to end on disk."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from longrnn.encoders.alphabet import Alphabet
from longrnn.encoders.features import Scaler
from longrnn.errors import LongRNNError
from longrnn.formats import conll
from longrnn.labels import spacing
from longrnn.labels.scheme import Scheme
from longrnn.raw.corpus import RawCorpus
from longrnn.raw.spans import overlapping
from longrnn.system.column import CHUNK, Column
from longrnn.system.team import ALONE, Team

Encoder = Alphabet | Scaler


@dataclass(frozen=True)
class Corpus:
    inputs: Column
    """Ids `[position, n-gram length]`, or normalised features `[position, feature]`."""
    offsets: Column
    """Document i is positions `offsets[i]` to `offsets[i + 1]`."""
    levels: tuple[Column, ...]
    """The gold spans, whose labels index `labels`."""
    labels: list[str]
    unknown: int
    """How many positions are unlike any in training."""
    unlabelled: int = 0
    """How many documents were left out for having no labels."""
    targets: Column | None = None
    """Each position's class, where the corpus is labelled."""
    gaps: int = 0
    """How many positions have no class."""
    spacing: Column | None = None
    """Each position's kind, where blanks constrain the result."""
    target_offsets: Column | None = None
    """For pairs, whose targets have lengths of their own."""

    @property
    def documents(self) -> int:
        return len(self.offsets) - 1

    @property
    def positions(self) -> int:
        return len(self.inputs)

    def extents(self, size: int = CHUNK) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The starts and lengths of `size` documents at a time."""
        return extents(self.offsets, size)


def extents(offsets: Column, size: int = CHUNK) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for first in range(0, len(offsets) - 1, size):
        edges = offsets.read(first, first + size + 1)
        yield edges[:-1], np.diff(edges)


def encode(
    spool: RawCorpus,
    encoder: Encoder,
    scheme: Scheme,
    *,
    labelled: bool = True,
    words: bool = False,
    team: Team = ALONE,
) -> Corpus:
    """With `words`, or for input that came as tokens, spans will begin and end where words do."""
    if spool.positions and bool(spool.features) != isinstance(encoder, Scaler):
        advice = "Pass --format text to take its characters as they are." if spool.features else "Give it a table."
        kinds = ("numbers", "text") if spool.features else ("text", "numbers")
        raise LongRNNError(f"{spool.place} and on: this is {kinds[0]}, and the model reads {kinds[1]}. {advice}")
    inputs, unknown = Column(encoder.dtype, (encoder.width,)), 0
    for chunk in encoder.encode(spool, team):
        inputs.append(chunk)
        unknown += encoder.count_unknown(chunk)
    targets, gaps = _targets(spool, scheme, team) if labelled else (None, 0)
    words = scheme.name == "bioes" and (words or spool.formats == ["conll"])
    kinds_of_spacing = Column(np.uint8) if words or scheme.name == "tokens" else None
    if kinds_of_spacing is not None:
        blanks = conll.BLANKS if words else spacing.all_blanks()
        for (chunk,) in team.map(lambda edges: [spacing.kinds(spool, edges[0], edges[1], blanks)], _ranges(spool)):
            kinds_of_spacing.append(chunk)
    return Corpus(
        inputs, spool.offsets, spool.levels, spool.labels, unknown, spool.unlabelled, targets, gaps, kinds_of_spacing
    )


def _targets(spool: RawCorpus, scheme: Scheme, team: Team) -> tuple[Column, int]:
    targets, indices = Column(np.min_scalar_type(-len(scheme.leaves) - 1)), scheme.label_indices(spool.labels)

    def classes_between(edges: tuple[int, int]) -> list[np.ndarray]:
        start, stop = edges
        levels = [overlapping(level, start, stop) for level in spool.levels]
        for spans in levels:
            spans["label"] = indices[spans["label"]]
        return [scheme.targets(levels, start, stop).astype(targets.dtype)]

    gaps = 0
    for (classes,) in team.map(classes_between, _ranges(spool)):
        targets.append(classes)
        gaps += int(np.count_nonzero(classes < 0))
    return targets, gaps


def _ranges(spool: RawCorpus) -> Iterator[tuple[int, int]]:
    size = CHUNK // 4
    return ((start, min(start + size, spool.positions)) for start in range(0, spool.positions, size))
