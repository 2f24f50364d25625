"""What a label scheme is: how spans become one class a position, and which sequences of classes are legal.

Legality is a small automaton. Each class is an arc from the state it `leaves` to the state it `enters`, and a document
begins and ends in state 0. Decoding needs only that. No caller knows what a class means, or asks which scheme it has.
"""

import dataclasses
import functools
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from longrnn.config import Config, Overlaps, Reading
from longrnn.data.labels import spacing
from longrnn.data.labels.automaton import Automaton
from longrnn.data.raw.corpus import RawCorpus
from longrnn.data.raw.spans import clipped, overlapping
from longrnn.system.column import Column

LACKING = -1
"""The target of a position whose gold label the model lacks."""
UNLABELLED = -2
"""The target of a position that nobody has labelled."""

LABELS_HINT = 'A labelled record looks like {"text": "Ada ran", "spans": [{"start": 0, "end": 3, "label": "PER"}]}.'

PARTS = {"B": (True, False), "I": (False, False), "E": (False, True), "S": (True, True)}
"""Whether a span opens, and whether it closes, at Begin, Inside, End and Single."""

Fold = Literal["none", "case", "blanks"]
"""What counts as the same: ASCII letters of either case; or all blanks, but for the line end that ends a paragraph."""

AnyArray = Any
"""One of NumPy or of JAX, which this layer does not import. Its `__array_namespace__()` has the functions for it."""

_MOST_DETAILS = 4


class Arc(NamedTuple):
    """A class, as an arc of the automaton."""

    name: str
    leaves: int = 0
    enters: int = 0
    label: int = -1
    opens: bool = False
    closes: bool = False
    detail: int = 0
    """What tells apart classes that agree in the three fields above."""


class Level(NamedTuple):
    """One level of spans: for each class, its index in `labels` or -1, and whether a span opens or closes there."""

    labels: np.ndarray
    opens: np.ndarray | None
    closes: np.ndarray | None
    """Without these, the scheme's `breaks` part the spans."""


class Decoding(NamedTuple):
    """The automaton whose best path, by the scores of `Scheme.weigh`, is a tagger's result."""

    automaton: Automaton
    classes: np.ndarray | None = None
    """The scheme's class for each of the automaton's, if they are not the same."""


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


