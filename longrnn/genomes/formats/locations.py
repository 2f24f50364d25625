"""The locations of GenBank's features, such as `complement(join(<1..90,200..>310))`."""

import re
from typing import NamedTuple

_OPERATOR = re.compile(r"(complement|join|order)\(")
_RANGE = re.compile(r"([^:(),]+:)?([<>]?)([0-9]{1,18})(?:(\.\.|\^)([<>]?)([0-9]{1,18}))?")
_DEEPEST = 8


class Range(NamedTuple):
    """The bases `[start, end)`, counted from 0, and whether the feature goes on beyond them on either side."""

    start: int
    end: int
    strand: int
    open_left: bool
    open_right: bool
    remote: bool
    """Whether they are another record's."""


def parse(text: str) -> list[Range]:
    """Give a location's ranges from 5' to 3', or raise `ValueError`. A site between two bases has none."""
    ranges, end = _location(text, 0, 0)
    if end < len(text):
        raise ValueError(text)
    return ranges


def _location(text: str, at: int, depth: int) -> tuple[list[Range], int]:
    """The ranges of the location that begins at `at`, and where it ends."""
    if depth < _DEEPEST and (operator := _OPERATOR.match(text, at)):
        ranges, at = _location(text, operator.end(), depth + 1)
        while text.startswith(",", at):
            more, at = _location(text, at + 1, depth + 1)
            ranges += more
        if not text.startswith(")", at):
            raise ValueError(text)
        if operator[1] == "complement":
            ranges = [each._replace(strand=-each.strand) for each in reversed(ranges)]
        return ranges, at + 1
    if not (match := _RANGE.match(text, at)):
        raise ValueError(text)
    record, before, first, between, after, last = match.groups("")
    if between == "^":
        return [], match.end()
    if int(first) < 1 or int(last or first) < 1:
        raise ValueError(text)
    marks = before + after
    return [Range(int(first) - 1, int(last or first), 1, "<" in marks, ">" in marks, bool(record))], match.end()
