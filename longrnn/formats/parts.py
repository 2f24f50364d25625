"""Documents in parts, so that none has to fit in memory.

A reader yields a document's text and spans in any number of parts and in any order, and then its `End`.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple


class Marks(NamedTuple):
    """Spans as `(start, end, label)`, just as they were written: the spool checks them, once for all formats."""

    place: str
    spans: list[tuple[Any, Any, Any]]


class End(NamedTuple):
    place: str
    id: Any
    labelled: bool


Part = str | Marks | End


class Tagged(NamedTuple):
    """A document for a writer, which must use up `text` and then `spans`: batches of (start, end, label, score)."""

    id: Any
    text: Iterable[str]
    spans: Iterable[list[tuple[int, int, str, float]]]
