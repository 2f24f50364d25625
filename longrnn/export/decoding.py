"""A tagger's head and decoder as a graph, from the network's scores to probabilities and classes."""

import dataclasses

import numpy as np

from longrnn.data.labels.decoding import Decoding
from longrnn.data.labels.tracks import Tracks
from longrnn.export import paths, spacing
from longrnn.export.graph import Graph, Value


def decoded(graph: Graph, tracks: Tracks, scores: Value, content: Value, *, crf: bool) -> tuple[Value, Value]:
    """Give the probabilities `[position, class]`, and the classes `[position, track]` of the best legal paths."""
    blanks = tracks.blanks(words=False)
    kinds = None if blanks is None else spacing.kinds(graph, content, blanks)
    if crf:
        marginals = paths.marginals(graph, tracks.automata, scores, kinds)
        return marginals, paths.best_classes(graph, tracks.automata, scores, kinds)
    log_probabilities = []
    weighed = []
    automata = []
    classes: list[int] = []  # for each arc of all tracks, which has a column of its own
    for track in tracks:
        own = graph.LogSoftmax(graph.Slice(scores, [track.columns.start], [track.columns.stop], [1]))
        log_probabilities.append(own)
        automaton = track.decoded_by
        weighed.append(graph.Gather(_weighed(graph, track.decoding, own), automaton.classes, axis=1))
        automata.append(dataclasses.replace(automaton, classes=len(classes) + np.arange(len(automaton.classes))))
        classes += (track.columns.start + track.decoded_as).tolist()
    arcs = paths.best_classes(graph, automata, graph.Concat(*weighed, axis=1), kinds)
    return graph.Exp(graph.Concat(*log_probabilities, axis=1)), graph.Gather(classes, arcs)


def _weighed(graph: Graph, decoding: Decoding, scores: Value) -> Value:
    """What `Decoding.weigh` gives."""
    priced, groups, discount = decoding
    if groups is not None:
        same_group = (groups[:, None] == groups).astype(np.float32)
        of_groups = graph.Log(graph.Add(graph.MatMul(graph.Exp(scores), same_group), 1e-30))
        scores = graph.Sub(scores, graph.Mul(of_groups, np.float32(discount)))
    return graph.Sub(graph.Gather(scores, priced.classes, axis=1), priced.costs) if priced else scores
