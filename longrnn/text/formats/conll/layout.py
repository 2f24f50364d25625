"""Which of a file's columns are its tokens and its tags, from the settings and from its first lines."""

import functools
import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from longrnn.config import Reading
from longrnn.errors import LongRNNError, quote
from longrnn.files.cells import MOST_COLUMNS, too_wide
from longrnn.files.scripts import UNSPACED
from longrnn.files.token_lists import PREFIXED, are_plain
from longrnn.text.formats.conll import rows
from longrnn.text.formats.conll.rows import Cells
from longrnn.text.formats.conll.words import is_unspaced_script
from longrnn.text.settings import TextReading

_INDEX = re.compile(r"-?[0-9]{1,4}")
_TOKEN_NAME = re.compile(r"(word|token|form|char|character)s?|text|word_?form", re.IGNORECASE)
_TAG_NAME = re.compile(r"(.*[-_ :])?(tag|label|ner|ne|bio|iob|entity|class|chunk|[ux]?pos|postag)s?", re.IGNORECASE)
_DECLARED_COLUMNS = re.compile(r"#\s*global\.columns\s*=(.*)")
_ENOUGH_ROWS = 10
"""In fewer, a column of numbers may be words by chance."""
_ENOUGH_FOR_VARIETY = 50

log = logging.getLogger(__name__)


class Sample:
    """A file's first lines, as columns."""

    def __init__(self, lines: Sequence[str], reading: Reading) -> None:
        split = [(line, cells) for line in lines if (cells := rows.fields(line))]
        self.grouped = any(rows.starts_document(cells) for _, cells in split)
        split = [(line, cells) for line, cells in split if not rows.starts_document(cells)]
        sure = [(line, cells) for line, cells in split if not cells[0].startswith("#")]
        split = sure or [(line, cells) for line, cells in split if not rows.is_comment(cells)]
        self.header = split.pop(0)[1] if split and _has_header([cells for _, cells in split], reading) else None
        declared = next(filter(None, (_DECLARED_COLUMNS.match(line) for line in lines[:5])), None)
        self.names = self.header or (declared[1].split() if declared else [])
        self.tabs = 2 * sum("\t" in line for line, _ in split) >= len(split)
        widths = Counter(len(cells) for line, cells in split if not rows.empty_cells_after(line))
        widest = max((len(cells) for _, cells in split), default=len(self.names))
        self.width = max(widths, key=lambda width: (widths[width], width), default=widest)
        whole = [
            cells for line, cells in split if len(cells) <= self.width <= len(cells) + rows.empty_cells_after(line)
        ]
        self.regular = len(whole) / max(1, len(split))
        """The share of the lines that have the usual `width`."""
        self.size = len(whole)
        self._whole = whole

    @functools.cached_property
    def columns(self) -> list[Cells]:
        """The cells of the lines that have the usual `width`."""
        whole = self._whole
        return [Cells([cells[index] if index < len(cells) else "" for cells in whole]) for index in range(self.width)]

    def index_of(self, name: str | None) -> int | None:
        """Find the column of that name or number. A number may lie beyond the last."""
        if name and _INDEX.fullmatch(name):
            index = int(name) + (self.width if int(name) < 0 else 0)
            return index if index >= 0 else None
        names = [each.casefold() for each in self.names]
        return names.index(name.casefold()) if name and name.casefold() in names else None

    def token_column(self, other_than: int | None = None) -> int | None:
        """Find the column of words: the one that the header names so, or the first that is no numbers, ids or tags."""
        free = [index for index in range(self.width) if index != other_than]
        named = [index for index in free if index < len(self.names) and _TOKEN_NAME.fullmatch(self.names[index])]
        if named:
            return named[0]
        possible = [index for index in free if not self._is_never_words(index)]
        return min(self._like_words(possible), default=min(possible, default=None))

    def _is_never_words(self, index: int) -> bool:
        column = self.columns[index]
        if column.is_numbers and self.width > 1:
            return column.is_counter or self.size >= _ENOUGH_ROWS or self.width > 2
        if index and not column.filled:
            return True
        return column.is_prefixed and (index > 0 or not all(other.is_prefixed for other in self.columns[1:]))

    def _like_words(self, possible: list[int]) -> Iterator[int]:
        """The columns that are neither ids nor plain tags that come before a more varied column."""
        variety = 0  # of the most varied of the later columns that could be words
        for index in reversed(possible):
            column = self.columns[index]
            if not (variety if column.is_ids else column.is_capitals and variety > len(column.counts)):
                yield index
            if not column.is_capitals and column.changes >= 0.5:
                variety = max(variety, len(column.counts))

    def preview(self) -> str:
        """Show each column's number and first cell, for a message."""
        firsts = self.names or [column.values[0] for column in self.columns if column.values]
        return ", ".join(f"{index} {quote(value)}" for index, value in enumerate(firsts[:12]))


