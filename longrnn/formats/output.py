"""Where results go: checked before the work starts, and replaced only when complete."""

import contextlib
import os
import stat
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

from xopen import xopen

from longrnn.errors import LongRNNError
from longrnn.files import replacing
from longrnn.formats.decoding import STDIN
from longrnn.formats.sources import format_suffix

_COMPRESSION = {".gz": "gz", ".bz2": "bz2", ".xz": "xz", ".zst": "zst"}
_OTHER_FORMATS = (".conllu", ".conll", ".bed", ".gff", ".gff3", ".csv", ".tsv", ".html", ".npy")


def check_output(out: Path | None, to: str | None, inputs: Iterable[Path]) -> None:
    """Refuse an output that cannot be written, cannot hold the result, or is one of `inputs`. None is stdout."""
    if to not in (None, "jsonl"):
        raise LongRNNError(f"--to {to} is not supported. Use --to jsonl.")
    if out is not None:
        if to is None and format_suffix(out) in _OTHER_FORMATS:
            raise LongRNNError(f"{out}: {format_suffix(out)} files cannot be written. Name it .jsonl.")
        if out.is_dir():
            raise LongRNNError(f"--out {out} is a folder. Name a file, such as {out / 'tagged.jsonl'}.")
        folder = next(parent for parent in out.resolve().parents if parent.exists())
        if not _is_stream(out) and not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise LongRNNError(f"--out {out} cannot be written, since {folder} is not a writable folder.")
    if written := _identity(out, sys.stdout):
        for path in inputs:
            if _identity(None if path == STDIN else path, sys.stdin) == written:
                raise LongRNNError(f"The output, {out or 'standard output'}, is also the input {path}. Name another.")


def _identity(path: Path | None, standard: IO[str]) -> tuple[int, int] | None:
    """What is the same for a regular file under all its names."""
    try:
        status = path.stat() if path else os.fstat(standard.fileno())
    except (OSError, ValueError, AttributeError):
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


def _is_stream(path: Path) -> bool:
    """A device or a pipe is written to, never replaced."""
    return path.exists() and (not path.is_file() or path.parts[:3] in (("/", "dev", "stdout"), ("/", "dev", "fd")))


@contextlib.contextmanager
def open_output(out: Path | None) -> Iterator[IO[bytes]]:
    with contextlib.ExitStack() as stack:
        if out is None:
            file: IO[bytes] = sys.stdout.buffer
        elif _is_stream(out):
            file = stack.enter_context(out.open("ab"))
        else:
            out.resolve().parent.mkdir(parents=True, exist_ok=True)
            file = stack.enter_context(replacing(out))
            if compression := _COMPRESSION.get(out.suffix.lower()):
                file = stack.enter_context(xopen(file, "wb", format=compression, threads=0))
        yield file
        file.flush()
