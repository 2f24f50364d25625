"""Label schemes: how spans become one class a position, and which sequences of classes are legal.

Legality is a small automaton. Each class is an arc from the state it `leaves` to the state it `enters`, and a document
begins and ends in state 0. Decoding needs only that, and nothing outside this file knows what a class means.
"""

import functools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np

from longrnn.formats.genome.annotations import CODING, type_and_strand
from longrnn.formats.parts import SENTENCE, TOKEN
from longrnn.labels import spacing

LACKING, UNLABELLED = -1, -2
"""The targets of positions that have no class: the model lacks their gold label, or nobody gave them one."""

_PARTS = {"B": (True, False), "I": (False, False), "E": (False, True), "S": (True, True)}


class Arc(NamedTuple):
    name: str
    leaves: int = 0
    enters: int = 0
    label: int = -1
    opens: bool = False
    closes: bool = False
    detail: int = 0
    """What tells apart classes that agree in the three fields above."""


class Level(NamedTuple):
    """For each class, its index in `labels` or -1, and whether a span opens or closes there."""

    labels: np.ndarray
    opens: np.ndarray | None
    closes: np.ndarray | None
    """Without these, the scheme's `breaks` part the spans."""


class Cover(NamedTuple):
    """For each position, the span that covers it."""

    inside: np.ndarray
    span: np.ndarray
    before: np.ndarray
    after: np.ndarray
    """How many of the span's positions come before and after this one."""


@dataclass(frozen=True)
class Scheme:
    labels: tuple[str, ...]
    name: ClassVar[str]

    def _arcs(self) -> Iterator[Arc]:
        raise NotImplementedError

    def _details(self, covers: Sequence[Cover], labels: np.ndarray) -> np.ndarray:
        return np.zeros_like(labels)

    @functools.cached_property
    def _table(self) -> Arc:
        """Each field as an array over the classes."""
        return Arc(*map(np.array, zip(*self._arcs(), strict=True)))  # type: ignore[arg-type]

    def _column(self, field: str) -> np.ndarray:
        return getattr(self._table, field)

    @property
    def classes(self) -> list[str]:
        return [arc.name for arc in self._arcs()]

    @property
    def leaves(self) -> np.ndarray:
        return self._column("leaves")

    @property
    def enters(self) -> np.ndarray:
        return self._column("enters")

    @property
    def levels(self) -> list[Level]:
        return [Level(*map(self._column, ("label", "opens", "closes")))]

    def label_indices(self, names: Iterable[str]) -> np.ndarray:
        """Each name's index in `labels`, or -1."""
        indices = {label: index for index, label in enumerate(self.labels)}
        return np.array([indices.get(name, -1) for name in names], np.int64)

    def targets(self, levels: Sequence[np.ndarray], start: int, stop: int) -> np.ndarray:
        """The classes of positions `[start, stop)`, given each level's sorted spans there. A label may be -1."""
        covers = [_cover(spans, start, stop) for spans in levels]
        inside, span, before, after = covers[0]
        labels = np.where(inside, span["label"], -1)
        key = labels, inside & (before == 0), inside & (after == 0), self._details(covers, labels)
        return np.where(inside & (labels < 0), LACKING, self._classes[tuple(part.astype(np.intp) for part in key)])

    @functools.cached_property
    def _classes(self) -> np.ndarray:
        """By label, opens, closes and detail. The last row is for no label."""
        table = np.full((len(self.labels) + 1, 2, 2, 4), LACKING)
        for index, arc in enumerate(self._arcs()):
            table[arc.label, int(arc.opens), int(arc.closes), arc.detail] = index
        return table

    def breaks(self, classes: np.ndarray) -> np.ndarray:
        """Whether a span ends between each two neighbours, where a level does not say. -1 is no class."""
        return np.diff(classes) != 0

    def phases(self, spans: np.ndarray, last_classes: np.ndarray) -> np.ndarray:
        return np.zeros(len(spans), int)

    def permitted(self) -> np.ndarray:
        """`[kind of spacing, class]`: spans begin and end where words do."""
        table = np.ones((spacing.KINDS, len(self.leaves)), bool)
        for edge, field in ((spacing.FIRST, "opens"), (spacing.LAST, "closes")):
            table &= ~self._column(field) | np.isin(range(spacing.KINDS), (edge, spacing.ONLY))[:, None]
        return table

    def weigh(self, log_probabilities: np.ndarray) -> np.ndarray:
        """The scores whose sum along a path decoding makes greatest."""
        return log_probabilities


