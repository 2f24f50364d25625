"""Sources and their targets: two columns with a tab between them, or two files whose lines match."""

import itertools
import logging
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from longrnn.config import Reading
from longrnn.document import Document
from longrnn.errors import LongRNNError, quote
from longrnn.files.charsets import decode, display_name, read_bytes
from longrnn.files.folders import list_files
from longrnn.files.lines import LIMIT, Lines
from longrnn.files.sources import Sources, each_source

_QUOTED = re.compile(r'"[^"]*(""[^"]*)+"')
_STRAY_RETURNS = re.compile(r" ?\r+ ?")
_MOST_ONE_SIDED = 0.25
"""If a larger share of the pairs lacks a side, the files are more likely the wrong ones than untidy."""

log = logging.getLogger(__name__)


class Pair(NamedTuple):
    """A source and its target, with their place in the input."""

    place: str
    source: str
    target: str


def read_pairs(data: Sources, reading: Reading) -> Iterator[Pair]:
    """Read sources and targets. A file whose first line has no tab holds sources, and the next file their targets.

    Pairs with an empty side are left out, and counted.
    """
    whole = 0
    empty = Counter[str]()
    first = ""
    for place, source, target in _all_pairs(data, reading):
        pair = Pair(place, source.strip(), target.strip())
        if pair.source and pair.target:
            whole += 1
            yield pair
        else:
            side = "target" if pair.source else "source"
            empty[side] += 1
            first = first or f"{place}: the {side} of {quote(pair.source or pair.target)} is empty."
    counted = f"{empty.total():,} of {whole + empty.total():,}"
    if empty.total() > _MOST_ONE_SIDED * (whole + empty.total()):
        raise LongRNNError(f"{first} Too many pairs lack a side to leave them out: {counted}. Fill them, or drop them.")
    if empty:
        hint = " Both sides have some, so check that the lines between them still match." if len(empty) > 1 else ""
        log.warning(f"Pairs left out for an empty side: {counted}. The first is {first}{hint}")


def _all_pairs(data: Sources, reading: Reading) -> Iterator[Pair]:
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
    name = display_name(path)
    chunks = decode(read_bytes(path), name, reading.encoding)
    lines = Lines(_without_stray_returns(chunks, name), name)
    rest = iter(lines)
    blank = 0
    while (first := next(rest, None)) is not None and not first.strip():
        blank += 1
    if first is None and not may_be_empty:
        raise LongRNNError(f"{lines.name} is empty. Remove it, or fill it.")
    if "\0" in (first or ""):
        raise lines.error("it holds NUL characters. If it is UTF-16, pass --encoding utf-16-le.")
    head = [first] if first else []
    if first and "\t" in first and "\t" not in first.strip():  # a first pair may lack a side
        head += itertools.islice(rest, 1)
    has_tab = any("\t" in line.strip() for line in head)
    tabbed = reading.format in ("tsv", "csv") or (reading.format != "text" and has_tab)
    return lines, tabbed, itertools.chain(itertools.repeat("", blank), head, rest)


def _without_stray_returns(chunks: Iterator[str], name: str) -> Iterator[str]:
    """Make a space of each carriage return within a line, unless the file has no other line ends.

    Text from the web has such returns. As line ends, they would shift all later lines against the other file's.
    """
    head = ""
    while len(head) < LIMIT and "\n" not in head.rstrip() and (chunk := next(chunks, "")):
        head += chunk
    if "\n" not in head.rstrip() and head.rstrip("\r\n").count("\r") > head.count("\n") - head.endswith("\r\n"):
        yield head
        yield from chunks
        return
    strays = 0
    held = ""
    for chunk in itertools.chain([head], chunks):
        text = held + chunk
        whole = max(len(text.rstrip(" \r")), len(text) - LIMIT)  # what follows may show that these end a line
        held = text[whole:]
        text, count = _STRAY_RETURNS.subn(" ", re.sub(r"\r+\n", "\n", text[:whole]))
        strays += count
        yield text
    if strays:
        log.warning(f"{name}: carriage returns within lines, which are read as spaces: {strays:,}.")


def _columns(lines: Lines, texts: Iterator[str]) -> Iterator[Pair]:
    width = 0
    quoted = False
    for number, text in enumerate(texts, 1):
        if not text.strip():
            continue
        place = f"{lines.name}, line {number}"
        cells = text.rstrip().split("\t")
        if not width and len(cells) > 2:
            log.warning(f"{lines.name} has {len(cells)} columns. The first two are read, as source and target.")
        if not quoted and (any(map(_QUOTED.fullmatch, cells)) or (not width and all(map(_in_quotes, cells)))):
            quoted = True
            log.warning(f"{place}: a spreadsheet may have quoted this. Quotation marks are read as part of the text.")
        if len(cells) > 1:
            width = width or len(cells)
            if len(cells) != width:
                raise LongRNNError(
                    f"{place}: it has {len(cells)} columns, and the first line {width}. Is there a tab in a text?"
                )
        yield Pair(place, cells[0], "".join(cells[1:2]))


def _in_quotes(cell: str) -> bool:
    return cell[:1] == cell[-1:] == '"'


def _side_by_side(left: Lines, sources: Iterator[str], right: Lines, targets: Iterator[str]) -> Iterator[Pair]:
    unequal = False
    for number, (source, target) in enumerate(itertools.zip_longest(sources, targets), 1):
        if (source or "").strip() or (target or "").strip():
            unequal |= source is None or target is None
            yield Pair(f"{left.name} and {right.name}, line {number}", source or "", target or "")
    if unequal:
        raise LongRNNError(
            f"{left.name} has {left.number:,} lines and {right.name} has {right.number:,}. Each line of one must be "
            "the translation of the same line of the other."
        )


def _of_document(document: Document, number: int) -> Pair:
    place = f"document {number}"
    return Pair(place, _text(document.content, place, "content"), _text(document.target, place, "target"))


def _text(value: object, place: str, name: str) -> str:
    if not isinstance(value, str):
        raise LongRNNError(f"{place}: the {name} is {quote(value)}. For sequence to sequence it must be a str.")
    return value.strip()
