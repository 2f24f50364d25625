"""Where each position stands among the blanks, for results that must respect words and paragraphs."""

import functools
import sys

import numpy as np

from longrnn.raw.corpus import RawCorpus

INNER, FIRST, LAST, ONLY, BLANK, PARAGRAPH = range(KINDS := 6)
"""PARAGRAPH is the line end that closes a blank line."""

_LOOK_BACK = 256


@functools.cache
def all_blanks() -> str:
    return "".join(filter(str.isspace, map(chr, range(min(0x3001, sys.maxunicode)))))


def kinds(spool: RawCorpus, start: int, stop: int, blanks: str) -> np.ndarray:
    first, last = max(0, start - _LOOK_BACK), min(stop + 1, spool.positions)
    codes, depths, index = spool.content.read(first, last), spool.depths(first, last), np.arange(last - first)
    blank, newline = np.isin(codes, list(map(ord, blanks))), codes == ord("\n")
    parted = np.r_[True, blank[1:] | blank[:-1] | (depths[1:] == 0), True]
    previous = np.r_[-1, np.maximum.accumulate(np.where(newline | ~blank, index, -1))[:-1]]
    paragraph = newline & (previous >= 0) & newline[previous] & (index - previous <= depths.clip(max=_LOOK_BACK))
    found = np.where(blank, np.where(paragraph, PARAGRAPH, BLANK), FIRST * parted[:-1] + LAST * parted[1:])
    return found[start - first : stop - first].astype(np.uint8)
