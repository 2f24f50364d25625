"""Text as lines of bounded length, whichever way they end."""

from collections import deque
from collections.abc import Iterator

from longrnn.errors import LongRNNError, quote

LIMIT = 1 << 20


def unix_newlines(chunks: Iterator[str]) -> Iterator[str]:
    after_return = False
    for chunk in chunks:
        text, after_return = chunk.removeprefix("\n") if after_return else chunk, chunk.endswith("\r")
        if text:
            yield text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


class Lines:
    """Iterating gives each line without its end. `str.splitlines` would also break inside tokens, as at U+2028."""

    def __init__(self, chunks: Iterator[str], name: str) -> None:
        self._chunks, self.name, self.number = unix_newlines(chunks), name, 0
        self._waiting: deque[str] = deque()
        self._tail = ""

    @property
    def place(self) -> str:
        return f"{self.name}, line {self.number}"

    def __iter__(self) -> Iterator[str]:
        while self._waiting or self._fill():
            self.number += 1
            yield self._waiting.popleft()

    def rest(self) -> Iterator[str]:
        """The text after the last line given, in chunks, for a part of the file whose lines may be any length."""
        if text := "\n".join([*self._waiting, self._tail]):
            yield text
        yield from self._chunks

    def error(self, problem: str) -> LongRNNError:
        return LongRNNError(f"{self.place}: {problem}")

    def count(self, value: str, what: str) -> int:
        """A field that must be a whole number."""
        if not (value.isascii() and value.isdecimal() and len(value) < 19):
            raise self.error(f"the {what} is {quote(value)}. It must be a whole number, written like 1200.")
        return int(value)

    def _fill(self) -> bool:
        for chunk in self._chunks:
            *lines, self._tail = (self._tail + chunk).split("\n")
            if len(lines[0] if lines else self._tail) > LIMIT:
                raise LongRNNError(
                    f"{self.name}, line {self.number + 1}: it has over {LIMIT:,} characters, the limit for this "
                    "format. Is --format right?"
                )
            if lines:
                self._waiting.extend(lines)
                return True
        self._waiting.extend([self._tail] if self._tail else [])
        self._tail = ""
        return bool(self._waiting)
