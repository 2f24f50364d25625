"""Files of `--labels` that give each document one label as a whole: tables of document and label."""

import functools
import logging
from pathlib import Path
from typing import Self

from longrnn.config import Reading
from longrnn.errors import LongRNNError, quote
from longrnn.files import named_table
from longrnn.files.cells import IDS, LABEL, from_sheet, group_of, key
from longrnn.files.input_file import File, format_suffix
from longrnn.files.labelled_records import find_key
from longrnn.files.parts import DocumentLabel, End
from longrnn.recordings import CSV, EDF
from longrnn.recordings.annotations import interval_tables, label_names
from longrnn.recordings.settings import RecordingReading

_DOCUMENTS = ("recording", "record", *IDS[:-3])

log = logging.getLogger(__name__)


class DocumentLabels:
    """Each document's cell, by its name."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._cells: dict[str, tuple[str, str]] = {}
        """Each with its place."""
        self._groups: dict[str, str | None] = {}
        self._matched: dict[str, str] = {}
        self._unmatched: list[str] = []

    @classmethod
    def of(cls, paths: list[Path], reading: Reading) -> Self | None:
        """Read the files, or give None unless they are such tables."""
        labels = cls(reading)
        return labels if paths and all(map(labels._add, paths)) else None

    def labelled(self, end: End) -> tuple[DocumentLabel, End]:
        """Give the label of the document that has just been read, and its end. If no row names it, it has no label."""
        name = str(end.id if end.name is None else end.name)
        found = next((each for each in label_names.of_recording(name) if each in self._cells), None)
        if found is None:
            self._unmatched.append(name)
            return DocumentLabel(None), end._replace(group=end.group or (name if self._groups else None))
        if found in self._matched:
            raise LongRNNError(f"{self._matched[found]} and {end.place} would get the same row's label. Rename one.")
        self._matched[found] = end.place
        return DocumentLabel(self._cells[found][0], is_cell=True), end._replace(
            group=self._groups.get(found, end.group)
        )

    def check_matches(self) -> None:
        """Refuse labels that fit no document, or that misspell a document's name."""
        if not (others := [name for name in self._cells if name not in self._matched]):
            return
        if not self._matched:
            raise LongRNNError(
                f"--labels has labels for {quote(others[:5])}, and the documents are {quote(self._unmatched[:5])}. "
                "Name a document by its file without the suffix, or by its id."
            )
        if not RecordingReading.within(self._reading).skip_unmatched_labels:
            for name, meant in label_names.misspellings(others, self._unmatched):
                raise LongRNNError(
                    f"{self._cells[name][1]} has a label for {quote(name)}, which is no document but is much like "
                    f"{quote(meant)}. Mend the name or, if it is another document, pass --skip-unmatched-labels."
                )
        log.warning(
            f"Documents of --labels that are not in this data, whose labels are left out: {len(others):,}. "
            f"The first is {quote(others[0])}."
        )

    def _add(self, path: Path) -> bool:
        """Take a file's rows, if it is such a table."""
        if format_suffix(path) in EDF.suffixes.split():
            return False
        file = File(path, CSV, self._reading.encoding, empty=False, pipe=None)
        anywhere = self._reading.replace(delimiter=None)  # which is that of the data's tables
        if (table := named_table.read(file, anywhere, functools.partial(_is_header, self._reading))) is None:
            return False
        names, rows = table
        document, label = (names.index(str(name)) for name in _columns(self._reading, names))
        grouped_by = find_key(names, self._reading.group_column)
        for line, cells in rows:
            name = label_names.of_cell(from_sheet(cells[document].strip()))
            cell, place = self._cells.setdefault(name, (cells[label].strip(), f"{file.name}, line {line}"))
            if grouped_by is not None:
                self._groups[name] = group_of(cells[names.index(grouped_by)])
            if cell != cells[label].strip():
                raise LongRNNError(
                    f"{file.name}, line {line}: {quote(name)} has the label {quote(cells[label])}, and {quote(cell)} "
                    f'in {place}. Keep one row. For several labels, write its cell like ["a", "b"].'
                )
        return True


def _columns(reading: Reading, names: list[str]) -> tuple[str | None, str | None]:
    label = find_key(names, reading.label_column, LABEL, "labels", "class")
    return find_key(
        [name for name in names if name not in (label, find_key(names, reading.group_column))], None, *_DOCUMENTS
    ), label


def _is_header(reading: Reading, names: list[str]) -> bool:
    has_times = any(interval_tables.START.fullmatch(key(name)) for name in names)
    return None not in _columns(reading, names) and not has_times
