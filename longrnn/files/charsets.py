"""A file's bytes as chunks of text: decompressed, strictly decoded, and otherwise exactly as given."""

import codecs
import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import webencodings
from xopen import xopen

from longrnn.errors import LongRNNError

CHUNK_BYTES = 1 << 18
IN_MEMORY = ".longrnn-in-memory"
"""The scratch folder of the files that stand in for a script's tables, and are named as those."""
STDIN = Path("-")
COMPRESSION = {".gz": "gz", ".bz2": "bz2", ".xz": "xz", ".zst": "zst"}


def display_name(path: Path) -> str:
    """Name a file as messages do."""
    if path.parent.name == IN_MEMORY:
        return path.stem
    return "standard input" if path == STDIN else str(path)


def decode(chunks: Iterator[bytes], name: str, encoding: str | None, errors: str = "strict") -> Iterator[str]:
    """Turn the chunks of `read_bytes` into chunks of text. None is empty, and newlines are not translated.

    A byte-order mark overrules `encoding`, and is dropped. The encoding `bytes` drops and refuses nothing.
    """
    if encoding == "bytes":
        yield from codecs.iterdecode(chunks, "utf-8", "surrogateescape")
        return
    # By its own names, webencodings would take latin-1 for cp1252 as browsers do, and would not know utf-16-le.
    codec = codecs.lookup(encoding or "utf-8")
    decoder = webencodings.IncrementalDecoder(webencodings.Encoding(codec.name, codec), errors)
    line = 1
    try:
        for chunk in chunks:
            if text := decoder.decode(chunk, final=not chunk):
                line += text.count("\n")
                yield text
    except UnicodeError as error:
        what = "the text"
        if isinstance(error, UnicodeDecodeError):
            line += error.object[: error.start].decode(error.encoding, "replace").count("\n")
            what = f"byte 0x{error.object[error.start]:02x}"
        raise LongRNNError(
            f"{name}, line {line}: {what} is not valid {decoder.encoding.name.upper()}. "
            "If this is a text file, name its encoding, such as --encoding cp1252."
        ) from None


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
