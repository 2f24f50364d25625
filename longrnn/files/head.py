"""The beginning of a file, by which its format is recognised."""

import functools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from longrnn.config import Reading

LENGTH = 1 << 16
_MOST_LINES = 200


class Evidence(IntEnum):
    """How well a file's content shows its format."""

    WEAK = 1
    """It could be, if no other format is clear."""
    CLEAR = 2
    """It is, unless its suffix names another format."""
    OF_HEADER = 3
    """It is, by the names of its columns, which say more than a table's suffix."""
    OVERRULING = 4
    """It is, though its suffix may name another format."""


class Recognition(NamedTuple):
    """The format that a file seems to have."""

    format: str
    evidence: Evidence


@dataclass(frozen=True)
class Head:
    """What is known of a file of text before it is read."""

    name: str
    named: str | None
    """The format that its suffix stands for."""
    text: str
    """At most its first `LENGTH` characters."""
    reading: Reading
    labelled: bool
    """Whether it is read for its labels."""
    read_on: Callable[[], Iterator[str]]
    """Gives all of its text, in chunks, for a format that shows only later."""

    @functools.cached_property
    def lines(self) -> list[str]:
        """Its first whole lines that are not blank, stripped."""
        lines = re.split(r"[\r\n]+", self.text, maxsplit=_MOST_LINES)[:_MOST_LINES]
        filled = [line.strip() for line in lines if line.strip()]
        return filled[:-1] if len(self.text) == LENGTH else filled

    @property
    def first_line(self) -> str:
        """The first of those that is no comment."""
        return next((line for line in self.lines if not line.startswith("#")), "")
