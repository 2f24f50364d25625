"""PhysioNet's WFDB records, through wfdb. A record is named by its header, and its values are in physical units."""

import datetime
import glob
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from longrnn.config import Reading
from longrnn.errors import LongRNNError, quote
from longrnn.files import extras
from longrnn.files.input_file import File
from longrnn.files.parts import Clock, Part
from longrnn.recordings.settings import RecordingReading
from longrnn.recordings.signals import signals
from longrnn.recordings.signals.physionet_marks import Marks
from longrnn.recordings.tables import times

_KIND = "a WFDB record"
_FIRST_DAY = datetime.date(1970, 1, 1)
_SAMPLE_BITS = {"8": 8, "80": 8, "212": 12, "16": 16, "61": 16, "160": 16, "24": 24, "32": 32}
_USUAL_ANNOTATOR = "atr"
_NOT_ANNOTATORS = ("hea", "dat", "mat", "xws", "hea-")


def read(file: File, reading: Reading, *, labelled: bool) -> Iterator[Part]:
    """Read a record at the rate of its fastest chosen signal, and the annotations beside it."""
    wfdb = extras.library("wfdb", "wfdb", file.name)
    record = file.plain_path().absolute().with_suffix("")
    with extras.refusing_damage(file.name, _KIND):
        header = wfdb.rdheader(str(record))
        first = wfdb.rdrecord(str(record), sampto=1, smooth_frames=False)
        frames = header.sig_len or _frames_in_file(header, record.parent)
        names = signals.distinct([name or "" for name in first.sig_name or ()])
    channels = signals.chosen_channels(names, file, reading)
    per_frame = max(first.samps_per_frame[channel] for channel in channels)
    rate = float(header.fs) * per_frame
    clock = Clock(rate)
    if header.base_date and header.base_time:
        origin, kind = times.of_datetime(datetime.datetime.combine(header.base_date, header.base_time))
        clock = Clock(clock.rate, None, kind, origin)
    elif header.base_time:
        clock = clock._replace(origin=times.of_datetime(datetime.datetime.combine(_FIRST_DAY, header.base_time))[0])
    annotations = signals.Annotations([]) if labelled else None
    if labelled and (annotator := RecordingReading.within(reading).annotator or _only_annotator(record, file)):
        with extras.refusing_damage(f"{file.path.with_suffix('')}.{annotator}", "WFDB annotations"):
            found = wfdb.rdann(str(record), annotator)
        marks = Marks(found, header.fs, rate, frames * per_frame, f"{file.stem}.{annotator}")
        annotations = marks.read_as(RecordingReading.within(reading).annotation_kind)

    def blocks() -> Iterator[np.ndarray]:
        size = signals.block_rows(max(first.samps_per_frame) * len(names))
        with extras.refusing_damage(file.name, _KIND):
            for start in range(0, frames, size):
                stop = min(start + size, frames)
                samples = wfdb.rdrecord(str(record), start, stop, smooth_frames=False, return_res=32).e_p_signal
                rows = np.arange((stop - start) * per_frame)
                held = (samples[channel][rows * first.samps_per_frame[channel] // per_frame] for channel in channels)
                yield np.stack(list(held), axis=1)

    units = [first.units[channel] or "" for channel in channels] if first.units else []
    yield from signals.parts(file, reading, signals.Signal(names, blocks(), clock, units), annotations)


def _frames_in_file(header: Any, folder: Path) -> int:
    """Count the frames by the size of the first file of signals, for a header that leaves their number out."""
    name = header.file_name[0]
    if header.fmt[0] not in _SAMPLE_BITS:
        raise LongRNNError(f"The header of {folder / name} states no number of samples. Add it to the first line.")
    samples = sum(
        count or 1 for file, count in zip(header.file_name, header.samps_per_frame, strict=True) if file == name
    )
    size = (folder / name).stat().st_size - (header.byte_offset[0] or 0)
    return 8 * size // (_SAMPLE_BITS[header.fmt[0]] * samples)


def _only_annotator(record: Path, file: File) -> str | None:
    beside = (path.suffix[1:] for path in record.parent.glob(f"{glob.escape(record.name)}.*"))
    found = sorted(suffix for suffix in beside if suffix.lower() not in _NOT_ANNOTATORS)
    if _USUAL_ANNOTATOR in found:
        return _USUAL_ANNOTATOR
    if len(found) > 1:
        raise LongRNNError(f"{file.name} has the annotators {quote(found)}. Choose one with --annotator.")
    return found[0] if found else None
