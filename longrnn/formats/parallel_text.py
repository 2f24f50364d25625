"""Sources and their targets: two columns with a tab between them, or two files whose lines match."""

import itertools
import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from longrnn.config import Reading
from longrnn.document import Document
from longrnn.errors import LongRNNError, quote
from longrnn.formats.charsets import decode, display_name, read_bytes
from longrnn.formats.lines import Lines
from longrnn.formats.sources import Sources, each_source, list_files

_QUOTED = re.compile(r'"[^"]*(""[^"]*)+"')

log = logging.getLogger(__name__)


class Pair(NamedTuple):
    """A source and its target, with their place in the input."""

    place: str
    source: str
    target: str


def read_pairs(data: Sources, reading: Reading) -> Iterator[Pair]:
    """Read sources and targets. A file whose first line has no tab holds sources, and the next file their targets."""
    waiting: tuple[Lines, Iterator[str]] | None = None
    for number, source in each_source(data):
        if isinstance(source, Document):
            yield _of_document(source, number)
            continue
        for path in list_files(source):
            lines, tabbed, texts = _open(path, reading)
            if waiting:
                yield from _side_by_side(*waiting, lines, texts)
                waiting = None
            elif tabbed:
                yield from _columns(lines, texts)
            else:
                waiting = lines, texts
    if waiting:
        raise LongRNNError(
            f"{waiting[0].name} has no tab in its first line, and no file of targets follows it. Give lines of a "
            "source, a tab and a target; or a file of sources and then one of targets."
        )


def read_sources(data: Sources, reading: Reading) -> Iterator[Pair]:
    """Read every line, blank ones too, as a source with an empty target."""
    for number, source in each_source(data):
        if isinstance(source, Document):
            yield Pair(f"text {number}", _text(source.content, f"text {number}", "content"), "")
            continue
        for path in list_files(source):
            lines, tabbed, texts = _open(path, reading, may_be_empty=True)
            if tabbed:
                log.warning(f"{lines.name} has columns, and only the first is read. --format text reads whole lines.")
            for number, text in enumerate(texts, 1):
                yield Pair(f"{lines.name}, line {number}", (text.partition("\t")[0] if tabbed else text).strip(), "")


def _open(path: Path, reading: Reading, *, may_be_empty: bool = False) -> tuple[Lines, bool, Iterator[str]]:
    """The place in the file, whether it has columns, and all its lines."""
    lines = Lines(decode(read_bytes(path), display_name(path), reading.encoding), display_name(path))
    rest = iter(lines)
    blank = 0
    while (first := next(rest, None)) is not None and not first.strip():
        blank += 1
    if first is None and not may_be_empty:
        raise LongRNNError(f"{lines.name} is empty. Remove it, or fill it.")
    if "\0" in (first or ""):
        raise lines.error("it holds NUL characters. If it is UTF-16, pass --encoding utf-16-le.")
    tabbed = reading.format in ("tsv", "csv") or (reading.format != "text" and "\t" in (first or "").strip())
    return lines, tabbed, itertools.chain(itertools.repeat("", blank), [first] if first else [], rest)


def _columns(lines: Lines, texts: Iterator[str]) -> Iterator[Pair]:
    width = 0
    quoted = False
    for text in filter(str.strip, texts):
        cells = text.rstrip().split("\t")
        if not width and len(cells) > 2:
            log.warning(f"{lines.name} has {len(cells)} columns. The first two are read, as source and target.")
        if not quoted and (any(map(_QUOTED.fullmatch, cells)) or (not width and all(map(_in_quotes, cells)))):
            quoted = True
            log.warning(
                f"{lines.place}: a spreadsheet may have quoted this. Quotation marks are read as part of the text."
            )
        width = width or len(cells)
        if len(cells) != width and len(cells) > 1:
            raise lines.error(f"it has {len(cells)} columns, and the first line {width}. Is there a tab in a text?")
        yield _checked(Pair(lines.place, cells[0], "".join(cells[1:2])))


def _in_quotes(cell: str) -> bool:
    return cell[:1] == cell[-1:] == '"'


def _side_by_side(left: Lines, sources: Iterator[str], right: Lines, targets: Iterator[str]) -> Iterator[Pair]:
    # A lost line shifts all later ones, so unequal lengths explain an empty side, and are reported first.
    problem: LongRNNError | None = None
    unequal = False
    for number, (source, target) in enumerate(itertools.zip_longest(sources, targets), 1):
        if (source or "").strip() or (target or "").strip():
            unequal |= source is None or target is None
            try:
                yield _checked(Pair(f"{left.name} and {right.name}, line {number}", source or "", target or ""))
            except LongRNNError as error:
                problem = problem or error
    if unequal:
        raise LongRNNError(
            f"{left.name} has {left.number:,} lines and {right.name} has {right.number:,}. Each line of one must be "
            "the translation of the same line of the other."
        )
    if problem:
        raise problem


def _of_document(document: Document, number: int) -> Pair:
    place = f"document {number}"
    return _checked(Pair(place, _text(document.content, place, "content"), _text(document.target, place, "target")))


def _text(value: object, place: str, name: str) -> str:
    if not isinstance(value, str):
        raise LongRNNError(f"{place}: the {name} is {quote(value)}. For sequence to sequence it must be a str.")
    return value.strip()


def _checked(pair: Pair) -> Pair:
    source = pair.source.strip()
    target = pair.target.strip()
    if not (source and target):
        side = "target" if source else "source"
        raise LongRNNError(
            f"{pair.place}: the {side} of {quote(source or target)} is empty. Fill it, or drop the pair."
        )
    return Pair(pair.place, source, target)
