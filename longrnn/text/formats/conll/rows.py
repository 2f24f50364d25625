"""A line of CoNLL columns as its cells, and what a sample of a column's cells shows it to be."""

import functools
import itertools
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
_MOST = 0.9


def fields(line: str) -> list[str]:
    """Split a line into its columns, at tabs or else at spaces."""
    line = line.strip(BLANKS)
    if "\t" in line:
        return [text.strip(" ") for text in line.split("\t")]
    if " -X- _ " in line and (exported := _LABEL_STUDIO.fullmatch(line)):
        return list(exported.groups())
    return [*filter(None, line.split(" "))]


def empty_cells_after(line: str) -> int:
    """Count the empty columns at the end of a line, which `fields` leaves out."""
    return line.count("\t", len(line.rstrip(BLANKS)))


def may_be_comment(cells: Sequence[str]) -> bool:
    """Say whether a line begins as a comment does."""
    return (cells[0] == "#" and len(cells) > 1) or cells[0].startswith("# ")


def is_comment(cells: Sequence[str]) -> bool:
    """Say whether a line is a comment, in a file whose last column is prefixed tags. Tokens may begin with # too."""
    return may_be_comment(cells) and not PREFIXED.fullmatch(cells[-1])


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
        if len(self.values) < 2:
            return 1.0
        return sum(a != b for a, b in itertools.pairwise(self.values)) / (len(self.values) - 1)

    @functools.cached_property
    def is_numbers(self) -> bool:
        """Whether nearly all are numbers, ranges or times."""
        return self.share(_NUMBER.fullmatch) >= _MOST

    @functools.cached_property
    def is_counter(self) -> bool:
        """Whether they count the lines, throughout or within each sentence."""
        if not all(value.isdecimal() and len(value) < 19 for value in self.counts):
            return False
        pairs = list(itertools.pairwise(map(int, self.values)))
        steps = sum(b == a + 1 for a, b in pairs)
        return steps > 0 and steps + sum(b <= min(a, 1) for a, b in pairs) >= _MOST * len(pairs)

    @functools.cached_property
    def is_ids(self) -> bool:
        """Whether they name the line or its sentence: they end in digits, or stay the same for long."""
        return self.share(lambda value: value[-1].isdecimal()) >= _MOST or self.changes < 0.3

    @functools.cached_property
    def is_prefixed(self) -> bool:
        """Whether they are tags like O and B-PER, if with mistakes."""
        fitting = self.share(lambda value: value == "0" or PREFIXED.fullmatch(value))
        return fitting >= 0.5 and not self.is_numbers and not are_plain(self.values)

    @functools.cached_property
    def is_capitals(self) -> bool:
        """Whether they are written as plain tags usually are: in Latin capitals, or as punctuation."""
        no_small = self.share(lambda value: value.isascii() and value == value.upper())
        return no_small >= _MOST and self.share(str.isupper) >= 0.5

    @property
    def is_quoted(self) -> bool:
        """Whether nearly all stand between quotation marks, as R and spreadsheets may write them."""
        return self.share(lambda value: len(value) > 2 and value[0] == value[-1] == '"') >= _MOST

    @functools.cached_property
    def labels(self) -> set[str]:
        """The labels of the spans that prefixed tags stand for."""
        return {tag[2] for tag in map(PREFIXED.fullmatch, self.filled) if tag and tag[2]}

    @property
    def is_chunks(self) -> bool:
        """Whether they are prefixed tags of phrases, such as B-NP."""
        return 2 * len(self.labels & _CHUNKS) > len(self.labels)
