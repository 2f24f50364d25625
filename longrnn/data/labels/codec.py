"""The classes that a network gives for some labels, and which sequences of them are legal.

Legality is a small automaton. Each class is an arc from the state it `leaves` to the state it `enters`, and a document
begins and ends in state 0.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np

from longrnn.data.labels.decoding import Decoding
from longrnn.data.labels.scheme import Scheme
from longrnn.data.raw.corpus import RawCorpus
from longrnn.system.column import Column

PARTS = {"B": (True, False), "I": (False, False), "E": (False, True), "S": (True, True)}
"""Whether a span opens, and whether it closes, at Begin, Inside, End and Single."""


class Arc(NamedTuple):
    """A class, as an arc of the automaton. A position's target says most about it, and nothing untrue."""

    name: str
    leaves: int = 0
    enters: int = 0
    label: int = -1
    """Its index among the codec's labels, or -1 outside any span."""
    opens: bool = False
    closes: bool = False
    """Whether it stands only at a span's first position, and only at its last."""
    detail: int = 0
    """What tells apart classes that agree in the three fields above."""
    kinds: tuple[int, ...] | None = None
    """The `spacing.kinds` at which it may stand, if blanks are heeded. By default spans begin and end with words."""


class Cover(NamedTuple):
    """The span that covers each position of a range."""

    inside: np.ndarray
    span: np.ndarray
    before: np.ndarray
    after: np.ndarray
    """How many of the span's positions come before and after this one."""

    @classmethod
    def of(cls, spans: np.ndarray, start: int, stop: int) -> Self:
        """Spread sorted spans over the positions `[start, stop)`."""
        edges = np.r_[start, spans["start"].clip(start, stop), stop]
        positions = np.arange(start, stop)
        span = np.r_[np.zeros(1, spans.dtype), spans].repeat(np.diff(edges))
        return cls(positions < span["end"], span, positions - span["start"], span["end"] - 1 - positions)

    @property
    def labels(self) -> np.ndarray:
        """Each position's label, or -1."""
        return np.where(self.inside, self.span["label"], -1)


@dataclass(frozen=True)
class Codec(ABC):
    """The classes of one track. A subclass needs only a `scheme` and `arcs`, and is named in its wing's `schemes`.

    This one has a class for each span's first position, and one for the others:

        class BeginInside(Codec):
            scheme = Scheme("begin-inside")

            def arcs(self):
                yield Arc("O")
                for index, label in enumerate(self.labels):
                    yield Arc(f"B-{label}", label=index, opens=True)
                    yield Arc(f"I-{label}", label=index)

    A subclass that is a frozen dataclass has its fields stored with a model, as JSON. Each needs a default.
    """

    labels: tuple[str, ...]

    scheme: ClassVar[Scheme]

    @abstractmethod
    def arcs(self) -> Iterable[Arc]:
        """Give the classes, in the order of the network's outputs."""

    @property
    def tolerance(self) -> int:
        """The positions by which a span may be off, in scores. `details` also sees so many beyond those it is for."""
        return 0

    def details(self, covers: Sequence[Cover]) -> np.ndarray | int:
        """Give each position's `Arc.detail`, from the gold spans that cover it on each level."""
        return 0

    def fitted(self, train: RawCorpus, targets: Column, kinds: Column | None) -> Self:
        """Fit the fields to the training data, its classes and its `spacing.kinds`. The classes must not change."""
        return self

    def decoding(self) -> Decoding:
        """Say which path is the result. By default it is the likeliest."""
        return Decoding()

    def phases(self, spans: np.ndarray, last_classes: np.ndarray) -> np.ndarray | int:
        """Give each decoded span's phase, as in GFF3, from the class of its last position."""
        return 0


def bioes_arcs(label: str, index: int, state: int) -> Iterator[Arc]:
    """Make Begin, Inside, End and Single for the label of that `index`. Inside its spans, the automaton has `state`."""
    for part, (opens, closes) in PARTS.items():
        yield Arc(f"{part}-{label}", 0 if opens else state, 0 if closes else state, index, opens, closes)


def label_indices(labels: Sequence[str], names: Iterable[str]) -> np.ndarray:
    """Give each name's index in `labels`, or -1."""
    indices = {label: index for index, label in enumerate(labels)}
    return np.array([indices.get(name, -1) for name in names], np.int64)
