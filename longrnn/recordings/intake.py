"""Recordings with the intervals of `--labels`, and WFDB records with the other files that belong to them."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from longrnn.config import Reading
from longrnn.errors import LongRNNError, quote
from longrnn.files.folders import list_files
from longrnn.files.input_file import format_suffix
from longrnn.files.intake import Intake, Listing
from longrnn.files.parts import End, Opening, Part
from longrnn.recordings import EDF, WFDB
from longrnn.recordings.annotations.label_files import LabelFiles, holds_labels
from longrnn.recordings.settings import RecordingReading
from longrnn.recordings.signals.record_files import HEADER, named_by
from longrnn.wing import DEFAULT_SCHEME

log = logging.getLogger(__name__)


class RecordingIntake(Intake):
    """Gives each recording its intervals, and keeps a record's files from being read one by one."""

    def __init__(self, reading: Reading, *, labelled: bool) -> None:
        super().__init__(reading, labelled=labelled)
        self._own = RecordingReading.within(reading)
        self.label_files = _label_files(self._own)
        self._not_data = {path.resolve() for path in self.label_files}

    def data_among(self, paths: Iterable[Path]) -> Iterable[Path]:
        """Leave out the files of `--labels`, and the signals, segments and annotations of a WFDB header."""
        paths = list(paths)
        headers = {path for path in paths if path.suffix.lower() == HEADER}
        owners = {header.with_suffix("") for header in headers}
        named = {other for header in headers for other in named_by(header) if other != header}
        return [
            path
            for path in paths
            if path not in named
            and (path in headers or path.parent / path.stem not in owners)
            and not (self._not_data and path.resolve() in self._not_data)
        ]

    def applied(self, parts: Iterator[Part]) -> Iterator[Part]:
        """Add the intervals. They give each row one label, unless they may overlap: then they are plain spans."""
        labels = LabelFiles(self.label_files, self.reading) if self.label_files and self.labelled else None
        markers = Counter[str]()
        first_of_a_kind = None
        for part in labels.applied(parts) if labels else parts:
            if isinstance(part, Opening) and self._own.label_columns:
                part = part._replace(format=part.format._replace(scheme="columns"))
            elif isinstance(part, Opening) and (labels or part.format in (EDF, WFDB)):
                scheme = DEFAULT_SCHEME if self.reading.overlaps == "keep" else "rows"
                part = part._replace(format=part.format._replace(scheme=scheme))
            elif isinstance(part, End) and part.markers:
                markers.update(part.markers)
            if isinstance(part, End) and part.annotation_kind and not part.unannotated:
                first_of_a_kind = first_of_a_kind or part
                _require_one_kind(first_of_a_kind, part)
            yield part
        if labels:
            labels.check_matches()
        if markers and self.labelled:
            log.warning(
                f"Markers without a duration left out from among intervals: {markers.total():,}. They are "
                f"{quote(list(markers))}. To learn them too, pass --overlaps keep."
            )

    def side_files(self, path: Path, listing: Listing) -> Iterable[Path]:
        """List the files of the WFDB record that a file is part of."""
        header = path.with_suffix(HEADER)
        if format_suffix(path) == HEADER or self.reading.format == WFDB.name or header.is_file():
            yield from listing(path.parent).get(path.stem, ())
            yield from named_by(header)
            if self._own.annotator:
                yield path.parent / f"{path.stem}.{self._own.annotator}"


def require_named_labels(reading: Reading) -> None:
    """Refuse a file of intervals that would label any recording, for a run that has two sets of them."""
    if (paths := _label_files(RecordingReading.within(reading))) and LabelFiles(paths, reading).for_one:
        raise LongRNNError(
            f"--labels {paths[0]} names no recording, so it would label those of --valid too. Give it a column "
            "document, or give a file for each recording."
        )


def _label_files(settings: RecordingReading) -> list[Path]:
    """The files of `--labels`. A folder gives its tables, texts and files of annotations."""
    paths = []
    for source in settings.labels or ():
        files = list_files(source)
        if Path(source).is_dir() and not (files := list(filter(holds_labels, files))):
            raise LongRNNError(f"--labels {source} holds no file with the suffix of one of intervals. Name the files.")
        paths += files
    return paths


def _require_one_kind(first: End, end: End) -> None:
    if first is end:
        log.info(f"The annotations are read as {end.annotation_kind}.")
    elif first.annotation_kind != end.annotation_kind:
        raise LongRNNError(
            f"{end.place} has {end.annotation_kind}, and {first.place} has {first.annotation_kind}. Choose one "
            "kind with --annotation-kind."
        )
