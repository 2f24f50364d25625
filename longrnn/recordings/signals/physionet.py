"""PhysioNet's WFDB records, through wfdb. A record is named by its header, and its values are in physical units."""

import datetime
import glob
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from longrnn.config import Reading
from longrnn.errors import LongRNNError, quote
from longrnn.files import extras
from longrnn.files.input_file import File
from longrnn.files.parts import Clock, End, Part, Understood
from longrnn.recordings.annotations.intervals import Annotations
from longrnn.recordings.settings import RecordingReading
from longrnn.recordings.signals.physionet_marks import Marks
from longrnn.recordings.signals.signals import Channels
from longrnn.recordings.tables import times

if TYPE_CHECKING:
    from wfdb import SignalHeader

_FIRST_DAY = datetime.date(1970, 1, 1)
_SAMPLE_BITS = {"8": 8, "80": 8, "212": 12, "16": 16, "61": 16, "160": 16, "24": 24, "32": 32}
_NOT_ANNOTATORS = ("hea", "dat", "mat", "xws", "hea-")


def read(file: File, reading: Reading, *, labelled: bool) -> Iterator[Part | Annotations]:
    """Read a record at the rate of its fastest chosen signal, and the annotations beside it."""
    wfdb = extras.library("wfdb", "wfdb", file.name)
    own = RecordingReading.within(reading)
    record = file.plain_path().absolute().with_suffix("")
    with extras.refusing_damage(file.name, "a WFDB record"):
        header = wfdb.read_header(record)
        first = wfdb.read_record(record, layout="expanded", stop=1)
        frames = header.n_frames or _frames_in_file(header.signals, record.parent)
        channels = Channels((signal.name for signal in first.metadata.signals), file, reading)
        per_frame = max(first.signals.samples_per_frame[channel] for channel in channels.indices)
        clock = Clock(float(header.fs) * per_frame)
        if header.base_time:
            start = datetime.datetime.combine(header.base_date or _FIRST_DAY, header.base_time)
            clock = clock._replace(kind="local" if header.base_date else "seconds", origin=times.of_datetime(start)[0])

        def blocks() -> Iterator[np.ndarray]:
            size = max(1, channels.block_rows // max(first.signals.samples_per_frame))
            for start in range(0, frames, size):
                stop = min(start + size, frames)
                samples = wfdb.read_record(record, layout="expanded", start=start, stop=stop, resolution=32).signals
                yield from channels.held([samples.values[channel] for channel in channels.indices])

        units = [first.metadata.signals[channel].units or "" for channel in channels.indices]
        yield from channels.rows(blocks(), clock, units)
    end = End(file.name, file.name, False, file.stem)
    if labelled and (annotator := own.annotator or _only_annotator(record, file)):
        with extras.refusing_damage(f"{file.path.with_suffix('')}.{annotator}", "WFDB annotations"):
            found = wfdb.read_annotations(record, annotator=annotator)
        marks = Marks(found, header.fs, header.fs * per_frame, frames * per_frame, f"{file.stem}.{annotator}")
        kind = own.annotation_kind or marks.only_kind()
        annotations = marks.read_as(kind)
        yield annotations
        yield Understood(f"The annotations are read as {kind}.")
        if annotations.intervals:  # waves are marked for only some of a record's beats
            end = end._replace(open_ended=kind == "waves", labels_read_as=f"--annotation-kind {kind}")
    elif labelled:
        yield Annotations(None)
    yield end


def _frames_in_file(signals: Sequence["SignalHeader"], folder: Path) -> int:
    """Count the frames by the size of the first file of signals, for a header that leaves their number out."""
    first = signals[0]
    path = folder / first.file_name
    if first.format not in _SAMPLE_BITS:
        raise LongRNNError(f"The header of {path} states no number of samples. Add it to the first line.")
    samples = sum(signal.samples_per_frame or 1 for signal in signals if signal.file_name == first.file_name)
    return 8 * (path.stat().st_size - (first.byte_offset or 0)) // (_SAMPLE_BITS[first.format] * samples)


def _only_annotator(record: Path, file: File) -> str | None:
    beside = (path.suffix[1:] for path in record.parent.glob(f"{glob.escape(record.name)}.*"))
    found = sorted(suffix for suffix in beside if suffix.lower() not in _NOT_ANNOTATORS)
    if len(found) > 1 and "atr" not in found:
        raise LongRNNError(f"{file.name} has the annotators {quote(found)}. Choose one with --annotator.")
    return "atr" if "atr" in found else next(iter(found), None)
