"""The scheme of an imported model, whose classes someone else has named."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from longrnn.data.labels.scheme import PARTS, Arc, Level, Scheme

_PREFIXES = PARTS | {"M": PARTS["I"], "L": PARTS["E"], "U": PARTS["S"]}
"""Those of BIOES, BMES and BILOU."""


@dataclass(frozen=True)
class Tags(Scheme):
    """An imported model's classes as they are, in any order: O, and labels with or without a prefix such as B-.

    As in the CoNLL scorer, a span ends where the label changes, before a tag that opens one, and after one that closes.
    """

    tags: tuple[str, ...] = ()
    prefixed: bool = True

    name = "tags"

    @classmethod
    def of(cls, tags: Iterable[str]) -> Self:
        """Make the scheme whose classes are `tags`, and find out whether they have prefixes."""
        tags = tuple(tags)
        prefixed = (
            any(tag[:2] in ("B-", "B_", "I-", "I_") for tag in tags)
            or {"B", "I"} <= set(tags)
            or {"B", "E", "S"} <= set(tags)
        )
        labels = dict.fromkeys(_parsed(tag, prefixed)[0] for tag in tags if tag != "O")
        return cls(tuple(labels), tags, prefixed)

    def _arcs(self) -> Iterator[Arc]:
        for tag in self.tags:
            label, opens, closes = _parsed(tag, self.prefixed)
            yield Arc(tag) if tag == "O" else Arc(tag, 0, 0, self.labels.index(label), opens, closes)

    def _fill_class_table(self, table: np.ndarray) -> None:
        """Each kind of position takes the tag that says most about it, and nothing untrue."""
        for index, arc in sorted(enumerate(self._arcs()), key=lambda item: (item[1].opens, item[1].closes)):
            table[arc.label, int(arc.opens) :, int(arc.closes) :] = index

    @property
    def levels(self) -> list[Level]:
        """One level, whose spans are parted by `breaks`."""
        return [Level(self._columns["label"], None, None)]

    def breaks(self, classes: np.ndarray) -> np.ndarray:
        """End spans as the CoNLL scorer does."""
        labels = np.where(classes >= 0, self._columns["label"][classes], -1)
        return (np.diff(labels) != 0) | self._columns["opens"][classes[1:]] | self._columns["closes"][classes[:-1]]


def _parsed(tag: str, prefixed: bool) -> tuple[str, bool, bool]:
    """A tag's label, and whether it opens and closes a span."""
    if prefixed and tag[0] in _PREFIXES and tag[1:2] in ("-", "_") and tag[2:]:
        return tag[2:], *_PREFIXES[tag[0]]
    if prefixed and tag in _PREFIXES:
        return "span", *_PREFIXES[tag]
    return tag, False, False
