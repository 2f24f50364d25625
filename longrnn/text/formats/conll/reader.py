"""CoNLL columns as text with its words and spans.

The text is the tokens parted by spaces. A sentence is a document, unless `-DOCSTART-` lines group them, one a line.
"""

import itertools
import re
from collections.abc import Iterator

from longrnn.config import Reading
from longrnn.errors import LongRNNError, quote
from longrnn.files import token_lists
from longrnn.files.input_file import File
from longrnn.files.parts import SPANS_IN_A_PART, End, Part
from longrnn.text.formats.conll import rows
from longrnn.text.formats.conll.layout import Layout, layout_of
from longrnn.text.formats.conll.source import Recorder
from longrnn.text.formats.conll.writer import Shape

_SAMPLED_LINES = 10_000
_SAMPLED_CHARACTERS = 1 << 20
_WIDEST_AT_ONCE = 64
"""A pattern for more columns would take longer to compile than it saves."""


def read(file: File, reading: Reading, *, labelled: bool) -> Iterator[Part]:
    """Read CoNLL columns as text, with the spans that the tags stand for."""
    lines = file.lines()
    first = _first_lines(iter(lines))
    layout = layout_of(first, file.name, reading, labelled=labelled)
    if layout.plain:
        yield token_lists.opening(file.name, file.format, plain=True)
    shape = None if labelled else Shape.of(layout, reading)
    reader = _Reader(file, layout, shape)
    for block in itertools.chain(["\n".join([*first, ""])], lines.blocks()):
        yield from reader.take_block(block)
    yield from reader.finish()


def _first_lines(lines: Iterator[str]) -> list[str]:
    first = []
    size = 0
    for line in lines:
        first.append(line)
        size += len(line)
        if len(first) == _SAMPLED_LINES or size >= _SAMPLED_CHARACTERS:
            break
    return first


def _ordinary_lines(layout: Layout) -> re.Pattern[str]:
    """Matches consecutive lines that need no closer look: the usual cells, single blanks between, and sound tags.

    No line that may be a comment, a marker, a header or Label Studio's is among them.
    """
    width = layout.sample.width
    if not 1 + bool(layout.tags) <= width <= _WIDEST_AT_ONCE:
        return re.compile("(?!)")
    cells = [r"(?!-[DdX])[^ \t\n]++"] * width
    for column in layout.tags:
        cells[column] = r"(?!_\s)" + cells[column] if layout.plain else r"(?:O|[BIESLUM][-_][^ \t\n]++)"
    start = "|".join(map(re.escape, ["#", *(layout.sample.header or ())[:1]]))
    line = "|".join(blank.join(cells) for blank in "\t ")
    return re.compile(rf"^(?:(?!{start})(?:{line})\n){{1,{SPANS_IN_A_PART}}}", re.MULTILINE)


