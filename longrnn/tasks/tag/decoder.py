"""From the engine's log probabilities to spans and scores."""

import contextlib
import itertools
from collections.abc import Generator, Iterator
from typing import Any, NamedTuple

import numpy as np

from longrnn.data.corpus import Corpus
from longrnn.encoders.base import Encoder
from longrnn.labels.scheme import UNLABELLED, Level, Scheme
from longrnn.raw.spans import SCORED_SPAN
from longrnn.runtime.engine import Group
from longrnn.system.ahead import ahead
from longrnn.system.column import Column
from longrnn.tasks.tag.scores import Scorer
from longrnn.tasks.tag.viterbi import Viterbi
from longrnn.tasks.tag.worst_errors import WorstErrors
from longrnn.tasks.tag.worst_signals import WorstSignals

_NO_CLASS = np.array([-1])
_NO_EDGES = np.empty(0, int)
_SPANS_IN_A_BATCH = 4096
_CHUNKS_AT_ONCE = 4
"""For Viterbi in a thread. With fewer, the threads would spend their time handing each other the interpreter's lock."""
_PATHS_AHEAD = 8


class Path(NamedTuple):
    """The best legal classes of consecutive positions, and their log probabilities."""

    classes: np.ndarray
    """-1 where the gold data says nothing, so that no run is found there."""
    chosen: np.ndarray
    rows: np.ndarray | None
    """Those of all classes, if they were kept."""
    unmasked: np.ndarray | None = None
    """The classes without those -1, if there may be any."""


class Decoder:
    """Decodes a tagger's log probabilities into the spans of the best legal path."""

    def __init__(self, scheme: Scheme) -> None:
        self._scheme = scheme
        self.viterbi = Viterbi(scheme.decoding.automaton, scheme.decoding.merging)
        self._classes = scheme.decoding.classes
        self._permitted = scheme.permitted()

    def spans(self, group: Group, corpus: Corpus) -> Column:
        """Decode a group's spans, in the order of their ends."""
        spans = Column(SCORED_SPAN)
        with contextlib.closing(self.span_batches(group, corpus)) as batches:
            for batch in batches:
                spans.append(batch)
        return spans

    def span_batches(self, group: Group, corpus: Corpus) -> Generator[np.ndarray, None, None]:
        """Decode a group's spans some thousands at a time, while a thread decodes on. No batch is empty.

        Close the generator to stop early.
        """
        gathered: list[np.ndarray] = []
        paths = (path._replace(rows=None) for path in self._paths(group, corpus, _CHUNKS_AT_ONCE))
        long = len(group.outputs) > _CHUNKS_AT_ONCE * self.viterbi.chunk
        with contextlib.closing(ahead(paths, _PATHS_AHEAD) if long else paths) as coming:
            for _, found in self._with_spans(group, _in_chunks(coming, self.viterbi.chunk)):
                if len(found):
                    gathered.append(found)
                if sum(map(len, gathered)) >= _SPANS_IN_A_BATCH:
                    yield np.concatenate(gathered, dtype=SCORED_SPAN)
                    gathered.clear()
        if gathered:
            yield np.concatenate(gathered, dtype=SCORED_SPAN)

    def scorer(self, corpus: Corpus, tolerance: int | None = None) -> Scorer:
        """Make a scorer that has counted nothing yet. With a `tolerance`, it also scores events."""
        return Scorer(corpus, self._scheme, tolerance)

    def worst_errors(self, corpus: Corpus, encoder: Encoder) -> WorstErrors | WorstSignals:
        """Make what `score` notes the worst excerpts in."""
        if encoder.feature_names:
            return WorstSignals(corpus, encoder.feature_names, self._scheme)
        return WorstErrors(corpus, encoder, self._scheme)

    def score(self, groups: Iterator[Group], corpus: Corpus, worst: Any = None, tolerance: int | None = None) -> Scorer:
        """Decode a labelled corpus, and count what is right."""
        scorer = self.scorer(corpus, tolerance)
        for group in groups:
            for classes, rows, spans in self.chunks(group, corpus):
                scorer.add(classes, rows, spans)
                if worst:
                    worst.add(classes, rows)
        return scorer

    def chunks(self, group: Group, corpus: Corpus) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Decode a group in chunks: their classes, their log probabilities, and the spans that end in them."""
        for (classes, _, rows, unmasked), spans in self._with_spans(group, self._paths(group, corpus)):
            assert rows is not None
            yield classes, rows, spans if unmasked is None else _labelled(spans, corpus)

    def weighed(self, rows: np.ndarray, kinds: np.ndarray | None, *, crf: bool) -> np.ndarray:
        """Give what is added up along a path, from a network's outputs and any `kinds` of their positions."""
        if kinds is None:
            return rows if crf else self._scheme.weigh(rows)
        return np.where(self._permitted[kinds], np.fmax(rows, -1e4), -np.inf)

    def _with_spans(self, group: Group, paths: Iterator[Path]) -> Iterator[tuple[Path, np.ndarray]]:
        """Each of the group's consecutive paths, and the spans that end in it."""
        finder = SpanFinder(self._scheme, group.start, _edges(group))
        for path, after in itertools.pairwise(itertools.chain(paths, [None])):
            assert path is not None
            yield path, finder.read(path, _NO_CLASS if after is None else after.classes[:1])

    def _paths(self, group: Group, corpus: Corpus, chunks_at_once: int = 1) -> Iterator[Path]:
        def scores(at: int, rows: np.ndarray) -> np.ndarray:
            first = group.start + at
            kinds = None if corpus.spacing is None else corpus.spacing.read(first, first + len(rows))
            return self.weighed(rows, kinds, crf=group.scores is not None)

        at = group.start
        decoded = group.outputs if group.scores is None else group.scores
        for classes, rows in self.viterbi.decode(decoded, _edges(group)[:-1], scores, chunks_at_once):
            if self._classes is not None:
                classes = self._classes.take(classes)
            if group.scores is not None:
                rows = group.outputs.read(at - group.start, at - group.start + len(rows))
            unmasked = None
            if corpus.targets is not None and corpus.gaps:
                unmasked = classes
                classes = np.where(corpus.targets.read(at, at + len(rows)) == UNLABELLED, -1, classes)
                chosen = rows[np.arange(len(rows)), classes]
            else:
                chosen = chosen_of(rows, classes)
            yield Path(classes, chosen, rows, unmasked)
            at += len(rows)


