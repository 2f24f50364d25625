"""Which of a file's columns are its tokens and its tags, from the settings and from its first lines."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from longrnn.config import Reading, Remembered
from longrnn.errors import LongRNNError, quote
from longrnn.files.cells import MOST_COLUMNS, too_wide
from longrnn.files.scripts import UNSPACED
from longrnn.files.token_lists import NO_TAG, PREFIXED
from longrnn.text.formats.conll import rows
from longrnn.text.formats.conll.rows import Cells
from longrnn.text.formats.conll.words import is_unspaced_script
from longrnn.text.settings import TextReading

_INDEX = re.compile(r"-?[0-9]{1,4}")
_TOKEN_NAME = re.compile(r"(word|token|form|char|character)s?|text|word_?form", re.IGNORECASE)
_OTHER_NAME = re.compile(r"id|(.*[-_ :])?(tag|label|ner?|bio|iob|entity|class|chunk|[ux]?pos|postag)s?", re.IGNORECASE)
_DECLARED_COLUMNS = re.compile(r"#\s*global\.columns\s*=(.*)")
_MAY_BE_COMMENT = re.compile(r"#(\s+\S|.*=)")
_QUOTED = re.compile(r'".+"')
_ENOUGH_FOR_VARIETY = 50

log = logging.getLogger(__name__)


class Sample:
    """A file's first lines, as columns. Those that begin with # are left out, since they may be comments."""

    def __init__(self, lines: Sequence[str], name: str, reading: Reading) -> None:
        self.name = name
        filled = [(line, cells) for line in lines if (cells := rows.fields(line))]
        split = [(line, cells) for line, cells in filled if not rows.starts_document(cells)]
        self.grouped = len(split) < len(filled)
        split = [(line, cells) for line, cells in split if not cells[0].startswith("#")]
        self.header = split.pop(0)[1] if split and _has_header([cells for _, cells in split], reading) else None
        declared = next(filter(None, map(_DECLARED_COLUMNS.match, lines[:5])), None)
        self.names = self.header or (declared[1].split() if declared else [])
        self.tabs = 2 * sum("\t" in line for line, _ in split) >= len(split)
        widths = Counter(len(cells) for line, cells in split if not line.rstrip(" ").endswith("\t"))
        widths = widths or Counter(len(cells) for _, cells in split)
        self.width = max(widths, key=lambda width: (widths[width], width), default=len(self.names) or 2)
        if self.width > MOST_COLUMNS:
            raise too_wide(name, self.width)
        padded = (cells if len(cells) >= self.width else rows.padded(line, cells, self.width) for line, cells in split)
        whole = [cells for cells in padded if len(cells) == self.width]
        self.size = len(whole)
        self.is_regular = self.size >= rows.MOST * len(split)
        self.columns = [Cells([cells[index] for cells in whole]) for index in range(self.width)]

    def index_of(self, name: str | None) -> int | None:
        """Find the column of that name or number. A number may lie beyond the last."""
        if name and _INDEX.fullmatch(name):
            index = int(name) + (self.width if int(name) < 0 else 0)
            return index if index >= 0 else None
        names = [each.casefold() for each in self.names]
        return names.index(name.casefold()) if name and name.casefold() in names else None

    def token_column(self, other_than: int | None = None) -> int | None:
        """Find the column of words: the one that the header names so, or the first that is no numbers, ids or tags."""
        free = {index: column for index, column in enumerate(self.columns) if index != other_than}
        if named := [index for index, name in enumerate(self.names) if index in free and _TOKEN_NAME.fullmatch(name)]:
            return named[0]
        if self.width == 1 or not self.size or (0 in free and all(column.is_prefixed for column in self.columns)):
            return 0
        possible = [index for index, each in free.items() if each.filled and not (each.is_numbers or each.is_prefixed)]
        if not possible:
            return None
        first = free[possible[0]]
        like_words = [index for index in possible if not (free[index].is_ids or free[index].is_capitals)]
        is_tags = first.is_capitals and any(len(free[index].counts) > len(first.counts) for index in like_words)
        return like_words[0] if like_words and (first.is_ids or is_tags) else possible[0]

    def error(self, problem: str, flag: str) -> LongRNNError:
        """Make an error that asks for a column, and shows each one's number and first cell."""
        firsts = self.names or [column.values[0] for column in self.columns if column.values]
        preview = ", ".join(f"{index} {quote(value)}" for index, value in enumerate(firsts[:12]))
        return LongRNNError(f"{self.name}: {problem}. Give {flag} one of these numbers: {preview}.")


class Layout(NamedTuple):
    """How a file's lines are read."""

    sample: Sample
    token: int
    tags: tuple[int, ...]
    """The columns of tags. There are none if labels are not read."""
    plain: bool
    joined: bool
    """Whether the tokens are the characters of a script without spaces."""

    def is_comment(self, line: str, cells: Sequence[str], *, in_sentence: bool) -> bool:
        """Say whether a line is a comment, and not that of a token which begins with #."""
        sample = self.sample
        if not cells[0].startswith("#"):
            return False
        if self.token:  # unless # is a tag, as in the Penn Treebank
            return not (sample.columns[0].is_capitals and cells[0] == "#" and len(cells) == sample.width)
        if in_sentence or not _MAY_BE_COMMENT.match(line.lstrip()):
            return False
        if len(cells) != sample.width or cells[0].startswith("# "):
            return True
        last = cells[-1]
        if sample.columns[-1].is_prefixed:
            return not (last in NO_TAG or PREFIXED.fullmatch(last) or (len(cells) == 2 and "\t" in line))
        return "\t" not in line and (sample.tabs or (last not in sample.columns[-1].counts and last != last.upper()))


