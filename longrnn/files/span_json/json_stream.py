"""A cursor over JSON text that arrives in chunks, for records too long to hold."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

from longrnn.errors import LongRNNError

LIMIT = 1 << 20
"""The most characters that are parsed at once. Strings and arrays that are streamed may be any length."""

_STRING_BODY = re.compile(r'(?:[^"\\]+|\\u.{4}|\\[^u])*+', re.DOTALL)
_SPACE = re.compile(r"[ \t\r]*")
_SPACE_AND_LINES = re.compile(r"[ \t\r\n]*")
_ENDINGS = {"[": "]", "{": "}", '"': '"'}
_REQUIRED = object()
_DECODER = json.JSONDecoder()


def too_deep(place: str) -> LongRNNError:
    """Make the error for JSON that Python's parser cannot descend into."""
    return LongRNNError(
        f"{place}: arrays or objects are nested too deeply. The limit is a depth of about 1,000. Remove that value."
    )


class Cursor:
    """A position in JSON text, from which values are read whole or piece by piece."""

    def __init__(self, chunks: Iterator[str], name: str) -> None:
        self._chunks = chunks
        self._name = name
        self._text = ""
        self._at = 0
        self._dropped = 0  # the characters before `_text`
        self._line = 0
        self._space = _SPACE
        self._counted = 0  # how far `_line` has counted, where records cross lines

    @property
    def place(self) -> str:
        """The file and the current line, for messages."""
        return f"{self._name}, line {self._line}"

    def default_id(self, record: int) -> str:
        """Make a record's id from the file and the line or, where records cross lines or share one, its number."""
        return f"{self._name}:{self._line if self._space is _SPACE else record}"

    def begins_with(self, pattern: re.Pattern[str]) -> bool:
        """Say whether the text that is yet to be read begins with `pattern`."""
        if len(self._text) - self._at < LIMIT:
            self._fill()
        return bool(pattern.match(self._text, self._at))

    def cross_lines(self) -> None:
        """Take line ends as blanks from here on. `mark` then updates the place."""
        self._space = _SPACE_AND_LINES
        self._line = 1

    def mark(self) -> None:
        """Move the place to the line on which the next value begins."""
        self.peek()
        self._count_lines(self._at)

    def _count_lines(self, stop: int) -> None:
        if self._space is not _SPACE:
            self._line += self._text.count("\n", self._counted, stop)
            self._counted = stop

    def lines(self) -> Iterator[str | None]:
        """Each line, or None for one longer than `LIMIT`, which the caller must then read through this cursor."""
        while self._at < len(self._text) or self._fill():
            self._line += 1
            end = self._text.find("\n", self._at, self._at + LIMIT)
            if end < 0 and self._fill():
                end = self._text.find("\n", self._at, self._at + LIMIT)
            if end < 0 and len(self._text) - self._at >= LIMIT:
                yield None
                if self.peek():
                    self._expect("\n")
            else:
                start = self._at
                self._at = end + 1 if end >= 0 else len(self._text)
                yield self._text[start : self._at]

    def peek(self) -> str:
        """The next character that is not a blank, or nothing at the end of the file."""
        while True:
            self._at = _end(self._space, self._text, self._at)
            if self._at < len(self._text) or not self._fill():
                return self._text[self._at : self._at + 1]

    def value(self, otherwise: Any = _REQUIRED) -> Any:
        """The next value. If that is too long or broken, `otherwise`, and the cursor stays."""
        self.peek()
        if len(self._text) - self._at < LIMIT:
            self._fill()
        try:
            value, self._at = _DECODER.raw_decode(self._text, self._at)
        except RecursionError:
            raise too_deep(self.place) from None
        except ValueError:
            if otherwise is not _REQUIRED:
                return otherwise
            if len(self._text) - self._at < LIMIT or self.peek() in ",]}":
                raise self._broken("a valid value") from None
            raise self._broken(
                f"a value of at most {LIMIT:,} characters (only text and arrays may be longer)"
            ) from None
        return value

    def keys(self) -> Iterator[str]:
        """An object's keys. The caller reads each value."""
        for _ in self.members("{", "}"):
            if self.peek() != '"':
                raise self._broken("a key")
            key = self.value()
            self._expect(":")
            yield key

    def batches(self, read_item: Callable[[], Any]) -> Iterator[list[Any]]:
        """Read an array in lists of items, each of about a quarter of `LIMIT`.

        `read_item` reads one item of any length. It must give a short one as `value` does.
        """
        batch: list[Any] = []
        start = self._dropped + self._at
        for _ in self.members("[", "]"):
            at_once = [] if batch else self._short_items()
            batch += at_once or [read_item()]
            if at_once or self._dropped + self._at - start > LIMIT // 4:
                yield batch
                batch = []
                start = self._dropped + self._at
        if batch:
            yield batch

    def _short_items(self) -> list[Any]:
        """A batch of an array's next items, parsed in one call. There are none if the guess at their end is wrong."""
        ending = _ENDINGS.get(self.peek(), "")
        if (last := self._text.rfind(ending + ",", self._at, self._at + LIMIT // 4)) < 0:
            return []
        try:
            items, end = _DECODER.raw_decode(f"[{self._text[self._at : last]}{ending}]")
        except (ValueError, RecursionError):
            return []
        self._at += end - len("[]")  # to that comma, or to the array's own end if it comes before
        return items

    def string(self) -> Iterator[str]:
        """A string, in parts."""
        self._expect('"')
        while True:
            more = self._fill()
            end = _end(_STRING_BODY, self._text, self._at)
            closed = self._text[end : end + 1] == '"'
            try:
                part = json.loads(f'"{self._text[self._at : end]}"')
            except ValueError:
                raise self._broken("a string with valid escapes and no raw control characters") from None
            if not closed and "\ud800" <= part[-1:] <= "\udbff":  # its other half may be in the next chunk
                part = part[:-1]
                end -= len(r"\ud800")
            if not closed and not more and end == self._at:
                raise self._broken("the end of a string")
            self._at = end + 1 if closed else end
            yield part
            if closed:
                return

    def members(self, opening: str, closing: str) -> Iterator[None]:
        """Go through an array or an object, and pause before each member, which the caller reads."""
        self._expect(opening)
        if self.peek() != closing:
            yield
            while self.peek() == ",":
                self._at += 1
                yield
        self._expect(closing)

    def _expect(self, character: str) -> None:
        if self.peek() != character:
            raise self._broken(repr(character))
        self._at += 1

    def _broken(self, expected: str) -> LongRNNError:
        self._count_lines(self._at)
        advice = "Each line must be one JSON object." if self._space is _SPACE else "Is it cut short?"
        return LongRNNError(f"{self.place}: broken JSON: expected {expected}. {advice}")

    def _fill(self) -> bool:
        """Read until twice `LIMIT` lies ahead, so that refills are rare. Says whether anything was added."""
        added = []
        size = len(self._text) - self._at
        while size < 2 * LIMIT and (chunk := next(self._chunks, "")):
            added.append(chunk)
            size += len(chunk)
        if added:
            self._count_lines(self._at)
            self._text = "".join([self._text[self._at :], *added])
            self._dropped += self._at
            self._at = 0
            self._counted = 0
        return bool(added)


def _end(pattern: re.Pattern[str], text: str, start: int) -> int:
    match = pattern.match(text, start)
    return match.end() if match else start
