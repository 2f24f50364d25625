"""The encoded corpus: inputs and targets for every position of every document, end to end on disk."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from longrnn.data.encoders.base import Encoder
from longrnn.data.encoders.side_scales import side_for
from longrnn.data.labels import spacing
from longrnn.data.labels.scheme import UNLABELLED
from longrnn.data.labels.tracks import Tracks
from longrnn.data.raw.corpus import RawCorpus, extents
from longrnn.data.raw.spans import ranges_within
from longrnn.errors import LongRNNError
from longrnn.system.column import CHUNK, Column
from longrnn.system.team import ALONE, Team

_SAMPLED_WORDS = 4096
_ENOUGH_CHARACTERS = 100

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Corpus:
    """Documents encoded for a network, with their targets if they are labelled."""

    inputs: Column
    """Ids `[position, n-gram length]` with any `SideScales` columns, or normalised features `[position, feature]`."""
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
    """Each position's kind, where the input constrains the result."""
    target_offsets: Column | None = None
    """For pairs, whose targets have lengths of their own."""
    annotations: Column | None = None
    """A task's own gold, as rows with a `start` and an `end`, in the order of their documents."""
    names: Column | None = None
    """For numbers, the column of `RawCorpus.names`."""

    @property
    def documents(self) -> int:
        """The number of documents."""
        return len(self.offsets) - 1

    @property
    def positions(self) -> int:
        """The number of positions in all documents."""
        return len(self.inputs)

    def extents(self, size: int = CHUNK) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The starts and lengths of `size` documents at a time."""
        return extents(self.offsets, size)


def encode(
    raw: RawCorpus,
    encoder: Encoder,
    scheme: Tracks | None,
    *,
    labelled: bool = True,
    team: Team = ALONE,
) -> Corpus:
    """Encode a raw corpus. For input that came as words, spans will begin and end where words do."""
    if raw.positions and raw.kind != encoder.spec.reads:
        advice = "Pass --format text to take its characters as they are." if raw.features else "Give it a table."
        raise LongRNNError(
            f"{raw.place} and on: this is {raw.kind}, and the model reads {encoder.spec.reads}. {advice}"
        )
    side = side_for(encoder.side, raw, encoder.spec.unit)
    inputs = Column(encoder.spec.dtype, (encoder.spec.width,))
    unknown = 0
    for chunk in encoder.encode(raw, team):
        inputs.append(chunk)
        unknown += encoder.count_unknown(chunk)
    targets, gaps = _targets(raw, scheme, team) if scheme and labelled else (None, 0)
    came_as_words = raw.in_words or (raw.only_format is not None and raw.only_format.has_words)
    blanks = scheme.blanks(words=came_as_words) if scheme else None
    by_words = scheme is None or scheme.blanks(words=False) is None  # or the words are what it is to find
    kinds_of_spacing = None if blanks is None else _spacing(raw, blanks, by_words, team)
    if raw.in_words and _lacks_the_spaces_of_training(raw, encoder, inputs):
        log.warning(
            f"{raw.place} and on: these characters are joined without spaces, and the model knows no pair of them. If "
            "it learned them with spaces between, it will do worse here. Train it again, in a new folder."
        )
    if side and encoder.side:
        inputs = encoder.side.joined(inputs, side.chunks())
    fields = (inputs, raw.offsets, raw.levels, raw.labels, unknown, raw.unlabelled, targets, gaps, kinds_of_spacing)
    return Corpus(*fields, names=raw.names.column if raw.features else None)


def _lacks_the_spaces_of_training(raw: RawCorpus, encoder: Encoder, inputs: Column) -> bool:
    """Whether words of one character touch, and the model knows those characters and a space but none of the pairs."""
    words = raw.words.read(0, _SAMPLED_WORDS)
    seconds = words[1:, 0][(words[1:, 0] == words[:-1, 1]) & (words[1:, 1] == words[1:, 0] + 1)]
    if encoder.spec.unit != "char" or encoder.spec.width < 2 or len(seconds) < _ENOUGH_CHARACTERS:
        return False
    stop = int(seconds[-1]) + 1
    starts = raw.offsets.read(0, raw.offsets.search(stop))
    rows = inputs.read(0, stop)[np.setdiff1d(seconds, starts)]
    knows_characters = 2 * encoder.count_unknown(rows) < len(rows) and " " in encoder.spec.keys
    return knows_characters and len(np.unique(rows[:, 1])) == 1


def _spacing(raw: RawCorpus, blanks: str, by_words: bool, team: Team) -> Column:
    def kinds_between(edges: tuple[int, int]) -> list[np.ndarray]:
        return [spacing.kinds(raw, *edges, blanks, by_words=by_words)]

    kinds = Column(np.uint8)
    for (chunk,) in team.map(kinds_between, _ranges(raw)):
        kinds.append(chunk)
    return kinds


def _targets(raw: RawCorpus, scheme: Tracks, team: Team) -> tuple[Column, int]:
    targets = Column(np.min_scalar_type(-len(scheme.classes) - 1), (len(scheme),) if len(scheme) > 1 else ())

    def classes_between(edges: tuple[int, int]) -> list[np.ndarray]:
        start, stop = edges
        classes = scheme.targets_of(raw, start, stop).astype(targets.dtype).reshape(-1, *targets.shape)
        for first, last in (ranges_within(raw.unlabelled_ranges, start, stop) - start).tolist():
            classes[first:last] = UNLABELLED
        return [classes]

    gaps = 0
    for (classes,) in team.map(classes_between, _ranges(raw, len(scheme))):
        targets.append(classes)
        gaps += int(np.count_nonzero(classes < 0))
    return targets, gaps


def _ranges(raw: RawCorpus, columns: int = 1) -> Iterator[tuple[int, int]]:
    size = CHUNK // max(4, columns)
    return ((start, min(start + size, raw.positions)) for start in range(0, raw.positions, size))
