"""The ways to count along a text, and the position that an offset stands for in each."""

import bisect
import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from longrnn.config import Offsets
from longrnn.files.long_text import BLOCK, Text, blocks_of

Range = tuple[int, int]

NOWHERE = -1
"""The position of an offset that is inside a character, or after the text."""

_NOUNS: dict[Offsets, str] = {"code-points": "code points", "utf-16": "UTF-16 units", "bytes": "bytes of UTF-8"}
_WIDER_FROM = {"code-points": [0], "utf-16": [0, 0x10000], "bytes": [0, 0x80, 0x800, 0x10000]}
"""The first code point that takes one unit, two units, and so on."""
_ASTRAL = re.compile("[\U00010000-\U0010ffff]")
_ACCENT = re.compile("[\u0300-\u036f]")


class Counting(NamedTuple):
    """A way to count offsets."""

    unit: Offsets
    crlf_as_one: bool = False
    accents_composed: bool = False
    """Whether a separate accent, as macOS may store it, counts with its letter."""

    def __str__(self) -> str:
        crlf = ", with CRLF as one" if self.crlf_as_one else ""
        return _NOUNS[self.unit] + crlf + (", with a letter and its accent as one" if self.accents_composed else "")


PLAIN = Counting("code-points")
_COMPOSED = Counting("code-points", accents_composed=True)
COUNTINGS = (*(Counting(unit, crlf_as_one) for unit in _NOUNS for crlf_as_one in (False, True)), _COMPOSED)
"""All that tools are known to use, the likelier first."""


class Ruler:
    """Measures one text, a block at a time."""

    def __init__(self, text: Text) -> None:
        self.text = text
        self._units: set[Offsets] = set()
        """Those in which some character is not one unit."""
        self._has_return = False
        self._has_accent = False
        self._block_starts: dict[Counting, list[int]] = {}
        for block in blocks_of(text):
            self._has_return |= "\r" in block
            if not block.isascii():
                self._units |= {"bytes", "utf-16"} if _ASTRAL.search(block) else {"bytes"}
                self._has_accent |= bool(_ACCENT.search(block))

    @property
    def is_plain(self) -> bool:
        """Whether all ways of counting agree on this text."""
        return not (self._units or self._has_return)

    def simplest(self, counting: Counting) -> Counting:
        """Leave out of a counting whatever makes no difference to this text."""
        unit = counting.unit if counting.unit in self._units else PLAIN.unit
        return Counting(unit, counting.crlf_as_one and self._has_return, counting.accents_composed and self._has_accent)

    def ranges(self, written: Sequence[Range], counting: Counting) -> list[Range]:
        """Give the positions in code points, or `NOWHERE`, of pairs of offsets. None may be negative."""
        if counting == PLAIN:
            return [(start, end if end <= len(self.text) else NOWHERE) for start, end in written]
        if counting not in self._block_starts:
            sizes = (int(self._edges(block, counting)[-1]) for block in range((len(self.text) - 1) // BLOCK))
            self._block_starts[counting] = list(itertools.accumulate(sizes, initial=0))
        starts = self._block_starts[counting]
        found: dict[int, int] = {}
        offsets = sorted(itertools.chain(*written))
        for block, group in itertools.groupby(offsets, lambda offset: bisect.bisect(starts, offset) - 1):
            wanted = list(group)
            edges = starts[block] + self._edges(block, counting)
            nearest = edges.searchsorted(wanted, "right") - 1
            positions = np.where(edges[nearest] == wanted, block * BLOCK + nearest, NOWHERE)
            found.update(zip(wanted, positions.tolist(), strict=True))
        return [(found[start], found[end]) for start, end in written]

    def _edges(self, block: int, counting: Counting) -> np.ndarray:
        """The offset within a block of each of its characters, and of its end."""
        start = block * BLOCK
        text = (self.text[start - 1 : start] if start else " ") + self.text[start : start + BLOCK]
        codes = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")
        widths = np.array(_WIDER_FROM[counting.unit], np.uint32).searchsorted(codes, "right")
        if counting.crlf_as_one:
            widths[1:][(codes[:-1] == ord("\r")) & (codes[1:] == ord("\n"))] = 0
        if counting.accents_composed:
            widths[(codes >= 0x300) & (codes <= 0x36F)] = 0
        widths[0] = 0
        return widths.cumsum()
