"""A table's several columns of labels, each on a track of its own. A label begins with its column: `stage=REM`."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from longrnn.data.labels.rows import Rows, Runs, doubtful_labels
from longrnn.data.labels.scheme import LACKING, Cover, Scheme
from longrnn.data.labels.tracks import Tracks
from longrnn.data.raw.corpus import RawCorpus
from longrnn.data.raw.spans import overlapping


class Columns(Tracks):
    """Each track has a class for each label of its column. An empty cell is unlabelled on that track alone."""

    name = "columns"
    noun = "several labels a row"
    hint = "Check --label-columns."
    cuts_spans = True
    by_row = True
    has_tracks = True
    results = Rows.results
    _track_kind: ClassVar[type[Scheme]] = Rows

    @classmethod
    def reading_warnings(cls, data: RawCorpus) -> Iterator[str]:
        """Name the labels that may be slips."""
        return doubtful_labels(data.labels)

    @classmethod
    def for_crf(cls) -> type[Scheme]:
        """Give classes for the edges of runs, as for one column."""
        return _ColumnsOfRuns

    @classmethod
    def for_labels(cls, labels: tuple[str, ...], base: object = None) -> Any:
        """Make a track for each column that has labels. If only one has, that track is the whole scheme."""
        if isinstance(base, Columns):
            labels = tuple(dict.fromkeys([*base.labels, *labels]))
        by_column: dict[str, list[str]] = {}
        for label in labels:
            by_column.setdefault(label.partition("=")[0], []).append(label)
        tracks = tuple(cls._track_kind(tuple(own)) for own in by_column.values())
        depths = tuple((0,) * len(track.labels) for track in tracks)
        return Columns(labels, tracks, depths) if len(tracks) > 1 else tracks[0]

    @property
    def read_as(self) -> str:
        """Its own name."""
        return self.name

    def targets_of(self, raw: RawCorpus, start: int, stop: int) -> np.ndarray:
        """Give the classes `[position, track]`. A label that the model lacks belongs to its column's track."""
        targets = super().targets_of(raw, start, stop)
        for number, track in enumerate(self.tracks):
            prefix = track.labels[0].partition("=")[0] + "="
            lacking = np.array([label.startswith(prefix) and label not in track.labels for label in raw.labels])
            for level in raw.levels if lacking.any() else ():
                cover = Cover.of(overlapping(level, start, stop), start, stop)
                targets[cover.inside & lacking[cover.span["label"]], number] = LACKING
        return targets


class _ColumnsOfRuns(Columns):
    """Makes the `Columns` of a CRF."""

    _track_kind = Runs
