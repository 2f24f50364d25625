"""The spans of one document whose outputs are still coming, each as soon as nothing later can change it.

That is so of all positions before the last one at which the best paths into all states agree. The result is the best
path of the whole document. Positions that are undecided wait in columns, so if paths never merge they go to disk.
"""

from collections.abc import Iterator

import numpy as np

from longrnn.labels.automaton import FIRST, IMPOSSIBLE, KIND_SHIFT, LAST, LIVE
from longrnn.labels.scheme import Scheme, label_indices
from longrnn.runtime.marginals import Marginals
from longrnn.system.column import Column
from longrnn.tasks.tag.decoder import Decoder, Path, SpanFinder, chosen_of
from longrnn.tasks.tag.tracks import distinct
from longrnn.tasks.tag.trellis import LOWEST, trellis_of

_CHUNK = 2048


class LiveViterbi:
    """The Viterbi decoder of one track. It adds the classes that are decided to `classes`."""

    def __init__(self, scheme: Scheme) -> None:
        automaton, classes, _ = scheme.decoding
        self._trellis = trellis_of(automaton)
        self._class_of_arc = automaton.classes if classes is None else classes[automaton.classes]
        self._mark = automaton.free_kind << KIND_SHIFT
        self._best = self._trellis.first
        self._pointers = Column(np.int16, (automaton.states,))
        """Of the positions that are undecided."""
        self._searched = 0
        """How many of those there were when they were last searched to their start."""
        self.classes = Column(np.int32)

    def add(self, scores: np.ndarray) -> None:
        """Take the scores `[position, class]` of the next positions."""
        best, pointers = self._trellis.advance(self._best, scores, np.full(len(scores), self._mark, np.int32))
        best[best < best.max() + LOWEST / 2] = IMPOSSIBLE  # a path that the input forbids would hold up the others
        self._best = best
        self._pointers.append(pointers)

    def decide(self, *, ended: bool) -> None:
        """Decide all that can be: everything, if the document has `ended`."""
        if ended:
            states = np.array([np.argmax(self._best + self._trellis.last)])
        else:
            states = np.flatnonzero(self._best > IMPOSSIBLE / 2)
        stop = len(self._pointers)
        # Beyond the last chunk it searches ever more rarely, or paths that never merge would take quadratic time.
        lowest = 0 if ended or stop >= 2 * self._searched else max(0, stop - _CHUNK)
        self._searched = self._searched if lowest else stop
        origin = len(self.classes)
        decided = 0
        while stop > (0 if decided else lowest):
            start = max(0, stop - _CHUNK)
            arcs = self._trellis.trace(self._pointers.read(start, stop), states)
            states = self._trellis.leaves[arcs[:, 0]]
            if shared := int((arcs == arcs[0]).all(0).sum()):
                self.classes.write(origin + start, self._class_of_arc[arcs[0, :shared]])
                decided = decided or start + shared
                states = states[:1]
            stop = start
        if decided:
            self._pointers = self._pointers.since(decided)
            self._searched = len(self._pointers)


class _Track:
    """One track's columns of the outputs, and its way from those to spans."""

    def __init__(self, scheme: Scheme, first_class: int, all_labels: tuple[str, ...]) -> None:
        self.columns = slice(first_class, first_class + len(scheme.leaves))
        self.decoder = Decoder(scheme)
        self.viterbi = LiveViterbi(scheme)
        self.finder = SpanFinder(scheme, 0)
        self._labels = label_indices(all_labels, scheme.labels)

    def spans(self, start: int, log_probabilities: np.ndarray) -> np.ndarray:
        """Give the spans that end among the decided positions from `start` on, which have these outputs."""
        count = len(log_probabilities)
        classes = self.viterbi.classes.read(start, start + count + 1)
        path = Path(classes[:count], chosen_of(log_probabilities[:, self.columns], classes[:count]), None)
        spans = self.finder.read(path, classes[count:])
        spans["label"] = self._labels[spans["label"]]
        return spans


class LiveDecoder:
    """Gives the spans of all tracks in the order of a whole pass.

    With a CRF's `marginals`, a position's probability is its marginal given all the outputs that have come when it is
    decided.
    """

    def __init__(self, scheme: Scheme, marginals: Marginals | None) -> None:
        firsts = (0, *scheme.track_starts)
        self._tracks = [_Track(part, first, scheme.labels) for part, first in zip(scheme.parts, firsts, strict=True)]
        self._marginals = marginals
        self._entering = marginals.fresh if marginals else []
        self._free_kind = scheme.automata[0].free_kind
        self._outputs = Column(np.float32, (len(scheme.leaves),))
        """Of the positions whose spans have not been looked for."""
        self._kinds = Column(np.int32)
        """Of the same positions, for a CRF."""
        self._at = 0
        self._ended = False

    def add(self, outputs: np.ndarray, kinds: np.ndarray | None) -> None:
        """Take the network's outputs for the next positions, and their kinds if those constrain the path."""
        for track in self._tracks:
            track.viterbi.add(track.decoder.weighed(outputs[:, track.columns], kinds, crf=bool(self._marginals)))
        self._outputs.append(outputs)
        if self._marginals:
            self._kinds.append(np.full(len(outputs), self._free_kind) if kinds is None else kinds)

    def spans(self, *, ended: bool) -> Iterator[np.ndarray]:
        """Yield the spans that have become final, in batches. Take them all before the next call."""
        self._ended = ended
        for track in self._tracks:
            track.viterbi.decide(ended=ended)
        count = min(len(track.viterbi.classes) - (track.finder.needs_next and not ended) for track in self._tracks)
        if count <= 0:
            return
        log_probabilities = self._log_probabilities(count)
        for start in range(0, count, _CHUNK):
            rows = log_probabilities.read(start, min(start + _CHUNK, count))
            found = [track.spans(start, rows) for track in self._tracks]
            yield found[0] if len(found) == 1 else distinct(np.concatenate(found))
        self._at += count
        self._outputs = self._outputs.since(count)
        for track in self._tracks:
            track.viterbi.classes = track.viterbi.classes.since(count)

    def _log_probabilities(self, count: int) -> Column:
        """Those of the waiting positions, of which the first `count` will not be asked for again."""
        if not self._marginals:
            return self._outputs
        log_marginals = self._marginals.of(self._outputs, self._marks, self._entering)
        self._entering = self._marginals.after(self._outputs, self._marks, self._entering, count)
        self._kinds = self._kinds.since(count)
        return log_marginals

    def _marks(self, start: int, stop: int) -> np.ndarray:
        marks = self._kinds.read(start, stop) << KIND_SHIFT | LIVE
        if self._at + start == 0:
            marks[0] |= FIRST
        if self._ended and stop == len(self._kinds):
            marks[-1] |= LAST
        return marks
