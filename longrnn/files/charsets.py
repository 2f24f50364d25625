"""A file's bytes as chunks of text: decompressed, strictly decoded, and otherwise exactly as given."""

import codecs
import contextlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from xopen import xopen

from longrnn.errors import LongRNNError

CHUNK_BYTES = 1 << 18
STDIN = Path("-")
COMPRESSION = {".gz": "gz", ".bz2": "bz2", ".xz": "xz", ".zst": "zst"}

# UTF-32 comes first, since its little-endian mark begins with UTF-16's.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_ARCHIVE = re.compile(rb"PK\x03\x04|7z\xbc\xaf|Rar!\x1a|.{257}ustar(\x0000|  \x00)", re.DOTALL)


def display_name(path: Path) -> str:
    """Name a file as messages do."""
    return "standard input" if path == STDIN else str(path)


def decode(chunks: Iterator[bytes], name: str, encoding: str | None) -> Iterator[str]:
    """The text of `read_bytes` without its byte-order mark. No chunk is empty, and newlines are not translated."""
    decoder: codecs.IncrementalDecoder | None = None
    line = 1
    first = encoding != "bytes"
    if encoding == "bytes":
        decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
    for chunk in chunks:
        if decoder is None:
            if _ARCHIVE.match(chunk):
                raise LongRNNError(f"{name} is an archive, such as zip or tar. Unpack it, and give the files in it.")
            encoding = encoding or next((kind for mark, kind in _MARKS.items() if chunk.startswith(mark)), "utf-8")
            decoder = codecs.getincrementaldecoder(encoding)()
        try:
            text = decoder.decode(chunk, final=not chunk)
        except UnicodeError as error:
            raise _undecodable(error, name, line, str(encoding)) from None
        if first and text:
            text = text.removeprefix("\ufeff")
            first = False
        line += text.count("\n")
        if text:
            yield text


def _undecodable(error: UnicodeError, name: str, line: int, encoding: str) -> LongRNNError:
    what = "the text"
    if isinstance(error, UnicodeDecodeError):
        line += error.object[: error.start].decode(encoding, "replace").count("\n")
        what = f"byte 0x{error.object[error.start]:02x}"
    return LongRNNError(
        f"{name}, line {line}: {what} is not valid {encoding.upper()}. "
        "If this is a text file, name its encoding, such as --encoding cp1252."
    )


def read_bytes(path: Path) -> Iterator[bytes]:
    """Chunks of the decompressed file, and then an empty one."""
    with contextlib.ExitStack() as stack:
        try:
            raw: IO[bytes] = sys.stdin.buffer if path == STDIN else stack.enter_context(path.open("rb"))
            stream = xopen(raw, "rb", threads=0)
            while chunk := stream.read(CHUNK_BYTES):
                yield chunk
        except MemoryError:
            raise
        except Exception as error:  # each decompressor has exceptions of its own
            reason = getattr(error, "strerror", None) or f"it is cut short or damaged ({error})"
            raise LongRNNError(f"{display_name(path)} cannot be read: {reason}.") from None
    yield b""
