"""CoNLL columns: a token a line with its tag in BIO, IOB1, BIOES or BILOU, and a blank line after each sentence.

The text is the tokens parted by spaces. A sentence is a document, unless `-DOCSTART-` lines group them, one a line.
"""

import itertools
import re
from collections.abc import Iterable, Iterator

from longrnn.config import Reading
from longrnn.errors import LongRNNError, quote
from longrnn.formats.input_file import File
from longrnn.formats.lines import Lines
from longrnn.formats.parts import SPANS_IN_A_PART, End, OutputInfo, Part, RawSpans, Tagged

TAG = re.compile(r"O|([BIESLUM])[-_](.+)", re.IGNORECASE)
BLANKS = " \t\r\n"
DOCSTART = "-DOCSTART-"

_INNER_SPACE = "\u2005"
"""Stands for a space inside a token, so that the writer finds the same tokens again."""
_WORD = re.compile(f"[^{BLANKS}]+|\n")


def fields(line: str) -> list[str]:
    """Split a line into its columns, at tabs or else at spaces."""
    line = line.strip(BLANKS)
    return [text.strip(" ") for text in line.split("\t")] if "\t" in line else [*filter(None, line.split(" "))]


def is_comment(columns: list[str]) -> bool:
    """Say whether a line is a comment. Tokens may begin with # too, but they have a tag."""
    return ((columns[0] == "#" and len(columns) > 1) or columns[0].startswith("# ")) and not TAG.fullmatch(columns[-1])


def has_tags(lines: list[str], reading: Reading) -> bool:
    """Say whether a file's first lines, without the blank ones, are tokens with their tags."""
    rows = [columns for columns in map(fields, lines) if columns and not is_comment(columns)]
    tagged = sum(1 < len(columns) < 10 and bool(TAG.fullmatch(columns[-1])) for columns in rows)
    return len(rows) > 1 and tagged >= 0.9 * len(rows) and "O" in (columns[-1].upper() for columns in rows)


class _Document:
    """The document that is being read."""

    def __init__(self, place: str, id: str, labelled: bool) -> None:
        self.end = End(place, id, labelled)
        self.length = 0
        self.gap = ""
        self.texts: list[str] = []
        self.spans: list[tuple[int, int, str]] = []
        self.open = False  # whether the next tag may continue the last span

    def add(self, token: str, part: str, label: str | None) -> None:
        """Add a token, with its tag's prefix and label."""
        start = self.length + len(self.gap)
        self.texts.append(self.gap + token.replace(" ", _INNER_SPACE))
        self.length = start + len(token)
        self.gap = " "
        if label:
            continues = self.open and part in "IMEL" and self.spans[-1][2] == label
            self.spans.append((self.spans.pop()[0] if continues else start, self.length, label))
        self.open = bool(label) and part in "BIM"

    def parts(self) -> list[Part]:
        """Hand over the text so far, and the spans that are complete."""
        done = len(self.spans) - 1 if self.open else len(self.spans)
        parts: list[Part] = ["".join(self.texts), RawSpans(self.end.place, self.spans[:done])]
        self.texts = []
        self.spans = self.spans[done:]
        return parts

    def close(self) -> list[Part]:
        """Hand over all the rest, and the end."""
        self.open = False
        return [*self.parts(), self.end]


def read(file: File, reading: Reading, *, labelled: bool) -> Iterator[Part]:
    """Read CoNLL columns as text, with the spans that the tags stand for."""
    lines = file.lines()
    label_column = reading.label_column
    if labelled and label_column and not re.fullmatch(r"-?[0-9]{1,4}", label_column):
        raise LongRNNError(f"{lines.name} has no header, so --label-column must be a number, counted from 0.")
    column = int(label_column or -1) if labelled else -1
    document = None
    grouped = False
    width = 0
    for line in lines:
        columns = fields(line)
        if starts := bool(columns) and columns[0].upper() == DOCSTART:
            grouped = True
        if document and (starts or not (columns or grouped)):
            yield from document.close()
            document = None
        if not columns:
            if document and document.length:
                document.gap = "\n"
                document.open = False
            continue
        if not (document and document.gap == " ") and is_comment(columns):
            continue
        document = document or _Document(lines.place, f"{lines.name}:{lines.number}", labelled)
        if starts:
            continue
        width = width or len(columns)
        part, label = _tag(lines, columns, width, column) if labelled else ("O", None)
        document.add(columns[0], part, label)
        if len(document.texts) == SPANS_IN_A_PART:
            yield from document.parts()
    if not (width or grouped):
        raise LongRNNError(f"{lines.name} holds no token. Remove it, or check --format.")
    if document:
        yield from document.close()


def _tag(lines: Lines, columns: list[str], width: int, column: int) -> tuple[str, str | None]:
    if len(columns) != width or width == 1 or not -width <= column < width:
        needed = f"the lines before have {width}" if len(columns) != width else "the tag is missing"
        raise lines.error(
            f"{quote(' '.join(columns))} has {len(columns)} columns, and {needed}. Each line needs a token and a tag."
        )
    if not (tag := TAG.fullmatch(columns[column])):
        raise lines.error(
            f"the tag is {quote(columns[column])}. It must be O, or like B-PER and I-PER. "
            "If the tags are in another column, give its number, from 0, with --label-column."
        )
    return (tag[1] or "O").upper(), tag[2]


def write(documents: Iterable[Tagged], info: OutputInfo) -> Iterator[str]:
    """Write a token a line, with its BIO tag. Tokens are parted by blanks, and sentences by line ends."""
    space = " " if "conll" in info.formats else _INNER_SPACE
    grouped = False
    for document in documents:
        spans = document.found()
        lines = 0
        span = next(spans, None)
        # Without a marker, an empty document would vanish, and each line would be read back as a document.
        grouped = grouped or not document.length or any("\n" in text for text in document.content(0, document.length))
        if grouped:
            yield f"{DOCSTART}\tO\n\n"
        for start, word in itertools.chain(_words(document), [(document.length, "\n")]):
            while span and span.end <= start:
                span = next(spans, None)
            if word == "\n":
                if lines:
                    yield "\n"
                lines = 0
                continue
            tag = "O"
            if span and span.start <= start:
                part = "I" if lines and span.start < start else "B"
                tag = f"{part}-{' '.join(span.label.split())}"
            yield f"{word.replace(_INNER_SPACE, space)}\t{tag}\n"
            lines += 1


def _words(document: Tagged) -> Iterator[tuple[int, str]]:
    origin = 0
    rest = ""
    for chunk in itertools.chain(document.content(0, document.length), [" "]):
        text = rest + chunk
        whole = max(map(text.rfind, BLANKS)) + 1
        yield from ((origin + word.start(), word[0]) for word in _WORD.finditer(text, 0, whole))
        origin += whole
        rest = text[whole:]
