"""Where the words of a text are, if its file does not say.

A word is a number, a run of letters, or any other single character that is not blank. In a script that is written
without spaces, each character is a word. A model that has learned words such as `Mr.` joins those pieces again.
"""

import functools
import re
import unicodedata
from collections.abc import Container, Iterable, Iterator

from longrnn.files.scripts import UNSPACED_CLASS

Word = tuple[int, int]
"""The `[start, end)` of a word."""

_LAST_PLANE_WITH_MARKS = 0x1FFFF
_LONGEST_STRETCH = 1000
"""A longer stretch without a blank is split as if it had one after so many characters."""
_STRETCH = re.compile(rf"\S{{1,{_LONGEST_STRETCH}}}")
_MOST_JOINED = 8


def words_in(chunks: Iterable[str], known: Container[str] = ()) -> Iterator[Word]:
    """Find the words of a text, whatever its chunks. `known` words are in small letters."""
    for origin, stretch in _stretches(chunks):
        if stretch.isascii() and stretch.isalpha():
            yield origin, origin + len(stretch)
        else:
            yield from ((origin + start, origin + end) for start, end in _split(stretch, known))


def _stretches(chunks: Iterable[str]) -> Iterator[tuple[int, str]]:
    """Each stretch between blanks, and where it begins."""
    origin = 0
    rest = ""
    for chunk in chunks:
        text = rest + chunk
        done = len(text)
        for match in _STRETCH.finditer(text):
            if match.end() == len(text):  # the next chunk may go on with it
                done = match.start()
            else:
                yield origin + match.start(), match[0]
        origin += done
        rest = text[done:]
    if rest:
        yield origin, rest


def _split(stretch: str, known: Container[str]) -> Iterator[Word]:
    """Cut a stretch into pieces, and join from the left as many as make a known word."""
    pieces = [match.span() for match in _piece().finditer(stretch)]
    first = 0
    while first < len(pieces):
        start = pieces[first][0]
        last = min(first + _MOST_JOINED, len(pieces)) - 1
        while last > first and stretch[start : pieces[last][1]].lower() not in known:
            last -= 1
        yield start, pieces[last][1]
        first = last + 1


@functools.cache
def _piece() -> re.Pattern[str]:
    """Python's word characters leave out combining marks, such as the vowels of Hindi, so those are listed."""
    every = map(chr, range(_LAST_PLANE_WITH_MARKS))
    marks = "".join(each for each in every if unicodedata.category(each).startswith("M")) + "\u200c\u200d"
    marked = rf"(?:(?=[^\x00-\xff])[{marks}])*"  # the first test spares most characters the long list
    letter = rf"(?:[^\W{UNSPACED_CLASS}]{marked})"
    negation = r"n['\u2019]t\b"  # English treebanks part it from its verb
    return re.compile(rf"\d+(?:[.,:]\d+)+|{negation}|(?:(?!{negation}){letter})+|\S{marked}", re.IGNORECASE)
