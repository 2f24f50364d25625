"""A tagger's spans as a label and a score for each row."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from longrnn.files.cells import key, unused
from longrnn.files.parts import OutputInfo, Tagged
from longrnn.recordings.settings import RecordingReading
from longrnn.recordings.tables import columns
from longrnn.system.column import Column

_ROW_RUN = np.dtype([("start", "<i8"), ("end", "<i8"), ("label", "<i8"), ("score", "<f8")])


def headers(info: OutputInfo, taken: list[str]) -> list[str]:
    """Name a column of labels and one of scores for each track, beside the columns that are `taken`."""
    keys = set(map(key, taken))
    names = []
    for column in label_columns_of(info) or [info.label_column]:
        for wanted in (column, f"{column}_{columns.SCORE}" if label_columns_of(info) else columns.SCORE):
            names.append(unused(wanted, keys))
            keys.add(key(names[-1]))
    return names


def score_names(info: OutputInfo) -> list[str]:
    """Name the columns of scores that an earlier output would have."""
    return headers(info, [])[1::2]


def cells(info: OutputInfo) -> list[str]:
    """Give each label as its column has it, and then the empty cell of a row that has none."""
    tracks = tracks_of_labels(info.labels, label_columns_of(info))
    skipped = [len(column) + 1 for column in label_columns_of(info)] or [0]
    return [*(label[skipped[track or 0] :] for label, track in zip(info.labels, tracks, strict=True)), ""]


class RowLabels:
    """Hands out a document's predictions, row by row. They wait on disk, since one track may run far ahead."""

    def __init__(self, info: OutputInfo) -> None:
        self._tracks_of_labels = np.array(tracks_of_labels(info.labels, label_columns_of(info)))
        self._tracks = [Column(_ROW_RUN) for _ in label_columns_of(info) or [info.label_column]]

    def blocks(self, document: Tagged, size: int) -> Iterator[list[tuple[np.ndarray, np.ndarray]]]:
        """For `size` rows at a time, give each track's indices into `cells`, and the scores of the rows' spans."""
        for track in self._tracks:
            track.truncate(0)
        for batch in document.spans:
            spans = batch.rows[list(_ROW_RUN.names or ())].astype(_ROW_RUN)
            spans["start"] -= batch.origin
            spans["end"] -= batch.origin
            for number, track in enumerate(self._tracks):
                track.append(spans[self._tracks_of_labels[spans["label"]] == number])
        for start in range(0, document.length, size):
            yield [_spread(track, start, min(start + size, document.length)) for track in self._tracks]


def tracks_of_labels(labels: Sequence[str], label_columns: Sequence[str]) -> list[int | None]:
    """Give the number of the column that each label is from, as in stage=REM. Without several, that is 0."""
    if not label_columns:
        return [0] * len(labels)
    tracks = {column: number for number, column in enumerate(label_columns)}
    prefixes = ([label[: sign.start()] for sign in re.finditer("=", label)] for label in labels)
    return [min((tracks[prefix] for prefix in own if prefix in tracks), default=None) for own in prefixes]


def _spread(track: Column, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
    spans = track.read(track.search(start + 1, "end"), track.search(stop, "start"))
    spans = np.r_[np.array([(start, start, -1, np.nan)], _ROW_RUN), spans]
    rows = spans.repeat(np.diff(np.r_[spans["start"].clip(start), stop]))
    inside = np.arange(start, stop) < rows["end"]
    return np.where(inside, rows["label"], -1), np.where(inside, rows["score"], np.nan)


def label_columns_of(info: OutputInfo) -> Sequence[str]:
    """Name the columns of labels that the model learned, if it had several. Each label begins with its column and =."""
    return RecordingReading.within(info.trained).label_columns or ()
