"""One document that comes in pieces, encoded as it would be if it came whole.

Each piece goes through the model's own encoder, behind as much of what came before as that may look back at.
"""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from longrnn.builtin import DOCUMENTS
from longrnn.config import Reading
from longrnn.data.encoders.base import Encoder
from longrnn.data.labels import spacing
from longrnn.data.labels.tracks import Tracks
from longrnn.data.raw.corpus import RawCorpus, Records
from longrnn.data.read import read_content
from longrnn.data.texts import code_points
from longrnn.errors import LongRNNError
from longrnn.files.documents import rows_of
from longrnn.files.parts import End, Opening, Part, Rows
from longrnn.system.column import DerivedColumn

_NAME = "the stream"
_POSITIONS_AT_ONCE = 1 << 13
_LONGEST_BLANK_LINE = 256
"""How far `spacing.kinds` looks back."""
_FEWEST_TO_JUDGE = 1000
"""Among fewer positions, a few unknown ones say little about the input."""

log = logging.getLogger(__name__)


class Encoded(NamedTuple):
    """Consecutive positions, as a network and a decoder take them."""

    inputs: np.ndarray
    kinds: np.ndarray | None
    """Where the input constrains the result."""


class LiveInputs(ABC):
    """Encodes the pieces of one document. It warns of each kind of strange input once."""

    def __init__(self, encoder: Encoder, scheme: Tracks, reading: Reading) -> None:
        self._encoder = encoder
        self._blanks = scheme.blanks(words=False)
        self._reading = reading
        self._raw = RawCorpus()
        """It holds each piece in turn, since making one takes longer than encoding a line."""
        self._raw.place = _NAME
        self._positions = 0
        self._unknown = 0
        self._has_warned = False

    @abstractmethod
    def read(self, content: Any) -> Iterator[Encoded]:
        """Check the next piece at once, and encode it as it is taken. One that is refused changes nothing."""

    def _hold(self, content: np.ndarray) -> RawCorpus:
        """Make `content` the one document of the raw corpus."""
        self._raw.content = DerivedColumn.of(content)
        self._raw.offsets.truncate(1)
        self._raw.offsets.append(len(content))
        return self._raw

    def _count(self, inputs: np.ndarray) -> None:
        self._positions += len(inputs)
        self._unknown += self._encoder.count_unknown(inputs)
        if self._positions >= _FEWEST_TO_JUDGE and self._unknown > self._positions / 100 and not self._has_warned:
            self._has_warned = True
            share = self._unknown / self._positions
            log.warning(f"{share:.1%} of the stream's positions so far {self._encoder.spec.unknown_warning}.")


def live_inputs(encoder: Encoder, scheme: Tracks, reading: Reading) -> LiveInputs:
    """Make what encodes a stream for a model of text or of numbers."""
    return (_LiveNumbers if encoder.spec.feature_names else _LiveText)(encoder, scheme, reading)


class _LiveText(LiveInputs):
    """An n-gram and a blank line both reach back."""

    _before = ""

    def read(self, content: Any) -> Iterator[Encoded]:
        if not isinstance(content, str):
            advice = " For bytes, use codecs.getincrementaldecoder." if isinstance(content, bytes | bytearray) else ""
            raise LongRNNError(f"The stream was fed a {type(content).__name__}, and its model reads a str.{advice}")
        starts = range(0, len(content), _POSITIONS_AT_ONCE)
        return (self._encoded(content[start : start + _POSITIONS_AT_ONCE]) for start in starts)

    def _encoded(self, piece: str) -> Encoded:
        first = len(self._before)
        text = self._before + piece
        raw = self._hold(code_points(text))
        self._before = text[-_LONGEST_BLANK_LINE - self._encoder.spec.width :]
        (inputs,) = self._encoder.encode(raw)
        self._count(inputs[first:])
        # The last position seems to end a word, which it may not. But no scheme asks for that in running text.
        kinds = None if self._blanks is None else spacing.kinds(raw, first, len(text), self._blanks)
        return Encoded(inputs[first:], kinds)


class _LiveNumbers(LiveInputs):
    """A gap takes the last value before it, however long ago that was."""

    def __init__(self, encoder: Encoder, scheme: Tracks, reading: Reading) -> None:
        super().__init__(encoder, scheme, reading)
        self._features = encoder.spec.feature_names or []
        self._raw.features = self._features
        self._latest = np.full((1, len(self._features)), np.nan)
        self._had_gaps = np.zeros(len(self._features), bool)

    def read(self, content: Any) -> Iterator[Encoded]:
        opening = Opening(_NAME, DOCUMENTS)
        parts: list[Part] = [opening, *self._rows(content), End(_NAME, _NAME, labelled=False)]
        raw = read_content(parts, self._reading)
        size = max(1, min(_POSITIONS_AT_ONCE, raw.chunk - 1))
        return (self._encoded(values, raw.rate) for values in raw.content.chunks(size=size))

    def _rows(self, content: Any) -> list[Rows]:
        if isinstance(content, Rows):
            return [content]
        if isinstance(content, str | bytes):
            raise LongRNNError(
                f"The stream was fed a {type(content).__name__}, and its model reads numbers. Feed it one row, or rows "
                "as [position, feature]."
            )
        is_one_row = isinstance(content, list | tuple | np.ndarray) and self._is_one_row(content)
        return list(rows_of([content] if is_one_row else content, f"the piece at row {self._positions:,} of {_NAME}"))

    def _is_one_row(self, content: Any) -> bool:
        has_its_length = getattr(content, "ndim", 1) == 1 and len(content) == len(self._features)
        return has_its_length and not np.ma.isMaskedArray(content) and np.isscalar(content[0])

    def _encoded(self, values: np.ndarray, rate: float | None) -> Encoded:
        first = min(1, self._positions)
        values = np.concatenate([self._latest[:first], values])
        raw = self._hold(values)
        raw.names = Records()
        raw.names.append([_NAME, self._positions - first])
        raw.rate = rate
        chunks = self._encoder.encode(raw)
        inputs = next(chunks)[first:].astype(self._encoder.spec.dtype)

        known = ~np.isnan(values)
        had_outliers = self._unknown > 0
        self._count(inputs)
        gaps = ~known.all(0)
        if (gaps & ~self._had_gaps).any() or (self._unknown and not had_outliers):
            next(chunks, None)  # at its end, the encoder warns of gaps and outliers
        self._had_gaps |= gaps
        self._latest = np.take_along_axis(values[::-1], known[::-1].argmax(0)[None], axis=0)
        return Encoded(inputs, None)
