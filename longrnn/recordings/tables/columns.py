"""The roles of a table's columns: features, labels, the document, the time, and numbers to predict."""

import difflib
import logging
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from longrnn.config import Reading
from longrnn.errors import LongRNNError, Unlabelled, quote
from longrnn.files.cells import DOCUMENT, LABEL, MOST_COLUMNS, key, runs, too_wide
from longrnn.recordings.settings import RecordingReading
from longrnn.recordings.tables import times
from longrnn.recordings.tables.table import Table

NO_COLUMN = "none"
"""As the value of `--document-column` or `--time-column`, says that there is none."""

_INDEX_NAME = re.compile(r"(unnamed: ?\d+)?|index level \d+")
_DOCUMENT_NAME = re.compile(
    "(doc|document|recording|record|file|filename|subject|person|patient|participant|session|night|trial|series"
    "|sequence) ?(id|name|no|number)?|(user ?)?id"
)
_TIME_NAME = re.compile(
    r"(t|(unix |elapsed )?time( ?stamp|step)?|date|date ?time|(seconds )?elapsed|seconds|secs?|ms|millis|epoch ms)"
    r"( ?[(\[]?(s|sec|seconds|ms|msec|us|ns|min|minutes|h|hours|days|utc)[)\]]?)?"
)
_COUNTER_NAME = re.compile(r"(index|idx|row|sample|frame|step|n|no\.?|nr\.?|#|id)( ?(id|index|no|number|#))?")
_LEAST_RUN = 4
"""A column whose value changes more often than every so many rows does not name documents."""
_ORDERED_SHARE = 0.9

log = logging.getLogger(__name__)


class Roles(NamedTuple):
    """The indices of a table's columns, by role."""

    features: list[int]
    feature_names: Sequence[str]
    """As the model spells them."""
    labels: Sequence[int] = ()
    document: int | None = None
    targets: Sequence[int] = ()
    time: int | None = None
    rate: float | None = None
    """The rows in a second, if the column of times shows that."""
    group: int | None = None


class Finder:
    """Finds columns by name, in any letter case."""

    def __init__(self, names: Sequence[str], table: str) -> None:
        self._names = names
        self._table = table
        self._indices = dict[str, list[int]]()
        for index, text in enumerate(names):
            self._indices.setdefault(key(text), []).append(index)

    def optional(self, column: str, *, numbered: bool = True) -> int | None:
        """Find a column by name or else by number, which counts from 0, or from the end if it is negative."""
        found = self._indices.get(key(column), [])
        found = [index for index in found if self._names[index] == column] or found
        if len(found) > 1:
            raise LongRNNError(f"{self._table} has {len(found)} columns named {quote(column)}. Rename all but one.")
        count = len(self._names)
        if not found and numbered and re.fullmatch(r"-?[0-9]{1,9}", column) and -count <= int(column) < count:
            return int(column) % count
        return found[0] if found else None

    def required(self, column: str, advice: str, *, numbered: bool = True) -> int:
        """Find a column that must be there."""
        if (found := self.optional(column, numbered=numbered)) is None:
            close = difflib.get_close_matches(column, self._names, 1)
            has = ", ".join(map(quote, close or [*filter(None, self._names)][:12]))
            raise LongRNNError(f"{self._table} has no column {quote(column)}. It has {has}. {advice}")
        return found

    def features(self, names: Sequence[str]) -> list[int]:
        """Find the features of a model, or those of `--feature-columns`."""
        return [self.required(name, "It is one of the model's features.", numbered=False) for name in names]


