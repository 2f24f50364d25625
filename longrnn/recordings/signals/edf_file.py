"""The layout of EDF, EDF+ and BDF: a header of fixed fields, and then records that hold a stretch of every signal.

It is read here since pyedflib refuses pauses and slightly irregular headers, and other readers hold a file whole.
"""

import datetime
import io
import itertools
import math
import re
from collections.abc import Iterator, Sequence
from typing import IO, NamedTuple

import numpy as np

from longrnn.errors import LongRNNError, quote
from longrnn.files.batches import batch_rows
from longrnn.recordings.tables import times

_HEAD_BYTES = 256
_SIGNAL_FIELDS = (16, 80, 8, 8, 8, 8, 8, 80, 8, 32)
_ANNOTATIONS = ("EDF Annotations", "BDF Annotations")
_NOTE = re.compile(rb"([-+]\d+\.?\d*)(?:\x15(\d*\.?\d+|\d+\.)?)?\x14(.*)\x14", re.DOTALL)
_FIRST_YEAR = 1985
_VALUE_BYTES = 8


class Channel(NamedTuple):
    """One signal. Its physical value is `gain * (digital + offset)`."""

    label: str
    unit: str
    gain: float
    offset: float
    samples: int
    """In each record."""
    start: int
    """Its first byte in a record."""


class Note(NamedTuple):
    """Annotations of one moment, in seconds."""

    onset: float
    duration: float
    texts: list[str]


