"""Text as lines of bounded length, whichever way they end."""

from collections import deque
from collections.abc import Iterator

from longrnn.errors import LongRNNError, quote

LIMIT = 1 << 20


def unix_newlines(chunks: Iterator[str]) -> Iterator[str]:
    """Turn CRLF and CR into LF, even where a chunk ends between the two."""
    after_return = False
    for chunk in chunks:
        text = chunk.removeprefix("\n") if after_return else chunk
        after_return = chunk.endswith("\r")
        if text:
            yield text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


class Lines:
    """A text's lines without their ends. `str.splitlines` would also break inside tokens, as at U+2028."""

    def __init__(self, chunks: Iterator[str], name: str) -> None:
        self._chunks = unix_newlines(chunks)
        self.name = name
        self.number = 0
        self._waiting: deque[str] = deque()
        self._tail = ""

    @property
    def place(self) -> str:
        """The file and the line that was given last, for messages."""
        return f"{self.name}, line {self.number}"

    def __iter__(self) -> Iterator[str]:
        while self._waiting or self._fill():
            self.number += 1
            yield self._waiting.popleft()

    def blocks(self) -> Iterator[list[str]]:
        """Give the lines after the last one given, many at a time."""
        while self._waiting or self._fill():
            block = list(self._waiting)
            self.number += len(block)
            self._waiting.clear()
            yield block

    def rest(self) -> Iterator[str]:
        """The text after the last line given, in chunks, for a part of the file whose lines may be any length."""
        if text := "\n".join([*self._waiting, self._tail]):
            yield text
        yield from self._chunks

    def error(self, problem: str) -> LongRNNError:
        """Make an error about the line that was given last."""
        return LongRNNError(f"{self.place}: {problem}")

    def count(self, value: str, what: str) -> int:
        """Parse a field that must be a whole number."""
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
        if self._tail:
            self._waiting.append(self._tail)
        self._tail = ""
        return bool(self._waiting)
