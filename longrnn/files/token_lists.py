"""Tokens with a tag each, as a text with its words and spans. The text is the tokens joined by single spaces.

Tags are of two kinds. *Prefixed* ones, in BIO, IOB1, BIOES or BILOU, join words into spans. *Plain* ones, such as parts
of speech, make each word a span by itself. In both, O is no span, and `_`, "" or None leaves a word unlabelled.

One sentence may not show the kind, so a reader decides once for a whole file:

    first, rest = sampled(records, tags_of)
    plain = are_plain(tag for record in first for tag in tags_of(record))
    yield opening(file.name, file.format, plain=plain)
    for record in itertools.chain(first, rest):
        yield from parts_of_tokens(tokens_of(record), tags_of(record), place, plain=plain)
        yield End(...)
"""

import itertools
import operator
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import TypeVar

from longrnn.errors import LongRNNError, quote
from longrnn.files import batches
from longrnn.files.parts import SPANS_IN_A_PART, Opening, Part, RawGaps, RawSpans, RawWords
from longrnn.wing import FileFormat

T = TypeVar("T")

PREFIXED = re.compile(r"O|([BIESLUM])[-_](.+)", re.IGNORECASE)
OUTSIDE = "O"
NO_TAG = (None, "", "_")
PLAIN_SCHEME = "word_tags"

_LIKE_OUTSIDE = ("O", "o", "0")
"""A zero is a common slip for O, so it is no sign of plain tags."""
_ENOUGH_TAGS = 500
_MOST_SAMPLED = 50_000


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
    """Take the first items, until they have enough tags for `are_plain` or reach a bound. Give them and the rest."""
    rest = iter(items)
    first = []
    telling = 0
    size = 0
    for item in rest:
        first.append(item)
        tags = tags_of(item)
        telling += sum(isinstance(tag, str) and tag not in NO_TAG and tag not in _LIKE_OUTSIDE for tag in tags)
        size += max(1, len(tags))
        if telling >= _ENOUGH_TAGS or size >= _MOST_SAMPLED:
            break
    return first, rest


def opening(name: str, format: FileFormat, *, plain: bool) -> Opening:
    """Make the part that says which label scheme a file's tags call for."""
    return Opening(name, format._replace(scheme=PLAIN_SCHEME) if plain else format)


def tag_problem(tag: str | None, *, plain: bool) -> str | None:
    """Say what is wrong with a tag of that kind, if anything is."""
    if plain or tag in NO_TAG or PREFIXED.fullmatch(tag or ""):
        return None
    return f"the tag is {quote(tag)}. Like the others, it must be O, or like B-PER and I-PER."


