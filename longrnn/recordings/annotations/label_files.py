"""The files of `--labels`, matched to recordings by name."""

import itertools
import logging
from collections.abc import Iterable, Iterator
from pathlib import Path

from longrnn.config import Reading
from longrnn.errors import LongRNNError, quote
from longrnn.files.batches import SPAN_BYTES
from longrnn.files.input_file import File, format_suffix
from longrnn.files.parts import End, Part, Rows
from longrnn.files.spool import KeyedSpool, Spool
from longrnn.recordings import CSV, EDF
from longrnn.recordings.annotations import interval_tables, label_names, speech_labels
from longrnn.recordings.annotations.intervals import Interval, Timeline
from longrnn.recordings.settings import RecordingReading
from longrnn.recordings.signals import edf

SUFFIXES = (".txt", ".csv", ".tsv", ".lab", *speech_labels.SUFFIXES)
"""Those of the files of text that are taken from a folder."""

log = logging.getLogger(__name__)


class LabelFiles:
    """All intervals, by the name of their recording. They wait on disk."""

    def __init__(self, paths: list[Path], reading: Reading) -> None:
        self._reading = reading
        self._by_name = KeyedSpool[str, Interval | None]()
        self._name_documents = False
        self._file_of: dict[str, Path] = {}
        for path in paths:
            for document, pairs in itertools.groupby(_read(path, reading), lambda pair: pair[0]):
                self._name_documents |= document is not None
                name = label_names.of_label_file(path) if document is None else label_names.of_cell(document)
                self._file_of.setdefault(name, path)
                for _, interval in pairs:
                    self._by_name.add(name, interval, SPAN_BYTES + len(interval.label if interval else ""))
        if not self._by_name:
            raise LongRNNError(f"--labels {paths[0]} holds no interval. Fill it, or name another file.")
        self.for_one = len(paths) == 1 and not self._name_documents
        """Whether it is one file that names no documents, which labels one recording of any name."""
        self._place = str(paths[0])
        self._matched: dict[str, str] = {}
        self._unmatched = Spool[str]()
        self._counts_rows: dict[Path, bool] = {}
        """For each file of whole numbers without a unit, whether any of its recordings rules out times."""

    def applied(self, parts: Iterable[Part]) -> Iterator[Part]:
        """Give the parts of a file of recordings, with the spans of each."""
        timeline = self._timeline()
        for part in parts:
            if isinstance(part, End):
                key = self._key(part)
                yield from timeline.labelled(part, None if key is None else filter(None, self._by_name.of(key)))
                if key is not None and timeline.counts_rows is not None:
                    path = self._file_of[key]
                    self._counts_rows[path] = self._counts_rows.get(path) or timeline.counts_rows
                timeline = self._timeline()
                continue
            if isinstance(part, str):
                raise LongRNNError("--labels gives intervals of recordings, and this data is text. Give it spans.")
            if isinstance(part, Rows):
                timeline.add(part)
            yield part

    def check_matches(self) -> None:
        """Refuse labels that fit no recording, that fit as rows and as times, or that misspell a recording's name."""
        first = list(itertools.islice(self._unmatched, 5))
        if first and not self._matched:
            raise LongRNNError(
                f"--labels has intervals for {quote(list(self._by_name)[:5])}, and the recordings are "
                f"{quote(first)}. Name a recording by its file without the suffix, or as its table does."
            )
        if doubtful := [path for path, is_sure in self._counts_rows.items() if not is_sure]:
            raise LongRNNError(
                f"{doubtful[0]}: its whole numbers could be rows or times. Pass --label-unit rows or --label-unit "
                "seconds, or name the unit in the header, as in start (ms)."
            )
        self._account_for_others()

    def _account_for_others(self) -> None:
        """Count the intervals' recordings that the data lacks, and refuse a name that looks mistyped."""
        others = [name for name in self._by_name if name not in self._matched]
        if not others:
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

    def _timeline(self) -> Timeline:
        return Timeline(self._reading.sample_rate, keeps_markers=self._reading.overlaps == "keep")

    def _key(self, end: End) -> str | None:
        """The name under which a recording's intervals are, if it has any."""
        name = str(end.id if end.name is None else end.name)
        keys = label_names.of_recording(name)
        if end.stretch:
            keys = [name.casefold(), *label_names.of_recording(end.stretch.recording)]
        key = next((key for key in (self._by_name if self.for_one else keys) if key in self._by_name), None)
        if key is None:
            self._unmatched.add(name, SPAN_BYTES + len(name))
            return None
        if key in self._matched and not (end.stretch and end.stretch.number > 1):
            advice = f"Give {self._place} a column document." if self.for_one else "Rename one."
            raise LongRNNError(f"{self._matched[key]} and {end.place} would get the same intervals. {advice}")
        if end.stretch and key != keys[0] and any(each and each.unit == "index" for each in self._by_name.of(key)):
            raise LongRNNError(
                f"{self._file_of[key]} has rows, and {end.place} has pauses. For times, pass --label-unit seconds. For "
                f"rows, name each stretch in a column document, as {quote(name)}."
            )
        self._matched[key] = end.place
        return key


def holds_labels(path: Path) -> bool:
    """Say whether a file in a folder of `--labels` is to be read. A recording is not, even if it has annotations."""
    file = _file(path, None)
    return not edf.has_signals(file) if file.format == EDF else format_suffix(path) in SUFFIXES


def _file(path: Path, encoding: str | None) -> File:
    format = EDF if format_suffix(path) in EDF.suffixes.split() else CSV
    return File(path, format, encoding, empty=False, pipe=None)


def _read(path: Path, reading: Reading) -> Iterable[tuple[str | None, Interval | None]]:
    file = _file(path, reading.encoding)
    if file.format == EDF:
        intervals = edf.read_annotations(file)
        if (
            RecordingReading.within(reading).label_unit == "seconds"
        ):  # from the recording's start, whatever start the file states
            intervals = (interval._replace(origin=None) for interval in intervals)
        return ((None, interval) for interval in itertools.chain([None], intervals))
    if format_suffix(path) in speech_labels.SUFFIXES:
        return speech_labels.read(file)
    return interval_tables.read(file, reading)
