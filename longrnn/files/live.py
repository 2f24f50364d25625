"""A pipe's text or table in pieces, each as soon as it has come, and spans as lines of JSON."""

import contextlib
import io
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import cast

from longrnn import registry
from longrnn.config import Reading
from longrnn.errors import LongRNNError, quote
from longrnn.files.charsets import CHUNK_BYTES, STDIN, display_name
from longrnn.files.detection import open_file
from longrnn.files.input_file import File
from longrnn.files.parts import FoundBatch, Rows
from longrnn.files.span_json.json_writing import SpanObjects
from longrnn.wing import ContentKind, Reference


def open_live(paths: Sequence[Path], reading: Reading, to: str | None) -> File:
    """Open the one input of a stream, which must be a table if `reading` has features, and otherwise plain text."""
    if len(paths) != 1:
        raise LongRNNError(f"--stream tags one document, and got {len(paths):,} files. Give one, or - for a pipe.")
    if to not in (None, "jsonl"):
        raise LongRNNError(f"--to is {quote(to)}, and --stream writes a line of JSON for each span. Drop --to.")
    (path,) = paths
    wanted, _ = _live_format(reading)
    noun = "a delimited table" if reading.feature_columns else "plain text"
    formats = registry.formats()
    if path != STDIN and path.is_file():
        file = open_file(path, reading, labelled=False)
    else:
        named = formats[wanted if reading.format == "auto" else reading.format]
        file = File(path, formats[named.read_as or named.name], reading.encoding, empty=False, pipe=_as_they_come(path))
    if file.format.name != wanted:
        raise LongRNNError(
            f"{file.name} is {file.format.name}, and --stream reads {noun} for this model. Drop --stream, or pass "
            f"--format {wanted}."
        )
    return file


def pieces(file: File, reading: Reading) -> Iterator[str] | Iterator[Rows]:
    """Give what has come of a file that `open_live` opened, without waiting for more."""
    return registry.load(_live_format(reading)[1])(file, reading)


def write_lines(batches: Iterable[FoundBatch], objects: SpanObjects) -> None:
    """Write a line for each span to standard output, and flush it."""
    for batch in batches:
        # Within a label, a quotation mark is escaped.
        text = objects.text(batch).replace('}, {"start": ', '}\n{"start": ') + "\n"
        sys.stdout.buffer.write(text.encode("utf-8", "backslashreplace"))
        sys.stdout.buffer.flush()


def _live_format(reading: Reading) -> tuple[str, Reference]:
    kind: ContentKind = "numbers" if reading.feature_columns else "text"
    return next(wing.live[kind] for wing in registry.wings() if kind in wing.live)


def _as_they_come(path: Path) -> Iterator[bytes]:
    """Chunks of a pipe, and then an empty one."""
    with contextlib.ExitStack() as stack:
        try:
            pipe = cast(io.BufferedReader, sys.stdin.buffer if path == STDIN else stack.enter_context(path.open("rb")))
            while chunk := pipe.read1(CHUNK_BYTES):
                yield chunk
        except OSError as error:
            raise LongRNNError(f"{display_name(path)} cannot be read: {error.strerror}.") from None
    yield b""
