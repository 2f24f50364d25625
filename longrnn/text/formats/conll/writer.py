"""Predicted tags as CoNLL columns: in the lines of the input where that was CoNLL too, and otherwise in new ones."""

import itertools
import logging
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Self

from longrnn.config import Reading
from longrnn.files.parts import Found, OutputInfo, Tagged
from longrnn.files.scripts import BLANKS
from longrnn.files.token_lists import OUTSIDE
from longrnn.text.formats.conll import rows
from longrnn.text.formats.conll.layout import Layout
from longrnn.text.formats.conll.source import HEADER, Blocks
from longrnn.text.formats.conll.words import SpanFinder, check_labels, words_of

FORMAT = "conll"
_COMMONEST_TAGS = 20
_WIDEST = 32
"""A column of tags is added after a narrower file's last, with any between them empty, up to this number."""

log = logging.getLogger(__name__)


class Shape(NamedTuple):
    """What the writer needs to know of a file that is being tagged."""

    width: int
    token: int
    grouped: bool
    names: list[str]
    named: int | None
    """The column that `label_column` stands for."""
    values: list[list[str]]
    """Each column's commonest values."""

    @classmethod
    def of(cls, layout: Layout, reading: Reading) -> Self:
        """Describe a file."""
        sample = layout.sample
        if is_bare(layout):
            return cls(2, 0, sample.grouped, [], 1, [])
        named = sample.index_of(reading.label_column)
        if named is not None and (named == layout.token or named > max(sample.width, _WIDEST)):
            named = None
        values = [[value for value, _ in column.filled.most_common(_COMMONEST_TAGS)] for column in sample.columns]
        return cls(sample.width, layout.token, sample.grouped, sample.names, named, values)

    def column_for(self, info: OutputInfo) -> int:
        """Choose the column to fill: the named one, that with the model's labels, an empty last, or a new one."""
        if self.named is not None:
            return self.named
        for index, values in enumerate(self.values):
            held = set(values) if info.plain_tags else rows.Cells(values).labels
            enough = max(1, (0.5 if info.plain_tags else 0.2) * len(held))
            if index != self.token and len(held.intersection(info.labels)) >= enough:
                return index
        last = self.width - 1
        return last if last != self.token and set(self.values[last]) <= {OUTSIDE, "-", "?"} else self.width


def is_bare(layout: Layout) -> bool:
    """Say whether a file has nothing to keep but its tokens, so that its lines become a token, a tab and a tag."""
    return layout.sample.width <= 2 and not layout.token and not layout.sample.header


def write(documents: Iterable[Tagged], info: OutputInfo) -> Iterator[str]:
    """Write a token a line, with its BIO tag or its plain tag."""
    check_labels(info.labels)
    shapes = (Shape(**block.about) for block in Blocks(info.source_lines, FORMAT).of(None) if block.about)
    kinds = {(shape.width, shape.token, shape.grouped, *shape.names, shape.column_for(info)): shape for shape in shapes}
    if len(kinds) == 1 and list(info.formats) == [FORMAT]:
        return _filled(documents, info, *kinds.values())
    if any(shape.values for shape in kinds.values()):
        log.warning(
            "The input files differ in their format or their columns, so only tokens and tags are written. "
            "To keep the other columns, tag the files one at a time."
        )
    return _fresh(documents, info)


def _tag(span: Found | None, start: int, opens_sentence: bool, info: OutputInfo) -> str:
    if span is None:
        return OUTSIDE
    if info.plain_tags:
        return span.label
    return f"{'I' if span.start < start and not opens_sentence else 'B'}-{span.label}"


def _filled(documents: Iterable[Tagged], info: OutputInfo, shape: Shape) -> Iterator[str]:
    """The recorded lines, with tags in one column."""
    column = shape.column_for(info)
    needs_tabs = any(" " in label for label in info.labels)
    blocks = Blocks(info.source_lines, FORMAT)
    opens_sentence = True
    for number, found in itertools.chain(enumerate(document.found() for document in documents), [(None, iter(()))]):
        spans = SpanFinder(found)
        for line, start in (line for block in blocks.of(number) for line in block.lines):
            if start is None:
                cells = rows.fields(line)
                is_marker = bool(cells) and rows.starts_document(cells)
                opens_sentence |= is_marker or not cells
                value = OUTSIDE if is_marker and len(cells) == shape.width <= column else None
            elif start == HEADER:
                value = info.label_column if column >= shape.width else None
            else:
                value = _tag(spans.at(start), start, opens_sentence, info)
                opens_sentence = False
            yield (line if value is None else _with(line, value, column, shape.width, needs_tabs)) + "\n"


def _with(line: str, value: str, column: int, width: int, needs_tabs: bool) -> str:
    """A line with a value in a column. Its other cells, and the blanks between them, stay."""
    line = line.rstrip(BLANKS)
    if line.count("\t") == column == width - 1 > 0 and line[0] not in BLANKS and " " not in line:
        return line[: line.rindex("\t") + 1] + value
    cells = rows.fields(line)
    if "\t" in line.lstrip(BLANKS) or needs_tabs or len(cells) == 1:
        cells += [""] * (width - len(cells)) + ["_"] * (column + 1 - max(width, len(cells)))
        cells[column] = value
        return "\t".join(cells)
    if column >= len(cells):
        return line + " _" * (column - len(cells)) + f" {value}"
    start = [cell.start() for cell in re.finditer(r"[^ \t]+", line)][column]
    return line[:start] + value + line[start + len(cells[column]) :]


def _fresh(documents: Iterable[Tagged], info: OutputInfo) -> Iterator[str]:
    space = " " if FORMAT in info.formats else rows.INNER_SPACE
    grouped = False
    for document in documents:
        # Without a marker, an empty document would vanish, and each line would be read back as a document.
        grouped = grouped or not document.length or any("\n" in text for text in document.content(0, document.length))
        if grouped:
            yield f"{rows.DOCSTART}\tO\n\n"
        written = False
        for word in words_of(document, plain=info.plain_tags):
            before = "\n" if written and word.opens_sentence else ""
            tag = _tag(word.span, word.start, word.opens_sentence, info)
            yield f"{before}{word.text.replace(rows.INNER_SPACE, space)}\t{tag}\n"
            written = True
        if written:
            yield "\n"
