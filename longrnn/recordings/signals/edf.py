"""EDF, EDF+ and BDF as recordings and as labels. Values are in the file's physical units."""

import bisect
import contextlib
import datetime
import io
import itertools
import re
from collections.abc import Iterator
from typing import IO, TYPE_CHECKING

import numpy as np

from longrnn.config import Reading
from longrnn.errors import LongRNNError, quote
from longrnn.files import extras
from longrnn.files.batches import SPAN_BYTES, batch_rows
from longrnn.files.charsets import decode
from longrnn.files.input_file import File
from longrnn.files.parts import Clock, End, Part
from longrnn.files.spool import Spool
from longrnn.recordings.annotations.intervals import Annotations, Interval, Stretch
from longrnn.recordings.signals.signals import Channels
from longrnn.recordings.tables import times

if TYPE_CHECKING:
    import edfio

_HEAD_BYTES = 256
"""The header has so many for the file, and for each signal."""
_LONGEST_RECORD = 1 << 22
_NOTE = re.compile(rb"([-+]\d+\.?\d*)(?:\x15(\d*\.?\d+|\d+\.)?)?\x14(.*)\x14", re.DOTALL)


def read(file: File, reading: Reading, *, labelled: bool) -> Iterator[Part | Annotations | Stretch]:
    """Read a recording at the rate of its fastest chosen channel. A pause parts it into documents."""
    with _opened(file) as edf:
        channels = Channels(edf.header.labels, file, reading)
        signals = [edf.header.signals[index] for index in channels.indices]
        if flat := [own.label for own in signals if len({*own.physical_range}) + len({*own.digital_range}) < 4]:
            raise LongRNNError(
                f"{file.name}: the header gives {quote(flat[0])} an empty range. Leave it out with --feature-columns."
            )
        rate = max(signal.sampling_frequency for signal in signals)
        units = [signal.physical_dimension.strip() for signal in signals]
        annotations = edf.annotations() if labelled else None
        for number, (records, elapsed) in enumerate(edf.stretches(tolerance=max(1e-3, 0.5 / rate)), 1):
            suffix = f"#{number}" if len(records) < edf.records else ""
            if suffix:
                yield Stretch(file.stem, number, elapsed, records.stop == edf.records)
            clock = Clock(rate) if edf.start is None else Clock(rate, None, "local", edf.start + elapsed)
            blocks = (block for piece in edf.samples(records, channels.indices) for block in channels.held(piece))
            yield from channels.rows(blocks, clock, units)
            if labelled:
                yield Annotations(annotations or None)
            yield End(file.name, file.name + suffix, False, file.stem + suffix)


def read_annotations(file: File) -> Iterator[Interval]:
    """Read only a file's annotations, such as a hypnogram's."""
    with _opened(file) as edf:
        yield from (interval._replace(origin=edf.start) for interval in edf.annotations())


def has_signals(file: File) -> bool:
    """Say whether a file is a recording, and not only annotations."""
    with _opened(file) as edf:
        return bool(edf.header.signals)


@contextlib.contextmanager
def _opened(file: File) -> Iterator["_Records"]:
    with file.seekable() as stream, extras.refusing_damage(file.name, "EDF"):
        yield _Records(stream, file)


