"""The spans of one document whose outputs are still coming, each as soon as nothing later can change it.

That is so of all positions before the last one at which the best paths into all states agree. The result is the best
path of the whole document. Positions that are undecided wait in columns, so if paths never merge they go to disk.
A stream comes in small pieces, so it is decoded on the host whatever device runs the network.
"""

import bisect
import functools
from collections.abc import Iterator

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from longrnn.arrays import Program
from longrnn.data.labels.automaton import FIRST, IMPOSSIBLE, KIND_SHIFT, LAST, LIVE
from longrnn.data.labels.tracks import Tracks
from longrnn.kernels.choice import host_trellis
from longrnn.kernels.trellis import CERTAIN, LOWEST, NO_ARC, StepwiseTrellis, edge_scores, reachable
from longrnn.runtime.marginals import Marginals
from longrnn.runtime.searcher import Source, for_host_program, host_program
from longrnn.system.column import Column
from longrnn.tasks.tag.span_finder import Path, SpanFinder, distinct
from longrnn.tasks.tag.span_search import SpanSearch

_SIZES = (128, 512, 2048)
_CHUNK = _SIZES[-1]


class _LiveTrack:
    """The Viterbi decoder of one track. It adds the classes that are decided to `classes`, and finds their spans."""

    def __init__(self, search: SpanSearch, track: int) -> None:
        automaton = search.outputs[track].decoded_by
        self._advance, self._trace = _programs(search, track, host_trellis())
        self._class_of_arc = search.outputs[track].decoded_as
        self._first_class = search.outputs[track].columns.start
        self.finder = SpanFinder(search.outputs[track])
        first, self._last = edge_scores(automaton)
        self._best = for_host_program(first)
        self._reachable = for_host_program(np.zeros(automaton.states, np.int32))
        self._pointers = Column(np.int16, (automaton.states,))
        """Of the positions that are undecided."""
        self._searched = 0
        """How many of those there were when they were last searched to their start."""
        self.classes = Column(np.int32)

    def add(self, outputs: np.ndarray, marks: np.ndarray) -> None:
        """Take the network's outputs for at most `_CHUNK` next positions, and their marks."""
        self._best, self._reachable, pointers = self._advance(_padded(outputs, 0), _padded(marks, 0), self._best)
        self._pointers.append(np.asarray(pointers)[: len(marks)])

    def decide(self, *, ended: bool) -> None:
        """Decide all that can be: everything, if the document has `ended`."""
        states = self._reachable
        if ended:
            end = np.argmax(np.asarray(self._best) + self._last)
            states = for_host_program(np.full(len(self._last), end, np.int32))
        stop = len(self._pointers)
        # Beyond the last chunk it searches ever more rarely, or paths that never merge would take quadratic time.
        lowest = 0 if ended or stop >= 2 * self._searched else max(0, stop - _CHUNK)
        self._searched = self._searched if lowest else stop
        origin = len(self.classes)
        decided = 0
        while stop > (0 if decided else lowest):
            start = max(0, stop - _CHUNK)
            arcs, states = self._trace(_padded(self._pointers.read(start, stop), NO_ARC), states)
            arcs = np.asarray(arcs)
            if len(shared := arcs[arcs != NO_ARC]):
                self.classes.write(origin + start, self._class_of_arc[shared])
                decided = decided or start + len(shared)
            stop = start
        if decided:
            self._pointers = self._pointers.since(decided)
            self._searched = len(self._pointers)

    def warm_up(self, classes: int) -> None:
        """Compile its programs."""
        for size in _SIZES:
            _, states, pointers = self._advance(
                np.zeros((size, classes), np.float32), np.zeros(size, np.int32), self._best
            )
            self._trace(np.asarray(pointers), states)

    def spans(self, origin: int, start: int, log_probabilities: np.ndarray) -> np.ndarray:
        """Give the spans that end among the decided positions from `start` on, which count from `origin`."""
        count = len(log_probabilities)
        classes = self.classes.read(start, start + count + 1)
        chosen = log_probabilities[np.arange(count), self._first_class + classes[:count]]
        weights = np.rint(CERTAIN * np.fmax(np.exp(chosen), 0)).astype(np.int64)
        return self.finder.read(Path.of_positions(origin + start, classes[:count], weights), classes[count:])