@dataclass(frozen=True)
class Layout:
    """How a file's lines are read."""

    sample: Sample
    token: int
    tags: tuple[int, ...] = ()
    """The columns of tags. There are none if labels are not read."""
    plain: bool = False
    joined: bool = False
    """Whether the tokens are the characters of a script without spaces."""

    def token_of(self, line: str, cells: Sequence[str]) -> str:
        """Give a line's token. Where the other lines have nothing else, it may have spaces."""
        if self.sample.width == 1 and "\t" not in line and not PREFIXED.fullmatch(cells[-1]):
            return " ".join(cells)
        if len(cells) < self.sample.width and line.lstrip(" ").startswith("\t"):  # the first cell is empty
            return ""
        return cells[self.token] if self.token < len(cells) else ""

    def is_comment(self, line: str, cells: Sequence[str], *, in_sentence: bool) -> bool:
        """Say whether a line is a comment, and not a token that begins with #."""
        if not cells[0].startswith("#"):
            return False
        if self.token:  # unless # is a tag, as in the Penn Treebank
            return not (self.sample.columns[0].is_capitals and cells[0] == "#" and len(cells) == self.sample.width)
        if in_sentence or not (rows.may_be_comment(cells) or "=" in line):
            return False
        if len(cells) != self.sample.width or cells[0].startswith("# "):
            return rows.may_be_comment(cells) or len(cells) != self.sample.width
        if len(cells) == 1:
            return len(cells[0]) > 2
        if self.sample.columns[-1].is_prefixed:
            return not PREFIXED.fullmatch(cells[-1]) and cells[-1] != "_" and (len(cells) > 2 or "\t" not in line)
        if self.sample.tabs:
            return "\t" not in line
        return cells[-1] not in self.sample.columns[-1].counts and cells[-1] != cells[-1].upper()


def layout_of(lines: Sequence[str], name: str, reading: Reading, *, labelled: bool) -> Layout:
    """Work out a file's layout from its first `lines`. Where they leave it open, refuse, and name the flag."""
    sample = Sample(lines, reading)
    if sample.width > MOST_COLUMNS:
        raise too_wide(name, sample.width)
    if not sample.size:
        return Layout(sample, 0, (-1,) if labelled else ())
    _refuse_quotes(sample, name)
    named = _named_tags(sample, name, reading.label_column) if labelled and reading.label_column else None
    token = _token_column(sample, name, reading, named if labelled else _likely_tags(sample, reading))
    tags = () if not labelled else _tag_columns(sample, name, reading, token) if named is None else (named,)
    plain = bool(tags) and sample.width > 1 and are_plain(sample.columns[tags[0]].values)
    if plain and named is None:
        _check_variety(sample, name, reading, token, tags[0])
    if labelled and sample.width > 2:
        log.info(f"{name}: reading tokens from column {token}, and tags from {' and '.join(map(str, tags))}.")
    return Layout(sample, token, tags, plain, _are_characters(sample.columns[token]))


def _refuse_quotes(sample: Sample, name: str) -> None:
    texts = [column for column in sample.columns if column.filled and not column.is_numbers]
    if sample.size > 1 and texts and all(column.is_quoted for column in texts):
        raise LongRNNError(
            f"{name} has its cells in quotation marks, as in {quote(texts[0].values[0])}, and in CoNLL columns those "
            "are part of the word. Save it without them."
        )


def _has_header(split: list[list[str]], reading: Reading) -> bool:
    """Whether the first row names the columns. Its name for the tags must be no tag further down."""
    if reading.header is not None:
        return reading.header
    first = split[0]
    given = {name.casefold() for name in (TextReading.within(reading).token_column, reading.label_column) if name}
    given = {name for name in given if not _INDEX.fullmatch(name)}
    names_tokens = any(map(_TOKEN_NAME.fullmatch, first))
    for index, cell in enumerate(first):
        names_tags = names_tokens and _TAG_NAME.fullmatch(cell) and not PREFIXED.fullmatch(cell)
        is_given = cell.casefold() in given
        is_id = names_tokens and index == 0 and cell.casefold() == "id"
        repeats = any(cells != first and cells[index : index + 1] == [cell] for cells in split[1:])
        if (is_given or names_tags or is_id) and not (repeats and not is_given):
            return True
    return False


