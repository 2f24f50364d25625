"""Tokens with a tag each, as a text with its words and spans. The text is the tokens joined by single spaces.

Tags are of two kinds. *Prefixed* ones, in BIO, IOB1, BIOES or BILOU, join words into spans. *Plain* ones, such as parts
of speech, make each word a span by itself. In both, O is no span, and `_`, "" or None leaves a word unlabelled.

One sentence may not show the kind, so a reader has `are_plain` decide once for a whole file.
"""

import itertools
import operator
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import TypeVar, cast

from longrnn.errors import LongRNNError, quote
from longrnn.files.batches import OBJECT_BYTES, SPAN_BYTES, batch_rows, batched
from longrnn.files.parts import Opening, Part, RawGaps, RawSpans, RawWords
from longrnn.wing import FileFormat

T = TypeVar("T")
_Span = tuple[int, int, str]

PREFIXED = re.compile(r"O|([BIESLUM])[-_](.+)", re.IGNORECASE)
OUTSIDE = "O"
NO_TAG = (None, "", "_")
PLAIN_SCHEME = "word_tags"

_LIKE_OUTSIDE = ("O", "o", "0")
"""A zero is a common slip for O, so it is no sign of plain tags."""


def are_plain(tags: Iterable[object]) -> bool:
    """Say whether a sample of tags is plain, and not prefixed. A few odd tags among prefixed ones are mistakes.

    Tags are prefixed if a label comes with both B and I, or if all are O but for at most one. Otherwise, where both
    forms occur, they are plain if most lack a prefix, and in more than one way, or if none is O or begins with B or I.
    """
    counts = Counter(tag.strip() for tag in tags if isinstance(tag, str) and tag.strip() not in NO_TAG)
    outside = sum(counts.pop(tag, 0) for tag in _LIKE_OUTSIDE)
    prefixed = [tag for tag in counts if PREFIXED.fullmatch(tag)]
    bare = [count for tag, count in counts.items() if not PREFIXED.fullmatch(tag)]
    if not bare or any(tag[0] == "B" and f"I{tag[1:]}" in counts for tag in prefixed):
        return False
    if not prefixed:
        return sum(bare) > 1 or not outside
    if len(bare) > 1 and 2 * sum(bare) > counts.total():
        return True
    return not outside and not any(tag[0] in "BIbi" for tag in prefixed) and 2 * sum(bare) >= counts.total()


def sampled(items: Iterable[T], tags_of: Callable[[T], Sequence[object]]) -> tuple[list[T], Iterator[T]]:
    """Take a batch of the first items, whose tags are for `are_plain`. Give them and the rest."""
    rest = iter(items)
    return next(batched(rest, lambda item: OBJECT_BYTES * (1 + len(tags_of(item)))), []), rest


def opening(name: str, format: FileFormat, *, plain: bool) -> Opening:
    """Make the part that says which label scheme a file's tags call for."""
    return Opening(name, format._replace(scheme=PLAIN_SCHEME) if plain else format)


def tag_problem(tag: str, *, plain: bool) -> str | None:
    """Say what is wrong with a tag of that kind, if anything is."""
    if plain or tag in NO_TAG or PREFIXED.fullmatch(tag):
        return None
    return f"the tag is {quote(tag)}. Like the others, it must be O, or like B-PER and I-PER."


