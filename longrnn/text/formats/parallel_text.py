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
from longrnn.files.batches import batched
from longrnn.files.charsets import decode, display_name, read_bytes
from longrnn.files.folders import list_files
from longrnn.files.lines import Lines
from longrnn.files.sources import Sources, each_source

_QUOTED = re.compile(r'"[^"]*(""[^"]*)+"')
"""A cell as a spreadsheet writes it if it has quotation marks."""
_SAMPLED_LINES = 100
_MOST_ONE_SIDED = 0.25
"""If a larger share of the pairs lacks a side, the files are more likely the wrong ones than untidy."""

log = logging.getLogger(__name__)


class Pair(NamedTuple):
    """A source and its target, with their place in the input."""

    place: str
    source: str
    target: str


def read_pairs(data: Sources, reading: Reading) -> Iterator[Pair]:
    """Read sources and targets. A file without columns holds sources, and the next file their targets.

    Pairs with an empty side are left out, and counted.
    """
    whole = 0
    empty = 0
    first = ""
    for place, source, target in _all_pairs(data, reading):
        pair = Pair(place, source.strip(), target.strip())
        if pair.source and pair.target:
            whole += 1
            yield pair
        else:
            side = "target" if pair.source else "source"
            empty += 1
            first = first or f"{place}: the {side} of {quote(pair.source or pair.target)} is empty."
    counted = f"{empty:,} of {whole + empty:,}"
    if empty > _MOST_ONE_SIDED * (whole + empty):
        raise LongRNNError(f"{first} Too many pairs lack a side to leave them out: {counted}. Fill them, or drop them.")
    if empty:
        log.warning(f"Pairs left out for an empty side: {counted}. The first is {first}")


def read_sources(data: Sources, reading: Reading) -> Iterator[Pair]:
    """Read every line, blank ones too, as a source with an empty target."""
    for number, source in each_source(data):
        if isinstance(source, Document):
            yield Pair(f"text {number}", _text(source.content, f"text {number}", "content"), "")
            continue
        for file in (_File(path, reading) for path in list_files(source)):
            if file.has_columns:
                log.warning(f"{file.name} has columns, and only the first is read. --format text reads whole lines.")
            for number, line in enumerate(file.lines, 1):
                text = line.partition("\t")[0] if file.has_columns else line
                yield Pair(f"{file.name}, line {number}", text.strip(), "")


class _File:
    """An open file, of which the first lines have been looked at."""

    def __init__(self, path: Path, reading: Reading) -> None:
        self.name = display_name(path)
        rest = iter(Lines(_without_stray_returns(decode(read_bytes(path), self.name, reading.encoding)), self.name))
        first = next(batched(itertools.islice(rest, _SAMPLED_LINES), len), [])
        self.lines = itertools.chain(first, rest)
        self.rows = [line.rstrip().split("\t") for line in first if line.strip()]
        """The cells of the first lines that are not blank."""
        if any("\0" in line for line in first):
            raise LongRNNError(f"{self.name} holds NUL characters. If it is UTF-16, pass --encoding utf-16-le.")
        has_tabs = 2 * sum(len(cells) > 1 for cells in self.rows) >= len(self.rows) > 0
        self.has_columns = reading.format in ("tsv", "csv") or (reading.format != "text" and has_tabs)


def _all_pairs(data: Sources, reading: Reading) -> Iterator[Pair]:
    sources = None
    for number, source in each_source(data):
        if isinstance(source, Document):
            place = f"document {number}"
            if source.group is not None:
                raise LongRNNError(
                    f"{place} has a group, and pairs are not split by groups. Drop it, and pass --valid."
                )
            yield Pair(place, _text(source.content, place, "content"), _text(source.target, place, "target"))
            continue
        for file in (_File(path, reading) for path in list_files(source)):
            if not file.rows:
                raise LongRNNError(f"{file.name} is empty, or begins with blank lines only. Remove it, or fill it.")
            if sources:
                yield from _side_by_side(sources, file)
                sources = None
            elif file.has_columns:
                yield from _columns(file)
            else:
                sources = file
    if sources:
        raise LongRNNError(
            f"{sources.name} has no tab in its first lines, and no file of targets follows it. Give lines of a "
            "source, a tab and a target; or a file of sources and then one of targets."
        )


def _without_stray_returns(chunks: Iterator[str]) -> Iterator[str]:
    """Make a space of each carriage return, unless the file begins with no other line ends.

    Text from the web has such returns. As line ends, they would shift all later lines against the other file's.
    """
    first = next(chunks, "")
    end_lines = "\n" not in first.rstrip() and first.rstrip("\r\n").count("\r") > first.count("\n")
    return (chunk if end_lines else chunk.replace("\r", " ") for chunk in itertools.chain([first], chunks))


def _columns(file: _File) -> Iterator[Pair]:
    """The first two columns. Any others may be an attribution, as Tatoeba's is."""
    width = next((len(cells) for cells in file.rows if len(cells) > 1), 2)
    if width > 2 and all(cells[0].isdecimal() for cells in file.rows):
        raise LongRNNError(f"{file.name} has {width} columns, the first of numbers. Keep only sources and targets.")
    all_quoted = all(cell[:1] == cell[-1:] == '"' for cells in file.rows for cell in cells)
    for number, line in enumerate(file.lines, 1):
        place = f"{file.name}, line {number}"
        cells = line.rstrip().split("\t")
        if len(cells) not in (1, width):
            raise LongRNNError(
                f"{place}: it has {len(cells)} columns, and the first line {width}. Is there a tab in a text?"
            )
        if any(cells):
            yield Pair(place, _unquoted(cells[0], all_quoted), _unquoted("".join(cells[1:2]), all_quoted))


def _unquoted(cell: str, all_quoted: bool) -> str:
    is_quoted = cell[:1] == cell[-1:] == '"' and (all_quoted or _QUOTED.fullmatch(cell))
    return cell[1:-1].replace('""', '"') if is_quoted else cell


def _side_by_side(sources: _File, targets: _File) -> Iterator[Pair]:
    for number, (source, target) in enumerate(itertools.zip_longest(sources.lines, targets.lines), 1):
        if not f"{source or ''}{target or ''}".strip():
            continue
        if source is None or target is None:
            shorter, longer = (sources, targets) if source is None else (targets, sources)
            raise LongRNNError(
                f"{longer.name} has a line {number:,}, and {shorter.name} ends before it. Each line of one must be "
                "the translation of the same line of the other."
            )
        yield Pair(f"{sources.name} and {targets.name}, line {number}", source, target)


def _text(value: object, place: str, name: str) -> str:
    if not isinstance(value, str):
        raise LongRNNError(f"{place}: the {name} is {quote(value)}. For sequence to sequence it must be a str.")
    return value.strip()