@dataclass(frozen=True)
class Scheme(ABC):
    """A label scheme. The class says how its data is read and prepared, and an instance has the labels and classes.

    Its fields are stored with a model. A field that is added later needs a default, which older models then get.
    """

    labels: tuple[str, ...]

    name: ClassVar[str]
    """Its key among a wing's `schemes`."""
    noun: ClassVar[str] = "spans"
    """What its labels are called in messages."""
    hint: ClassVar[str] = LABELS_HINT
    """The advice for data that has no span."""
    overlaps: ClassVar[Overlaps] = "error"
    """The default of `--overlaps`."""
    outer_label: ClassVar[str | None] = None
    """The label whose spans enclose the others, on a second level."""
    cuts_spans: ClassVar[bool] = False
    """Whether the validation part may begin inside a span."""
    by_row: ClassVar[bool] = False
    """Whether a label belongs to each position by itself, so that a span is only a run of them."""
    has_rest: ClassVar[bool] = False
    """Whether the positions between a recording's intervals need a label of their own."""
    plain_tags: ClassVar[bool] = False
    """Whether each span is one word, and its label that word's whole tag."""
    has_tracks: ClassVar[bool] = False
    """Whether `for_labels` lays out tracks, so that its spans may overlap."""
    results: ClassVar[tuple[str, ...]] = ("spans", "probabilities", "intervals")
    """The forms that its results can take, which decide the formats that can hold them."""

    # Reading and fitting, in the order of the calls.

    @classmethod
    def overlap_rule(cls, reading: Reading) -> Overlaps:
        """Say what becomes of spans that overlap."""
        return reading.overlaps or cls.overlaps

    @classmethod
    def clipped(
        cls, spans: np.ndarray, start: int | np.ndarray, stop: int | np.ndarray, labels: list[str]
    ) -> np.ndarray:
        """Give what is left of each span in `[start, stop)`."""
        return clipped(spans, start, stop)

    @classmethod
    def reading_warnings(cls, data: RawCorpus) -> Iterable[str]:
        """Warn of labelled data as it is read, for training or for scoring."""
        return ()

    @classmethod
    def scoring_warnings(cls, data: RawCorpus) -> Iterable[str]:
        """Warn of gold that is not scored as it was published."""
        return [data.overlap_note] if data.overlap_note else ()

    @classmethod
    def defaults(cls, usual: dict[str, Any]) -> dict[str, Any]:
        """Choose the default settings for text, given the `usual` ones for such a text."""
        return usual

    @classmethod
    def training_warnings(cls, data: RawCorpus) -> Iterable[str]:
        """Warn of labels that do not seem to fit their content."""
        return ()

    @classmethod
    def augmented(cls, train: RawCorpus, data: RawCorpus, config: Config) -> RawCorpus:
        """Add to the training part of `data` whatever follows from it."""
        return train

    @classmethod
    def fold(cls, config: Config) -> Fold:
        """Say which characters the alphabet takes for the same."""
        return "none"

    @classmethod
    def for_labels(cls, labels: tuple[str, ...], base: object = None) -> Self:
        """Make the scheme for the training data's labels. Those of a `base` of the same kind keep their places."""
        if isinstance(base, cls):
            labels = tuple(dict.fromkeys([*base.labels, *labels]))
        return cls(labels)

    @classmethod
    def for_crf(cls) -> "type[Scheme]":
        """Give the scheme that a CRF learns these labels by."""
        return cls

    def blanks(self, *, words: bool) -> str | None:
        """Name the blanks that constrain decoding, if any do. With `words`, the input came as words."""
        return None

    def fitted(self, train: RawCorpus, targets: Column, kinds: Column | None) -> Self:
        """Fit the decoding to the training data, its classes and its `spacing.kinds`. The classes must not change."""
        return self

    # The automaton.

    @abstractmethod
    def _arcs(self) -> Iterator[Arc]:
        """The classes, in the order of the network's outputs."""

    def _details(self, covers: Sequence[Cover], labels: np.ndarray) -> np.ndarray:
        """Each position's `Arc.detail`."""
        return np.zeros_like(labels)

    @functools.cached_property
    def _columns(self) -> dict[str, np.ndarray]:
        """Each field of `Arc`, as an array over the classes."""
        arcs = list(self._arcs())
        return {field: np.array([getattr(arc, field) for arc in arcs]) for field in Arc._fields}

    @property
    def classes(self) -> list[str]:
        """The name of each class."""
        return [arc.name for arc in self._arcs()]

    def class_keys(self) -> list[Hashable]:
        """Say what each output stands for, so that another model's weights can be matched to it."""
        return list(self.classes)

    @property
    def leaves(self) -> np.ndarray:
        """The state that each class leaves."""
        return self._columns["leaves"]

    @property
    def enters(self) -> np.ndarray:
        """The state that each class enters."""
        return self._columns["enters"]

    @functools.cached_property
    def automata(self) -> tuple[Automaton, ...]:
        """The automaton of each track."""
        return (Automaton.closed(self.leaves, self.enters, np.arange(len(self.leaves)), self.permitted()),)

    @property
    def parts(self) -> "tuple[Scheme, ...]":
        """The scheme of each track."""
        return (self,)

    @property
    def read_as(self) -> str:
        """The name of the scheme by whose rules its labelled data is read."""
        return self.name

    @property
    def track_starts(self) -> tuple[int, ...]:
        """The first class of each track but the first."""
        return ()

    @property
    def levels(self) -> list[Level]:
        """The levels of spans that the classes describe, the innermost first."""
        return [Level(self._columns["label"], self._columns["opens"], self._columns["closes"])]

    def targets_of(self, raw: RawCorpus, start: int, stop: int) -> np.ndarray:
        """Give the classes of a corpus's positions `[start, stop)`."""
        indices = label_indices(self.labels, raw.labels)
        levels = [overlapping(level, start, stop) for level in raw.levels[:2]]
        for spans in levels:
            spans["label"] = indices[spans["label"]]
        return self.targets(levels, start, stop)

    def targets(self, levels: Sequence[np.ndarray], start: int, stop: int) -> np.ndarray:
        """Give the classes of positions `[start, stop)`, from each level's sorted spans there. A label may be -1."""
        covers = [Cover.of(spans, start, stop) for spans in levels]
        inside, span, before, after = covers[0]
        labels = np.where(inside, span["label"], -1)
        opens = inside & (before == 0)
        closes = inside & (after == 0)
        key = tuple(part.astype(np.intp) for part in (labels, opens, closes, self._details(covers, labels)))
        return np.where(inside & (labels < 0), LACKING, self._class_table[key])

    @functools.cached_property
    def _class_table(self) -> np.ndarray:
        """The class for each label, opens, closes and detail. The last row is for no label."""
        table = np.full((len(self.labels) + 1, 2, 2, _MOST_DETAILS), LACKING)
        self._fill_class_table(table)
        return table

    def _fill_class_table(self, table: np.ndarray) -> None:
        for index, arc in enumerate(self._arcs()):
            table[arc.label, int(arc.opens), int(arc.closes), arc.detail] = index

    # Decoding and writing.

    def permitted(self) -> np.ndarray:
        """Say which `[kind of spacing, class]` may occur. By default spans begin and end where words do."""
        kinds = np.arange(spacing.KINDS)[:, None]
        may_open = np.isin(kinds, (spacing.FIRST, spacing.ONLY))
        may_close = np.isin(kinds, (spacing.LAST, spacing.ONLY))
        return (may_open | ~self._columns["opens"]) & (may_close | ~self._columns["closes"])

    @property
    def decoding(self) -> Decoding:
        """How a track is decoded."""
        return Decoding(self.automata[0])

    def weigh(self, log_probabilities: AnyArray) -> AnyArray:
        """Give the scores whose sum along a path decoding makes greatest. The array may be JAX's, and traced."""
        return log_probabilities

    def breaks(self, classes: np.ndarray) -> np.ndarray:
        """Say whether a span ends between each two neighbours, where a level does not. -1 is no class."""
        return np.diff(classes) != 0

    def phases(self, spans: np.ndarray, last_classes: np.ndarray) -> np.ndarray:
        """Give each decoded span's phase, as in GFF3, from the class of its last position."""
        return np.zeros(len(spans), int)

    # Storage.

    def describe_outputs(self) -> dict[str, Any]:
        """Describe the scheme as JSON."""
        return {"scheme": self.name, **dataclasses.asdict(self)}

    @classmethod
    def restore_outputs(cls, about: Mapping[str, Any]) -> Self:
        """Rebuild a stored scheme, with defaults for the fields that it lacks. Damage raises ValueError or KeyError."""
        stored = {field.name: about[field.name] for field in dataclasses.fields(cls) if field.name in about}
        stored |= {name: tuple(value) for name, value in stored.items() if isinstance(value, list)}
        stored["labels"] = tuple(about["labels"])
        scheme = cls(**stored)
        if scheme.classes != about["classes"]:
            raise ValueError("its classes do not follow from its labels")
        return scheme


def label_indices(labels: Sequence[str], names: Iterable[str]) -> np.ndarray:
    """Give each name's index in `labels`, or -1."""
    indices = {label: index for index, label in enumerate(labels)}
    return np.array([indices.get(name, -1) for name in names], np.int64)


def bioes_arcs(label: str, index: int, state: int) -> Iterator[Arc]:
    """Make Begin, Inside, End and Single for the label of that `index`. Inside its spans, the automaton has `state`."""
    for part, (opens, closes) in PARTS.items():
        yield Arc(f"{part}-{label}", 0 if opens else state, 0 if closes else state, index, opens, closes)
