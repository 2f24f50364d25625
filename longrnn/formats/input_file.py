"""A file whose format is known, as its reader gets it."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from longrnn.format_table import FileFormat
from longrnn.formats.charsets import decode, display_name, read_bytes
from longrnn.formats.lines import Lines


@dataclass(frozen=True)
class File:
    """An input file, to be read once. Only a pipe stays open until then, since there may be very many files."""

    path: Path
    format: FileFormat
    encoding: str | None
    empty: bool
    pipe: Iterator[bytes] | None
    """All the bytes of a file that cannot be opened again."""

    @property
    def name(self) -> str:
        """The file's name in messages."""
        return display_name(self.path)

    def bytes(self) -> Iterator[bytes]:
        """Read the decompressed bytes, in chunks."""
        return self.pipe or read_bytes(self.path)

    def text(self) -> Iterator[str]:
        """Read the decoded text, in chunks."""
        return decode(self.bytes(), self.name, self.encoding)

    def lines(self) -> Lines:
        """Read the text line by line."""
        return Lines(self.text(), self.name)
