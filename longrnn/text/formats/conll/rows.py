"""A line of CoNLL columns as its cells, and what a sample of a column's cells shows it to be."""

import functools
import operator
import re
from collections import Counter
from collections.abc import Callable, Sequence

from longrnn.files.scripts import BLANKS
from longrnn.files.token_lists import NO_TAG, PREFIXED, are_plain

DOCSTART = "-DOCSTART-"
INNER_SPACE = "\u2005"
"""Stands for a space inside a token, so that no span ends there."""

_LABEL_STUDIO = re.compile(r"(\S+) (-X-) (_) ([BI]-.+)")
"""Its export parts the columns by spaces, and leaves those of a label in."""
_NUMBER = re.compile(r"[-+]?[.,]?\d[-+\d.,:/eETZ ]*|nan|NaN|NA")
_CHUNKS = frozenset(["NP", "VP", "PP", "ADJP", "ADVP", "SBAR", "PRT", "CONJP", "INTJ", "LST", "UCP", "NC", "VC", "PC"])
MOST = 0.9
"""The share of a column's cells that shows what it is."""


def fields(line: str) -> list[str]:
    """Split a line into its columns, at tabs or else at spaces."""
    line = line.strip(BLANKS)
    if " " not in line:
        return line.split("\t") if line else []
    if "\t" in line:
        return [text.strip(" ") for text in line.split("\t")]
    if " -X- _ " in line and (exported := _LABEL_STUDIO.fullmatch(line)):
        return list(exported.groups())
    return [*filter(None, line.split(" "))]


def padded(line: str, cells: list[str], width: int) -> list[str]:
    """Add the empty columns at the end of a line, which `fields` leaves out, up to a `width`."""
    return cells + [""] * min(width - len(cells), line.count("\t", len(line.rstrip(BLANKS))))


def starts_document(cells: Sequence[str]) -> bool:
    """Say whether a line marks the start of a document, in the column of tokens or in one of numbers before it."""
    return cells[0].upper() == DOCSTART or (len(cells) > 1 and cells[1] == DOCSTART)


class Cells:
    """One column of a sample of lines."""

    def __init__(self, values: Sequence[str]) -> None:
        self.values = values
        self.counts = Counter(values)
        self.filled = Counter({value: count for value, count in self.counts.items() if value not in NO_TAG})

    def share(self, test: Callable[[str], object]) -> float:
        """Give the share of the filled cells that pass a test."""
        return sum(count for value, count in self.filled.items() if test(value)) / max(1, self.filled.total())

    @functools.cached_property
    def changes(self) -> float:
        """The share of the cells that differ from the one above."""
        return sum(map(operator.ne, self.values, self.values[1:])) / (len(self.values) - 1) if self.values[1:] else 1

    @functools.cached_property
    def is_numbers(self) -> bool:
        """Whether nearly all are numbers, ranges or times."""
        return self.share(_NUMBER.fullmatch) >= MOST

    @functools.cached_property
    def is_ids(self) -> bool:
        """Whether they name the line or its sentence: they end in digits, or stay the same for long."""
        return self.share(lambda value: value[-1].isdecimal()) >= MOST or self.changes < 0.3

    @functools.cached_property
    def is_plain(self) -> bool:
        """Whether, as tags, they are plain ones."""
        return are_plain(self.values)

    @functools.cached_property
    def is_prefixed(self) -> bool:
        """Whether they are tags like O and B-PER, if with mistakes."""
        fitting = self.share(lambda value: value == "0" or PREFIXED.fullmatch(value))
        return fitting >= 0.5 and not self.is_numbers and not self.is_plain

    @functools.cached_property
    def is_capitals(self) -> bool:
        """Whether they are written as plain tags usually are: in Latin capitals, or as punctuation."""
        no_small = self.share(lambda value: value.isascii() and value == value.upper())
        return no_small >= MOST and self.share(str.isupper) >= 0.5

    @functools.cached_property
    def labels(self) -> set[str]:
        """The labels of the spans that prefixed tags stand for."""
        return {tag[2] for tag in map(PREFIXED.fullmatch, self.filled) if tag and tag[2]}

    @property
    def is_chunks(self) -> bool:
        """Whether they are prefixed tags of phrases, such as B-NP."""
        return 2 * len(self.labels & _CHUNKS) > len(self.labels)
