"""Processes that have the same data and share out the passes over it. Each ends with the whole result."""

import io
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from longrnn.system.column import CHUNK

T = TypeVar("T")

_BLOCK = CHUNK
"""The size of a list of small items."""


class Team:
    """A team of one process, and the base of larger ones, whose members must make the same calls, in the same order."""

    index = 0
    count = 1

    def exchange(self, message: bytes) -> list[bytes]:
        """Send a message, and give every process's."""
        return [message]

    def own(self, items: Iterable[T]) -> Iterator[T]:
        """Yield the items that fall to this process."""
        return itertools.islice(items, self.index, None, self.count)

    def map(self, work: Callable[[T], Sequence[np.ndarray]], items: Iterable[T]) -> Iterator[Sequence[np.ndarray]]:
        """Yield every item's result in order, working out only this process's share. One of each process is held."""
        if self.count == 1:
            yield from map(work, items)
            return
        rest = iter(items)
        while turn := list(itertools.islice(rest, self.count)):
            arrays = work(turn[self.index]) if self.index < len(turn) else ()
            yield from map(_arrays_of, self.exchange(_message_of(arrays))[: len(turn)])

    def add_counts(self, counts: np.ndarray) -> None:
        """Replace this process's counts by the sums of all processes'."""
        for start in range(0, len(counts) if self.count > 1 else 0, CHUNK):
            part = counts[start : start + CHUNK]
            seen = np.flatnonzero(part).astype(np.int32)
            messages = self.exchange(_message_of([seen, part[seen]]))
            part[:] = 0
            for indices, values in map(_arrays_of, messages):
                part[indices] += values


ALONE = Team()


def blocks(items: Iterable[T], size: Callable[[T], int]) -> Iterator[list[T]]:
    """Group small items into lists that are worth an exchange."""
    block: list[T] = []
    total = 0
    for item in items:
        block.append(item)
        total += size(item) + 32  # so that empty items fill a block too
        if total >= _BLOCK:
            yield block
            block = []
            total = 0
    if block:
        yield block


def _message_of(arrays: Sequence[np.ndarray]) -> bytes:
    file = io.BytesIO()
    np.savez(file, *arrays)
    return file.getvalue()


def _arrays_of(message: bytes) -> list[np.ndarray]:
    return list(np.load(io.BytesIO(message)).values())
