"""CoNLL columns as text with its words and spans.

The text is the tokens parted by spaces. A sentence is a document, unless `-DOCSTART-` lines group them, one a line.
"""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

from longrnn.config import Reading
from longrnn.errors import LongRNNError, quote
from longrnn.files.batches import batched
from longrnn.files.input_file import File
from longrnn.files.parts import End, Part, SourceLines
from longrnn.files.token_lists import PREFIXED, TokenText, opening, tag_problem
from longrnn.text.formats.conll import rows
from longrnn.text.formats.conll.layout import Layout, Sample, layout_of
from longrnn.text.formats.conll.source import HEADER, Block, Line
from longrnn.text.formats.conll.writer import FORMAT, Shape, is_bare

_SAMPLED_LINES = 10_000
_BYTES_OF_A_CHARACTER = 4


def read(file: File, reading: Reading, *, labelled: bool) -> Iterator[Part]:
    """Read CoNLL columns as text, with the spans that the tags stand for."""
    lines = file.lines()
    first = next(batched(itertools.islice(lines, _SAMPLED_LINES), lambda line: _BYTES_OF_A_CHARACTER * len(line)), [])
    layout = layout_of(Sample(first, file.name, reading), reading, labelled=labelled)
    yield opening(file.name, file.format, plain=layout.plain)
    if not labelled:
        yield SourceLines(Block(FORMAT, [], Shape.of(layout, reading)._asdict()))
    yield from _Reader(file.name, layout).parts(itertools.chain([first], lines.blocks()))


def _ordinary_lines(layout: Layout) -> re.Pattern[str]:
    """Matches a run of lines that need only be split at their blanks, or else any one line.

    None of such a run can be a comment, a marker, a header or Label Studio's, or has an empty cell or a space in one.
    """
    cell = r"(?!-[DdX])\S++"
    others = layout.sample.width - 1
    starts = ["#" if layout.token else r"#(?:\s|.*=)", *map(re.escape, (layout.sample.header or [])[:1])]
    line = rf"(?!{'|'.join(starts)}){cell}(?:(?:\t{cell}){{{others}}}|(?: +{cell}){{{others}}}) *\n"
    return re.compile(rf"((?:{line})++)|(.*)\n")


