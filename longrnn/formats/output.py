"""Where results go, and in which format: checked before the work starts, and replaced only when complete."""

import contextlib
import functools
import os
import stat
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO

from xopen import xopen

from longrnn.errors import LongRNNError, quote
from longrnn.formats import conll, conllu, html
from longrnn.formats.charsets import STDIN
from longrnn.formats.detection import COMPRESSION, FORMATS, format_suffix
from longrnn.formats.genome import bed, gff
from longrnn.formats.parts import OutputInfo, Tagged
from longrnn.formats.span_json import jsonl
from longrnn.formats.table import delimited, npy
from longrnn.system.files import replacing

_WRITERS: dict[str, Callable[[Iterable[Tagged], OutputInfo], Iterator[str] | Iterator[bytes]]] = {
    "jsonl": jsonl.write,
    "conllu": conllu.write,
    "conll": conll.write,
    "bed": bed.write,
    "gff3": gff.write,
    "csv": delimited.write,
    "tsv": functools.partial(delimited.write, delimiter="\t"),
    "npy": npy.write,
    "html": html.write,
}


def able_formats(scheme: str, *, features: bool) -> list[str]:
    """Those that can hold a model's results."""
    if features:
        return ["jsonl", "npy", "csv", "tsv"] if scheme == "rows" else ["jsonl"]
    return [
        "jsonl",
        "html",
        "npy",
        *{"tokens": ["conllu"], "bioes": ["conll", "gff3", "bed"]}.get(scheme, ["gff3", "bed"]),
    ]


def asked_format(out: Path | None, to: str | None, able: list[str]) -> str | None:
    """What `to` or the suffix asks for, if anything."""
    suffix = format_suffix(out) if out else ""
    named = suffix[1:] if suffix in (".tsv", ".html", ".gtf") else FORMATS.get(suffix)
    asked = named if to is None or (to, named) == ("csv", "tsv") else to
    if asked is not None and asked not in able:
        place = f"--to {quote(to)}" if to else f"--out {out}"
        raise LongRNNError(f"{place}: {quote(asked)} cannot hold this model's results. Use {' or '.join(able)}.")
    return asked


def usual_format(inputs: Iterable[str], able: list[str]) -> str:
    """That of the input, where it can hold the results."""
    (only, *others) = {"gff3" if name == "fasta" else name for name in inputs} or {"jsonl"}
    return only if only in able and not others else "jsonl"


def check_ids(format: str, outline: OutputInfo) -> None:
    if format in ("bed", "gff3", "csv", "tsv", "npy") and (format != "npy" or outline.features):
        seen: set[int] = set()
        for id in outline.ids:
            if hash(str(id)) in seen:
                raise LongRNNError(
                    f"Two documents have the id {quote(id)}, and {format} could not tell them apart. "
                    "Tag their files one at a time, or use --to jsonl."
                )
            if len(seen) < 1 << 19:
                seen.add(hash(str(id)))


def write(out: Path | None, format: str, documents: Iterable[Tagged], outline: OutputInfo) -> None:
    write_text(out, _WRITERS[format](documents, outline))


def write_text(out: Path | None, chunks: Iterator[str] | Iterator[bytes]) -> None:
    with _open(out) as file:
        for chunk in chunks:
            # A lone surrogate has no UTF-8 form, and its backslash form is a JSON escape.
            file.write(chunk.encode("utf-8", "backslashreplace") if isinstance(chunk, str) else chunk)


def check_output(out: Path | None, inputs: Iterable[Path]) -> None:
    """Refuse an output that cannot be written, or is one of `inputs`. None is stdout."""
    if out is not None:
        if out.is_dir():
            raise LongRNNError(f"--out {out} is a folder. Name a file, such as {out / 'tagged.jsonl'}.")
        folder = next(parent for parent in out.resolve().parents if parent.exists())
        if not is_stream(out) and not (folder.is_dir() and os.access(folder, os.W_OK)):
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


def is_stream(path: Path) -> bool:
    """A device or a pipe is written to, never replaced."""
    return path.exists() and (not path.is_file() or path.parts[:3] in (("/", "dev", "stdout"), ("/", "dev", "fd")))


@contextlib.contextmanager
def _open(out: Path | None) -> Iterator[IO[bytes]]:
    with contextlib.ExitStack() as stack:
        if out is None:
            file: IO[bytes] = sys.stdout.buffer
        elif is_stream(out):
            file = stack.enter_context(out.open("ab"))
        else:
            out.resolve().parent.mkdir(parents=True, exist_ok=True)
            file = stack.enter_context(replacing(out))
            if compression := COMPRESSION.get(out.suffix.lower()):
                file = stack.enter_context(xopen(file, "wb", format=compression, threads=0))
        yield file
        file.flush()
