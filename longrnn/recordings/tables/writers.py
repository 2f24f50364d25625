"""A tagger's spans as a table, with a label and a score for each row: CSV, TSV and .npy."""

import itertools
import operator
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from longrnn.files import npy
from longrnn.files.batches import OBJECT_BYTES, batch_rows
from longrnn.files.cells import InputColumns, for_sheet, key, line_writer, unused
from longrnn.files.parts import OutputInfo, Tagged
from longrnn.recordings.settings import RecordingReading
from longrnn.system.column import Column

_ROW_RUN = np.dtype([("start", "<i8"), ("end", "<i8"), ("label", "<i8"), ("score", "<f8")])


def write_csv(documents: Iterable[Tagged], info: OutputInfo, delimiter: str = ",") -> Iterator[str]:
    """Write the input's columns, with the predicted label in place of any given one, and the score."""
    document_column = info.document_column if info.documents > 1 else None
    given = InputColumns(info.cells, info.features or (), document_column, stale=_headers(info, [])[1::2])
    line = line_writer(delimiter)
    yield line(map(for_sheet, [*given.header, *_headers(info, given.names)]))
    labels = _RowLabels(info)
    cells = np.array(list(map(for_sheet, labels.cells)), object)
    size = batch_rows(4 * OBJECT_BYTES * max(1, len(label_columns_of(info))))
    for document in documents:
        rows = given.rows(document.id)
        for tracks in labels.blocks(document, size):
            added = [column for indices, scores in tracks for column in (cells[indices], _score_cells(scores))]
            own = zip(*added, strict=True)
            yield from map(line, map(operator.add, itertools.islice(rows, len(added[0])), own))


def write_tsv(documents: Iterable[Tagged], info: OutputInfo) -> Iterator[str]:
    """Write TSV, with the columns that CSV would have."""
    return write_csv(documents, info, "\t")


def write_npy(documents: Iterable[Tagged], info: OutputInfo) -> Iterator[bytes]:
    """Write records of the features, label and score."""
    assert info.features is not None
    labels = _RowLabels(info)
    cells = np.array(labels.cells, object)
    added = _headers(info, info.features)
    before = [(info.document_column, f"<U{max(len(str(id)) for id in info.ids)}")] if info.documents > 1 else []
    after = list(zip(added, [f"<U{max(1, *map(len, cells))}", "<f4"] * len(added), strict=False))
    dtype = np.dtype([*before, *((name, "<f8") for name in info.features), *after])
    yield npy.header(dtype, (info.positions,))
    features = info.features[0]
    packed = np.dtype([*before, (features, "<f8", (len(info.features),)), *after])  # with the features as one field
    size = batch_rows(dtype.itemsize + OBJECT_BYTES * len(added))
    for document in documents:
        for start, tracks in zip(range(0, document.length, size), labels.blocks(document, size), strict=True):
            records = np.empty(min(size, document.length - start), packed)
            records[features] = np.concatenate(list(document.content(start, start + len(records))))
            for (indices, scores), label, score in zip(tracks, added[::2], added[1::2], strict=True):
                used, ranks = np.unique(indices, return_inverse=True)
                records[label] = cells[used].astype(packed[label])[ranks]
                records[score] = scores
            if before:
                records[info.document_column] = str(document.id)
            yield records.tobytes()


def label_columns_of(info: OutputInfo) -> Sequence[str]:
    """Name the columns of labels that the model learned, if it had several. Each label begins with its column and =."""
    return RecordingReading.within(info.trained).label_columns or ()


def tracks_of_labels(labels: Sequence[str], label_columns: Sequence[str]) -> list[int | None]:
    """Give the number of the column that each label is from, as in stage=REM. Without several, that is 0."""
    tracks = {column: number for number, column in enumerate(label_columns)}
    return [tracks.get(label.partition("=")[0]) if tracks else 0 for label in labels]


def _headers(info: OutputInfo, taken: Iterable[str]) -> list[str]:
    """Name a column of labels and one of scores for each track, beside the columns that are `taken`."""
    several = [name for column in label_columns_of(info) for name in (column, f"{column}_score")]
    keys = set(map(key, taken))
    names = []
    for wanted in several or (info.label_column, "score"):
        names.append(unused(wanted, keys))
        keys.add(key(names[-1]))
    return names


def _score_cells(scores: np.ndarray) -> np.ndarray:
    distinct, indices = np.unique(scores, return_inverse=True)
    return np.array(["" if np.isnan(score) else f"{score:.6f}" for score in distinct], object)[indices]


class _RowLabels:
    """Hands out a document's predictions, row by row. They wait on disk, since one track may run far ahead."""

    def __init__(self, info: OutputInfo) -> None:
        columns = label_columns_of(info)
        self._tracks_of_labels = np.array(tracks_of_labels(info.labels, columns))
        self._tracks = [Column(_ROW_RUN) for _ in columns or [info.label_column]]
        self.cells = [*(label.partition("=")[2] if columns else label for label in info.labels), ""]
        """Each label as its column has it, and then the empty cell of a row that has none."""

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


def _spread(track: Column, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
    spans = track.read(track.search(start + 1, "end"), track.search(stop, "start"))
    spans = np.r_[np.array([(start, start, -1, np.nan)], _ROW_RUN), spans]
    rows = spans.repeat(np.diff(np.r_[spans["start"].clip(start), stop]))
    inside = np.arange(start, stop) < rows["end"]
    return np.where(inside, rows["label"], -1), np.where(inside, rows["score"], np.nan)
