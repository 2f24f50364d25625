"""A file whose format is known, as its reader gets it."""

import contextlib
import io
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from longrnn.errors import LongRNNError
from longrnn.files.charsets import COMPRESSION, decode, display_name, read_bytes
from longrnn.files.lines import Lines
from longrnn.system.files import scratch_file
from longrnn.wing import FileFormat


def format_suffix(path: Path) -> str:
    """Give the suffix that names a file's format, in lower case and without that of its compression."""
    return (path.with_suffix("") if path.suffix.lower() in COMPRESSION else path).suffix.lower()


def stem_of(path: Path) -> str:
    """Give a file's name without the suffixes of its compression and its format."""
    return (path.with_suffix("") if path.suffix.lower() in COMPRESSION else path).stem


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

    @property
    def stem(self) -> str:
        """The name of the recording in it."""
        return stem_of(self.path)

    @contextlib.contextmanager
    def seekable(self) -> Iterator[IO[bytes]]:
        """Open the decompressed bytes for reading in any order. A pipe or a compressed file is first copied to disk."""
        if self._is_plain():
            with self.path.open("rb") as file:
                yield file
            return
        with io.BufferedRandom(scratch_file()) as copy:  # type: ignore[arg-type]
            copy.writelines(self.bytes())
            copy.seek(0)
            yield copy

    def plain_path(self) -> Path:
        """Give the path for a library that opens the file itself."""
        if not self._is_plain():
            raise LongRNNError(f"{self.name} is compressed or is a pipe. Save it as a plain file.")
        return self.path

    def _is_plain(self) -> bool:
        if self.pipe is not None:
            return False
        first = next(self.bytes())
        with self.path.open("rb") as file:
            return file.read(len(first)) == first

    def bytes(self) -> Iterator[bytes]:
        """Read the decompressed bytes, in chunks."""
        return self.pipe or read_bytes(self.path)

    def text(self) -> Iterator[str]:
        """Read the decoded text, in chunks."""
        return decode(self.bytes(), self.name, self.encoding)

    def lines(self) -> Lines:
        """Read the text line by line."""
        return Lines(self.text(), self.name)
