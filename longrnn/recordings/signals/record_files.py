"""The other files that a WFDB header names: those of its signals, or its segments."""

from collections.abc import Iterator
from pathlib import Path

HEADER = ".hea"


def named_by(header: Path) -> Iterator[Path]:
    """Give the files that a header may name, with the header and the signals of each segment. Not all exist."""
    for name in _first_words(header):
        segment = header.parent / (name + HEADER)
        yield from (header.parent / name, segment)
        yield from (header.parent / signals for signals in _first_words(segment))


def _first_words(header: Path) -> list[str]:
    """The first word of each line but the comments and the record's own, if there is such a file."""
    if not header.is_file():
        return []
    with header.open(encoding="ascii", errors="ignore") as file:
        return [word for line in file for word in line.split()[:1] if not word.startswith("#")][1:]
