"""The ways to count along a text, and the position that an offset stands for in each."""

import bisect
import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from longrnn.config import Offsets
from longrnn.files.long_text import BLOCK, Text, blocks_of

NOWHERE = -1
"""The position of an offset that is inside a character, or after the text."""

_NOUNS: dict[Offsets, str] = {"code-points": "code points", "utf-16": "UTF-16 units", "bytes": "bytes of UTF-8"}
_WIDER_FROM: dict[Offsets, np.ndarray] = {
    "code-points": np.array([0], np.uint32),
    "utf-16": np.array([0, 0x10000], np.uint32),
    "bytes": np.array([0, 0x80, 0x800, 0x10000], np.uint32),
}
"""The first code point that takes one unit, two units, and so on."""
_ASTRAL = re.compile("[\U00010000-\U0010ffff]")


class Counting(NamedTuple):
    """A way to count offsets."""

    unit: Offsets
    crlf_as_one: bool = False

    def __str__(self) -> str:
        return _NOUNS[self.unit] + (", with CRLF as one" if self.crlf_as_one else "")


PLAIN = Counting("code-points")
COUNTINGS = tuple(Counting(unit, crlf_as_one) for unit in _NOUNS for crlf_as_one in (False, True))
"""All that tools are known to use, the likelier first."""


class Ruler:
    """Measures one text, a block at a time."""

    def __init__(self, text: Text) -> None:
        self.text = text
        self._units: set[Offsets] = set()
        """Those in which some character is not one unit."""
        self._has_return = False
        self._block_starts: dict[Counting, list[int]] = {}
        for block in blocks_of(text):
            self._has_return |= "\r" in block
            if not block.isascii():
                self._units.add("bytes")
                if _ASTRAL.search(block):
                    self._units.add("utf-16")

    @property
    def is_plain(self) -> bool:
        """Whether all ways of counting agree on this text."""
        return not (self._units or self._has_return)

    def simplest(self, counting: Counting) -> Counting:
        """Leave out of a counting whatever makes no difference to this text."""
        unit = counting.unit if counting.unit in self._units else PLAIN.unit
        return Counting(unit, counting.crlf_as_one and self._has_return)

    def positions(self, offsets: Sequence[int], counting: Counting) -> list[int]:
        """Give the position in code points, or `NOWHERE`, of each offset. None may be negative."""
        counting = self.simplest(counting)
        length = len(self.text)
        if counting == PLAIN:
            return [offset if offset <= length else NOWHERE for offset in offsets]
        starts = self._starts(counting)
        found: dict[int, int] = {}
        for block, group in itertools.groupby(sorted(offsets), lambda offset: bisect.bisect(starts, offset) - 1):
            wanted = list(group)
            edges = starts[block] + self._edges(block, counting)
            nearest = edges.searchsorted(wanted, "right") - 1
            positions = np.where(edges[nearest] == wanted, block * BLOCK + nearest, NOWHERE)
            found.update(zip(wanted, positions.tolist(), strict=True))
        return [found[offset] for offset in offsets]

    def _starts(self, counting: Counting) -> list[int]:
        """The offset at which each block begins."""
        if counting not in self._block_starts:
            sizes = (int(self._edges(block, counting)[-1]) for block in range((len(self.text) - 1) // BLOCK))
            self._block_starts[counting] = list(itertools.accumulate(sizes, initial=0))
        return self._block_starts[counting]

    def _edges(self, block: int, counting: Counting) -> np.ndarray:
        """The offset within a block of each of its characters, and of its end."""
        start = block * BLOCK
        text = (self.text[start - 1 : start] if start else " ") + self.text[start : start + BLOCK]
        codes = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")
        widths = _WIDER_FROM[counting.unit].searchsorted(codes, "right")
        if counting.crlf_as_one:
            widths[1:][(codes[:-1] == ord("\r")) & (codes[1:] == ord("\n"))] = 0
        widths[0] = 0
        return widths.cumsum()
