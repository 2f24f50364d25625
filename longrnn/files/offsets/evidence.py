"""What a file's spans show of how their offsets are counted, where they do not quote their text.

Spans mostly begin and end with words. Wherever another counting would move a span, the two places are compared by
whether an edge cuts a word or takes in a blank.
"""

import unicodedata
from dataclasses import dataclass

from longrnn.files.long_text import Text
from longrnn.files.offsets.counting import NOWHERE
from longrnn.files.scripts import UNSPACED

_NEVER_FIRST = ",;\u3001\u3002\uff01\uff0c\uff1a\uff1b\uff1f"
"""Punctuation with which no span begins. In a script without spaces, nothing else shows a shift."""
_FEWEST = 3
"""So many spans are no coincidence."""
_LEAST_SHARE = 0.02
"""Of the spans that would move, in a file of which only a part is counted differently."""


def fits_words(text: Text, start: int, end: int) -> bool:
    """Say whether a range has edges that a span is likely to have."""
    if NOWHERE in (start, end):
        return False
    first = text[start : start + 1]
    last = text[end - 1 : end]
    bad_start = first.isspace() or first in _NEVER_FIRST or (start > 0 and in_word(text[start - 1 : start], first))
    return not (bad_start or last.isspace() or in_word(last, text[end : end + 1]))


def in_word(before: str, after: str) -> bool:
    """Say whether two characters in a row are of one word, in a script that has spaces.

    Korean joins its particles to a name, so there a span may well end before a space.
    """
    return bool(after) and not "\uac00" <= after <= "\ud7a3" and _is_letter(before) and _is_letter(after)


def _is_letter(character: str) -> bool:
    if character.isascii():
        return character.isalnum()
    is_selector = "\ufe00" <= character <= "\ufe0f"  # the mark that follows many emoji
    return unicodedata.category(character)[0] in "LMN" and not is_selector and not UNSPACED.match(character)


@dataclass
class Evidence:
    """The spans that a rival counting would move, by whether they fit words as they are, and as it would have them."""

    both: int = 0
    broken: int = 0
    mended: int = 0
    neither: int = 0
    is_usual: bool = False
    """Whether any is from a tool that is known to count as the rival does."""
    example: str = ""
    """The first span that is mended or, until there is one, the first that moves."""

    def add(self, fits: bool, would_fit: bool) -> None:
        """Count a span."""
        self.both += fits and would_fit
        self.broken += fits and not would_fit
        self.mended += would_fit and not fits
        self.neither += not (fits or would_fit)

    def raises_doubt(self, *, in_bytes: bool) -> bool:
        """Say whether the rival may well be right, for all spans or for some."""
        many = max(_FEWEST, _LEAST_SHARE * (self.both + self.broken))
        if self.mended >= self.neither and (self.mended > self.broken or self.mended >= many):
            return True
        # In a script of wide characters, a count of code points falls between two characters' bytes one time in three.
        is_likely = self.is_usual or (in_bytes and self.both >= _FEWEST and not self.neither)
        return is_likely and self.both > 0 and not self.broken