class _Records:
    """The data records of an open file, each of which holds a stretch of every signal.

    edfio holds or maps all that it is given, so it gets the header with a few records at a time. Annotations are read
    here, since it gives neither the onsets of records nor a choice of encoding.
    """

    def __init__(self, stream: IO[bytes], file: File) -> None:
        self._stream = stream
        self._file = file
        head = stream.read(_HEAD_BYTES).replace(b"\0", b" ")
        count = int(head[252:])
        fields = bytearray(stream.read(_HEAD_BYTES * max(0, count)).replace(b"\0", b" "))
        ranges = slice(104 * count, 136 * count)
        fields[ranges] = fields[ranges].replace(b",", b".")
        self._head = head + fields
        self._is_bdf = head.startswith(b"\xff")
        self._may_pause = head[193:197] == b"DF+D"
        sizes = [(2 + self._is_bdf) * int(fields[at : at + 8]) for at in range(216 * count, 224 * count, 8)]
        if min(sizes) < 1 or sum(sizes) > _LONGEST_RECORD:
            raise LongRNNError(
                f"{file.name} has {sum(sizes):,} bytes in a data record. Export it with at least a sample of each "
                f"signal in a record, and at most {_LONGEST_RECORD:,} bytes."
            )
        extents = enumerate(itertools.pairwise(itertools.accumulate(sizes, initial=0)))
        self._notes_at = [extent for n, extent in extents if fields.startswith(b"DF Annotations", 16 * n + 1)]
        self._record_bytes = sum(sizes)
        self.records = (stream.seek(0, io.SEEK_END) - len(self._head)) // self._record_bytes
        if 0 < (stated := int(head[236:244])) != self.records:  # a recorder writes -1 until it is done
            raise ValueError(f"its header states {stated:,} records, and it has {self.records:,}")
        self.header = self._piece(range(0))
        if self.header.signals and not self.header.data_record_duration > 0:
            raise ValueError("its records have no duration")
        self._first_onset = self._onset(0) if self.records else 0.0
        self.start = None
        """The local timestamp of the first sample, if the header has a date."""
        with contextlib.suppress(ValueError):
            moment = datetime.datetime.strptime(re.sub(rb"\D", b"0", head[168:184]).decode(), "%d0%m0%y%H0%M0%S")
            self.start = times.of_datetime(moment)[0] + self._first_onset

    def samples(self, records: range, channels: list[int]) -> Iterator[list[np.ndarray]]:
        """Give each channel's values, for a few records at a time."""
        size = batch_rows(2 * self._record_bytes)
        for first in range(0, len(records), size):
            signals = self._piece(records[first : first + size]).signals
            yield [signals[channel].data.astype(np.float32) for channel in channels]

    def stretches(self, tolerance: float) -> Iterator[tuple[range, float]]:
        """Give each run of records that has no pause, and the seconds from the first sample to it."""

        def paused(record: int) -> float:
            return self._onset(record) - record * self.header.data_record_duration

        first = 0
        while self._may_pause and first < self.records:
            stop = bisect.bisect(range(self.records), paused(first) + tolerance, first + 1, key=paused)
            yield range(first, stop), self._onset(first) - self._first_onset
            first = stop
        if not first:
            yield range(self.records), 0.0

    def annotations(self) -> Spool[Interval]:
        """Read the annotations, in seconds from the first sample."""
        found = Spool[Interval]()
        for record in range(self.records):
            for note in self._notes(record):
                start = float(note[1]) - self._first_onset
                for text in filter(None, map(bytes.strip, note[3].split(b"\x14"))):
                    place = f"{self._file.name}, annotation {len(found) + 1}"
                    label = "".join(decode(iter([text, b""]), place, self._file.encoding))
                    interval = Interval(place, start, start + float(note[2] or 0), label, "seconds")
                    found.add(interval, SPAN_BYTES + len(label))
        return found

    def _piece(self, records: range) -> "edfio.Edf | edfio.Bdf":
        import edfio

        head = self._head[:236] + b"%-8d" % len(records) + self._head[244:]
        data = head + self._read(records.start, 0, len(records) * self._record_bytes)
        read = edfio.read_bdf if self._is_bdf else edfio.read_edf
        return read(data, header_encoding=self._file.encoding or "latin-1")

    def _onset(self, record: int) -> float:
        """When a record begins, which its first note says."""
        note = next(self._notes(record), None)
        if note is None and self._may_pause:
            raise ValueError(f"record {record:,} does not say when it begins")
        return float(note[1]) if note and not note[3].partition(b"\x14")[0] else 0.0

    def _notes(self, record: int) -> Iterator[re.Match[bytes]]:
        for start, stop in self._notes_at:
            for piece in filter(None, self._read(record, start, stop - start).rstrip(b"\0").split(b"\0")):
                if not (note := _NOTE.fullmatch(piece)):
                    raise ValueError(f"record {record:,} has the annotation {quote(piece)}")
                yield note

    def _read(self, record: int, start: int, size: int) -> bytes:
        self._stream.seek(len(self._head) + record * self._record_bytes + start)
        return self._stream.read(size)
