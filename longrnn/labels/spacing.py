"""Where each position stands among the blanks, for results that must respect words and paragraphs."""

import functools
import sys

import numpy as np

from longrnn.raw.corpus import RawCorpus

KINDS = 6
INNER, FIRST, LAST, ONLY, BLANK, PARAGRAPH = range(KINDS)
"""PARAGRAPH is the line end that closes a blank line."""

_LOOK_BACK = 256


@functools.cache
def all_blanks() -> str:
    """List every character that Unicode counts as white space."""
    return "".join(filter(str.isspace, map(chr, range(min(0x3001, sys.maxunicode)))))


def kinds(raw: RawCorpus, start: int, stop: int, blanks: str) -> np.ndarray:
    """Give the kind of each position in `[start, stop)`: its place in a word, or the sort of blank that it is."""
    first = max(0, start - _LOOK_BACK)
    last = min(stop + 1, raw.positions)
    codes = raw.content.read(first, last)
    depths = raw.depths(first, last)
    index = np.arange(last - first)
    blank = np.isin(codes, list(map(ord, blanks)))
    newline = codes == ord("\n")
    # For the edge before each position, and after the last: whether a word cannot cross it.
    parted = np.r_[True, blank[1:] | blank[:-1] | (depths[1:] == 0), True]
    # The last line end, or character that is no blank, before each position.
    previous = np.r_[-1, np.maximum.accumulate(np.where(newline | ~blank, index, -1))[:-1]]
    paragraph = newline & (previous >= 0) & newline[previous] & (index - previous <= depths.clip(max=_LOOK_BACK))
    in_word = FIRST * parted[:-1] + LAST * parted[1:]  # both together are ONLY
    found = np.where(blank, np.where(paragraph, PARAGRAPH, BLANK), in_word)
    return found[start - first : stop - first].astype(np.uint8)
