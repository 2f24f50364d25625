"""The records of JSON text that arrives in chunks: one a line, indented, or in an array.

Python's parser takes each value that fits in the buffer. A longer one is read piece by piece, with its long strings and
arrays on scratch disk. So is a broken one, until the place of its fault is found.
"""

import itertools
import json
import re
from collections.abc import Iterator

from longrnn.errors import LongRNNError, quote
from longrnn.files.batches import OBJECT_BYTES
from longrnn.files.layouts import Entry
from longrnn.files.long_text import LongText
from longrnn.files.span_json.long_records import LongList, Parsed

LIMIT = 1 << 20
"""The characters that are kept ahead, and so can be parsed at once."""

_DEEPEST = 8
"""Below this depth, every value must fit in the buffer."""
_MOST_HELD = 1 << 22
"""The characters of a record that may stay in memory: all but its long strings and arrays."""
_STRING_BODY = re.compile(r'(?:[^"\\]+|\\u.{4}|\\[^u])*+', re.DOTALL)
_SPACE = re.compile("[ \t\r\n\ufeff]*")
"""Files that were joined with `cat` have a byte-order mark at each join."""
_ARRAY_OF_RECORDS = re.compile(r"\[\s*[\[{\]]")
_ENDINGS = {"[": "]", "{": "}", '"': '"'}
_DECODER = json.JSONDecoder()


class JsonStream:
    """A file's records. One without an id is known by its line or, in an array, by its number."""

    def __init__(self, chunks: Iterator[str], name: str) -> None:
        self._chunks = chunks
        self._name = name
        self._text = ""
        self._at = 0
        self._dropped = 0  # the characters before `_text`
        self._line = 1
        self._counted = 0  # how far into `_text` the lines have been counted
        self._place = f"{name}, line 1"
        self._held = 0

    def __iter__(self) -> Iterator[Entry]:
        numbers = itertools.count(1)
        while self._peek():
            is_array = _ARRAY_OF_RECORDS.match(self._text, self._at) is not None
            for _ in self._members("[", "]") if is_array else [None]:
                self._peek()
                line = self._count_lines()
                self._place = f"{self._name}, line {line}"
                self._held = 0
                yield Entry(self._value(0), self._place, f"{self._name}:{next(numbers) if is_array else line}")

    def _value(self, depth: int) -> Parsed:
        first = self._peek()
        try:
            value, self._at = _DECODER.raw_decode(self._text, self._at)
            return value
        except RecursionError:
            raise LongRNNError(
                f"{self._place}: arrays or objects are nested too deeply. The limit is a depth of about 1,000. "
                "Remove that value."
            ) from None
        except ValueError:
            if first not in _ENDINGS:
                raise self._broken("a value") from None
            if depth >= _DEEPEST:
                raise self._broken(f"a valid value of at most {LIMIT:,} characters") from None
        if first == '"':
            return LongText(self._string())
        return self._object(depth) if first == "{" else LongList(self._batches(depth))

    def _object(self, depth: int) -> dict[str, Parsed]:
        found = {}
        for _ in self._members("{", "}"):
            if self._peek() != '"':
                raise self._broken("a key")
            key = self._value(_DEEPEST)
            self._expect(":")
            found[key] = self._array(depth + 1) if self._peek() == "[" else self._value(depth + 1)
            self._held += OBJECT_BYTES + len(key) + len(repr(found[key]))
            if self._held > _MOST_HELD:
                raise LongRNNError(
                    f"{self._place}: apart from its long texts and arrays, the record has over {_MOST_HELD:,} "
                    "characters, the limit. Remove the keys that hold neither its text nor its spans."
                )
        return found

    def _array(self, depth: int) -> list[Parsed] | LongList:
        """An array of a long record. Since that may have many, any of more than one batch goes to disk."""
        batches = self._batches(depth)
        first = list(itertools.islice(batches, 2))
        return LongList(itertools.chain(first, batches)) if len(first) > 1 else first[0] if first else []

    def _batches(self, depth: int) -> Iterator[list[Parsed]]:
        """An array's items, in lists of about a quarter of `LIMIT` each."""
        batch: list[Parsed] = []
        start = self._dropped + self._at
        for _ in self._members("[", "]"):
            at_once = [] if batch else self._short_items()
            batch += at_once or [self._value(depth + 1)]
            if at_once or self._dropped + self._at - start > LIMIT // 4:
                yield batch
                batch = []
                start = self._dropped + self._at
        if batch:
            yield batch

    def _short_items(self) -> list[Parsed]:
        """A batch of an array's next items, parsed in one call. There are none if the guess at their end is wrong."""
        ending = _ENDINGS.get(self._peek(), "")
        if (last := self._text.rfind(ending + ",", self._at, self._at + LIMIT // 4)) < 0:
            return []
        try:
            items, end = _DECODER.raw_decode(f"[{self._text[self._at : last]}{ending}]")
        except (ValueError, RecursionError):
            return []
        self._at += end - len("[]")  # to that comma, or to the array's own end if it comes before
        return items

    def _string(self) -> Iterator[str]:
        self._expect('"')
        while True:
            end = self._end_of(_STRING_BODY)
            try:
                part = json.loads(f'"{self._text[self._at : end]}"')
            except ValueError:
                raise self._broken("a string with valid escapes and no raw control characters") from None
            if self._text.startswith('"', end):
                self._at = end + 1
                yield part
                return
            if "\ud800" <= part[-1:] <= "\udbff":  # its other half may be in the next chunk
                part = part[:-1]
                end -= len(r"\ud800")
            self._at = end
            yield part
            if not self._fill():
                raise self._broken("the end of a string")

    def _members(self, opening: str, closing: str) -> Iterator[None]:
        """Go through an array or an object, and pause before each member, which the caller reads."""
        self._expect(opening)
        if self._peek() != closing:
            yield
            while self._peek() == ",":
                self._at += 1
                yield
        self._expect(closing)

    def _expect(self, character: str) -> None:
        if self._peek() != character:
            raise self._broken(repr(character))
        self._at += 1

    def _broken(self, expected: str) -> LongRNNError:
        rest = self._text[self._at : self._at + 30]
        found = f"line {self._count_lines()} has {quote(rest)}" if rest else "the file ends. Is it cut short?"
        return LongRNNError(f"{self._place}: broken JSON: expected {expected}, but {found}")

    def _peek(self) -> str:
        """Skip blanks, and give the next character, or nothing at the end of the file."""
        while True:
            self._at = self._end_of(_SPACE)
            if len(self._text) - self._at >= LIMIT or not self._fill():
                return self._text[self._at : self._at + 1]

    def _end_of(self, pattern: re.Pattern[str]) -> int:
        match = pattern.match(self._text, self._at)
        return match.end() if match else self._at

    def _count_lines(self) -> int:
        self._line += self._text.count("\n", self._counted, self._at)
        self._counted = self._at
        return self._line

    def _fill(self) -> bool:
        """Add a chunk, if there is one, and drop what has been read."""
        if chunk := next(self._chunks, ""):
            self._count_lines()
            self._text = self._text[self._at :] + chunk
            self._dropped += self._at
            self._at = 0
            self._counted = 0
        return bool(chunk)
