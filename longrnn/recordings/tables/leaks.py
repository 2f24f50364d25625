"""Columns that would be learned as features though they only count rows, number people or repeat the label."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from longrnn.errors import LongRNNError, quote
from longrnn.files.cells import Run

_MOST_FEATURES = 256
_MOST_GROUPS = 10_000
_LEAST_ROWS = 100
_FALLING_SHARE = 0.01
"""A clock may be set back now and then."""
_LEAST_RUN = 10
"""A value that names a group of rows, or their label, stands for so many on average."""


_PROBLEMS = {
    "twin": "only repeats the label as a number, so any model would score 100%. Remove it",
    "count": "only rises, like a time or a count. If it is one, name it with --time-column",
    "group": (
        "only numbers groups of rows. If those are recordings, name it with --document-column, and if it is a slow "
        "sensor, pass --document-column none"
    ),
}


class Doubts(NamedTuple):
    """The features that look like a leak in some tables. Its reader yields it after the table's last row."""

    table: str
    """The first of those."""
    features: dict[str, list[str]]
    """By the keys of `_PROBLEMS`. A problem that the tables cannot show has no entry."""

    def shared_with(self, other: "Doubts") -> "Doubts":
        """Keep the doubts that another table does not dispel."""
        both = other.features | self.features
        kept = {key: [name for name in names if name in other.features.get(key, names)] for key, names in both.items()}
        return Doubts(self.table, kept)

    def refuse(self) -> None:
        """Refuse the first feature that is in doubt, if there is one."""
        for key, problem in _PROBLEMS.items():
            for name in self.features.get(key, ()):
                raise LongRNNError(
                    f"{self.table}: the column {quote(name)} {problem}; or list the features, with or without it, in "
                    "--feature-columns."
                )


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
        self._labels: set[str] = set()
        self._moves = {column: np.zeros(2, int) for column in checked}
        """How often each feature has risen and fallen. Here and below, the keys are the features still in doubt."""
        self._groups: dict[int, list[float]] = {} if has_documents else {column: [] for column in checked}
        """The value of each run."""
        self._codes: dict[tuple[int, int], dict[str, float]] = {}
        """For a column of labels and a feature, the value that goes with each label."""

    def add(self, values: np.ndarray, labels: Sequence[Sequence[Run]]) -> None:
        """Take the next rows, with the runs of each column of labels."""
        if not self._rows:
            self._codes = {(track, column): {} for track in range(len(labels)) for column in self._moves}
        self._rows += len(values)
        self._labels.update(label for runs in labels for _, _, label in runs if label)
        for column in list(self._moves):
            steps = np.diff(np.r_[self._last[:, column], values[:, column]])
            self._moves[column] += np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
            if self._moves[column][1] > _FALLING_SHARE * self._rows + _LEAST_ROWS:
                del self._moves[column]
        self._last = values[-1:].astype(np.float64)
        self._groups = {column: seen for column, seen in self._groups.items() if _groups(values[:, column], seen)}
        self._codes = {
            (track, column): codes
            for (track, column), codes in self._codes.items()
            if _follows_labels(values[:, column], labels[track], codes)
        }

    def doubts(self) -> Doubts:
        """Give the features that have been one of these throughout."""
        most = self._rows // _LEAST_RUN
        found = {
            "count": [key for key, (rises, falls) in self._moves.items() if most < rises > falls / _FALLING_SHARE],
            "group": [key for key, seen in self._groups.items() if 2 < len(seen) <= most],
        }
        if len(self._labels) > 1:
            varied = ((key, codes) for (_, key), codes in self._codes.items() if len(set(codes.values())) > 1)
            found["twin"] = [key for key, codes in varied if len(codes) <= most]
        named = {problem: [self._names[column] for column in columns] for problem, columns in found.items()}
        return Doubts(self._table, named if self._rows >= _LEAST_ROWS else {})


def _groups(values: np.ndarray, seen: list[float]) -> bool:
    """Note the value of each new run, and say whether all are still whole numbers that never come back."""
    seen += values[np.diff(values, prepend=seen[-1] if seen else np.nan) != 0].tolist()
    return len(set(seen)) == len(seen) <= _MOST_GROUPS and not any(value % 1 for value in seen)


def _follows_labels(values: np.ndarray, labels: Sequence[Run], codes: dict[str, float]) -> bool:
    """Note the value of each new label, and say whether every label still has only one."""
    labelled = (run for run in labels if run[2])
    return all((values[start:stop] == codes.setdefault(label, values[start])).all() for start, stop, label in labelled)
