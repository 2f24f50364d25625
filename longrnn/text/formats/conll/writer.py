"""Predicted tags as CoNLL columns: in the lines of the input where that was CoNLL too, and otherwise in new ones."""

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
from longrnn.text.formats.conll.source import HEADER, Block, Blocks
from longrnn.text.formats.conll.words import SpanFinder, check_labels, words_of

_FORMAT = "conll"
_COMMONEST_TAGS = 20
_WIDEST = 32
"""A column of tags is added after a narrower file's last, with any between them empty, up to this number."""

log = logging.getLogger(__name__)


class Shape(NamedTuple):
    """What the writer needs to know of a file that is being tagged."""

    width: int
    token: int
    bare: bool
    """Whether it has nothing to keep but its tokens, so that its lines are recorded as a token, a tab and a tag."""
    grouped: bool
    names: list[str]
    named: int | None
    """The column that `label_column` stands for."""
    prefixed: list[list[str] | None]
    """For each column of prefixed tags, its labels."""
    values: list[list[str]]
    """Each column's commonest values."""

    @classmethod
    def of(cls, layout: Layout, reading: Reading) -> Self:
        """Describe a file."""
        sample = layout.sample
        if sample.width <= 2 and not layout.token and not sample.header:
            return cls(2, 0, True, sample.grouped, [], 1, [], [])
        named = sample.index_of(reading.label_column)
        if named is not None and (named == layout.token or named > max(sample.width, _WIDEST)):
            named = None
        prefixed = [sorted(column.labels) if column.is_prefixed else None for column in sample.columns]
        values = [[value for value, _ in column.filled.most_common(_COMMONEST_TAGS)] for column in sample.columns]
        return cls(sample.width, layout.token, False, sample.grouped, sample.names, named, prefixed, values)

    def column_for(self, info: OutputInfo) -> int:
        """Choose the column to fill: the named one, that with the model's labels, an empty last, or a new one."""
        if self.named is not None:
            return self.named
        labels = set(info.labels)
        held = self.values if info.plain_tags else [each or [] for each in self.prefixed]
        shares = {index: len(labels.intersection(each)) / len(each) for index, each in enumerate(held) if each}
        shares.pop(self.token, None)
        own = [index for index, share in shares.items() if share >= (0.5 if info.plain_tags else 0.2)]
        if own:
            return own[0]
        last = self.width - 1
        return last if last != self.token and set(self.values[last]) <= {OUTSIDE, "-", "?"} else self.width


def write(documents: Iterable[Tagged], info: OutputInfo) -> Iterator[str]:
    """Write a token a line, with its BIO tag or its plain tag."""
    check_labels(info.labels)
    shapes = (Shape(**block.about) for block in Blocks(info.source_lines, _FORMAT).of(None) if block.about)
    kinds = {(shape.width, shape.token, shape.grouped, *shape.names, shape.column_for(info)): shape for shape in shapes}
    if len(kinds) == 1 and list(info.formats) == [_FORMAT]:
        return _filled(documents, info, *kinds.values())
    if not all(shape.bare for shape in kinds.values()):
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
    blocks = Blocks(info.source_lines, _FORMAT)
    filler = _Filler(shape, info)
    for number, document in enumerate(documents):
        spans = SpanFinder(document.found())
        yield from (filler.text(block, spans) for block in blocks.of(number))
    yield from (filler.text(block, SpanFinder(())) for block in blocks.of(None))


class _Filler:
    """Puts tags into one column of recorded lines."""

    def __init__(self, shape: Shape, info: OutputInfo) -> None:
        self.info = info
        self.width = shape.width
        self.column = shape.column_for(info)
        self.needs_tabs = any(" " in label for label in info.labels)
        self.opens_sentence = True

    def text(self, block: Block, spans: SpanFinder) -> str:
        """Give a block's lines with their tags."""
        return "".join(self._line(line, start, spans) + "\n" for line, start in block.lines)

    def _line(self, line: str, start: int | None, spans: SpanFinder) -> str:
        if start is None:
            cells = rows.fields(line)
            marker = bool(cells) and rows.starts_document(cells)
            self.opens_sentence |= marker or not cells
            return self._with(line, OUTSIDE) if marker and len(cells) == self.width <= self.column else line
        if start == HEADER:
            return line if self.column < self.width else self._with(line, self.info.label_column)
        tag = _tag(spans.at(start), start, self.opens_sentence, self.info)
        self.opens_sentence = False
        return self._with(line, tag)

    def _with(self, line: str, value: str) -> str:
        """A line with a value in the column. Its other cells, and the blanks between them, stay."""
        line = line.rstrip(BLANKS)
        cells = rows.fields(line)
        if "\t" in line.lstrip(BLANKS) or self.needs_tabs or len(cells) == 1:
            cells += [""] * (self.width - len(cells)) + ["_"] * (self.column + 1 - max(self.width, len(cells)))
            cells[self.column] = value
            return "\t".join(cells)
        if self.column >= len(cells):
            return line + " _" * (self.column - len(cells)) + f" {value}"
        start = [cell.start() for cell in re.finditer(r"[^ \t]+", line)][self.column]
        return line[:start] + value + line[start + len(cells[self.column]) :]


def _fresh(documents: Iterable[Tagged], info: OutputInfo) -> Iterator[str]:
    space = " " if _FORMAT in info.formats else rows.INNER_SPACE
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