class TokenText:
    """One document's text, words, spans and gaps, as they grow token by token. Only what is not handed over is kept."""

    def __init__(self, place: str, *, plain: bool, columns: int = 1) -> None:
        self.place = place
        self.length = 0
        self.has_tags = False
        """Whether any word so far is labelled, if only with O."""
        self._plain = plain
        self._texts: list[str] = []
        self._waiting_bytes = 0
        self._words: list[tuple[int, int]] = []
        self._gaps: list[tuple[int, int]] = []
        self._spans: list[tuple[int, int, str]] = []
        self._open: list[tuple[int, int, str] | None] = [None] * columns
        """For each column of tags, the span that the next tag may continue."""
        self._in_gap = False

    @property
    def is_full(self) -> bool:
        """Whether it is time to hand over the `parts`."""
        return len(self._words) >= SPANS_IN_A_PART or self._waiting_bytes >= batches.BATCH_BYTES

    def add(self, before: str, token: str, tags: Sequence[str | None] = ()) -> int:
        """Add a token after the blanks `before`, with a checked tag for each column or with none. Give its start."""
        if not self.length:
            before = ""
        start = self.length + len(before)
        end = start + len(token)
        self._texts.append(before + token)
        self._words.append((start, end))
        self._waiting_bytes += len(token)
        if tags and all(tag in NO_TAG for tag in tags):
            self._gaps.append((self.length if self._in_gap else start, end))
            self._in_gap = True
        elif tags:
            self.has_tags = True
            self._in_gap = False
        for column, tag in enumerate(tags):
            self._tag(column, start, end, tag)
        self.length = end
        return start

    def extend(self, blanks: list[str], tokens: list[str], tags: Sequence[list[str]] = ()) -> list[int]:
        """Do as `add` does for each of some tokens. `tags` has a list for each column, and none of `NO_TAG`."""
        pieces = list(map(operator.add, blanks if self.length else ["", *blanks[1:]], tokens))
        ends = list(itertools.accumulate(map(len, pieces), initial=self.length))[1:]
        starts = list(map(operator.sub, ends, map(len, tokens)))
        self._texts += pieces
        self._words += zip(starts, ends, strict=True)
        self._waiting_bytes += ends[-1] - self.length
        self.length = ends[-1]
        if tags:
            self.has_tags = True
            self._in_gap = False
            outside = (OUTSIDE,) * len(tags)
            for index, own in enumerate(zip(*tags, strict=True)):
                if own != outside or any(self._open):
                    for column, tag in enumerate(own):
                        self._tag(column, starts[index], ends[index], tag)
        return starts

    def end_sentence(self) -> None:
        """Close the spans that are open, since none runs into the next sentence."""
        self._spans += filter(None, self._open)
        self._open = [None] * len(self._open)

    def parts(self) -> list[Part]:
        """Hand over the text so far with its words and gaps, and the spans that are complete."""
        parts: list[Part] = ["".join(self._texts), RawWords(self._words)]
        if self._spans:
            parts.append(RawSpans(self.place, self._spans))
        if self._gaps:
            parts.append(RawGaps(self._gaps))
        self._texts = []
        self._waiting_bytes = 0
        self._words = []
        self._spans = []
        self._gaps = []
        return parts

    def _tag(self, column: int, start: int, end: int, tag: str | None) -> None:
        prefix, label = self._parsed(tag)
        self._waiting_bytes += len(label or "")
        earlier = self._open[column]
        self._open[column] = None
        if earlier and earlier[2] == label and prefix in "IMEL":
            start = earlier[0]
        elif earlier:
            self._spans.append(earlier)
        if label and prefix in "BIM":
            self._open[column] = (start, end, label)
        elif label:
            self._spans.append((start, end, label))

    def _parsed(self, tag: str | None) -> tuple[str, str | None]:
        """A tag's prefix and label. A plain tag is a span of a single word."""
        if tag is None or tag in NO_TAG or tag == OUTSIDE:
            return OUTSIDE, None
        if self._plain:
            return "S", tag
        return tag[0].upper(), tag[2:] or None


def parts_of_tokens(
    tokens: Collection[object], tags: Collection[object] | None, place: str, *, plain: bool | None = None
) -> Iterator[Part]:
    """Check one document's tokens and tags, and give its text, words, spans and gaps, but no `End`.

    `plain` is what `are_plain` said of the whole file. Without it, these tags alone decide.
    """
    if tags is not None and len(tags) != len(tokens):
        raise LongRNNError(f"{place}: it has {len(tokens):,} tokens and {len(tags):,} tags. Give each token one tag.")
    if plain is None:
        plain = tags is not None and are_plain(tags)
    text = TokenText(place, plain=plain)
    for index, (token, tag) in enumerate(zip(tokens, tags or itertools.repeat(None), strict=False)):
        if not isinstance(token, str) or not token:
            raise LongRNNError(
                f"{place}: token {index}, counted from 0, is {quote(token)}. A token must be a string that is not "
                "empty. Remove it, with its tag."
            )
        text.add(" ", token, () if tags is None else [_checked(tag, f"{place}, token {index}", plain)])
        if text.is_full:
            yield from text.parts()
    text.end_sentence()
    yield from text.parts()


def _checked(tag: object, place: str, plain: bool) -> str | None:
    if tag is None:
        return None
    if not isinstance(tag, str):
        raise LongRNNError(
            f"{place}: the tag is {quote(tag)}. It must be a string, such as B-PER or NOUN. If the tags are numbers "
            "of classes, replace them with the classes' names."
        )
    if problem := tag_problem(tag.strip(), plain=plain):
        raise LongRNNError(f"{place}: {problem}")
    return str(tag).strip()
