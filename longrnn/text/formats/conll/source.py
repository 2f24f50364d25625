"""The lines of a file that is being tagged, on their way from its reader to a writer that fills one column."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from longrnn.files.span_json.long_records import Parsed

HEADER = -1
"""In place of a word's start, it marks the row that names the columns."""

Line = tuple[str, int | None]
"""A line without its end, and the start of its word in the document, if it has one."""


class Block(NamedTuple):
    """Some lines of the document whose `End` comes next, as the record of a `SourceLines`."""

    format: str
    lines: list[Line]
    about: Parsed = None
    """What the writer needs to know of the file. Only the file's first block has it."""


class Blocks:
    """The recorded lines of one format, to be taken document by document."""

    def __init__(self, records: Iterable[Parsed], format: str) -> None:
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
