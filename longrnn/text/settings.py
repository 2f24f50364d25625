"""The settings that only text has."""

from dataclasses import dataclass
from typing import Literal

from longrnn.settings import Bounds, WingSettings, setting


@dataclass(frozen=True)
class TextReading(WingSettings):
    """How files of labelled text are read."""

    group = "reading"

    token_column: str | None = setting(None, tasks=("tag", "regress"), commands=("eval", "tag"))
    """Which of CoNLL columns has the words, by name or by number from 0. By default the first that is not numbers."""


@dataclass(frozen=True)
class Pairs(WingSettings):
    """What is learned from pairs of a source and a target."""

    group = "data"

    target_unit: Literal["char", "byte", "word"] | None = setting(None, tasks=("seq2seq",))
    """The same for the targets of seq2seq. By default it is --unit."""
    max_length: int = setting(512, bounds=Bounds(1, 16_384), tasks=("seq2seq",))
    """For seq2seq, pairs with a side of more positions than this are left out, and counted."""
