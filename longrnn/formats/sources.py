"""Whatever a user calls data (files, folders, standard input, `Document`s) as one stream of parts."""

import itertools
import logging
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from longrnn.config import Reading
from longrnn.document import Document, Span
from longrnn.errors import LongRNNError, quote
from longrnn.files import RUN_FILE
from longrnn.formats import jsonl
from longrnn.formats.decoding import STDIN, display_name, read_text
from longrnn.formats.parts import End, Marks, Part

Source = str | os.PathLike[str] | Document
Sources = Source | Iterable[Source]

_COMPRESSED = (".gz", ".bz2", ".xz", ".zst")
_JSON = (".jsonl", ".ndjson", ".json")
# Read as plain text, these would give a result that looks fine and means nothing.
_OTHER_FORMATS = (".conllu", ".conll", ".fa", ".fna", ".fasta", ".gff", ".gff3", ".bed", ".csv", ".tsv", ".npy")
_RECORD_START = re.compile(r'\s*\{\s*"')
_TEXT_CHUNK = 1 << 18

log = logging.getLogger(__name__)


def read_parts(data: Sources, reading: Reading, *, with_spans: bool) -> Iterator[Part]:
    """Read each source once, in order. Without `with_spans`, labels are not even looked at."""
    single = isinstance(data, str | bytes | os.PathLike | Document | dict) or not isinstance(data, Iterable)
    for number, source in enumerate([data] if single else data, 1):  # type: ignore[arg-type]
        if isinstance(source, Document):
            yield from _document_parts(source, number, with_spans)
        elif isinstance(source, str | os.PathLike):
            files = list_files(source)
            formats = {}
            for path in files:
                formats[path], parts = _open(path, reading, with_spans)
                yield from parts
            _name_strays(formats, with_spans)
        else:
            raise LongRNNError(f"Item {number} of the data is {quote(source)}. Give paths or longrnn.Document objects.")


def list_files(source: str | os.PathLike[str]) -> list[Path]:
    """The file itself, or a folder's files in sorted order, without hidden ones and run folders."""
    path = Path(source)
    if path == STDIN:
        return [path]
    if not os.path.exists(source):  # noqa: PTH110, as Path.exists raises on a text that was given for a path
        name = os.fspath(source)
        hint = "Check the path." if name.split() == [name] else "Check the path, or wrap a text in longrnn.Document."
        raise LongRNNError(f"{name if len(name) < 1000 and name.isprintable() else quote(name)}: no such file. {hint}")
    if not path.is_dir():
        return [path]
    if not (files := list(_walk(path, ()))):
        raise LongRNNError(f"{path} holds no data files. Hidden files and run folders are not read.")
    return files


def _walk(folder: Path, parents: tuple[Path, ...]) -> Iterator[Path]:
    real = folder.resolve()
    try:
        if real in parents or _is_run(folder):
            return
        entries = sorted(entry for entry in folder.iterdir() if not entry.name.startswith("."))
    except OSError as error:
        raise LongRNNError(f"{folder} cannot be read: {error.strerror}.") from None
    for entry in entries:
        yield from _walk(entry, (*parents, real)) if entry.is_dir() else [entry]


def _is_run(folder: Path) -> bool:
    if not (folder / RUN_FILE).is_file():
        return False
    with (folder / RUN_FILE).open("rb") as file:
        return b'"longrnn_version"' in file.read(200)


def format_suffix(path: Path) -> str:
    return (path.with_suffix("") if path.suffix.lower() in _COMPRESSED else path).suffix.lower()


def _open(path: Path, reading: Reading, with_spans: bool) -> tuple[str, Iterator[Part]]:
    name, suffix, kind = display_name(path), format_suffix(path), reading.format
    if kind == "auto" and suffix in _OTHER_FORMATS:
        raise LongRNNError(
            f"{name}: {suffix} files are not supported. Convert it to span JSON Lines, "
            "or pass --format text to take its characters as they are."
        )
    chunks = read_text(path, reading.encoding)
    head = next(chunks, "")
    chunks = itertools.chain([head] if head else [], chunks)
    if kind == "auto":
        if "\0" in head[:4096]:
            raise LongRNNError(
                f"{name} holds NUL characters, so it is binary, or UTF-16 without a byte-order mark. "
                "Move it away, or pass --encoding utf-16-le or --format text."
            )
        is_record = _RECORD_START.match(head) and '"text"' in head.lstrip().partition("\n")[0]
        kind = "jsonl" if suffix in _JSON or is_record else "text"
    if with_spans and not head:
        raise LongRNNError(f"{name} is empty. Remove it, or fill it with one JSON record a line.")
    if kind == "jsonl":
        return kind, jsonl.read(chunks, name, with_spans=with_spans)
    return kind, itertools.chain(chunks, [End(name, str(path), labelled=False)])


def _name_strays(formats: dict[Path, str], with_spans: bool) -> None:
    """Name plain text where labels are needed, and otherwise the files of a folder's rarer format."""
    usual = "jsonl" if with_spans else Counter(formats.values()).most_common(1)[0][0]
    strays = [display_name(path) for path, kind in formats.items() if kind != usual]
    if strays and len(strays) < len(formats):
        names = ", ".join(strays[:10]) + (f" and {len(strays) - 10:,} more" if len(strays) > 10 else "")
        fate = "left out, since plain text has no labels" if with_spans else "read in their own format"
        log.warning(f"Unlike the other files, these are not {usual} and were {fate}: {names}.")


def _document_parts(document: Document, number: int, with_spans: bool) -> Iterator[Part]:
    place = f"document {number}" + ("" if document.id is None else f" ({quote(document.id)})")
    if not isinstance(document.content, str):
        raise LongRNNError(f"{place}: the content is a {type(document.content).__name__}. It must be a str.")
    for start in range(0, len(document.content), _TEXT_CHUNK):
        yield document.content[start : start + _TEXT_CHUNK]
    if with_spans and document.spans is not None:
        spans = list(document.spans) if isinstance(document.spans, Iterable) else None
        if spans is None or not all(isinstance(span, Span) for span in spans):
            raise LongRNNError(f"{place}: the spans are {quote(document.spans)}. Give a list of longrnn.Span objects.")
        yield Marks(place, [(span.start, span.end, span.label) for span in spans])
    yield End(place, number if document.id is None else document.id, with_spans and document.spans is not None)
