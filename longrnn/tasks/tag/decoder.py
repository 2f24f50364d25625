"""From the engine's outputs to spans and scores. The best paths are found on the device, and their runs come back."""

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Generator, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from longrnn.config import Kernel
from longrnn.data.corpus import Corpus
from longrnn.data.encoders.base import Encoder
from longrnn.data.labels.scheme import UNLABELLED
from longrnn.data.labels.track import Track
from longrnn.data.labels.tracks import Tracks
from longrnn.data.marks import marks_within
from longrnn.kernels.trellis import LONGEST_RUN
from longrnn.runtime.engine import Group
from longrnn.runtime.looped_search import MOST_UNROLLED
from longrnn.runtime.search import Found
from longrnn.runtime.searcher import Searcher, Source
from longrnn.system.ahead import ahead
from longrnn.system.column import Column, DerivedColumn
from longrnn.tasks.tag.positions import positions_of
from longrnn.tasks.tag.scores import Scorer
from longrnn.tasks.tag.span_finder import NO_CLASS, Path, SpanFinder, distinct
from longrnn.tasks.tag.span_search import SpanSearch
from longrnn.tasks.tag.tracks import scorer_for
from longrnn.tasks.tag.worst_errors import Worst

_RUNS_AT_ONCE = 1 << 14
_SCORED_AT_ONCE = 1 << 16
_WORTH_A_THREAD = 1 << 16
"""With so many positions, a thread searches on while the spans are made and written."""


class Stretch(NamedTuple):
    """Consecutive positions of all tracks' best paths."""

    paths: list[Path]
    of_gold: np.ndarray | None = None
    """`[position, track]`: the log probabilities of the gold classes, when scoring. Each position is then a run."""