class _Reader:
    """Turns lines into parts, a sentence at a time. Where no tags are read, it also keeps the lines for the writer."""

    def __init__(self, name: str, layout: Layout) -> None:
        self._name = name
        self._layout = layout
        self._lines: list[str] = []
        """The lines of tokens that wait to be added to the text."""
        self._cells: list[str] = []
        """Those of the waiting lines, end to end."""
        self._number = 1
        """That of the first waiting line."""
        self._text: TokenText | None = None
        self._id = ""
        self._previous = ""
        """The token that was added last, within the sentence."""
        self._grouped = False
        self._sound_tags: set[str] = set()
        self._kept: list[Line] = []

    def parts(self, blocks: Iterable[list[str]]) -> Iterator[Part]:
        """Read all lines."""
        pattern = _ordinary_lines(self._layout)
        for block in blocks:
            for run, line in pattern.findall("\n".join([*block, ""])):
                if run:
                    self._lines += run[:-1].split("\n")
                    self._cells += run.split()
                else:
                    yield from self._line(line)
            yield from self._add_waiting() + self._kept_lines()
        if not self._id:
            raise LongRNNError(f"{self._name} holds no token. Remove it, or check --format.")
        yield from self._line("") if self._previous else ()
        yield from self._close()

    def _line(self, line: str) -> list[Part]:
        """Take any one line, and give the parts that it completes."""
        layout = self._layout
        cells = rows.fields(line)
        is_marker = bool(cells) and rows.starts_document(cells)
        is_header = cells == layout.sample.header
        in_sentence = bool(self._lines or self._previous)
        if cells and not (is_marker or is_header or layout.is_comment(line, cells, in_sentence=in_sentence)):
            self._cells += self._of_usual_width(line, cells)
            self._lines.append(line)
            return []
        parts = self._add_waiting()
        if is_marker:
            parts += self._close()
            self._grouped = True
            self._open()
            line = f"{rows.DOCSTART}\tO" if is_bare(layout) else line
        self._kept.append((line if cells else "", HEADER if is_header else None))
        if not cells:
            parts += self._end_sentence() if self._grouped else self._close()
        self._number += 1
        return parts

    def _of_usual_width(self, line: str, cells: list[str]) -> list[str]:
        """Where the other lines have only a token, it may have spaces. Where no tags are read, any width will do."""
        width = self._layout.sample.width
        if width == 1 and "\t" not in line and not PREFIXED.fullmatch(cells[-1]):
            cells = [" ".join(cells)]
        if len(cells) < width and line.lstrip(" ").startswith("\t"):
            cells = ["", *cells]
        cells = rows.padded(line, cells, width)
        if self._layout.tags and len(cells) != width:
            problem = f"{quote(' '.join(cells))} has {len(cells)} columns, and most lines have {width}"
            raise self._error(len(self._lines), f"{problem}. Each line needs a token and a tag.")
        cells = (cells + [""] * width)[:width]
        if not cells[self._layout.token]:
            raise self._error(len(self._lines), f"{quote(line)} has no token in column {self._layout.token}.")
        return cells

    def _add_waiting(self) -> list[Part]:
        if not self._lines:
            return []
        layout = self._layout
        text = self._text or self._open()
        tokens = self._cells[layout.token :: layout.sample.width]
        tags = [self._checked(self._cells[column :: layout.sample.width]) for column in layout.tags]
        blanks = list(map(_blank_between, [self._previous, *tokens], tokens)) if layout.joined else [" "] * len(tokens)
        blanks[0] = blanks[0] if self._previous else "\n"
        has_spaces = " " in "".join(tokens)
        words = [token.replace(" ", rows.INNER_SPACE) for token in tokens] if has_spaces else tokens
        parts = text.add(blanks, words, tags)
        if not tags:
            lines = [f"{token}\t_" for token in tokens] if is_bare(layout) else self._lines
            self._kept += zip(lines, text.words.starts, strict=True)
        self._previous = tokens[-1]
        self._number += len(tokens)
        self._lines = []
        self._cells = []
        return parts

    def _checked(self, tags: Sequence[str]) -> Sequence[str]:
        if not (self._layout.plain or self._sound_tags.issuperset(tags)):
            for index, tag in enumerate(tags):
                if problem := tag_problem(tag, plain=False):
                    advice = "If the tags are in another column, give its number, from 0, with --label-column."
                    raise self._error(index, f"{problem} {advice}")
            self._sound_tags.update(tags)
        return tags

    def _open(self) -> TokenText:
        self._text = TokenText(f"{self._name}, line {self._number}", plain=self._layout.plain)
        self._id = f"{self._name}:{self._number}"
        return self._text

    def _end_sentence(self) -> list[Part]:
        self._previous = ""
        return self._text.end_sentence() if self._text else []

    def _close(self) -> list[Part]:
        parts = self._end_sentence() + self._kept_lines()
        if text := self._text:
            parts.append(End(text.place, self._id, bool(self._layout.tags) and (text.has_tags or not text.length)))
        self._text = None
        return parts

    def _kept_lines(self) -> list[Part]:
        kept = self._kept
        self._kept = []
        return [SourceLines(Block(FORMAT, kept))] if kept and not self._layout.tags else []

    def _error(self, index: int, problem: str) -> LongRNNError:
        return LongRNNError(f"{self._name}, line {self._number + index}: {problem}")


def _blank_between(previous: str, token: str) -> str:
    """Among characters that are joined, words in Latin letters keep a space between them."""
    edges = previous[-1:] + token[0]
    return " " if edges.isascii() and edges.isalnum() and len(previous + token) > 2 else ""
