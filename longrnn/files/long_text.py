"""A text on scratch disk, for a reader that must look back at a document of any length."""

import itertools
from collections.abc import Iterable, Iterator

import numpy as np

from longrnn.system.column import Column

BLOCK = 1 << 14
"""The characters that are stored and read together."""
_MOST_IN_MEMORY = 1 << 20


class LongText:
    """A text that can be measured and sliced like a `str`, and of which only two blocks are in memory."""

    def __init__(self, chunks: Iterable[str]) -> None:
        self._bytes = Column(np.uint8)
        self._edges = [0]
        self._length = 0
        self._recent: dict[int, str] = {}
        rest = ""
        for chunk in chunks:
            text = rest + chunk
            whole = len(text) - len(text) % BLOCK
            for start in range(0, whole, BLOCK):
                self._store(text[start : start + BLOCK])
            rest = text[whole:]
        self._store(rest)

    def __len__(self) -> int:
        return self._length

    def __repr__(self) -> str:
        return f"a text of {self._length:,} characters"

    def __getitem__(self, where: slice) -> str:
        start, stop, _ = where.indices(self._length)
        first = start // BLOCK
        last = (stop - 1) // BLOCK
        text = self._block(first) if first == last else "".join(map(self._block, range(first, last + 1)))
        return text[start - first * BLOCK : stop - first * BLOCK]

    def _store(self, block: str) -> None:
        self._bytes.append(np.frombuffer(block.encode("utf-8", "surrogatepass"), np.uint8))
        self._edges.append(len(self._bytes))
        self._length += len(block)

    def _block(self, number: int) -> str:
        if number not in self._recent:
            stored = self._bytes.read(self._edges[number], self._edges[number + 1]).tobytes()
            self._recent = dict(list(self._recent.items())[-1:]) | {number: stored.decode("utf-8", "surrogatepass")}
        return self._recent[number]


Text = str | LongText


def text_of(chunks: Iterator[str]) -> Text:
    """Join chunks, in memory if they are few and otherwise on disk."""
    first = []
    size = 0
    for chunk in chunks:
        first.append(chunk)
        size += len(chunk)
        if size > _MOST_IN_MEMORY:
            return LongText(itertools.chain(first, chunks))
    return "".join(first)


def blocks_of(text: Text) -> Iterator[str]:
    """Give a text in blocks of `BLOCK` characters."""
    return (text[start : start + BLOCK] for start in range(0, len(text), BLOCK))