def _named_tags(sample: Sample, name: str, label_column: str) -> int:
    index = sample.index_of(label_column)
    if index is not None and index < sample.width:
        return index
    if sample.width <= 2:  # as `tag` writes, whatever the files of training were like
        if sample.width == 2:
            log.warning(f"{name} has no column {quote(label_column)}, so its tags are read from the second of its two.")
        return -1
    raise LongRNNError(
        f"{name} has no column {quote(label_column)}. Give --label-column one of these numbers: {sample.preview()}."
    )


def _likely_tags(sample: Sample, reading: Reading) -> int | None:
    """In a file that is being tagged, the column of training's tags may well hold the words."""
    index = sample.index_of(reading.label_column)
    if index is None or index >= sample.width or (other := sample.token_column(index)) is None:
        return None
    return index if len(sample.columns[other].counts) > len(sample.columns[index].counts) else None


def _token_column(sample: Sample, name: str, reading: Reading, tags: int | None) -> int:
    if sample.width == 1:
        return 0
    tags = None if tags is None else tags % sample.width
    if TextReading.within(reading).token_column:
        index = sample.index_of(TextReading.within(reading).token_column)
        if index is None or index >= sample.width or index == tags:
            problem = "the column of tags" if index is not None and index == tags else "none of its columns"
            raise LongRNNError(
                f"{name}: --token-column is {quote(TextReading.within(reading).token_column)}, which is {problem}. "
                f"They are {sample.preview()}."
            )
        return index
    if (index := sample.token_column(tags)) is None:
        raise LongRNNError(
            f"{name} has no column that looks like words, only numbers and tags: {sample.preview()}. "
            "Give the number of the words' column with --token-column or, if this is a table, pass --format csv."
        )
    return index


def _tag_columns(sample: Sample, name: str, reading: Reading, token: int) -> tuple[int, ...]:
    if sample.width == 1:
        return (-1,)
    columns = dict(enumerate(sample.columns))
    del columns[token]
    prefixed = [index for index, column in columns.items() if column.is_prefixed]
    if not prefixed:
        filled = [index for index, column in columns.items() if column.filled] or list(columns)
        possible = [index for index in filled if index > token or columns[index].is_capitals]
        possible = [index for index in possible if not columns[index].is_numbers]
        if len(possible) == 1 or not any(columns[index].filled for index in filled):
            return (max(possible or filled),)
        if sample.width == 2 and not columns[filled[0]].is_counter:
            return (filled[0],)
        raise _choose(sample, name, "several columns may be the tags" if possible else "no column looks like tags")
    if any(column.is_capitals for index, column in columns.items() if index > prefixed[-1]):
        raise _choose(sample, name, "several columns may be the tags")
    entities = [index for index in prefixed if not columns[index].is_chunks] or prefixed[-1:]
    if sum(bool(columns[index].labels) for index in entities) > 1 and not reading.overlaps:
        raise LongRNNError(
            f"{name}: columns {' and '.join(map(str, entities))}, counted from 0, each have tags like B-PER. "
            "Pass --overlaps keep to take the spans of all, as for nested entities, or choose with --label-column."
        )
    return tuple(entities)


def _choose(sample: Sample, name: str, problem: str) -> LongRNNError:
    return LongRNNError(f"{name}: {problem}. Give --label-column one of these numbers: {sample.preview()}.")


def _check_variety(sample: Sample, name: str, reading: Reading, token: int, tags: int) -> None:
    """Refuse to guess where the tags are far more varied than the words, as when the two are swapped."""
    words = len(sample.columns[token].counts)
    labels = len(sample.columns[tags].counts)
    if (
        not TextReading.within(reading).token_column
        and not sample.names
        and sample.size >= _ENOUGH_FOR_VARIETY
        and labels > 2 * words
    ):
        raise LongRNNError(
            f"{name}: column {token} would be the words, but it has {words:,} different values, and column {tags} has "
            f"{labels:,}. Say which is which with --token-column or --label-column."
        )


def _are_characters(tokens: Cells) -> bool:
    """Whether a script without spaces has one character a line. Words in Latin letters may stand among them."""
    lengths = Counter(len(token) for token in tokens.values if UNSPACED.search(token))
    characters = "".join(token[:1] for token in tokens.values)
    return lengths[1] > 0.95 * lengths.total() and is_unspaced_script(characters)
