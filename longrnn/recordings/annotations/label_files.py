"""The files of `--labels`, matched to recordings by name."""

import itertools
import logging
from collections.abc import Iterable
from pathlib import Path

from longrnn.config import Reading
from longrnn.errors import LongRNNError, quote
from longrnn.files.batches import SPAN_BYTES
from longrnn.files.folders import list_files
from longrnn.files.input_file import File, format_suffix
from longrnn.files.parts import End
from longrnn.files.spool import KeyedSpool, Spool
from longrnn.recordings import CSV, EDF
from longrnn.recordings.annotations import interval_tables, label_names
from longrnn.recordings.annotations.intervals import Annotations, Interval
from longrnn.recordings.annotations.timeline import Timeline
from longrnn.recordings.settings import RecordingReading
from longrnn.recordings.signals import edf

log = logging.getLogger(__name__)


class LabelFiles:
    """All intervals, by the name of their recording. They wait on disk."""

    def __init__(self, paths: list[Path], reading: Reading) -> None:
        self._reading = reading
        self._by_name = KeyedSpool[str, Interval]()
        self._file_of: dict[str, Path] = {}
        self.for_one = len(paths) == 1
        """Whether it is one file that names no documents, which labels one recording of any name."""
        for path in paths:
            for document, pairs in itertools.groupby(_read(path, reading), lambda pair: pair[0]):
                self.for_one &= document is None
                name = label_names.of_label_file(path) if document is None else label_names.of_cell(document)
                self._file_of.setdefault(name, path)
                for _, interval in pairs:
                    self._by_name.add(name, interval, SPAN_BYTES + len(interval.label))
        if not (self._by_name or reading.unannotated_as_negative):
            raise LongRNNError(f"--labels {paths[0]} holds no interval. Fill it, or name another file.")
        self._matched: dict[str, str] = {}
        self._unmatched = Spool[str]()
        self._counts_rows: dict[Path, bool] = {}
        """For each file of whole numbers without a unit, whether any of its recordings rules out times."""

    def annotations(self, end: End, timeline: Timeline) -> Annotations:
        """Find the intervals of the recording that has just been read."""
        name = str(end.id if end.name is None else end.name)
        stretch = timeline.stretch
        keys = [name.casefold(), *label_names.of_recording(stretch.recording if stretch else name)]
        key = next((key for key in (self._by_name if self.for_one else keys) if key in self._by_name), None)
        if key is None:
            self._unmatched.add(name, SPAN_BYTES + len(name))
            return Annotations(None)
        path = self._file_of[key]
        if key in self._matched and not (stretch and stretch.number > 1):
            advice = f"Give {path} a column document." if self.for_one else "Rename one."
            raise LongRNNError(f"{self._matched[key]} and {end.place} would get the same intervals. {advice}")
        self._matched[key] = end.place
        intervals = Spool[Interval]()
        for interval in self._by_name.of(key):
            intervals.add(interval, SPAN_BYTES + len(interval.label))
        if stretch and key != keys[0] and any(interval.unit == "rows" for interval in intervals):
            raise LongRNNError(
                f"{path} has rows, and {end.place} has pauses. For times, pass --label-unit seconds. For rows, name "
                f"each stretch in a column document, as {quote(name)}."
            )
        reach = max((each.end for each in intervals if each.unit == "rows" and not each.stated), default=None)
        if reach is not None:
            self._counts_rows[path] = self._counts_rows.get(path) or not timeline.may_be_time(reach)
        return Annotations(intervals)

    def check_matches(self) -> None:
        """Refuse labels that fit no recording, that fit as rows and as times, or that misspell a recording's name."""
        first = list(itertools.islice(self._unmatched, 5))
        if first and self._by_name and not self._matched:
            raise LongRNNError(
                f"--labels has intervals for {quote(list(self._by_name)[:5])}, and the recordings are "
                f"{quote(first)}. Name a recording by its file without the suffix, or as its table does."
            )
        if doubtful := [path for path, is_sure in self._counts_rows.items() if not is_sure]:
            raise LongRNNError(
                f"{doubtful[0]}: its whole numbers could be rows or times. Pass --label-unit rows or --label-unit "
                "seconds, or name the unit in the header, as in start (ms)."
            )
        if not (others := [name for name in self._by_name if name not in self._matched]):
            return
        if not RecordingReading.within(self._reading).skip_unmatched_labels:
            for name, meant in label_names.misspellings(others, [*self._matched, *self._unmatched]):
                raise LongRNNError(
                    f"{self._file_of[name]} has intervals for {quote(name)}, which is no recording but is much like "
                    f"{quote(meant)}. Mend the name or, if it is another recording, pass --skip-unmatched-labels."
                )
        log.warning(
            f"Recordings of --labels that are not in this data, whose intervals are left out: {len(others):,}. "
            f"The first is {quote(others[0])}."
        )


def label_paths(reading: Reading) -> list[Path]:
    """List the files of `--labels`. A folder gives its tables, texts and files of annotations."""
    paths = []
    for source in RecordingReading.within(reading).labels or ():
        files = list_files(source)
        if Path(source).is_dir() and not (files := list(filter(_holds_labels, files))):
            raise LongRNNError(f"--labels {source} holds no file with the suffix of one of intervals. Name the files.")
        paths += files
    return paths


def _holds_labels(path: Path) -> bool:
    """Whether a file in a folder of `--labels` is to be read. A recording is not, even if it has annotations."""
    file = _file(path, None)
    return not edf.has_signals(file) if file.format == EDF else format_suffix(path) in interval_tables.SUFFIXES


def _file(path: Path, encoding: str | None) -> File:
    format = EDF if format_suffix(path) in EDF.suffixes.split() else CSV
    return File(path, format, encoding, empty=False, pipe=None)


def _read(path: Path, reading: Reading) -> Iterable[tuple[str | None, Interval]]:
    file = _file(path, reading.encoding)
    if file.format != EDF:
        return interval_tables.read(file, reading)
    intervals = edf.read_annotations(file)
    if RecordingReading.within(reading).label_unit == "seconds":  # from the recording's start, and not the file's own
        intervals = (interval._replace(origin=None) for interval in intervals)
    return ((None, interval) for interval in intervals)
