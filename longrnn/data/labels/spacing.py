"""Where each position stands among the blanks, for results that must respect words and paragraphs."""

import functools
import sys

import numpy as np

from longrnn.data.raw.corpus import RawCorpus
from longrnn.files.scripts import UNSPACED_RANGES

KINDS = 6
INNER, FIRST, LAST, ONLY, BLANK, PARAGRAPH = range(KINDS)
"""PARAGRAPH is the line end that closes a blank line."""

LOOK_BACK = 256
"""The farthest that the two line ends of a blank line may be apart."""


@functools.cache
def all_blanks() -> str:
    """List every character that Unicode counts as white space."""
    return "".join(filter(str.isspace, map(chr, range(min(0x3001, sys.maxunicode)))))


def kinds(raw: RawCorpus, start: int, stop: int, blanks: str, *, by_words: bool = False) -> np.ndarray:
    """Give the kind of each position in `[start, stop)`: its place in a word, or the sort of blank that it is.

    Blanks part words. With `by_words`, the corpus's own words count where it has them, and elsewhere a character of a
    script without spaces is a word by itself.
    """
    first = max(0, start - LOOK_BACK)
    last = min(stop + 1, raw.positions)
    codes = raw.content.read(first, last)
    depths = raw.depths(first, last)
    index = np.arange(last - first)
    blank = np.isin(codes, list(map(ord, blanks)))
    newline = codes == ord("\n")
    # For the edge before each position, and after the last: whether a word cannot cross it.
    parted = np.r_[True, blank[1:] | blank[:-1] | (depths[1:] == 0), True]
    if by_words:
        covered, inner = _given_words(raw, first, last)
        unspaced = np.any([(low <= codes) & (codes <= high) for low, high in UNSPACED_RANGES], axis=0)
        alone = covered | unspaced
        parted[1:-1] = (parted[1:-1] | alone[1:] | alone[:-1]) & ~inner[1:]
        blank &= ~covered
    # The last line end, or character that is no blank, before each position.
    previous = np.r_[-1, np.maximum.accumulate(np.where(newline | ~blank, index, -1))[:-1]]
    paragraph = newline & (previous >= 0) & newline[previous] & (index - previous <= depths.clip(max=LOOK_BACK))
    in_word = FIRST * parted[:-1] + LAST * parted[1:]  # both together are ONLY
    found = np.where(blank, np.where(paragraph, PARAGRAPH, BLANK), in_word)
    return found[start - first : stop - first].astype(np.uint8)


def _given_words(raw: RawCorpus, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
    """Whether each position lies in one of the corpus's own words, and whether it does so after that word's first."""
    words = raw.words.read(max(0, raw.words.search(start) - 1), raw.words.search(stop))
    if not len(words):
        return np.zeros(stop - start, bool), np.zeros(stop - start, bool)
    positions = np.arange(start, stop)
    starts, ends = words[np.searchsorted(words[:, 0], positions, "right").clip(1) - 1].T
    covered = (starts <= positions) & (positions < ends)
    return covered, covered & (starts < positions)