class TokenText:
    """One document, which grows by some tokens at a time."""

    def __init__(self, place: str, *, plain: bool) -> None:
        self.place = place
        self.length = 0
        self.words = RawWords([], [])
        """The tokens that were added last."""
        self.has_tags = False
        """Whether any word so far is labelled, if only with O."""
        self._plain = plain
        self._open: dict[int, _Span | None] = {}
        """For each column of tags, the span that the next tag may continue."""
        self._gap_end = -1

    def add(self, blanks: list[str], tokens: Sequence[str], columns: Sequence[Sequence[str | None]] = ()) -> list[Part]:
        """Add tokens, each after its blanks, with any number of columns of checked tags. Give the parts of those."""
        pieces = list(map(operator.add, blanks if self.length else ["", *blanks[1:]], tokens))
        edges = list(itertools.accumulate(map(len, pieces), initial=self.length))
        ends = edges[1:]
        self.length = edges[-1]
        self.words = RawWords(list(map(operator.sub, ends, map(len, tokens))), ends)
        parts: list[Part] = ["".join(pieces), self.words]
        if spans := [span for column, tags in enumerate(columns) for span in self._spans(column, tags)]:
            parts.append(RawSpans(self.place, spans))
        gaps = list(self._gaps(edges, columns)) if columns and not set(columns[0]).isdisjoint(NO_TAG) else []
        self.has_tags |= bool(columns) and len(gaps) < len(tokens)
        return [*parts, RawGaps(gaps)] if gaps else parts

    def end_sentence(self) -> list[Part]:
        """Give the spans that are open, since none runs into the next sentence."""
        spans = list(filter(None, self._open.values()))
        self._open = {}
        return [RawSpans(self.place, spans)] if spans else []

    def _spans(self, column: int, tags: Sequence[str | None]) -> Iterator[_Span]:
        earlier = self._open.get(column)
        if not earlier and tags.count(OUTSIDE) == len(tags):
            return
        for tag, start, end in zip(tags, *self.words, strict=True):
            if tag == OUTSIDE and not earlier:
                continue
            prefix, label = self._parsed(tag)
            if earlier and earlier[2] == label and prefix in "IMEL":
                start = earlier[0]
            elif earlier:
                yield earlier
            earlier = (start, end, label) if label and prefix in "BIM" else None
            if label and not earlier:
                yield start, end, label
        self._open[column] = earlier

    def _parsed(self, tag: str | None) -> tuple[str, str]:
        """A tag's prefix and label. A plain tag is a span of a single word."""
        if tag is None or tag in NO_TAG or tag == OUTSIDE:
            return OUTSIDE, ""
        return ("S", tag) if self._plain else (tag[0].upper(), tag[2:])

    def _gaps(self, edges: list[int], columns: Sequence[Sequence[str | None]]) -> Iterator[tuple[int, int]]:
        """The words without a tag, and the blanks between two such."""
        for previous_end, start, end, tags in zip(edges, *self.words, zip(*columns, strict=True), strict=False):
            if all(tag in NO_TAG for tag in tags):
                yield previous_end if previous_end == self._gap_end else start, end
                self._gap_end = end


def parts_of_tokens(
    tokens: Collection[object], tags: Collection[object] | None, place: str, *, plain: bool = False
) -> Iterator[Part]:
    """Check one document's tokens and tags, and give its text, words, spans and gaps, but no `End`."""
    if tags is not None and len(tags) != len(tokens):
        raise LongRNNError(f"{place}: it has {len(tokens):,} tokens and {len(tags):,} tags. Give each token one tag.")
    text = TokenText(place, plain=plain)
    each_tag = iter(() if tags is None else tags)
    first = 0
    is_short = isinstance(tokens, list) and 0 < len(tokens) <= batch_rows(SPAN_BYTES)
    for batch in [list(tokens)] if is_short else batched(tokens, _token_bytes):
        words = _checked_tokens(batch, place, first)
        own_tags = list(itertools.islice(each_tag, len(words)))
        columns = [_checked_tags(own_tags, place, first, plain)] if own_tags else []
        yield from text.add([" "] * len(words), words, columns)
        first += len(words)
    yield from text.end_sentence()


def _token_bytes(token: object) -> int:
    return SPAN_BYTES + (len(token) if isinstance(token, str) else 0)


def _checked_tokens(tokens: list[object], place: str, first: int) -> list[str]:
    for index, token in enumerate(tokens, first):
        if not isinstance(token, str) or not token:
            raise LongRNNError(
                f"{place}: token {index}, counted from 0, is {quote(token)}. A token must be a string that is not "
                "empty. Remove it, with its tag."
            )
    return cast(list[str], tokens)


def _checked_tags(tags: list[object], place: str, first: int, plain: bool) -> list[str]:
    """Give the tags without their outer blanks."""
    bare: dict[object, str] = {}
    for index, tag in enumerate(tags, first):
        if tag is not None and not isinstance(tag, str):
            raise LongRNNError(
                f"{place}, token {index}: the tag is {quote(tag)}. It must be a string, such as B-PER or NOUN. If the "
                "tags are numbers of classes, replace them with the classes' names."
            )
        if tag not in bare:
            bare[tag] = str(tag or "").strip()
            if problem := tag_problem(bare[tag], plain=plain):
                raise LongRNNError(f"{place}, token {index}: {problem}")
    return list(map(bare.__getitem__, tags))