class Decoder:
    """Decodes a tagger's outputs into the spans of each track's best legal path."""

    def __init__(self, tracks: Tracks, kernel: Kernel = "auto") -> None:
        self._tracks = tracks
        self.searcher = functools.cache(functools.partial(_searcher, tracks, kernel))
        """Gives the search for a network with or without a `crf`, and for input that is `constrained` or not."""

    def span_batches(self, group: Group, corpus: Corpus) -> Generator[np.ndarray, None, None]:
        """Decode a group's spans some thousands at a time. No batch is empty.

        A span that several tracks find counts once. Close the generator to stop early.
        """
        chunks = self._runs(group, corpus)
        with contextlib.closing(ahead(chunks) if len(group.outputs) >= _WORTH_A_THREAD else chunks) as coming:
            for _, found in self._with_spans(group, itertools.chain.from_iterable(coming)):
                if len(spans := distinct(found)):
                    yield spans

    def worst_errors(self, corpus: Corpus, encoder: Encoder) -> list[Worst]:
        """Make what `score` notes each track's worst excerpts in."""
        positions = positions_of(encoder)
        return [positions.worst(_of_track(corpus, number, track), track) for number, track in enumerate(self._tracks)]

    def score(
        self, groups: Iterable[Group], corpus: Corpus, worst: Sequence[Worst] = (), tolerance: int | None = None
    ) -> Scorer:
        """Decode a labelled corpus, and count what is right."""
        scorer = scorer_for(corpus, self._tracks, tolerance)
        for group in groups:
            for (paths, of_gold), found in self._with_spans(group, self._positions(group, corpus)):
                assert of_gold is not None
                classes = [path.masked for path in paths]
                scorer.add(classes, of_gold, [_labelled(spans, corpus, track) for track, spans in enumerate(found)])
                for track, notes in enumerate(worst):
                    notes.add(classes[track], of_gold[:, track])
        scorer.finish()
        return scorer

    def _with_spans(self, group: Group, stretches: Iterator[Stretch]) -> Iterator[tuple[Stretch, list[np.ndarray]]]:
        """Each of the group's consecutive stretches, and every track's spans that end in it."""
        edges = group.start + edges_of(group)
        finders = [SpanFinder(track, edges) for track in self._tracks]
        for stretch, following in itertools.pairwise(itertools.chain(stretches, [None])):
            assert stretch is not None
            after = [path.masked[:1] for path in following.paths] if following else [NO_CLASS] * len(finders)
            yield stretch, list(map(SpanFinder.read, finders, stretch.paths, after))

    def _found(self, group: Group, corpus: Corpus, gold: Column | None) -> Iterator[tuple[int, int, Found]]:
        searcher = self.searcher(crf=group.scores is not None, constrained=corpus.spacing is not None)
        return searcher.found(source_of(group, corpus, self._tracks.automata[0].free_kind, gold))

    def _runs(self, group: Group, corpus: Corpus) -> Generator[Iterator[Stretch], None, None]:
        """The stretches of each chunk, whose runs are on the host."""
        for start, stop, found in self._found(group, corpus, None):
            yield self._in_stretches([path.fetched_runs() for path in found.paths], group.start + start, stop - start)

    def _in_stretches(self, tracks: list[np.ndarray], origin: int, length: int) -> Iterator[Stretch]:
        """Cut a chunk where all tracks' runs are cut, so that few spans are made at once."""
        parts = -(-sum(runs.shape[1] for runs in tracks) // _RUNS_AT_ONCE)
        size = -(-length // (parts * LONGEST_RUN)) * LONGEST_RUN
        for start in range(0, length, size):
            stop = min(start + size, length)
            paths = []
            for runs, track in zip(tracks, self._tracks, strict=True):
                own = runs[:, slice(*runs[0].searchsorted((start, stop)))] if parts > 1 else runs
                paths.append(Path.of_runs(own, origin, stop, track.columns.start))
            yield Stretch(paths)

    def _positions(self, group: Group, corpus: Corpus) -> Iterator[Stretch]:
        """A labelled group's stretches, with a run for each position."""
        assert corpus.targets is not None
        gold = corpus.targets.between(group.start, group.start + len(group.outputs))
        for origin, end, found in self._found(group, corpus, gold):
            tracks = [(np.asarray(path.classes), np.asarray(path.weights)) for path in found.paths]
            of_gold = np.asarray(found.of_gold)
            size = _SCORED_AT_ONCE // len(tracks)
            for start in range(origin, end, size):
                stop = min(start + size, end)
                own = slice(start - origin, stop - origin)
                paths = [
                    Path.of_positions(
                        group.start + start, classes[own].astype(np.intp) - track.columns.start, weights[own]
                    )
                    for (classes, weights), track in zip(tracks, self._tracks, strict=True)
                ]
                if corpus.gaps:
                    gaps = gold.read(start, stop).reshape(stop - start, -1).T == UNLABELLED
                    paths = [
                        path._replace(masked=np.where(gap, -1, path.masked))
                        for path, gap in zip(paths, gaps, strict=True)
                    ]
                yield Stretch(paths, of_gold[own])


def edges_of(group: Group) -> np.ndarray:
    """Give where in the group its documents begin, and the last one ends."""
    edges = np.zeros(len(group.lengths) + 1, np.int64)
    group.lengths.cumsum(out=edges[1:])
    return edges


def source_of(group: Group, corpus: Corpus, free_kind: int, gold: Column | None) -> Source:
    """Give what is searched of a group: the scores of a CRF, and otherwise the log probabilities."""
    edges = edges_of(group)

    def marks(start: int, stop: int) -> np.ndarray:
        kinds = free_kind if corpus.spacing is None else corpus.spacing.read(group.start + start, group.start + stop)
        return marks_within(kinds, edges[slice(*edges.searchsorted((start, stop + 1)))], start, stop)

    return Source(group.outputs if group.scores is None else group.scores, marks, gold, group.room)


def _searcher(tracks: Tracks, kernel: Kernel, *, crf: bool, constrained: bool) -> Searcher:
    search = SpanSearch.of(tracks, crf=crf, constrained=constrained)
    return Searcher(search.looped() if len(tracks) > MOST_UNROLLED else search, kernel)


def _of_track(corpus: Corpus, number: int, track: Track) -> Corpus:
    """A labelled corpus with the targets of one track, which count from its first class."""
    targets = corpus.targets
    assert targets is not None

    def read(start: int, stop: int) -> np.ndarray:
        own = targets.read(start, stop).reshape(stop - start, -1)[:, number]
        return np.where(own < 0, own, own - track.columns.start)

    return dataclasses.replace(corpus, targets=DerivedColumn(targets.dtype, (), len(targets), read))


def _labelled(spans: np.ndarray, corpus: Corpus, track: int) -> np.ndarray:
    """Leave out the spans that both begin and end where nobody has labelled, since they are neither right nor wrong."""
    assert corpus.targets is not None
    if not corpus.gaps or not len(spans):
        return spans
    at_edges = corpus.targets.take(np.stack([spans["start"], spans["end"] - 1])).reshape(2, len(spans), -1)
    return spans[(at_edges[..., track] != UNLABELLED).any(0)]