class LiveDecoder:
    """Gives the spans of all tracks in the order of a whole pass.

    With a CRF's `marginals`, a position's probability is its marginal given all the outputs that have come when it is
    decided.
    """

    def __init__(self, tracks: Tracks, marginals: Marginals | None) -> None:
        search = _search(tracks, bool(marginals))
        self._tracks = [_LiveTrack(search, number) for number in range(len(tracks))]
        self._marginals = marginals
        self._entering = marginals.searcher.fresh if marginals else np.empty(0)
        self._free_kind = tracks.automata[0].free_kind
        self._outputs = Column(np.float32, (len(tracks.classes),))
        """Of the positions whose spans have not been looked for."""
        self._waiting_marks = Column(np.int32)
        """Of the same positions, for a CRF."""
        self._at = 0
        self._ended = False

    def warm_up(self) -> None:
        """Compile every program that a stream takes."""
        for track in self._tracks:
            track.warm_up(self._outputs.shape[0])
        if self._marginals:
            self._marginals.searcher.warm_up_for_streams()

    def add(self, outputs: np.ndarray, kinds: np.ndarray | None) -> None:
        """Take the network's outputs for the next positions, and their kinds if those constrain the path."""
        marks = np.full(len(outputs), self._free_kind if kinds is None else kinds, np.int32) << KIND_SHIFT | LIVE
        for start in range(0, len(outputs), _CHUNK):
            for track in self._tracks:
                track.add(outputs[start : start + _CHUNK], marks[start : start + _CHUNK])
        self._outputs.append(outputs)
        if self._marginals:
            self._waiting_marks.append(marks)

    def spans(self, *, ended: bool) -> Iterator[np.ndarray]:
        """Yield the spans that have become final, in batches. Take them all before the next call."""
        self._ended = ended
        for track in self._tracks:
            track.decide(ended=ended)
        count = min(len(track.classes) - (track.finder.needs_next and not ended) for track in self._tracks)
        if count <= 0:
            return
        log_probabilities = self._outputs
        if self._marginals:
            log_probabilities = self._marginals.of_stream(Source(self._outputs, self._marks), self._entering)
        for start in range(0, count, _CHUNK):
            rows = log_probabilities.read(start, min(start + _CHUNK, count))
            yield distinct([track.spans(self._at, start, rows) for track in self._tracks])
        if self._marginals:
            passed = Source(self._outputs.between(0, count), self._marks)
            self._entering = self._marginals.searcher.stream_chunks(passed).leaving(self._entering, count)
            self._waiting_marks = self._waiting_marks.since(count)
        self._at += count
        self._outputs = self._outputs.since(count)
        for track in self._tracks:
            track.classes = track.classes.since(count)

    def _marks(self, start: int, stop: int) -> np.ndarray:
        marks = self._waiting_marks.read(start, stop)
        if self._at + start == 0:
            marks[0] |= FIRST
        if self._ended and stop == len(self._waiting_marks):
            marks[-1] |= LAST
        return marks


@functools.lru_cache(32)
def _search(tracks: Tracks, crf: bool) -> SpanSearch:
    return SpanSearch.of(tracks, crf=crf, constrained=tracks.blanks(words=False) is not None)


@functools.lru_cache(32)
def _programs(search: SpanSearch, track: int, trellis: StepwiseTrellis) -> tuple[Program, Program]:
    """One track's two loops, which run on the host."""
    automaton = search.tracks[track].automaton

    def advance(outputs: Array, marks: Array, entering: Array) -> tuple[Array, Array, Array]:
        best, pointers = trellis.advance(automaton, *search.weighed(track, outputs, marks), entering)
        best = jnp.where(best < LOWEST / 2, IMPOSSIBLE, best)  # a path that the input forbids would hold up the others
        return best, reachable(best), pointers

    return host_program(advance), host_program(functools.partial(trellis.trace, automaton))


def _padded(values: np.ndarray, filling: int) -> np.ndarray:
    padded = np.empty((_SIZES[bisect.bisect_left(_SIZES, len(values))], *values.shape[1:]), values.dtype)
    padded[: len(values)] = values
    padded[len(values) :] = filling
    return padded
