"""Recordings with the intervals of `--labels`, and WFDB records with the other files that belong to them."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from longrnn.config import Reading
from longrnn.errors import LongRNNError, quote
from longrnn.files.input_file import format_suffix
from longrnn.files.intake import Intake, Listing
from longrnn.files.parts import End, Opening, Part, Rows
from longrnn.recordings import EDF, WFDB
from longrnn.recordings.annotations.document_labels import DocumentLabels
from longrnn.recordings.annotations.intervals import Annotations, Stretch
from longrnn.recordings.annotations.label_files import LabelFiles, label_paths
from longrnn.recordings.annotations.timeline import Timeline
from longrnn.recordings.settings import RecordingReading
from longrnn.recordings.tables.leaks import Doubts
from longrnn.wing import DEFAULT_SCHEME

_HEADER = WFDB.suffixes

log = logging.getLogger(__name__)


class RecordingIntake(Intake):
    """Gives each recording its intervals, and keeps a record's files from being read one by one."""

    def __init__(self, reading: Reading, *, labelled: bool) -> None:
        super().__init__(reading, labelled=labelled)
        self._own = RecordingReading.within(reading)
        self.label_files = label_paths(reading)
        self._not_data = {path.resolve() for path in self.label_files}

    def data_among(self, paths: Iterable[Path]) -> Iterable[Path]:
        """Leave out the files of `--labels`, and the signals, segments and annotations of a WFDB header."""
        paths = list(paths)
        headers = {path for path in paths if path.suffix.lower() == _HEADER}
        owners = {header.with_suffix("") for header in headers}
        named = {other for header in headers for other in _named_by(header) if other != header}
        return [
            path
            for path in paths
            if path not in named
            and (path in headers or path.parent / path.stem not in owners)
            and not (self._not_data and path.resolve() in self._not_data)
        ]

    def applied(self, parts: Iterator[Part]) -> Iterator[Part]:
        """Turn the intervals of `--labels`, or a recording's own annotations, into spans.

        Where spans are not asked for, `--labels` may give each document a label.
        """
        labels = LabelFiles(self.label_files, self.reading) if self.label_files and self.labelled else None
        of_documents = None if self.labelled else DocumentLabels.of(self.label_files, self.reading)
        rate = self.reading.sample_rate if labels else None
        may_overlap = self.reading.overlaps == "keep"
        markers = None if may_overlap else Counter[str]()
        timeline = Timeline(rate)
        annotations = None
        doubts = None
        for part in parts:
            if isinstance(part, Annotations):
                annotations = part
            elif isinstance(part, Doubts):
                doubts = doubts.shared_with(part) if doubts else part
            elif isinstance(part, Stretch):
                timeline.stretch = part
            elif isinstance(part, End) and of_documents:
                yield from of_documents.labelled(part)
                timeline = Timeline(rate)
            elif isinstance(part, End):
                annotations = labels.annotations(part, timeline) if labels else annotations
                yield from timeline.labelled(part, annotations, markers) if annotations else [part]
                timeline = Timeline(rate)
                annotations = None
            elif isinstance(part, Opening) and (labels or self._own.label_columns or part.format in (EDF, WFDB)):
                scheme = "columns" if self._own.label_columns else DEFAULT_SCHEME if may_overlap else "rows"
                yield part._replace(format=part.format._replace(scheme=scheme))
            elif isinstance(part, str) and labels:
                raise LongRNNError("--labels gives intervals of recordings, and this data is text. Give it spans.")
            else:
                if isinstance(part, Rows):
                    timeline.add(part)
                yield part
        if doubts:
            doubts.refuse()
        if labels:
            labels.check_matches()
        if of_documents:
            of_documents.check_matches()
        if markers:
            log.warning(
                f"Markers without a duration left out from among intervals: {markers.total():,}. They are "
                f"{quote(list(markers))}. To learn them too, pass --overlaps keep."
            )

    def side_files(self, path: Path, listing: Listing) -> Iterable[Path]:
        """List the files of the WFDB record that a file is part of."""
        header = path.with_suffix(_HEADER)
        if format_suffix(path) == _HEADER or self.reading.format == WFDB.name or header.is_file():
            yield from listing(path.parent).get(path.stem, ())
            yield from _named_by(header)
            if self._own.annotator:
                yield path.parent / f"{path.stem}.{self._own.annotator}"


def require_named_labels(reading: Reading) -> None:
    """Refuse a file of intervals that would label any recording, for a run that has two sets of them."""
    if (paths := label_paths(reading)) and LabelFiles(paths, reading).for_one:
        raise LongRNNError(
            f"--labels {paths[0]} names no recording, so it would label those of --valid too. Give it a column "
            "document, or give a file for each recording."
        )


def _named_by(header: Path) -> Iterator[Path]:
    """The files that a WFDB header may name, with the header and the signals of each segment. Not all exist."""
    for name in _first_words(header):
        segment = header.parent / (name + _HEADER)
        yield from (header.parent / name, segment)
        yield from (header.parent / signals for signals in _first_words(segment))


def _first_words(header: Path) -> list[str]:
    """The first word of each line but the comments and the record's own, if there is such a file."""
    if not header.is_file():
        return []
    with header.open(encoding="ascii", errors="ignore") as file:
        return [word for line in file for word in line.split()[:1] if not word.startswith("#")][1:]