def layout_of(sample: Sample, reading: Reading, *, labelled: bool) -> Layout:
    """Work out a file's layout. Where its first lines leave that open, refuse, and name the flag."""
    texts = [column for column in sample.columns if column.filled and not column.is_numbers]
    if sample.size > 1 and texts and all(column.share(_QUOTED.fullmatch) >= rows.MOST for column in texts):
        raise LongRNNError(
            f"{sample.name} has its cells in quotation marks, as in {quote(texts[0].values[0])}, and in CoNLL columns "
            "those are part of the word. Save it without them."
        )
    if labelled and sample.width == 1:
        raise LongRNNError(f"{sample.name} has one column, so the tags are missing. Each line needs a token and a tag.")
    named = _named_tags(sample, reading.label_column) if labelled else None
    token = _token_column(sample, TextReading.within(reading).token_column, named)
    tags = () if not labelled else _tag_columns(sample, reading, token) if named is None else (named,)
    if labelled and sample.width > 2:
        log.info(f"{sample.name}: reading tokens from column {token}, and tags from {' and '.join(map(str, tags))}.")
    return Layout(sample, token, tags, bool(tags) and sample.columns[tags[0]].is_plain, _are_characters(sample, token))


def _has_header(split: list[list[str]], reading: Reading) -> bool:
    """Whether the first row names the columns. Its name for the tags must be no tag further down."""
    if reading.header is not None:
        return reading.header
    first = split[0]
    given = {name.casefold() for name in (TextReading.within(reading).token_column, reading.label_column) if name}
    if any(cell.casefold() in given and not _INDEX.fullmatch(cell) for cell in first):
        return True
    names = [cell for cell in first if _OTHER_NAME.fullmatch(cell) and not PREFIXED.fullmatch(cell)]
    is_tag = (any(cells != first and cells[1:].count(name) for cells in split) for name in names)
    return any(map(_TOKEN_NAME.fullmatch, first)) and not all(is_tag)


def _named_tags(sample: Sample, label_column: str | None) -> int | None:
    index = sample.index_of(label_column)
    if not label_column or (index is not None and index < sample.width):
        return index
    if sample.width == 2 and isinstance(label_column, Remembered):  # as `tag` writes, whatever training's files were
        return 1
    raise sample.error(f"there is no column {quote(label_column)}", "--label-column")


def _token_column(sample: Sample, named: str | None, tags: int | None) -> int:
    index = sample.index_of(named) if named and sample.width > 1 else sample.token_column(tags)
    if index is not None and index < sample.width and index != tags:
        return index
    if not named:
        raise sample.error("no column looks like words. If this is a table, pass --format csv", "--token-column")
    problem = "the column of tags" if index is not None and index == tags else "none of its columns"
    raise sample.error(f"{quote(named)} is {problem}", "--token-column")


def _tag_columns(sample: Sample, reading: Reading, token: int) -> tuple[int, ...]:
    others = {index: column for index, column in enumerate(sample.columns) if index != token and column.filled}
    if not others:
        return (max(index for index in range(sample.width) if index != token),)
    if not (prefixed := [index for index, column in others.items() if column.is_prefixed]):
        return (_plain_tags(sample, reading, token, others),)
    if any(column.is_capitals for index, column in others.items() if index > prefixed[-1]):
        raise sample.error("several columns may be the tags", "--label-column")
    entities = [index for index in prefixed if not others[index].is_chunks] or prefixed[-1:]
    if sum(bool(others[index].labels) for index in entities) > 1 and not reading.overlaps:
        raise LongRNNError(
            f"{sample.name}: columns {' and '.join(map(str, entities))}, counted from 0, each have tags like B-PER. "
            "Pass --overlaps keep to take the spans of all, as for nested entities, or choose with --label-column."
        )
    return tuple(entities)


def _plain_tags(sample: Sample, reading: Reading, token: int, others: dict[int, Cells]) -> int:
    """The only column that can be plain tags. If those are far more varied than the words, the two may be swapped."""
    possible = [index for index, column in others.items() if index > token or column.is_capitals]
    possible = [index for index in possible if sample.width == 2 or not others[index].is_numbers]
    if len(possible) != 1:
        problem = "several columns may be the tags" if possible else "no column looks like tags"
        raise sample.error(problem, "--label-column")
    is_guess = not (TextReading.within(reading).token_column or sample.names) and sample.size >= _ENOUGH_FOR_VARIETY
    if is_guess and len(others[possible[0]].counts) > 2 * len(sample.columns[token].counts):
        raise sample.error(f"column {token} would be the words, but the tags would be more varied", "--token-column")
    return possible[0]


def _are_characters(sample: Sample, token: int) -> bool:
    """Whether a script without spaces has one character a line. Words in Latin letters may stand among them."""
    tokens = sample.columns[token].values
    lengths = Counter(map(len, filter(UNSPACED.search, tokens)))
    return lengths[1] > 0.95 * lengths.total() and is_unspaced_script("".join(token[:1] for token in tokens))
