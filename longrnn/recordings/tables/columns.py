"""The roles of a table's columns: features, labels, the document, the time, and numbers to predict."""

import difflib
import itertools
import logging
import re
from collections.abc import Callable, Container, Sequence
from typing import NamedTuple

import numpy as np

from longrnn.config import Reading
from longrnn.errors import LongRNNError, Unlabelled, quote
from longrnn.files.cells import DOCUMENT, LABEL, MOST_COLUMNS, key, too_wide
from longrnn.recordings.settings import RecordingReading
from longrnn.recordings.tables import times

SCORE = "score"
NO_COLUMN = "none"
"""As the value of `--document-column` or `--time-column`, says that there is none."""

_INDEX = re.compile(r"(unnamed: ?\d+)?|__index_level_\d+__", re.IGNORECASE)
_OWNER = "doc|document|recording|record|file|filename|subject|patient|participant|session|night|trial|series|sequence"
_DOCUMENT_NAME = re.compile(f"({_OWNER}) ?(id|name|no|number)?|id")
_TIME_NAME = re.compile(
    r"(t|(unix |elapsed )?time|time ?stamp|date|date ?time|elapsed|seconds|secs?|ms|millis)"
    r"( ?[(\[]?(s|sec|seconds|ms|msec|us|ns|min|minutes|h|hours|days|utc)[)\]]?)?"
)
_COUNTER_NAME = re.compile(r"(index|idx|row|sample|frame|step|n|no\.?|nr\.?|#|id)( ?(id|index|no|number|#))?")
_LEAST_RUN = 4
"""A column whose value changes more often than every so many rows does not name documents."""
_ORDERED_SHARE = 0.9
_MOST_INSPECTED = 256
_LEAST_INSPECTED = 20

log = logging.getLogger(__name__)


class Roles(NamedTuple):
    """The indices of a table's columns, by role."""

    features: list[int]
    labels: Sequence[int] = ()
    document: int | None = None
    targets: Sequence[int] = ()
    time: int | None = None
    rate: float | None = None
    """The rows in a second, if the column of times shows that."""


class Head(NamedTuple):
    """What a table's beginning shows of each column."""

    names: Sequence[str]
    numeric: Sequence[bool]
    cells: Callable[[int], Sequence[str]]
    """Gives a column's first cells, by its index."""
    row_names: Container[str] = ()
    """The columns that the file declares to be its index."""


def choose(head: Head, name: str, reading: Reading, *, labelled: bool) -> Roles:
    """Give the columns of the table `name` their roles. By default the features are all other columns of numbers."""
    names = head.names
    if len(names) > MOST_COLUMNS:
        raise too_wide(name, len(names))
    wanted = reading.feature_columns
    unnamed = list(names) == list(map(str, range(len(names))))
    if wanted and unnamed and len(names) == len(wanted) and not (labelled or reading.target_columns):
        return Roles(list(range(len(names))))
    find = Finder(names, name)
    label_advice = "Name the labels' column with --label-column, or give intervals with --labels." if labelled else ""
    try:
        found = [
            find.numbered(each, label_advice)
            for each in RecordingReading.within(reading).label_columns or [reading.label_column or LABEL]
        ]
    except LongRNNError as error:
        raise Unlabelled(*error.args) from None
    labels = [index for index in found if index is not None]
    targets = [find.numbered(column, "It is one of the targets.") or 0 for column in reading.target_columns or ()]
    features = [find(column, "It is one of the model's features.") or 0 for column in wanted or ()]
    for role, indices in (("the label", labels if labelled else ()), ("a target", targets)):
        if both := set(features) & set(indices):
            raise LongRNNError(f"{name}: {quote(names[min(both)])} is both {role} and a feature. Choose one.")
    taken = set(features)
    labels = [index for index in labels if index not in taken]
    taken.update(labels, targets)

    free = [index for index in range(len(names)) if index not in taken]
    document = _document_column(head, find, free, reading, checked=labelled and not wanted)
    document = None if document in features else document
    clocks = [index for index in free if index != document and _is_time(head, index)]
    time, rate = _time_column(head, find, clocks, reading)
    if not wanted:
        counters = {*clocks, *(index for index in free if _is_counter(head, index))}
        others = [index for index in free if index not in (document, time) and not _INDEX.fullmatch(names[index])]
        others = [index for index in others if names[index] not in head.row_names]
        features = _numeric_columns(head, find, [index for index in others if index not in counters])
        left_out = [names[index] for index in sorted(counters) if head.numeric[index] and index != document]
        if left_out and not RecordingReading.within(reading).time_column:
            log.warning(
                f"{name}: these columns only count rows or time, and are not used: {quote(left_out)}. "
                "To learn from them, name all the features with --feature-columns."
            )
        _warn_of_bookkeeping(head, features, name)
    return Roles(features, labels, document, targets, time, rate)


def kept(names: Sequence[str], roles: Roles, features: Sequence[str]) -> dict[int, str]:
    """Name the columns that are written beside the predictions, with the model's spelling of its `features`."""
    spelled = dict(enumerate(names)) | dict(zip(roles.features, features, strict=True))
    return {index: name for index, name in spelled.items() if name and index not in roles.labels}