class EdfFile:
    """An open file, of which only the header is in memory."""

    def __init__(self, stream: IO[bytes], name: str) -> None:
        self._stream = stream
        self._name = name
        size = stream.seek(0, io.SEEK_END)
        head = self._read(0, _HEAD_BYTES)
        self._width = 3 if head.startswith(b"\xff") else 2
        self._may_pause = head[192:197] in (b"EDF+D", b"BDF+D")
        signals = self._signals(self._count(head[252:], "number of signals"))
        self.channels = [signal for signal in signals if signal.label not in _ANNOTATIONS]
        self._note_signals = [signal for signal in signals if signal.label in _ANNOTATIONS]
        self.record_seconds = self._number(head[244:252], "duration of a record")
        if not signals or (self.channels and self.record_seconds <= 0):
            raise self._damaged("its records have no signal or no duration")
        self._origin = _HEAD_BYTES * (len(signals) + 1)
        self._record_bytes = self._width * sum(signal.samples for signal in signals)
        self.records = (size - self._origin) // self._record_bytes
        stated = self._number(head[236:244], "number of records")
        if stated > 0 and stated != self.records:  # a recorder writes -1 until it is done
            raise self._damaged(f"its header states {stated:,.0f} records, and it has {self.records:,}")
        self._first_onset = self._onset(0) if self.records else 0.0
        start = _start_of(head)
        self.start = None if start is None else start + self._first_onset
        """The local timestamp of the first sample, if the header has a date."""

    def notes(self) -> Iterator[Note]:
        """Give the annotations, whose onsets count from the first sample."""
        for record, signal in itertools.product(range(self.records), self._note_signals):
            yield from (note._replace(onset=note.onset - self._first_onset) for note in self._notes(record, signal))

    def stretches(self) -> Iterator[tuple[range, float]]:
        """Give each run of records that has no pause, and the seconds from the first sample to it."""
        first = 0
        elapsed = 0.0
        tolerance = max(1e-3, self.record_seconds / max(channel.samples for channel in self.channels) / 2)
        for record in range(1, self.records if self._may_pause else 0):
            onset = self._onset(record) - self._first_onset
            if abs(onset - elapsed - (record - first) * self.record_seconds) > tolerance:
                yield range(first, record), elapsed
                first = record
                elapsed = onset
        yield range(first, self.records), elapsed

    def blocks(self, records: range, channels: Sequence[Channel]) -> Iterator[np.ndarray]:
        """Give `[sample, channel]` at the rate of the fastest channel. A slower one holds each sample."""
        per_record = max(channel.samples for channel in channels)
        size = batch_rows(_VALUE_BYTES * len(channels))
        at_once = min(max(1, size // per_record), batch_rows(self._record_bytes))
        for record, first in itertools.product(records[::at_once], range(0, per_record, size)):
            count = min(at_once, records.stop - record)
            rows = np.arange(first, min(first + size, per_record))
            start = self._origin + record * self._record_bytes
            whole = self._bytes(start, count, self._record_bytes) if count > 1 else None
            block = np.empty((count, len(rows), len(channels)), np.float32)
            for column, channel in enumerate(channels):
                samples = rows * channel.samples // per_record
                low, high = (channel.start + self._width * int(edge) for edge in (samples[0], samples[-1] + 1))
                own = self._bytes(start + low, 1, high - low) if whole is None else whole[:, low:high]
                block[..., column] = channel.gain * (self._digital(own)[:, samples - samples[0]] + channel.offset)
            yield block.reshape(-1, len(channels))

    def _digital(self, data: np.ndarray) -> np.ndarray:
        """Each row's bytes as little-endian signed integers."""
        padded = np.zeros((len(data), data.shape[1] // self._width, 4), np.uint8)
        padded[..., -self._width :] = data.reshape(len(data), -1, self._width)
        return padded.view("<i4")[..., 0] >> 8 * (4 - self._width)

    def _signals(self, count: int) -> list[Channel]:
        head = io.BytesIO(self._read(_HEAD_BYTES, _HEAD_BYTES * count))
        fields = [[head.read(width) for _ in range(count)] for width in _SIGNAL_FIELDS]
        signals = []
        start = 0
        for label, _, unit, *ranges, _, per_record, _ in zip(*fields, strict=True):
            name = _text(label)
            gain, offset = (1.0, 0.0) if name in _ANNOTATIONS else self._scale(ranges, name)
            if not (samples := self._count(per_record, f"number of samples of {quote(name)}")):
                raise self._damaged(f"{quote(name)} has no samples")
            signals.append(Channel(name, _text(unit), gain, offset, samples, start))
            start += self._width * samples
        return signals

    def _scale(self, ranges: Sequence[bytes], name: str) -> tuple[float, float]:
        """A channel's gain and offset. They are NaN for an empty range, which matters only if it is chosen."""
        low, high, digital_low, digital_high = (self._number(field, f"range of {quote(name)}") for field in ranges)
        if low == high or digital_low == digital_high:
            return math.nan, math.nan
        gain = (high - low) / (digital_high - digital_low)
        return gain, high / gain - digital_high

    def _onset(self, record: int) -> float:
        """When a record begins, which its first note says."""
        note = next(self._notes(record, self._note_signals[0]), None) if self._note_signals else None
        if note is None and self._may_pause:
            raise self._damaged(f"record {record:,} does not say when it begins")
        return note.onset if note and not note.texts[0] else 0.0

    def _notes(self, record: int, signal: Channel) -> Iterator[Note]:
        data = self._read(self._origin + record * self._record_bytes + signal.start, self._width * signal.samples)
        for piece in filter(None, data.rstrip(b"\0").split(b"\0")):
            if not (match := _NOTE.fullmatch(piece)):
                raise self._damaged(f"record {record:,} has the annotation {quote(piece)}")
            yield Note(float(match[1]), float(match[2] or 0), list(map(_text, match[3].split(b"\x14"))))

    def _bytes(self, start: int, rows: int, width: int) -> np.ndarray:
        return np.frombuffer(self._read(start, rows * width), np.uint8).reshape(rows, width)

    def _read(self, start: int, size: int) -> bytes:
        self._stream.seek(start)
        if len(data := self._stream.read(size)) < size:
            raise self._damaged("it ends early")
        return data

    def _number(self, field: bytes, what: str) -> float:
        try:
            number = float(_text(field).replace(",", "."))
        except ValueError:
            number = math.nan
        if not math.isfinite(number):
            raise self._damaged(f"its {what} is {quote(_text(field))}")
        return number

    def _count(self, field: bytes, what: str) -> int:
        if not _text(field).removesuffix(".0").isdecimal():
            raise self._damaged(f"its {what} is {quote(_text(field))}")
        return int(self._number(field, what))

    def _damaged(self, fault: str) -> LongRNNError:
        return LongRNNError(f"{self._name} cannot be read as EDF: {fault}. Is it whole?")


def _text(field: bytes) -> str:
    """A field's text. The standard asks for ASCII, or UTF-8 in annotations, and recorders also write Latin-1."""
    try:
        return field.decode().strip("\0 \t\r\n")
    except UnicodeDecodeError:
        return field.decode("latin-1").strip("\0 \t\r\n")


def _start_of(head: bytes) -> float | None:
    """The header's date and time, with any separators. EDF+ also has the year in full."""
    try:
        day, month, year, hour, minute, second = (int(head[at : at + 2]) for at in (168, 171, 174, 176, 179, 182))
        in_full = re.match(rb"Startdate \d\d-\w{3}-(\d{4})", head[88:])
        year = int(in_full[1]) if in_full else _FIRST_YEAR + (year - _FIRST_YEAR) % 100
        return times.of_datetime(datetime.datetime(year, month, day, hour, minute, second))[0]
    except ValueError:
        return None