class _Reader:
    """Turns lines into parts. Given the `shape` of a file that is being tagged, it also records the lines."""

    def __init__(self, file: File, layout: Layout, shape: Shape | None) -> None:
        self.name = file.name
        self.layout = layout
        self.recorder = Recorder(file.format.name, shape._asdict()) if shape else None
        self.bare = bool(shape and shape.bare)
        self.number = 0
        self.text: token_lists.TokenText | None = None
        self.id = ""
        self.previous = ""
        """The token before, within the sentence."""
        self.grouped = False
        self.is_empty = True
        self._ordinary = _ordinary_lines(layout)

    def take_block(self, block: str) -> Iterator[Part]:
        """Read the next lines, each with its line feed, and give the parts that they complete."""
        done = 0
        for match in itertools.chain(self._ordinary.finditer(block), [None]):
            for line in block[done : match.start() if match else None].split("\n")[:-1]:
                yield from self._take(line)
            if match:
                yield from self._take_ordinary(match[0][:-1])
                done = match.end()

    def _take_ordinary(self, lines: str) -> list[Part]:
        """Do at once what `_take` does for each of some lines, at a fraction of the cost."""
        layout = self.layout
        width = layout.sample.width
        self.number += 1
        text = self.text or self._open()
        cells = lines.replace("\t", " ").replace("\n", " ").split(" ")
        tokens = cells[layout.token :: width]
        self.number += len(tokens) - 1
        if layout.joined:
            blanks = list(map(self._blank_between, [self.previous, *tokens], tokens))
        else:
            blanks = [self._blank_between(self.previous, tokens[0]), *[" "] * (len(tokens) - 1)]
        starts = text.extend(blanks, tokens, [cells[column % width :: width] for column in layout.tags])
        self.previous = tokens[-1]
        parts = text.parts() if text.is_full else []
        if self.recorder:
            self.recorder.extend([f"{token}\t_" for token in tokens] if self.bare else lines.split("\n"), starts)
            if self.recorder.is_full:
                parts.append(self.recorder.part())
        return parts

    def _take(self, line: str) -> list[Part]:
        """Read the next line, and give the parts that it completes."""
        self.number += 1
        cells = rows.fields(line)
        parts: list[Part] = []
        if not cells:
            parts = self._end_sentence()
        elif rows.starts_document(cells):
            self._part_from_marker()
            parts = self._close()
            self.grouped = True
            self._open()
            self._keep(f"{rows.DOCSTART}\tO\n" if self.bare else line)
        elif cells == self.layout.sample.header:
            self._keep(line, header=True)
        elif self.layout.is_comment(line, cells, in_sentence=bool(self.previous)):
            if not self.bare:
                self._keep(line)
        else:
            parts = self._add(line, cells)
        if self.recorder and self.recorder.is_full:
            parts.append(self.recorder.part())
        return parts

    def finish(self) -> list[Part]:
        """Give all that is left."""
        if self.is_empty:
            raise LongRNNError(f"{self.name} holds no token. Remove it, or check --format.")
        parts = self._end_sentence() if self.previous else []
        parts += self._close()
        return [*parts, self.recorder.part()] if self.recorder else parts

    def _keep(self, line: str, *, header: bool = False) -> None:
        if self.recorder:
            self.recorder.add(line, header=header)

    def _part_from_marker(self) -> None:
        if self.bare and self.previous:
            self._keep("")
        self.previous = ""

    def _end_sentence(self) -> list[Part]:
        if self.previous or not self.bare:
            self._keep("")
        self.previous = ""
        if self.text:
            self.text.end_sentence()
        return [] if self.grouped else self._close()

    def _open(self) -> token_lists.TokenText:
        place = f"{self.name}, line {self.number}"
        self.text = token_lists.TokenText(place, plain=self.layout.plain, columns=len(self.layout.tags))
        self.id = f"{self.name}:{self.number}"
        self.is_empty = False
        return self.text

    def _close(self) -> list[Part]:
        text = self.text
        if text is None:
            return []
        self.text = None
        text.end_sentence()
        end = End(text.place, self.id, bool(self.layout.tags) and (text.has_tags or not text.length))
        return [*text.parts(), self.recorder.part(), end] if self.recorder else [*text.parts(), end]

    def _add(self, line: str, cells: list[str]) -> list[Part]:
        layout = self.layout
        text = self.text or self._open()
        tags = self._tags(line, cells) if layout.tags else ()
        token = layout.token_of(line, cells)
        if not token:
            raise self._error(f"{quote(line)} has no token in column {layout.token}. Give it one, or remove the line.")
        start = text.add(self._blank_between(self.previous, token), token.replace(" ", rows.INNER_SPACE), tags)
        self.previous = token
        if self.recorder:
            self.recorder.add(f"{token}\t_" if self.bare else line, start)
        return text.parts() if text.is_full else []

    def _blank_between(self, previous: str, token: str) -> str:
        if not previous:
            return "\n"
        if not self.layout.joined:
            return " "
        edges = previous[-1] + token[0]
        return " " if edges.isascii() and edges.isalnum() and len(previous + token) > 2 else ""

    def _tags(self, line: str, cells: list[str]) -> list[str]:
        width = self.layout.sample.width
        if len(cells) < width <= len(cells) + rows.empty_cells_after(line):
            cells = cells + [""] * (width - len(cells))
        if len(cells) != width or width == 1:
            needed = f"most lines have {width}" if len(cells) != width else "the tag is missing"
            raise self._error(
                f"{quote(' '.join(cells))} has {len(cells)} columns, and {needed}. Each line needs a token and a tag."
            )
        tags = [cells[column] for column in self.layout.tags]
        for tag in tags:
            if problem := token_lists.tag_problem(tag, plain=self.layout.plain):
                raise self._error(
                    f"{problem} If the tags are in another column, give its number, from 0, with --label-column."
                )
        return tags

    def _error(self, problem: str) -> LongRNNError:
        return LongRNNError(f"{self.name}, line {self.number}: {problem}")