def _warn_of_bookkeeping(head: Head, features: list[int], table: str) -> None:
    """Name the features that only count or group rows, whatever they are called. They may still be meant."""
    if len(features) > _MOST_INSPECTED or len(head.cells(features[0])) < _LEAST_INSPECTED:
        return
    for index in features:
        name = quote(head.names[index])
        values = times.of_sample(head.cells(index), "")
        if times.rate_of(values) is not None:
            log.warning(
                f"{table}: the feature {name} only rises steadily, like a time. If it is one, name it with "
                "--time-column; or choose the features with --feature-columns."
            )
        elif values is not None and not (values % 1).any() and len(set(values)) > 2 and _groups(head, index):
            log.warning(
                f"{table}: the feature {name} only groups rows. If it numbers recordings, name it with "
                "--document-column; or choose the features with --feature-columns."
            )


def _numeric_columns(head: Head, find: "Finder", candidates: list[int]) -> list[int]:
    if not (features := [index for index in candidates if head.numeric[index]]):
        raise LongRNNError(
            f"{find.table} has no column of numbers to learn from. For text, see the manual's other formats."
        )
    if ignored := [head.names[index] for index in candidates if not head.numeric[index]]:
        log.warning(f"{find.table}: these columns hold no numbers, and are not used: {quote(ignored)}.")
    for index in features:
        find(head.names[index], "")  # which refuses a name that stands twice
    return features


def _document_column(head: Head, find: "Finder", free: list[int], reading: Reading, *, checked: bool) -> int | None:
    """The column that is named, or else the one that has a name such as subject and stays the same for many rows."""
    if reading.document_column == NO_COLUMN:
        return find(NO_COLUMN, "")
    advice = "Check --document-column." if checked and reading.document_column else ""
    named = find.numbered(reading.document_column or DOCUMENT, advice)
    if named is not None or reading.document_column:
        return named
    likely = [index for index in free if _DOCUMENT_NAME.fullmatch(key(head.names[index])) and _groups(head, index)]
    if len(likely) > 1:
        log.warning(
            f"{find.table}: any of {quote([head.names[index] for index in likely])} could part the rows into "
            "documents, and none does. Choose one with --document-column."
        )
        return None
    if likely and not reading.feature_columns:
        log.warning(
            f"{find.table}: the column {quote(head.names[likely[0]])} parts the rows into documents. Confirm that with "
            f"--document-column, or pass --document-column {NO_COLUMN}."
        )
    return likely[0] if likely else None


def _time_column(head: Head, find: "Finder", clocks: list[int], reading: Reading) -> tuple[int | None, float | None]:
    """The column of times and its rate. Of a date and a time of day, that is the one that shows a rate."""
    asked = RecordingReading.within(reading).time_column
    if asked == NO_COLUMN:
        return None, None
    if asked:
        advice = "" if reading.feature_columns else "Check --time-column."
        named = find.numbered(asked, advice)
        clocks = [] if named is None else [named]
    elif doubtful := [index for index in clocks if times.may_be_serial_dates(head.cells(index), head.names[index])]:
        log.warning(
            f"{find.table}: the column {quote(head.names[doubtful[0]])} could be seconds or a spreadsheet's dates, and "
            "gives no times. For seconds, name it with --time-column. Save dates like 2024-03-31 22:05:00."
        )
        clocks = sorted(set(clocks) - set(doubtful))
    rated = [(index, times.rate_of(times.of_sample(head.cells(index), head.names[index]))) for index in clocks]
    return max(rated, key=lambda pair: pair[1] is not None, default=(None, None))


def _groups(head: Head, index: int) -> bool:
    runs = [cell.strip() for cell, _ in itertools.groupby(head.cells(index))]
    return all(runs) and len(set(runs)) == len(runs) <= len(head.cells(index)) // _LEAST_RUN


def _is_time(head: Head, index: int) -> bool:
    """Whether a column has the name of a time and is in order. T may be a temperature, so it must rise steadily."""
    name = key(head.names[index])
    if not _TIME_NAME.fullmatch(name):
        return False
    if not head.numeric[index]:
        return True
    seconds = times.of_sample(head.cells(index), name)
    if seconds is None or len(seconds) < 2 or name == "t":
        return times.rate_of(seconds) is not None
    return bool(np.mean(np.diff(seconds) >= 0) >= _ORDERED_SHARE)


def _is_counter(head: Head, index: int) -> bool:
    name = key(head.names[index])
    return bool(_COUNTER_NAME.fullmatch(name)) and times.rate_of(times.of_sample(head.cells(index), name)) == 1


class Finder:
    """Finds a table's columns."""

    def __init__(self, names: Sequence[str], table: str) -> None:
        self._names = names
        self.table = table
        self._indices = dict[str, list[int]]()
        for index, text in enumerate(names):
            self._indices.setdefault(key(text), []).append(index)

    def numbered(self, column: str, advice: str) -> int | None:
        """Find a column by name or else by number, which counts from 0, or from the end if it is negative."""
        count = len(self._names)
        if self(column, "") is None and re.fullmatch(r"-?[0-9]{1,9}", column) and -count <= int(column) < count:
            return int(column) % count
        return self(column, advice)

    def __call__(self, column: str, advice: str) -> int | None:
        """Find a column by name, in any letter case. With `advice`, it must be there."""
        found = self._indices.get(key(column), [])
        found = [index for index in found if self._names[index] == column] or found
        if len(found) > 1:
            raise LongRNNError(f"{self.table} has {len(found)} columns named {quote(column)}. Rename all but one.")
        if not found and advice:
            close = difflib.get_close_matches(column, self._names, 1)
            has = ", ".join(map(quote, close or [*filter(None, self._names)][:12]))
            raise LongRNNError(f"{self.table} has no column {quote(column)}. It has {has}. {advice}")
        return found[0] if found else None
