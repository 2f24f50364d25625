"""Columns that would be learned as features though they only count rows, number people or repeat the label."""

from collections.abc import Sequence

import numpy as np

from longrnn.errors import LongRNNError, quote
from longrnn.files.cells import Run

_MOST_FEATURES = 256
_MOST_GROUPS = 10_000
_LEAST_ROWS = 100
_RISING_SHARE = 0.99
_LEAST_RUN = 10
"""A value that names a group of rows, or their label, stands for so many on average."""


class LeakCheck:
    """Follows the features of a whole table. Such a column may be meant, so it is refused and not left out.

    A table's only feature is plainly meant.
    """

    def __init__(self, table: str, names: Sequence[str], *, has_documents: bool) -> None:
        self._table = table
        self._names = names
        self._rows = 0
        self._last = np.empty((0, len(names)))
        checked = range(len(names) if 1 < len(names) <= _MOST_FEATURES else 0)
        self._rises = dict.fromkeys(checked, 0)
        """Here and below, the keys are the features that are still in doubt."""
        self._groups: dict[int, list[float]] = {} if has_documents else {column: [] for column in checked}
        """The value of each run."""
        self._codes: dict[tuple[int, int], dict[str, float]] = {}
        """For a column of labels and a feature, the value that goes with each label."""

    def add(self, values: np.ndarray, labels: Sequence[Sequence[Run]]) -> None:
        """Take the next rows, with the runs of each column of labels."""
        if not self._rows:
            self._codes = {(track, column): {} for track in range(len(labels)) for column in self._rises}
        self._rows += len(values)
        for column in list(self._rises):
            steps = np.diff(np.r_[self._last[:, column], values[:, column]])
            self._rises[column] += int(np.count_nonzero(steps > 0))
            if self._rises[column] < _RISING_SHARE * self._rows - _LEAST_ROWS:
                del self._rises[column]
        self._last = values[-1:].astype(np.float64)
        self._groups = {column: seen for column, seen in self._groups.items() if _groups(values[:, column], seen)}
        self._codes = {
            (track, column): codes
            for (track, column), codes in self._codes.items()
            if _follows_labels(values[:, column], labels[track], codes)
        }

    def finish(self) -> None:
        """Refuse the first feature that has been one of these throughout."""
        most = self._rows // _LEAST_RUN
        twins = [key[1] for key, codes in self._codes.items() if len(set(codes.values())) > 1 and len(codes) <= most]
        counts = [column for column, rises in self._rises.items() if rises >= _RISING_SHARE * (self._rows - 1)]
        groups = [column for column, seen in self._groups.items() if 2 < len(seen) <= most]
        for columns, problem in (
            (twins, "only repeats the label as a number, so any model would score 100%. Remove it"),
            (counts, "only rises, like a time or a count. If it is one, name it with --time-column"),
            (groups, "only numbers groups of rows. If those are recordings, name it with --document-column"),
        ):
            if columns and self._rows >= _LEAST_ROWS:
                raise LongRNNError(
                    f"{self._table}: the column {quote(self._names[columns[0]])} {problem}; or list the features, "
                    "with or without it, in --feature-columns."
                )


def _groups(values: np.ndarray, seen: list[float]) -> bool:
    """Note the value of each new run, and say whether all are still whole numbers that never come back."""
    seen += values[np.diff(values, prepend=seen[-1] if seen else np.nan) != 0].tolist()
    return len(set(seen)) == len(seen) <= _MOST_GROUPS and not any(value % 1 for value in seen)


def _follows_labels(values: np.ndarray, labels: Sequence[Run], codes: dict[str, float]) -> bool:
    """Note the value of each new label, and say whether every label still has only one."""
    labelled = (run for run in labels if run[2])
    return all((values[start:stop] == codes.setdefault(label, values[start])).all() for start, stop, label in labelled)
