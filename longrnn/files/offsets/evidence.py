"""What a file's spans show of how their offsets are counted, where they do not quote their text.

Spans mostly begin and end with words. Wherever another counting would move a span, the two places are compared by how
many of their edges cut a word or take in a blank.
"""

import unicodedata
from dataclasses import dataclass, field
from typing import Literal

from longrnn.errors import quote
from longrnn.files.long_text import Text
from longrnn.files.offsets.counting import NOWHERE
from longrnn.files.scripts import UNSPACED

Range = tuple[int, int]
Verdict = Literal["certain", "likely", "open"]

_NEVER_FIRST = ",;\u3001\u3002\uff01\uff0c\uff1a\uff1b\uff1f"
"""Punctuation with which no span begins. In a script without spaces, nothing else shows a shift."""
_IMPOSSIBLE = 3
"""The flaws of a range that the text does not have, which are more than its two edges could have."""
_FEWEST = 3
"""So many spans are no coincidence."""
_LEAST_SHARE = 0.02
"""Of the spans that would move, in a file of which only a part is counted differently."""
_REFUTING = 1000
_ENOUGH_OFFSETS = 6
"""In a script of wide characters, a count of code points falls between two characters' bytes one time in three."""


def flaws(text: Text, start: int, end: int) -> int:
    """Count the edges of a range that a span is unlikely to have."""
    if NOWHERE in (start, end):
        return _IMPOSSIBLE
    first = text[start : start + 1]
    last = text[end - 1 : end]
    bad_start = first.isspace() or first in _NEVER_FIRST or (start > 0 and in_word(text[start - 1 : start], first))
    bad_end = last.isspace() or in_word(last, text[end : end + 1])
    return bad_start + bad_end


def in_word(before: str, after: str) -> bool:
    """Say whether two characters in a row are of one word, in a script that has spaces."""
    return bool(after) and _is_letter(before) and _is_letter(after)


def _is_letter(character: str) -> bool:
    if character.isascii():
        return character.isalnum()
    is_selector = "\ufe00" <= character <= "\ufe0f"  # the mark that follows many emoji
    return unicodedata.category(character)[0] in "LMN" and not is_selector and not UNSPACED.match(character)


@dataclass
class Evidence:
    """How the spans that a rival counting would move fare under it, against the assumed counting."""

    moved: int = 0
    better: int = 0
    worse: int = 0
    equally_flawed: int = 0
    flawed: int = 0
    """Under the assumed counting."""
    mended: int = 0
    """Of those, the ones that have no flaw under the rival."""
    suspected: bool = False
    """Whether any is from a tool that is known to count as the rival does."""
    place: str = ""
    example: str = ""
    """The first span that fares better or, until there is one, the first that moves."""
    _starts_and_ends: set[int] = field(default_factory=set)

    @property
    def is_refuted(self) -> bool:
        """Whether so many spans fare worse that only those with a flaw are still worth comparing."""
        return self.worse >= _REFUTING

    def add(self, place: str, text: Text, written: Range, assumed: Range, rival: Range) -> None:
        """Compare the two ranges that a span's `written` offsets may stand for."""
        own = flaws(text, *assumed)
        other = flaws(text, *rival)
        if NOWHERE not in rival and (not self.example or (other < own and not self.better)):
            self.place = place
            self.example = (
                f"span {written[0]}-{written[1]} covers {covered(text, assumed)}, and would cover "
                f"{covered(text, rival)}"
            )
        self.moved += 1
        self.better += other < own
        self.worse += other > own
        self.equally_flawed += other == own > 0
        self.flawed += own > 0
        self.mended += own > 0 == other
        if len(self._starts_and_ends) < _ENOUGH_OFFSETS:
            self._starts_and_ends.update(filter(None, written))

    def verdict(self, *, in_bytes: bool) -> Verdict | None:
        """Say how sure it is that the rival is right, for all spans or for some. None says that nothing suggests so."""
        if self.better >= max(_FEWEST, 4 * (self.worse + self.equally_flawed)):
            return "certain"
        if self.better > 2 * self.worse and self.better >= self.equally_flawed:
            return "likely"
        if self.mended >= max(_FEWEST, _LEAST_SHARE * self.moved, self.flawed / 2):
            return "likely"
        if self.suspected and self.worse <= 2 * self.better:
            return "open"
        both_fit = not (self.worse or self.flawed)
        return "open" if in_bytes and both_fit and len(self._starts_and_ends) >= _ENOUGH_OFFSETS else None


def covered(text: Text, where: Range) -> str:
    """Quote the start of what a range covers, for a message."""
    start, end = where
    return quote(text[start : min(end, start + 1000)])
