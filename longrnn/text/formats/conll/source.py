"""The lines of a file that is being tagged, on their way from its reader to a writer that fills one column."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from longrnn.files.parts import SourceLines

HEADER = -1
"""In place of a word's start, it marks the row that names the columns."""

_CHARACTERS_IN_A_PART = 1 << 16


class Block(NamedTuple):
    """Some lines of one document."""

    format: str
    about: Any
    """What the writer needs to know of the file. Only the file's first block has it."""
    lines: list[tuple[str, int | None]]
    """Each line without its end, and the start of its word in the document, if it has one."""


class Recorder:
    """Collects a file's lines. They belong to the document whose `End` comes next."""

    def __init__(self, format: str, about: object) -> None:
        self._block = Block(format, about, [])
        self._size = 0

    @property
    def is_full(self) -> bool:
        """Whether it is time to hand over the `part`."""
        return self._size >= _CHARACTERS_IN_A_PART

    def add(self, line: str, start: int | None = None, *, header: bool = False) -> None:
        """Add a line, with the start of its word if it has one."""
        self._block.lines.append((line, HEADER if header else start))
        self._size += len(line) + 1

    def extend(self, lines: list[str], starts: list[int]) -> None:
        """Add lines that each have a word, with the starts of those."""
        self._block.lines.extend(zip(lines, starts, strict=True))
        self._size += sum(map(len, lines)) + len(lines)

    def part(self) -> SourceLines:
        """Hand over the lines so far."""
        block = self._block
        self._block = Block(block.format, None, [])
        self._size = 0
        return SourceLines(block)


class Blocks:
    """The recorded lines of one format, to be taken document by document."""

    def __init__(self, records: Iterable[Any], format: str) -> None:
        blocks = ((document, Block(*record)) for document, record in records)
        self._blocks = ((document, block) for document, block in blocks if block.format == format)
        self._next = next(self._blocks, None)

    def has(self, document: int) -> bool:
        """Say whether the next lines are those of that document, counted from 0."""
        return self._next is not None and self._next[0] == document

    def of(self, document: int | None) -> Iterator[Block]:
        """Give a document's lines or, for None, all that are left."""
        while self._next and document in (None, self._next[0]):
            yield self._next[1]
            self._next = next(self._blocks, None)