def chosen_of(rows: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Give the entry of each row for its class, which must not be negative."""
    return rows.take(np.arange(0, rows.size, rows.shape[1]) + classes)  # faster than an index for each axis


def _edges(group: Group) -> np.ndarray:
    """Where in the group its documents begin, and the last one ends."""
    return np.concatenate([[0], group.lengths]).cumsum()


def _labelled(spans: np.ndarray, corpus: Corpus) -> np.ndarray:
    """Leave out the spans that both begin and end where nobody has labelled, since they are neither right nor wrong."""
    assert corpus.targets is not None
    if not len(spans):
        return spans
    at_edges = corpus.targets.take(np.stack([spans["start"], spans["end"] - 1]))
    return spans[(at_edges != UNLABELLED).any(0)]


def _in_chunks(paths: Iterator[Path], size: int) -> Iterator[Path]:
    """Spans' scores are summed chunk by chunk, so their last bits would otherwise depend on the paths' length."""
    for classes, chosen, *_ in paths:
        for at in range(0, len(classes), size):
            yield Path(classes[at : at + size], chosen[at : at + size], None)


def _merged(levels: list[np.ndarray]) -> np.ndarray:
    """All levels' spans in the order of their ends, and the inner level's first where they end together."""
    if len(levels) == 1:
        return levels[0]
    spans = np.concatenate(levels)
    return spans[np.argsort(spans["end"], kind="stable")]


class SpanFinder:
    """Takes each next stretch of a legal path, and gives the spans of all levels that end in it."""

    def __init__(self, scheme: Scheme, start: int, edges: np.ndarray = _NO_EDGES) -> None:
        """The path begins at position `start`. Documents meet at `edges`, which count from there."""
        self._scheme = scheme
        self._readers = [_SpanReader(scheme, level, start) for level in scheme.levels]
        self._edges = edges
        self._at = 0
        self._before = _NO_CLASS
        self.needs_next = any(level.closes is None for level in scheme.levels)
        """Whether only the next class shows that a span has ended."""

    def read(self, path: Path, after: np.ndarray) -> np.ndarray:
        """Give the spans that end in `path`. `after` holds the next class, or is empty where there is none."""
        changes = _NO_EDGES
        if self.needs_next:
            after = after if len(after) else _NO_CLASS
            changes = self._scheme.breaks(np.concatenate([self._before, path.classes, after]))
            first, stop = self._edges.searchsorted([self._at, self._at + len(changes)])
            changes[self._edges[first:stop] - self._at] = True
        self._at += len(path.classes)
        self._before = path.classes[-1:]
        probabilities = np.exp(path.chosen)
        return _merged([reader.read(path, probabilities, changes) for reader in self._readers])


class _SpanReader:
    """Takes each next chunk of legal classes, and gives one level's spans that end in it."""

    def __init__(self, scheme: Scheme, level: Level, start: int) -> None:
        self._scheme = scheme
        self._level = level
        self._at = start
        self._open_start = np.empty(0, np.int64)  # of a span that is left open, if any
        self._open_sum = np.empty(0)

    def read(self, path: Path, probabilities: np.ndarray, changes: np.ndarray) -> np.ndarray:
        """Give the spans that end in the next positions.

        `changes` says, for the edge before each position and after the last, whether a run of one class ends.
        """
        labels, opens, closes = self._level
        classes = path.classes
        if opens is None or closes is None:
            inside = (classes >= 0) & (labels[classes] >= 0)
            firsts = np.flatnonzero(changes[:-1] & inside)
            lasts = np.flatnonzero(changes[1:] & inside)
        else:
            classes = classes if path.unmasked is None else path.unmasked  # or a span might never close
            firsts = np.flatnonzero(opens.take(classes))
            lasts = np.flatnonzero(closes.take(classes))
        count = len(lasts)
        sums = np.concatenate([[0.0], probabilities]).cumsum()
        starts = np.concatenate([self._open_start, self._at + firsts])
        before = np.concatenate([self._open_sum, sums[firsts]])
        spans = np.zeros(count, SCORED_SPAN)
        spans["start"] = starts[:count]
        spans["end"] = self._at + lasts + 1
        spans["label"] = labels[classes[lasts]]
        spans["phase"] = self._scheme.phases(spans, classes[lasts])
        spans["score"] = ((sums[lasts + 1] - before[:count]) / (spans["end"] - spans["start"])).clip(0, 1)
        self._at += len(classes)
        self._open_start = starts[count:]
        self._open_sum = before[count:] - sums[-1]
        return spans
