"""A JSON record that is too long to parse at once, with its long strings and arrays on scratch disk.

It is then interpreted as a short one is, so that its meaning does not depend on its length.
"""

import itertools
import marshal
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any

import numpy as np

from longrnn.errors import LongRNNError, quote
from longrnn.files.batches import OBJECT_BYTES
from longrnn.files.long_text import LongText
from longrnn.files.parts import Rows
from longrnn.files.span_json.json_stream import Cursor
from longrnn.system.column import Column

TOO_LONG = object()
"""Stands for a value that cannot be parsed at once."""
_DEEPEST = 8
_MOST_HELD = 1 << 22
"""The characters of an object that may stay in memory: all but its long texts and arrays."""


class LongList:
    """An array on disk, which can be read in order any number of times."""

    def __init__(self, batches: Iterable[list[Any]]) -> None:
        self._bytes = Column(np.uint8)
        self._batches: list[range | list[Any]] = []
        """Where each is on disk, or the batch itself if it has an item that is on disk already."""
        self._length = 0
        for batch in batches:
            self._length += len(batch)
            try:
                stored = marshal.dumps(batch)
            except ValueError:
                self._batches.append(batch)
            else:
                self._batches.append(range(len(self._bytes), len(self._bytes) + len(stored)))
                self._bytes.append(np.frombuffer(stored, np.uint8))

    def __len__(self) -> int:
        return self._length

    def __repr__(self) -> str:
        return f"a list of {self._length:,} items"

    def __iter__(self) -> Iterator[Any]:
        for batch in self._batches:
            if isinstance(batch, range):
                yield from marshal.loads(self._bytes.read(batch.start, batch.stop).tobytes())
            else:
                yield from batch


List = list | LongList


def read(
    cursor: Cursor, is_used: Callable[[str], bool], is_wanted: Callable[[Any], bool]
) -> Generator[Rows, None, Any]:
    """Read a long record. Its rows of numbers are yielded as they come, and their key is left with an empty list.

    Where the key is not used, the value is None, unless it is an array whose first item is wanted.
    """
    if cursor.peek() != "{":
        value = _value(cursor, 0)
        return list(value) if isinstance(value, LongList) and len(value) == 2 else value  # spaCy's training pairs
    record: dict[str, Any] = {}
    members = _Members(cursor)
    for key in members.keys():  # noqa: SIM118, as they are not a dict
        if key in record:
            raise LongRNNError(f"{cursor.place}: the key {quote(key)} stands twice. Keep one.")
        record[key] = None
        if key == "features" and "text" not in record and cursor.peek() == "[":
            record[key] = []
            yield from (rows_of(cursor.place, batch) for batch in cursor.batches(cursor.value))
        elif is_used(key):
            record[key] = members.value(0)
        elif cursor.peek() == "[":
            batches = cursor.batches(lambda: _unless_long(cursor, 1))
            if (first := next(batches, None)) and is_wanted(first[0]):
                record[key] = LongList(itertools.chain([first], batches))
            deque(batches, 0)
        else:
            _unless_long(cursor, 0)
    return record


class _Members:
    """Reads an object that is too long to parse at once, and counts what stays in memory of it and of those in it."""

    def __init__(self, cursor: Cursor) -> None:
        self._cursor = cursor
        self._held = 0

    def keys(self) -> Iterator[str]:
        """Give the keys of the next object. The caller reads each value."""
        for key in self._cursor.keys():  # noqa: SIM118
            self._hold(OBJECT_BYTES + len(key))
            yield key

    def value(self, depth: int) -> Any:
        """Read a key's value. An array of more than one batch goes to disk."""
        cursor = self._cursor
        if depth < _DEEPEST and cursor.peek() == "[":
            batches = cursor.batches(lambda: _value(cursor, depth + 1))
            first = list(itertools.islice(batches, 2))
            value = LongList(itertools.chain(first, batches)) if len(first) > 1 else first[0] if first else []
        elif (value := _at_once(cursor, depth)) is TOO_LONG:
            return LongText(cursor.string()) if cursor.peek() == '"' else self.whole(depth)
        self._hold(0 if isinstance(value, LongList) else len(repr(value)))
        return value

    def whole(self, depth: int) -> dict[str, Any]:
        """Read the next object."""
        return {key: self.value(depth + 1) for key in self.keys()}

    def _hold(self, characters: int) -> None:
        self._held += characters
        if self._held > _MOST_HELD:
            raise LongRNNError(
                f"{self._cursor.place}: apart from its long texts and arrays, the record has over {_MOST_HELD:,} "
                "characters, the limit. Remove the keys that hold neither its text nor its spans."
            )


def _at_once(cursor: Cursor, depth: int) -> Any:
    """The next value, or `TOO_LONG` if it is to be read piece by piece."""
    return cursor.value(TOO_LONG) if depth < _DEEPEST and cursor.peek() in ('"', "[", "{") else cursor.value()


def _value(cursor: Cursor, depth: int) -> Any:
    if (value := _at_once(cursor, depth)) is not TOO_LONG:
        return value
    if cursor.peek() == '"':
        return LongText(cursor.string())
    if cursor.peek() == "[":
        return LongList(cursor.batches(lambda: _value(cursor, depth + 1)))
    return _Members(cursor).whole(depth)


def _unless_long(cursor: Cursor, depth: int) -> Any:
    """The next value. A long one is passed over, and gives None."""
    if (value := _at_once(cursor, depth)) is not TOO_LONG:
        return value
    if cursor.peek() == '"':
        deque(cursor.string(), 0)
    else:
        for _ in cursor.members("[", "]") if cursor.peek() == "[" else cursor.keys():
            _unless_long(cursor, depth + 1)
    return None


def rows_of(place: str, rows: list[Any]) -> Rows:
    """Check that a record's features are rows of numbers."""
    try:
        values = np.array(rows)
        if values.dtype.kind == "O" and not any(isinstance(value, str) for value in values.flat):
            values = values.astype(np.float64)  # null is a gap
    except (ValueError, TypeError, OverflowError):
        values = np.array(None)
    if values.dtype.kind not in "biuf" or (values.ndim != 2 and len(values)):
        raise LongRNNError(f'{place}: "features" is {quote(rows)}. It must be rows of equally many numbers.')
    return Rows(place, values)