def choose_roles(table: Table, reading: Reading, *, labelled: bool) -> Roles:
    """Give a table's columns their roles. By default the features are all other columns of numbers."""
    names = table.names
    if len(names) > MOST_COLUMNS:
        raise too_wide(table.name, len(names))
    wanted: Sequence[str] = reading.feature_columns or ()
    if wanted and list(names) == list(map(str, range(len(wanted)))) and not (labelled or reading.target_columns):
        return Roles(list(range(len(names))), wanted)
    own = RecordingReading.within(reading)
    find = Finder(names, table.name)
    labels = _label_columns(find, own.label_columns or [reading.label_column or LABEL], required=labelled)
    targets = [find.required(column, "It is one of the targets.") for column in reading.target_columns or ()]
    features = find.features(wanted)
    for role, indices in (("the label", labels if labelled else ()), ("a target", targets)):
        if both := set(features) & set(indices):
            raise LongRNNError(f"{table.name}: {quote(names[min(both)])} is both {role} and a feature. Choose one.")
    labels = [index for index in labels if index not in features]
    group = find.optional(reading.group_column) if reading.group_column else None
    if reading.group_column and not own.labels:
        find.required(reading.group_column, "Check --group-column.")
    taken = {*features, *labels, *targets, group}
    free = [index for index in range(len(names)) if index not in taken]

    if reading.document_column not in (None, NO_COLUMN) and labelled and not wanted:
        find.required(reading.document_column or "", "Check --document-column.")
    document = find.optional(reading.document_column or DOCUMENT)
    if document is None and not reading.document_column:
        document = _likely_document(table, free, may_ask=not wanted)
    if document is None:
        document = group
    clocks = [index for index in free if index != document and _is_time(table, index)]
    if own.time_column not in (None, NO_COLUMN) and not wanted:
        find.required(own.time_column or "", "Check --time-column.")
    time, rate = _time_and_rate(table, [find.optional(own.time_column)] if own.time_column else _sure(table, clocks))
    if not wanted:
        others = {document, time, *clocks}
        wanted = _other_numbers(table, [index for index in free if index not in others])
        features = find.features(wanted)
    return Roles(features, wanted, labels, None if document in features else document, targets, time, rate, group)


def _label_columns(find: Finder, names: Sequence[str], *, required: bool) -> list[int]:
    if not required:
        return [index for index in map(find.optional, names) if index is not None]
    advice = "Name the labels' column with --label-column, or give intervals with --labels."
    try:
        return [find.required(name, advice) for name in names]
    except LongRNNError as error:
        raise Unlabelled(*error.args) from None


def _other_numbers(table: Table, free: list[int]) -> list[str]:
    """Name those of the `free` columns that hold numbers, and do not only number the rows."""
    free = [index for index in free if not _numbers_rows(table, index)]
    if not (features := [table.names[index] for index in free if table.numeric[index]]):
        raise LongRNNError(
            f"{table.name} has no column of numbers to learn from. For a text in each row, pass --text-column."
        )
    if ignored := [table.names[index] for index in free if not table.numeric[index]]:
        log.warning(f"{table.name}: these columns hold no numbers, and are not used: {quote(ignored)}.")
    return features


def _numbers_rows(table: Table, index: int) -> bool:
    name = key(table.names[index])
    if _COUNTER_NAME.fullmatch(name) and times.rate_of(times.of_sample(table.first(index), name)) == 1:
        return True
    return bool(_INDEX_NAME.fullmatch(name)) or table.names[index] in table.row_names


def _likely_document(table: Table, free: list[int], *, may_ask: bool) -> int | None:
    """Find the column that has a name such as subject, and stays the same for many rows."""
    named = [index for index in free if _DOCUMENT_NAME.fullmatch(key(table.names[index]))]
    likely = [index for index in named if _groups(table.first(index))]
    if len(likely) > 1 and may_ask:
        raise LongRNNError(
            f"{table.name}: any of {quote([table.names[index] for index in likely])} could part the rows into "
            f"documents. Choose one with --document-column, or pass --document-column {NO_COLUMN}."
        )
    return likely[0] if likely else None


def _groups(cells: Sequence[str]) -> bool:
    names = [cell.strip() for _, _, cell in runs(cells)]
    return all(names) and len(set(names)) == len(names) <= len(cells) // _LEAST_RUN


def _is_time(table: Table, index: int) -> bool:
    """Say whether a column has the name of a time and is in order. T may be a temperature, so it must rise steadily."""
    name = key(table.names[index])
    if not _TIME_NAME.fullmatch(name):
        return False
    if not table.numeric[index]:
        return True
    if (seconds := times.of_sample(table.first(index), name)) is None:
        return False
    if name == "t":
        return len(seconds) < 3 or times.rate_of(seconds) is not None
    return int(np.count_nonzero(np.diff(seconds) >= 0)) >= _ORDERED_SHARE * (len(seconds) - 1)


def _sure(table: Table, clocks: list[int]) -> list[int]:
    """Leave out the columns of times whose numbers could be seconds or a spreadsheet's days."""
    return [index for index in clocks if not times.may_be_serial_dates(table.first(index), table.names[index])]


def _time_and_rate(table: Table, clocks: Sequence[int | None]) -> tuple[int | None, float | None]:
    """Choose among columns of times. Of a date and a time of day, that is the one that shows a rate."""
    present = (index for index in clocks if index is not None)
    rated = [(index, times.rate_of(times.of_sample(table.first(index), table.names[index]))) for index in present]
    return max(rated, key=lambda pair: pair[1] is not None, default=(None, None))
