"""The scheme of an imported model, whose classes someone else has named."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self

from longrnn.data.labels.codec import PARTS, Arc, Codec
from longrnn.data.labels.scheme import Scheme

_PREFIXES = PARTS | {"M": PARTS["I"], "L": PARTS["E"], "U": PARTS["S"]}
"""Those of BIOES, BMES and BILOU."""


@dataclass(frozen=True)
class Tags(Codec):
    """An imported model's classes as they are, in any order: O, and labels with or without a prefix such as B-.

    As in the CoNLL scorer, a span ends where the label changes, before a tag that opens one, and after one that closes.
    """

    tags: tuple[str, ...] = ()
    prefixed: bool = True

    scheme = Scheme("tags")

    @classmethod
    def of(cls, tags: Iterable[str]) -> Self:
        """Make the codec whose classes are `tags`, and find out whether they have prefixes."""
        tags = tuple(tags)
        prefixed = (
            any(tag[:2] in ("B-", "B_", "I-", "I_") for tag in tags)
            or {"B", "I"} <= set(tags)
            or {"B", "E", "S"} <= set(tags)
        )
        labels = dict.fromkeys(_parsed(tag, prefixed)[0] for tag in tags if tag != "O")
        return cls(tuple(labels), tags, prefixed)

    def arcs(self) -> Iterator[Arc]:
        """Give each tag as an arc from state 0 to state 0."""
        for tag in self.tags:
            label, opens, closes = _parsed(tag, self.prefixed)
            yield Arc(tag) if tag == "O" else Arc(tag, 0, 0, self.labels.index(label), opens, closes)


def _parsed(tag: str, prefixed: bool) -> tuple[str, bool, bool]:
    """A tag's label, and whether it opens and closes a span."""
    if prefixed and tag[0] in _PREFIXES and tag[1:2] in ("-", "_") and tag[2:]:
        return tag[2:], *_PREFIXES[tag[0]]
    if prefixed and tag in _PREFIXES:
        return "span", *_PREFIXES[tag]
    return tag, False, False