class Bioes(Scheme):
    """Outside, then Begin, Inside, End and Single for each label. Touching spans of one label stay distinct."""

    name = "bioes"

    def _arcs(self) -> Iterator[Arc]:
        yield Arc("O")
        for index, label in enumerate(self.labels):
            yield from _plain_arcs(label, index, index + 1)


@dataclass(frozen=True)
class Genes(Scheme):
    """BIOES for labels with strands. A coding base also has its place in the codon, which must go round in order."""

    evidence: float = 1.0
    """The weight of what a position says of its label, against what it says of an edge."""
    name = "genes"

    @functools.cached_property
    def _steps(self) -> np.ndarray:
        """How each label's place in the codon changes from left to right. The last is for no label."""
        steps = {(CODING, "+"): 1, (CODING, "-"): -1}
        return np.array([*(steps.get(type_and_strand(label), 0) for label in self.labels), 0])

    def _arcs(self) -> Iterator[Arc]:
        yield Arc("O")
        state = 1
        for index, (label, step) in enumerate(zip(self.labels, self._steps.tolist(), strict=False)):
            if not step:
                yield from _plain_arcs(label, index, state)
            for place in range(3 if step else 0):
                for part, (opens, closes) in _PARTS.items():
                    leaves, enters = 0 if opens else state + place, 0 if closes else state + (place + step) % 3
                    yield Arc(f"{part}{place + 1}-{label}", leaves, enters, index, opens, closes, place)
            state += 3 if step else 1

    def _details(self, covers: Sequence[Cover], labels: np.ndarray) -> np.ndarray:
        steps, (_, span, before, after) = self._steps[labels], covers[0]
        return np.abs(steps) * ((np.where(steps > 0, before, after) - span["phase"]) % 3)

    def phases(self, spans: np.ndarray, last_classes: np.ndarray) -> np.ndarray:
        after_first = (self._steps[spans["label"]] > 0) * (spans["end"] - spans["start"] - 1)
        return (after_first - self._column("detail")[last_classes]) % 3

    def weigh(self, log_probabilities: np.ndarray) -> np.ndarray:
        """Neighbouring bases all repeat the same evidence, which at full weight would drown a start or stop codon."""
        firsts = np.r_[0, 1 : log_probabilities.shape[1] : len(_PARTS)]
        of_labels = np.log(np.add.reduceat(np.exp(log_probabilities), firsts, axis=1) + 1e-30)
        return log_probabilities - (1 - self.evidence) * of_labels[:, (np.arange(len(self.leaves)) + 3) // len(_PARTS)]


@dataclass(frozen=True)
class Tokens(Scheme):
    """Tokens within sentences. The states are between sentences, between a sentence's tokens, and inside a token."""

    labels: tuple[str, ...] = (SENTENCE, TOKEN)
    inner_blanks: bool = True
    """Whether a token may have a blank inside."""
    name = "tokens"

    def _arcs(self) -> Iterator[Arc]:
        yield Arc("O")
        yield Arc("gap", 1, 1, detail=1)
        for part, (opens, closes) in _PARTS.items():
            for first in range(1 + opens):
                for last in range(1 + closes):
                    name = f"{part}-{TOKEN}" + "-first" * first + "-last" * last
                    yield Arc(
                        name, 1 - first if opens else 2, 1 - last if closes else 2, 1, opens, closes, first + 2 * last
                    )

    def _details(self, covers: Sequence[Cover], labels: np.ndarray) -> np.ndarray:
        token, sentence = covers
        first, last = (
            sentence.inside & (own == 0) & (outer == 0) for own, outer in zip(token[2:], sentence[2:], strict=True)
        )
        return np.where(token.inside, first + 2 * last, sentence.inside)

    @property
    def levels(self) -> list[Level]:
        inside = np.arange(len(self.leaves)) > 0
        return [*super().levels, Level(inside - 1, inside & (self.leaves == 0), inside & (self.enters == 0))]

    def permitted(self) -> np.ndarray:
        """Every other character is in a token, and a blank line ends the sentence."""
        in_token = self._column("label") >= 0
        table = np.tile(in_token, (spacing.KINDS, 1))
        table[spacing.BLANK] = ~in_token | (self.inner_blanks & (self.leaves == 2) & (self.enters == 2))
        table[spacing.PARAGRAPH] = np.arange(len(in_token)) == 0
        return table


class Rows(Scheme):
    """A class for each label, in any order. A position in no span is unlabelled."""

    name = "rows"

    def _arcs(self) -> Iterator[Arc]:
        return (Arc(label, label=index) for index, label in enumerate(self.labels))

    @property
    def levels(self) -> list[Level]:
        return [Level(self._column("label"), None, None)]

    def targets(self, levels: Sequence[np.ndarray], start: int, stop: int) -> np.ndarray:
        cover = _cover(levels[0], start, stop)
        return np.where(cover.inside, cover.span["label"], UNLABELLED)


@dataclass(frozen=True)
class Tags(Scheme):
    """An imported model's classes as they are, in any order: O, and labels with or without a prefix such as B-.

    As in the CoNLL scorer, a span ends where the label changes, before a tag that opens one, and after one that closes.
    """

    tags: Sequence[str] = ()
    prefixed: bool = True
    name = "tags"

    @classmethod
    def of(cls, tags: Iterable[str]) -> Self:
        tags = list(tags)
        prefixed = (
            any(tag[:2] in ("B-", "B_", "I-", "I_") for tag in tags)
            or {"B", "I"} <= set(tags)
            or {"B", "E", "S"} <= set(tags)
        )
        return cls(tuple(dict.fromkeys(_parsed(tag, prefixed)[0] for tag in tags if tag != "O")), tags, prefixed)

    def _arcs(self) -> Iterator[Arc]:
        for tag in self.tags:
            label, opens, closes = _parsed(tag, self.prefixed)
            yield Arc(tag) if tag == "O" else Arc(tag, 0, 0, self.labels.index(label), opens, closes)

    @functools.cached_property
    def _classes(self) -> np.ndarray:
        """Each kind of position takes the tag that says most about it, and nothing untrue."""
        table = np.full((len(self.labels) + 1, 2, 2, 4), LACKING)
        for index, arc in sorted(enumerate(self._arcs()), key=lambda item: (item[1].opens, item[1].closes)):
            table[arc.label, int(arc.opens) :, int(arc.closes) :] = index
        return table

    @property
    def levels(self) -> list[Level]:
        return [Level(self._column("label"), None, None)]

    def breaks(self, classes: np.ndarray) -> np.ndarray:
        labels = np.where(classes >= 0, self._column("label")[classes], -1)
        return (np.diff(labels) != 0) | self._column("opens")[classes[1:]] | self._column("closes")[classes[:-1]]


def _parsed(tag: str, prefixed: bool) -> tuple[str, bool, bool]:
    parts = _PARTS | {"M": _PARTS["I"], "L": _PARTS["E"], "U": _PARTS["S"]}
    if prefixed and tag[0] in parts and tag[1:2] in ("-", "_") and tag[2:]:
        return tag[2:], *parts[tag[0]]
    return ("span", *parts[tag]) if prefixed and tag in parts else (tag, False, False)


SCHEMES: dict[str, type[Scheme]] = {scheme.name: scheme for scheme in (Bioes, Genes, Tokens, Rows, Tags)}


def _plain_arcs(label: str, index: int, state: int) -> Iterator[Arc]:
    for part, (opens, closes) in _PARTS.items():
        yield Arc(f"{part}-{label}", 0 if opens else state, 0 if closes else state, index, opens, closes)


def _cover(spans: np.ndarray, start: int, stop: int) -> Cover:
    edges, positions = np.r_[start, spans["start"].clip(start, stop), stop], np.arange(start, stop)
    span = np.r_[np.zeros(1, spans.dtype), spans].repeat(np.diff(edges))
    return Cover(positions < span["end"], span, positions - span["start"], span["end"] - 1 - positions)
