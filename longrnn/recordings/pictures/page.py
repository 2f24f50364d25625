"""Recordings as one HTML page: each in whole and in close-ups, with the given and the predicted labels."""

import itertools
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from longrnn.files.batches import OBJECT_BYTES, batch_rows, sliced
from longrnn.files.markup import templates
from longrnn.files.parts import REST, OutputInfo, Tagged
from longrnn.recordings.pictures import plots
from longrnn.recordings.pictures.given_labels import Gold, given_labels
from longrnn.recordings.tables.writers import label_columns_of, tracks_of_labels
from longrnn.system.column import Column
from longrnn.system.units import counted

_MOST_RECORDINGS = 100
_MOST_CHANNELS = 8
_CLOSE_UPS = 4
_RUNS_IN_A_CLOSE_UP = 24
_LEAST_ZOOM = 3
_SPAN = np.dtype([("start", "<i8"), ("end", "<i8"), ("label", "<i8")])

_Spans = Callable[[], Iterable[np.ndarray]]


def write(documents: Iterable[Tagged], info: OutputInfo) -> Iterator[str]:
    """Write the page, which loads nothing and runs no script."""
    gold = given_labels(info.inputs, info.gold_reading, info.read_as)
    shown = set(itertools.islice(info.names, _MOST_RECORDINGS))
    given = (label for name, each in gold.items() if name in shown for label in each.labels)
    labels = list(dict.fromkeys(itertools.chain(info.labels, given)))
    features = info.features or ()
    notes = [f"{counted(info.documents, 'recording')}, {counted(info.positions, 'row')}."]
    if info.documents > _MOST_RECORDINGS:
        notes.append(f"The first {_MOST_RECORDINGS} are shown.")
    if len(features) > _MOST_CHANNELS:
        notes.append(f"Of {len(features):,} channels, the first {_MOST_CHANNELS} are shown.")
    recordings = (
        (name, _Recording(document, gold.get(name), labels, info).draw() if document.length else ())
        for document, name in itertools.islice(zip(documents, info.names, strict=False), _MOST_RECORDINGS)
    )
    page = templates(__package__).get_template("page.html")
    return page.generate(notes=notes, labels=labels, hidden=REST, recordings=recordings)


class _Recording:
    """One recording with its spans, which wait on disk."""

    def __init__(self, document: Tagged, gold: Gold | None, labels: list[str], info: OutputInfo) -> None:
        self._document = document
        self._labels = labels
        self._info = info
        predicted = Column(_SPAN)
        for batch in document.spans:
            spans = batch.rows[list(_SPAN.names or ())].astype(_SPAN)
            spans["start"] -= batch.origin
            spans["end"] -= batch.origin
            predicted.append(spans)
        self._runs = len(predicted)
        self._sources: dict[str, _Spans] = {}
        if gold:
            self._sources["gold"] = lambda: _relabelled(gold, labels)
        self._sources["model"] = lambda: predicted.chunks(size=batch_rows(OBJECT_BYTES))

    def draw(self) -> Iterator[plots.Plot]:
        """Draw it whole and then, if its runs are too many to see, a few stretches."""
        length = self._document.length
        yield self._plot("", 0, length)
        size = length * _RUNS_IN_A_CLOSE_UP // max(1, self._runs)
        if _LEAST_ZOOM * size <= length:
            why = "Where they differ most" if len(self._sources) > 1 else "A close-up"
            for start in self._close_ups(size):
                yield self._plot(f"{why}, from row {start:,}", start, start + size)

    def _close_ups(self, size: int) -> list[int]:
        length = self._document.length
        count = min(_CLOSE_UPS, length // size - 1)
        if len(self._sources) == 1:
            return [(length - size) * (2 * number + 1) // (2 * count) for number in range(count)]
        gold, predicted = (plots.coverage(spans(), 0, length) for spans in self._sources.values())
        differences = np.zeros(plots.WIDTH)
        for label in gold.keys() | predicted.keys():
            differences += np.abs(gold.get(label, 0) - predicted.get(label, 0))
        differences *= np.minimum(1, sum(gold.values()))  # rows that nobody has labelled do not differ
        tiles = min(length // size, plots.WIDTH)
        sums = np.add.reduceat(differences, np.arange(tiles) * plots.WIDTH // tiles)
        return [tile * length // tiles for tile in sorted(np.argsort(-sums, kind="stable")[:count].tolist())]

    def _plot(self, caption: str, start: int, stop: int) -> plots.Plot:
        chunks = (rows[:, :_MOST_CHANNELS] for rows in self._document.content(start, stop))
        traces = map(plots.trace_of, plots.envelopes(chunks, stop - start, plots.WIDTH))
        covered = {title: plots.coverage(spans(), start, stop) for title, spans in self._sources.items()}
        bands = {
            f"{title} {track}".strip(): plots.blocks_of({label: shares[label] for label in labels if label in shares})
            for track, labels in self._tracks().items()
            for title, shares in covered.items()
        }
        named = list(zip(self._info.features or (), traces, strict=False))
        return plots.Plot(caption, named, bands, plots.ticks(start, stop, self._info.rate))

    def _tracks(self) -> dict[str, list[int]]:
        """The labels that share a band: those of one column of a table, or else all."""
        columns = label_columns_of(self._info) or [""]
        tracks: dict[str, list[int]] = {column: [] for column in columns}
        for number, track in enumerate(tracks_of_labels(self._labels, label_columns_of(self._info))):
            if track is not None:
                tracks[columns[track]].append(number)
        return tracks


def _relabelled(gold: Gold, labels: list[str]) -> Iterator[np.ndarray]:
    indices = {label: index for index, label in enumerate(labels)}
    numbers = np.array([indices[label] for label in gold.labels], int)
    for spans in gold.spans():
        spans["label"] = numbers[spans["label"]]
        yield from sliced(spans, OBJECT_BYTES)
