"""EDF, EDF+ and BDF as recordings and as labels. Values are in the file's physical units."""

import math
from collections.abc import Iterator

from longrnn.config import Reading
from longrnn.errors import LongRNNError, quote
from longrnn.files.batches import SPAN_BYTES
from longrnn.files.input_file import File
from longrnn.files.parts import Clock, Part, Stretch
from longrnn.files.spool import Spool
from longrnn.recordings.annotations.intervals import Interval
from longrnn.recordings.signals import signals
from longrnn.recordings.signals.edf_file import EdfFile


def read(file: File, reading: Reading, *, labelled: bool) -> Iterator[Part]:
    """Read a recording at the rate of its fastest chosen channel. A pause parts it into documents."""
    with file.seekable() as stream:
        edf = EdfFile(stream, file.name)
        names = signals.distinct([channel.label for channel in edf.channels])
        channels = [edf.channels[index] for index in signals.chosen_channels(names, file, reading)]
        if flat := [channel.label for channel in channels if math.isnan(channel.gain)]:
            raise LongRNNError(
                f"{file.name}: the header gives {quote(flat[0])} an empty range. Leave it out with --feature-columns."
            )
        annotations = signals.Annotations(_annotations(edf, file)) if labelled else None
        rate = max(channel.samples for channel in channels) / edf.record_seconds
        units = [channel.unit for channel in channels]
        for number, (records, elapsed) in enumerate(edf.stretches(), 1):
            clock = Clock(rate) if edf.start is None else Clock(rate, None, "local", edf.start + elapsed)
            is_last = records.stop == edf.records
            stretch = None if number == 1 and is_last else Stretch(file.stem, number, elapsed, is_last)
            signal = signals.Signal(names, edf.blocks(records, channels), clock, units, stretch)
            yield from signals.parts(file, reading, signal, annotations)


def read_annotations(file: File) -> Iterator[Interval]:
    """Read only a file's annotations, such as a hypnogram's."""
    with file.seekable() as stream:
        edf = EdfFile(stream, file.name)
        yield from (interval._replace(origin=edf.start) for interval in _annotations(edf, file))


def has_signals(file: File) -> bool:
    """Say whether a file is a recording, and not only annotations."""
    with file.seekable() as stream:
        return bool(EdfFile(stream, file.name).channels)


def _annotations(edf: EdfFile, file: File) -> Spool[Interval]:
    found = Spool[Interval]()
    for onset, duration, texts in edf.notes():
        for text in filter(None, texts):
            place = f"{file.name}, annotation {len(found) + 1}"
            found.add(Interval(place, onset, onset + duration, text, "seconds"), SPAN_BYTES + len(text))
    return found
