"""From the runs of a legal path to its spans, with their scores."""

from typing import NamedTuple, Self

import numpy as np

from longrnn.data.labels.codec import Codec
from longrnn.data.labels.track import Level, Track
from longrnn.data.raw.spans import SCORED_SPAN
from longrnn.kernels.trellis import CERTAIN

NO_CLASS = np.array([-1])
_NO_EDGES = np.empty(0, int)


class Path(NamedTuple):
    """A stretch of one track's best legal path, in runs that never cross the edge of a span."""

    edges: np.ndarray
    """Where in the corpus each run starts, and the last one stops."""
    first_classes: np.ndarray
    last_classes: np.ndarray
    weights: np.ndarray
    """The summed probabilities of each run's classes, in units of 1 / `CERTAIN`."""
    masked: np.ndarray
    """The first classes, with -1 where the gold data says nothing, so that no run of a label is found there."""

    @classmethod
    def of_runs(cls, runs: np.ndarray, origin: int, stop: int, first_class: int) -> Self:
        """Make a path from a search's runs, which end at `stop`. Positions count from `origin` there."""
        edges = np.empty(runs.shape[1] + 1, np.int64)
        np.add(runs[0], origin, out=edges[:-1])
        edges[-1] = origin + stop
        firsts, lasts = runs[1:3] - first_class if first_class else runs[1:3]
        return cls(edges, firsts, lasts, runs[3], firsts)

    @classmethod
    def of_positions(cls, start: int, classes: np.ndarray, weights: np.ndarray) -> Self:
        """Make a path whose runs are single positions."""
        return cls(np.arange(start, start + len(classes) + 1), classes, classes, weights, classes)


class SpanFinder:
    """Takes each next stretch of a track's path, and gives the spans of all levels that end in it."""

    def __init__(self, track: Track, edges: np.ndarray = _NO_EDGES) -> None:
        """Documents meet at `edges`."""
        self._readers = [_SpanReader(track.codec, level, edges) for level in track.levels]
        self.needs_next = not all(level.marked for level in track.levels)
        """Whether only the next class shows that a span has ended."""

    def read(self, path: Path, after: np.ndarray) -> np.ndarray:
        """Give the spans that end in `path`. `after` holds the next class, or is empty where there is none."""
        sums = np.zeros(len(path.edges), np.int64)
        path.weights.cumsum(dtype=np.int64, out=sums[1:])
        return _merged([reader.read(path, sums, after) for reader in self._readers])


class _SpanReader:
    """Takes each next stretch of a path, and gives one level's spans that end in it."""

    def __init__(self, codec: Codec, level: Level, edges: np.ndarray) -> None:
        self._codec = codec
        self._level = level
        self._edges = edges
        self._before = NO_CLASS
        self._open_start = self._open_sum = np.empty(0, np.int64)  # of a span that is left open, if any

    def read(self, path: Path, sums: np.ndarray, after: np.ndarray) -> np.ndarray:
        """Give the spans that end in the next runs. `sums` has the weights before each of their edges."""
        opens, closes = self._opening_and_closing(path, after)
        (firsts,) = opens.nonzero()
        (lasts,) = closes.nonzero()
        count = len(lasts)
        starts = np.concatenate([self._open_start, path.edges.take(firsts)])
        before = np.concatenate([self._open_sum, sums.take(firsts)])
        ends = path.edges[1:].take(lasts)
        last_classes = path.last_classes.take(lasts)
        spans = np.zeros(count, SCORED_SPAN)
        spans["start"] = starts[:count]
        spans["end"] = ends
        spans["label"] = self._level.labels.take(last_classes)
        spans["phase"] = self._codec.phases(spans, last_classes)
        spans["score"] = (sums[1:].take(lasts) - before[:count]) / (CERTAIN * (ends - starts[:count]))
        self._open_start = starts[count:]
        self._open_sum = before[count:] - sums[-1]
        return spans

    def _opening_and_closing(self, path: Path, after: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Whether each run begins a span, and whether it ends one."""
        level = self._level
        if level.marked:
            return level.opens.take(path.first_classes), level.closes.take(path.last_classes)
        breaks = level.breaks(np.concatenate([self._before, path.masked, after if len(after) else NO_CLASS]))
        first, stop = self._edges.searchsorted([path.edges[0], path.edges[-1] + 1])
        breaks[path.edges.searchsorted(self._edges[first:stop])] = True
        self._before = path.masked[-1:]
        inside = (path.masked >= 0) & (level.labels[path.masked] >= 0)
        return breaks[:-1] & inside, breaks[1:] & inside


def _merged(levels: list[np.ndarray]) -> np.ndarray:
    """All levels' spans in the order of their ends, and the inner level's first where they end together."""
    if len(levels) == 1:
        return levels[0]
    spans = np.concatenate(levels)
    return spans[np.argsort(spans["end"], kind="stable")]


def distinct(tracks: list[np.ndarray]) -> np.ndarray:
    """Sort several tracks' spans by their ends, the inner first. Of equal ones, that with the best score stays."""
    if len(tracks) == 1:
        return tracks[0]
    spans = np.concatenate(tracks)
    spans = spans[np.lexsort((-spans["score"], spans["label"], -spans["start"], spans["end"]))]
    keys = spans[["start", "end", "label"]]
    return spans[np.r_[True, keys[1:] != keys[:-1]][: len(spans)]]
