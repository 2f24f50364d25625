"""Where results go, and in which format: checked before the work starts, and replaced only when complete."""

import contextlib
import os
import stat
import sys
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import IO

from xopen import xopen

from longrnn.errors import LongRNNError, quote
from longrnn.format_table import FORMATS, Results
from longrnn.formats import load
from longrnn.formats.charsets import COMPRESSION, STDIN
from longrnn.formats.detection import format_suffix
from longrnn.formats.parts import OutputInfo, Predictions, Tagged
from longrnn.formats.seen import SeenNames
from longrnn.formats.source_files import companions
from longrnn.system.files import replacing

_BY_SUFFIX = {suffix: format.name for format in FORMATS.values() for suffix in format.suffixes.split()}
_GENERAL: tuple[Results, ...] = ("spans", "probabilities")
"""The forms that suit any text."""
_BY_ID: tuple[Results, ...] = ("intervals", "rows", "genes")
"""The forms in which only an id tells one document from another."""


def able_formats(results: Collection[Results], *, numbers: bool) -> list[str]:
    """List the formats that can hold one of a scheme's forms of `results`, the general ones first."""
    able = [format for format in FORMATS.values() if format.can_hold(results, numbers=numbers)]
    return [format.name for format in sorted(able, key=lambda format: format.text not in _GENERAL)]


def formats_for_values() -> list[str]:
    """List the formats that can hold a regression's results, the usual one first."""
    return [format.name for format in FORMATS.values() if format.write_values]


def asked_format(out: Path | None, to: str | None, able: list[str]) -> str | None:
    """Name the format that `to` or the suffix of `out` asks for, if any. It must be one of those that are `able`."""
    suffix = format_suffix(out) if out else ""
    named = _BY_SUFFIX.get(suffix)
    suffix_refines = named in FORMATS and FORMATS[named].read_as == to  # as .tsv does --to csv
    asked = named if to is None or suffix_refines else to
    if asked is not None and asked not in able:
        place = f"--to {quote(to)}" if to else f"--out {out}"
        raise LongRNNError(f"{place}: {quote(asked)} cannot hold this model's results. Use {' or '.join(able)}.")
    return asked


def usual_format(inputs: Iterable[str], able: list[str]) -> str:
    """Choose the format for results when none is asked for: that of the input, where it can hold them."""
    usual = {FORMATS[name].results_as or name for name in inputs}
    return usual.pop() if len(usual) == 1 and usual <= set(able) else "jsonl"


def check_ids(format: str, info: OutputInfo) -> None:
    """Refuse repeated ids, if the format could not tell their documents apart."""
    if FORMATS[format].holds(numbers=bool(info.features)) in _BY_ID:
        seen = SeenNames()
        for id in info.names if FORMATS[format].by_name else info.ids:
            if seen.repeats(str(id)):
                raise LongRNNError(
                    f"Two documents have the id {quote(id)}, and {format} could not tell them apart. "
                    "Tag their files one at a time, or use --to jsonl."
                )


def write(out: Path | None, format: str, documents: Iterable[Tagged], info: OutputInfo) -> None:
    """Write tagged documents in a format, to `out` or to standard output."""
    for_genes = FORMATS[format].write_genes if info.genetic_code is not None else None
    for_numbers = FORMATS[format].plot if info.features else None
    write_text(out, load(for_genes or for_numbers or FORMATS[format].write)(documents, info))


def write_values(out: Path | None, format: str, predictions: Predictions) -> None:
    """Write a regression's results in a format, to `out` or to standard output."""
    write_text(out, load(FORMATS[format].write_values)(predictions))


def write_text(out: Path | None, chunks: Iterator[str] | Iterator[bytes]) -> None:
    """Write chunks to `out` or to standard output. A file appears only when whole, compressed as its suffix says."""
    with _open(out) as file:
        for chunk in chunks:
            # A lone surrogate has no UTF-8 form, and its backslash form is a JSON escape.
            file.write(chunk.encode("utf-8", "backslashreplace") if isinstance(chunk, str) else chunk)


def check_output(out: Path | None, inputs: Collection[Path]) -> None:
    """Refuse an output that cannot be written, is one of `inputs` or belongs to one. None is stdout."""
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
        for path, other in companions(inputs):
            # Any file of a record's name may be its annotations, but not one that has the suffix of results.
            if _identity(other, sys.stdin) == written and not _holds_results(other):
                raise LongRNNError(
                    f"The output, {out or 'standard output'}, belongs to the input {path}. Name another."
                )


def _holds_results(path: Path) -> bool:
    named = _BY_SUFFIX.get(format_suffix(path))
    return named is not None and bool(FORMATS[named].write or FORMATS[named].write_values)


def _identity(path: Path | None, standard: IO[str]) -> tuple[int, int] | None:
    """What is the same for a regular file under all its names."""
    try:
        status = path.stat() if path else os.fstat(standard.fileno())
    except (OSError, ValueError, AttributeError):
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


def is_stream(path: Path) -> bool:
    """Say whether a path is a device or a pipe, which is written to and never replaced."""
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
