"""Where results go, and in which format: checked before the work starts, and replaced only when complete."""

import contextlib
import os
import stat
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO

from xopen import xopen

from longrnn import registry
from longrnn.errors import LongRNNError, quote
from longrnn.files.charsets import COMPRESSION, STDIN
from longrnn.files.input_file import format_suffix
from longrnn.files.parts import OutputInfo, Predictions, Tagged
from longrnn.files.seen import SeenNames
from longrnn.files.source_files import companions
from longrnn.system.files import replacing
from longrnn.wing import ContentKind, FileFormat, Writer


def able_writers(forms: Sequence[str], content: ContentKind) -> dict[str, Writer]:
    """Give the writers that can hold one of a model's `forms` of results, by name. An earlier form is preferred."""
    able = [each for each in registry.writers() if each.holds in forms and each.content in (content, None)]
    best: dict[str, Writer] = {}
    for writer in sorted(able, key=lambda each: forms.index(each.holds)):
        best.setdefault(writer.name, writer)
    return {name: best[name] for name in registry.writable() if name in best}


def asked_writer(out: Path | None, to: str | None, able: Mapping[str, Writer]) -> Writer | None:
    """Give the writer that `to` or the suffix of `out` asks for, if any. It must be one of those that are `able`."""
    suffix = format_suffix(out) if out else ""
    formats = registry.formats()
    known: list[Writer | FileFormat] = [*registry.writers(), *formats.values()]
    named = next((each.name for each in known if suffix in each.suffixes.split()), None)
    suffix_refines = named in formats and formats[named].read_as == to  # as .tsv does --to csv
    asked = named if to is None or suffix_refines else to
    if asked is not None and asked not in able:
        place = f"--to {quote(to)}" if to else f"--out {out}"
        raise LongRNNError(f"{place}: {quote(asked)} cannot hold this model's results. Use {' or '.join(able)}.")
    return None if asked is None else able[asked]


def usual_writer(inputs: Iterable[str], able: Mapping[str, Writer]) -> Writer:
    """Choose the writer when none is asked for: that of the input's format, where it can hold the results."""
    usual = {registry.formats()[name].results_as or name for name in inputs}
    return able[usual.pop() if len(usual) == 1 and usual <= able.keys() else "jsonl"]


def check_ids(writer: Writer, info: OutputInfo) -> None:
    """Refuse repeated ids, if the writer could not tell their documents apart."""
    if writer.known_by:
        seen = SeenNames()
        for id in info.names if writer.known_by == "name" else info.ids:
            if seen.repeats(str(id)):
                raise LongRNNError(
                    f"Two documents have the id {quote(id)}, and {writer.name} could not tell them apart. "
                    "Tag their files one at a time, or use --to jsonl."
                )


def write(out: Path | None, writer: Writer, documents: Iterable[Tagged], info: OutputInfo) -> None:
    """Write tagged documents, to `out` or to standard output."""
    write_text(out, registry.load(writer.write)(documents, info))


def write_values(out: Path | None, writer: Writer, predictions: Predictions) -> None:
    """Write a regression's results, to `out` or to standard output."""
    write_text(out, registry.load(writer.write)(predictions))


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
    return any(format_suffix(path) in writer.suffixes.split() for writer in registry.writers())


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
