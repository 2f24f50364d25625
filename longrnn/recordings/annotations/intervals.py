"""Labels as intervals of rows, seconds or timestamps, and what a recording's own file says of them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from longrnn.files.parts import REST, TimeKind

Unit = Literal["rows", "clock"] | TimeKind
"""Rows count from 0, and a clock counts the seconds since midnight."""


class Interval(NamedTuple):
    """A label from `start` up to `end`. If those are equal, it is that of one row."""

    place: str
    start: float
    end: float
    label: str
    unit: Unit
    stated: bool = True
    """Whether a header or a flag gives the unit. Otherwise it is only what the spelling suggests."""
    origin: float | None = None
    """The local timestamp from which its seconds count, if its file states one."""


@dataclass(frozen=True)
class Annotations:
    """The labels of one recording. A reader yields those of its own file before the `End`, for the wing's intake."""

    intervals: Iterable[Interval] | None
    """None if nobody has annotated it. They can be read several times."""
    rest: str | None = REST
    """The label of the other rows, which are unlabelled without one."""


@dataclass(frozen=True)
class Stretch:
    """Where the next document lies in a recording that has pauses. A reader yields it for the wing's intake."""

    recording: str
    """The name of the whole."""
    number: int
    """From 1."""
    elapsed: float
    """The seconds from the start of the whole."""
    is_last: bool
