"""CoNLL columns: a token a line with its tag in BIO, IOB1, BIOES or BILOU, and a blank line after each sentence.

The text is the tokens parted by spaces. A sentence is a document, unless `-DOCSTART-` lines group them, one a line.
"""

import itertools
import re
from collections.abc import Iterable, Iterator

from longrnn.errors import LongRNNError, quote
from longrnn.formats.lines import Lines
from longrnn.formats.parts import SPANS_IN_A_PART, End, OutputInfo, Part, RawSpans, Tagged

TAG = re.compile(r"O|([BIESLUM])[-_](.+)", re.IGNORECASE)
BLANKS = " \t\r\n"
DOCSTART = "-DOCSTART-"

_INNER_SPACE = "\u2005"
"""Stands for a space inside a token, so that the writer finds the same tokens again."""
_WORD = re.compile(f"[^{BLANKS}]+|\n")


def fields(line: str) -> list[str]:
    line = line.strip(BLANKS)
    return [text.strip(" ") for text in line.split("\t")] if "\t" in line else [*filter(None, line.split(" "))]


def is_comment(columns: list[str]) -> bool:
    """Tokens may begin with # too, but they have a tag."""
    return ((columns[0] == "#" and len(columns) > 1) or columns[0].startswith("# ")) and not TAG.fullmatch(columns[-1])


class _Document:
    def __init__(self, place: str, id: str, labelled: bool) -> None:
        self.end, self.length, self.gap = End(place, id, labelled), 0, ""
        self.texts: list[str] = []
        self.spans: list[tuple[int, int, str]] = []
        self.open = False  # whether the next tag may continue the last span

    def add(self, token: str, part: str, label: str | None) -> None:
        start = self.length + len(self.gap)
        self.texts.append(self.gap + token.replace(" ", _INNER_SPACE))
        self.length, self.gap = start + len(token), " "
        if label:
            continues = self.open and part in "IMEL" and self.spans[-1][2] == label
            self.spans.append((self.spans.pop()[0] if continues else start, self.length, label))
        self.open = bool(label) and part in "BIM"

    def parts(self) -> list[Part]:
        done = len(self.spans) - self.open
        parts: list[Part] = ["".join(self.texts), RawSpans(self.end.place, self.spans[:done])]
        self.texts, self.spans = [], self.spans[done:]
        return parts

    def close(self) -> list[Part]:
        self.open = False
        return [*self.parts(), self.end]


def read(lines: Lines, label_column: str | None, *, with_spans: bool) -> Iterator[Part]:
    if with_spans and label_column and not re.fullmatch(r"-?[0-9]{1,4}", label_column):
        raise LongRNNError(f"{lines.name} has no header, so --label-column must be a number, counted from 0.")
    column, document, grouped, width = int(label_column or -1) if with_spans else -1, None, False, 0
    for line in lines:
        columns = fields(line)
        if starts := bool(columns) and columns[0].upper() == DOCSTART:
            grouped = True
        if document and (starts or not (columns or grouped)):
            yield from document.close()
            document = None
        if not columns:
            if document and document.length:
                document.gap, document.open = "\n", False
            continue
        if not (document and document.gap == " ") and is_comment(columns):
            continue
        document = document or _Document(lines.place, f"{lines.name}:{lines.number}", with_spans)
        if starts:
            continue
        width = width or len(columns)
        document.add(columns[0], *(_tag(lines, columns, width, column) if with_spans else ("O", None)))
        if len(document.texts) == SPANS_IN_A_PART:
            yield from document.parts()
    if not (width or grouped):
        raise LongRNNError(f"{lines.name} holds no token. Remove it, or check --format.")
    yield from document.close() if document else ()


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


def write(documents: Iterable[Tagged], outline: OutputInfo) -> Iterator[str]:
    """BIO tags. Tokens are parted by blanks, and sentences by line ends."""
    space = " " if "conll" in outline.formats else _INNER_SPACE
    grouped = False
    for document in documents:
        spans, lines = document.found(), 0
        span = next(spans, None)
        # Without a marker, an empty document would vanish, and each line would be read back as a document.
        grouped = grouped or not document.length or any("\n" in text for text in document.content(0, document.length))
        if grouped:
            yield f"{DOCSTART}\tO\n\n"
        for start, word in itertools.chain(_words(document), [(document.length, "\n")]):
            while span and span.end <= start:
                span = next(spans, None)
            if word == "\n":
                yield "\n" * bool(lines)
                lines = 0
                continue
            part = span and span.start <= start and ("I" if lines and span.start < start else "B")
            tag = f"{part}-{' '.join(span.label.split())}" if span and part else "O"
            yield f"{word.replace(_INNER_SPACE, space)}\t{tag}\n"
            lines += 1


def _words(document: Tagged) -> Iterator[tuple[int, str]]:
    origin, rest = 0, ""
    for chunk in itertools.chain(document.content(0, document.length), [" "]):
        text = rest + chunk
        whole = max(map(text.rfind, BLANKS)) + 1
        yield from ((origin + word.start(), word[0]) for word in _WORD.finditer(text, 0, whole))
        origin, rest = origin + whole, text[whole:]
