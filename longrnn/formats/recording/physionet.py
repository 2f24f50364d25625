"""PhysioNet's WFDB records, through wfdb. A record is named by its header, and its values are in physical units."""

import datetime
import glob
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from longrnn.config import Reading
from longrnn.errors import LongRNNError, quote
from longrnn.formats import extras
from longrnn.formats.input_file import File
from longrnn.formats.parts import Clock, Part
from longrnn.formats.recording import signals
from longrnn.formats.recording.physionet_marks import Marks
from longrnn.formats.table import times

_KIND = "a WFDB record"
_FIRST_DAY = datetime.date(1970, 1, 1)
_USUAL_ANNOTATOR = "atr"
_NOT_ANNOTATORS = ("hea", "dat", "mat", "xws", "hea-")


def read(file: File, reading: Reading, *, labelled: bool) -> Iterator[Part]:
    """Read a record, and the annotations beside it."""
    wfdb = extras.library("wfdb", "wfdb", file.name)
    record = file.plain_path().absolute().with_suffix("")
    with extras.refusing_damage(file.name, _KIND):
        header = wfdb.rdheader(str(record))
        names = signals.distinct([name or "" for name in wfdb.rdrecord(str(record), sampto=1).sig_name or ()])
    channels = signals.chosen_channels(names, file, reading)
    clock = Clock(float(header.fs))
    if header.base_date and header.base_time:
        origin, kind = times.of_datetime(datetime.datetime.combine(header.base_date, header.base_time))
        clock = Clock(clock.rate, None, kind, origin)
    elif header.base_time:
        clock = clock._replace(origin=times.of_datetime(datetime.datetime.combine(_FIRST_DAY, header.base_time))[0])
    annotations = signals.Annotations([]) if labelled else None
    if labelled and (annotator := reading.annotator or _only_annotator(record, file)):
        with extras.refusing_damage(f"{file.path.with_suffix('')}.{annotator}", "WFDB annotations"):
            found = wfdb.rdann(str(record), annotator)
        marks = Marks(found, header.fs, header.fs, header.sig_len, f"{file.stem}.{annotator}")
        annotations = marks.read_as(reading.annotation_kind)

    def blocks() -> Iterator[np.ndarray]:
        size = signals.block_rows(sum(getattr(header, "samps_per_frame", None) or [1] * len(names)))
        with extras.refusing_damage(file.name, _KIND):
            for start in range(0, header.sig_len, size):
                piece = wfdb.rdrecord(str(record), start, min(start + size, header.sig_len), return_res=32)
                yield piece.p_signal[:, channels]

    yield from signals.parts(file, reading.feature_columns or names, blocks(), clock, annotations)


def _only_annotator(record: Path, file: File) -> str | None:
    beside = (path.suffix[1:] for path in record.parent.glob(f"{glob.escape(record.name)}.*"))
    found = sorted(suffix for suffix in beside if suffix.lower() not in _NOT_ANNOTATORS)
    if _USUAL_ANNOTATOR in found:
        return _USUAL_ANNOTATOR
    if len(found) > 1:
        raise LongRNNError(f"{file.name} has the annotators {quote(found)}. Choose one with --annotator.")
    return found[0] if found else None
