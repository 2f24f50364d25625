"""A tagger's head and decoder as a graph, from the network's scores to probabilities and classes."""

import dataclasses
import itertools

import numpy as np

from longrnn.data.labels.scheme import Scheme
from longrnn.export import paths, spacing
from longrnn.export.graph import Graph, Unexportable, Value
from longrnn.export.graphs import all_graphs


def decoded(graph: Graph, scheme: Scheme, scores: Value, content: Value, *, crf: bool) -> tuple[Value, Value]:
    """Give the probabilities `[position, class]`, and the classes `[position, track]` of the best legal paths."""
    blanks = scheme.blanks(words=False)
    kinds = None if blanks is None else spacing.kinds(graph, content, blanks)
    if crf:
        marginals = paths.marginals(graph, scheme.automata, scores, kinds)
        return marginals, paths.best_classes(graph, scheme.automata, scores, kinds)
    edges = itertools.pairwise((0, *scheme.track_starts, len(scheme.classes)))
    by_track = [graph.LogSoftmax(graph.Slice(scores, [first], [stop], [1])) for first, stop in edges]
    return graph.Exp(graph.Concat(*by_track, axis=1)), _best_weighed(graph, scheme, by_track, kinds)


def _best_weighed(graph: Graph, scheme: Scheme, log_probabilities: list[Value], kinds: Value | None) -> Value:
    """Decode each track's log probabilities by its `decoding`, whose automaton may have classes of its own."""
    weighed = []
    automata = []
    scheme_classes: list[int] = []
    for track, first, own in zip(scheme.parts, (0, *scheme.track_starts), log_probabilities, strict=True):
        if (weigh := all_graphs().weighings.get(type(track).weigh)) is None:
            raise Unexportable(f"the decoder for {track.noun} has no graph. Run it with longrnn.")
        weighed.append(weigh(graph, track, own))
        automaton, classes = track.decoding
        automata.append(dataclasses.replace(automaton, classes=automaton.classes + len(scheme_classes)))
        scheme_classes += (first + (np.arange(len(track.classes)) if classes is None else classes)).tolist()
    return graph.Gather(scheme_classes, paths.best_classes(graph, automata, graph.Concat(*weighed, axis=1), kinds))
