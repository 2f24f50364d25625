"""A file's format, from its name and its first lines."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from longrnn import registry
from longrnn.builtin import TEXT
from longrnn.config import Reading
from longrnn.errors import LongRNNError
from longrnn.files.charsets import decode, display_name, read_bytes
from longrnn.files.head import LENGTH, Evidence, Head, Recognition
from longrnn.files.input_file import File, format_suffix
from longrnn.system.column import Column

_ARCHIVE = re.compile(rb"PK\x03\x04|7z\xbc\xaf|Rar!\x1a|.{257}ustar(\x0000|  \x00)", re.DOTALL)


def open_file(path: Path, reading: Reading, *, labelled: bool) -> File:
    """Open a file once to detect its format, unless `reading` names one."""
    name = display_name(path)
    suffix = format_suffix(path)
    # Read as plain text, these would give a result that looks fine and means nothing.
    if reading.format == "auto" and (better := registry.merged(lambda wing: wing.unsupported).get(suffix)):
        raise LongRNNError(f"{name}: {suffix} files are not supported. Convert it to {better}.")
    rest = read_bytes(path)
    first = next(rest)
    if _ARCHIVE.match(first) and reading.encoding != "bytes":
        raise LongRNNError(f"{name} is an archive, such as zip or tar. Unpack it, and give the files in it.")
    pipe = None if path.is_file() else _Pipe(itertools.chain([first], rest))

    def read_on() -> Iterator[str]:
        return decode(pipe.peek() if pipe else read_bytes(path), name, reading.encoding)

    formats = registry.formats()
    named = next((each.read_as or each.name for each in formats.values() if suffix in each.suffixes.split()), None)
    if reading.format != "auto":
        format = formats[reading.format].read_as or reading.format
    elif marked := [each.name for each in formats.values() if each.magic and re.match(each.magic, first, re.DOTALL)]:
        format = marked[0]
    elif named and formats[named].magic:
        format = named
    else:
        text = next(decode(iter([first]), name, reading.encoding), "")[:LENGTH]
        format = _format_of_text(Head(name, named, text, reading, labelled, read_on))
    return File(path, formats[format], reading.encoding, empty=not first, pipe=pipe.read() if pipe else None)


class _Pipe:
    """Bytes that come only once. What is looked at ahead waits on disk."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._seen = Column(np.uint8)

    def peek(self) -> Iterator[bytes]:
        """Give the bytes from the start, and keep them."""
        yield from (chunk.tobytes() for chunk in self._seen.chunks())
        for chunk in self._chunks:
            self._seen.append(np.frombuffer(chunk, np.uint8))
            yield chunk

    def read(self) -> Iterator[bytes]:
        """Give all the bytes, and then an empty chunk."""
        yield from (chunk.tobytes() for chunk in self._seen.chunks())
        yield from filter(None, self._chunks)
        yield b""


def _format_of_text(head: Head) -> str:
    if "\0" in head.text[:4096] and head.reading.encoding != "bytes":
        raise LongRNNError(
            f"{head.name} holds NUL characters, so it is binary, UTF-32, or UTF-16 without a byte-order mark. "
            "Move it away, save it as UTF-8, or pass --encoding utf-16-le or --format text."
        )
    *wings, core = registry.wings()
    found: list[Recognition | None] = [Recognition(head.named, Evidence.CLEAR) if head.named else None]
    found += [registry.load(wing.recognise)(head) for wing in (core, *wings) if wing.recognise]
    best = max(filter(None, found), key=lambda each: each.evidence, default=None)
    return best.format if best else TEXT.name
