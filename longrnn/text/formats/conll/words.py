"""The words of a tagged text, for the writers that give each a line."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from longrnn.errors import LongRNNError, quote
from longrnn.files.lines import LIMIT
from longrnn.files.parts import Found, Tagged
from longrnn.files.scripts import BLANKS, UNSPACED

LONGEST_WORD = LIMIT // 2
"""So that its line can be read back."""

_PIECE = re.compile(f"[^{BLANKS}]+|\n")
_PIECE_OF_UNSPACED = re.compile(f"[A-Za-z0-9]+|[^{BLANKS}]|\n")
_SAMPLE = 4096
_LONGEST_USUAL_WORD = 4


class Word(NamedTuple):
    """A word, with the span that it lies in."""

    start: int
    text: str
    span: Found | None
    opens_sentence: bool


def is_unspaced_script(text: str) -> bool:
    """Say whether most letters of a text are of a script that puts no space between words."""
    return 2 * len(UNSPACED.findall(text)) > sum(map(str.isalpha, text))


def check_labels(labels: Sequence[str]) -> None:
    """Refuse labels that would not read back from a column as they are."""
    for label in labels:
        if label != label.strip() or re.search("[\t\r\n]", label):
            raise LongRNNError(
                f"The model's label {quote(label)} has a tab, a line end or an outer blank, which a column of tags "
                "cannot hold. Use --to jsonl."
            )


def too_long(document: Tagged, start: int) -> LongRNNError:
    """Make the error for a word that is longer than `LONGEST_WORD`."""
    return LongRNNError(
        f"{quote(document.id)}, position {start:,}: the word has over {LONGEST_WORD:,} characters, the limit for a "
        "format that gives each word a line. Use --to jsonl."
    )


class SpanFinder:
    """Finds the span at each of a rising series of positions, among spans that are in order and do not overlap."""

    def __init__(self, spans: Iterable[Found]) -> None:
        self._spans = iter(spans)
        self._span = next(self._spans, None)

    def next_from(self, position: int) -> Found | None:
        """Give the span that covers a position, or else the first after it."""
        while self._span and self._span.end <= position:
            self._span = next(self._spans, None)
        return self._span

    def at(self, position: int) -> Found | None:
        """Give the span that covers a position."""
        span = self.next_from(position)
        return span if span and span.start <= position else None


def words_of(document: Tagged, *, plain: bool) -> Iterator[Word]:
    """Part a text at blanks and at the edges of spans. A line is a sentence. A span of a `plain` tag is one word.

    In a text that has no spaces between its words, each character is one, but for runs of Latin letters and digits.
    """
    spans = SpanFinder(document.found())
    opens = True
    done = 0
    for origin, piece in _pieces(document):
        stop = origin + len(piece)
        if piece == "\n":
            opens = opens or origin >= done
            continue
        while (start := max(origin, done)) < stop:
            following = spans.next_from(start)
            span = following if following and following.start <= start else None
            edge = span.end if span else following.start if following else stop
            done = edge if span and plain else min(edge, stop)
            text = piece[start - origin : done - origin]
            if done - start > LONGEST_WORD:
                raise too_long(document, start)
            if done > stop:
                text = re.sub(f"[{BLANKS}]+", " ", document.text(start, done)).rstrip(" ")
            yield Word(start, text, span, opens)
            opens = False


def _pieces(document: Tagged) -> Iterator[tuple[int, str]]:
    """Each line end, and each stretch between blanks, with its start."""
    sample = document.text(0, min(document.length, _SAMPLE))
    initials = "".join(piece[0] for piece in _PIECE_OF_UNSPACED.findall(sample))
    unspaced = is_unspaced_script(initials) and len(sample) > _LONGEST_USUAL_WORD * len(sample.split())
    pattern = _PIECE_OF_UNSPACED if unspaced else _PIECE
    origin = 0
    rest = ""
    for chunk in itertools.chain(document.content(0, document.length), [" "]):
        text = rest + chunk
        whole = len(text) if unspaced else max(map(text.rfind, BLANKS)) + 1
        yield from ((origin + piece.start(), piece[0]) for piece in pattern.finditer(text, 0, whole))
        origin += whole
        rest = text[whole:]
        if len(rest) > LONGEST_WORD:
            raise too_long(document, origin)
