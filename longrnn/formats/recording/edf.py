"""EDF, EDF+ and BDF, through pyedflib. Values are in the file's physical units."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from longrnn.config import Reading
from longrnn.formats import extras
from longrnn.formats.input_file import File
from longrnn.formats.parts import Clock, Part
from longrnn.formats.recording import signals
from longrnn.formats.recording.intervals import Interval
from longrnn.formats.table import times


def read(file: File, reading: Reading, *, labelled: bool) -> Iterator[Part]:
    """Read a recording at the rate of its fastest chosen channel. A slower one holds each sample until its next."""
    with _opened(file) as edf:
        names = signals.distinct(edf.getSignalLabels())
        channels = signals.chosen_channels(names, file, reading)
        annotations = signals.Annotations(_annotations(edf, file)) if labelled else None
        clock = Clock(max(float(edf.getSampleFrequency(channel)) for channel in channels), None, "local", _start(edf))
        units = [edf.getPhysicalDimension(channel) for channel in channels]
        yield from signals.parts(
            file, reading, signals.Signal(names, _blocks(edf, channels), clock, units), annotations
        )


def read_annotations(file: File) -> list[Interval]:
    """Read only a file's annotations, such as a hypnogram's."""
    with _opened(file) as edf:
        return [interval._replace(origin=_start(edf)) for interval in _annotations(edf, file)]


def _start(edf: Any) -> float:
    return times.of_datetime(edf.getStartdatetime().replace(microsecond=0))[0] + edf.starttime_subsecond / 1e7


@contextlib.contextmanager
def _opened(file: File) -> Iterator[Any]:
    pyedflib = extras.library("pyedflib", "edf", file.name)
    with extras.refusing_damage(file.name, "EDF"):
        edf = pyedflib.EdfReader(str(file.plain_path()))
    with edf:
        yield edf


def _annotations(edf: Any, file: File) -> list[Interval]:
    rows = zip(*(column.tolist() for column in edf.readAnnotations()), strict=True)
    return [
        Interval(f"{file.name}, annotation {number}", onset, onset + max(0, duration), text.strip(), "seconds")
        for number, (onset, duration, text) in enumerate(rows, 1)
        if text.strip()
    ]


def _blocks(edf: Any, channels: list[int]) -> Iterator[np.ndarray]:
    counts = edf.getNSamples().tolist()
    length = max(counts[channel] for channel in channels)
    size = signals.block_rows(len(channels))
    for start in range(0, length, size):
        rows = np.arange(start, min(start + size, length))
        block = np.empty((len(rows), len(channels)), np.float32)
        for column, channel in enumerate(channels):
            common = np.gcd(counts[channel], length)
            samples = rows * (counts[channel] // common) // (length // common)
            first = int(samples[0])
            block[:, column] = edf.readSignal(channel, first, int(samples[-1]) + 1 - first)[samples - first]
        yield block
