"""The best path through each track's automaton, and the marginals of all paths, as loops of a graph.

Both are exact. A step costs an operation for each arc, and the loops keep a few floats for each position and arc. All
tracks share each loop.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from longrnn.data.labels.automaton import IMPOSSIBLE, Automaton
from longrnn.export.graph import END, Graph, Value
from longrnn.export.lanes import scanned

_Combined = Callable[[Graph, Value], Value]
"""Combines the scores `[state, arc, lane]` of the arcs into each state."""


def best_classes(graph: Graph, automata: Sequence[Automaton], scores: Value, kinds: Value | None) -> Value:
    """Give the classes `[position, track]` of the paths whose `scores[position, class]` have the greatest sum.

    Of equally good arcs it takes the first, as decoding does. `kinds` are the positions', if they constrain the path.
    """
    arc_scores = _arc_scores(graph, automata, scores, kinds)
    if all(automaton.states == 1 for automaton in automata):
        arcs = graph.ArgMax(arc_scores, axis=2)
    else:
        arcs = _traced(graph, automata, graph.Add(_before_arcs(graph, automata, arc_scores, _best), arc_scores))
    classes = _by_track([automaton.classes for automaton in automata], 0)
    firsts = np.arange(0, classes.size, classes.shape[1])
    return graph.Gather(classes.ravel(), graph.Add(graph.Squeeze(arcs, [2]), firsts))


def marginals(graph: Graph, automata: Sequence[Automaton], scores: Value, kinds: Value | None) -> Value:
    """Give each class's share `[position, class]` of all paths, weighted by their exponentials. Each must be one arc.

    The backward variables are the forward ones of the mirrored automata, which run beside the others in one loop.
    """
    arc_scores = _arc_scores(graph, automata, scores, kinds)
    mirrored = [
        replace(each, leaves=each.enters, enters=each.leaves, first=each.last, last=each.first) for each in automata
    ]
    both_ways = graph.Concat(arc_scores, graph.reversed(arc_scores), axis=1)
    both = _before_arcs(graph, [*automata, *mirrored], both_ways, _sum)
    before = graph.Slice(both, [0], [len(automata)], [1])
    after = graph.reversed(graph.Slice(both, [len(automata)], [END], [1]))
    shares = graph.Softmax(graph.Sum(before, arc_scores, after), axis=2)
    classes = _by_track([automaton.classes for automaton in automata], -1).ravel()
    arcs = np.flatnonzero(classes >= 0)
    assert np.array_equal(classes[arcs], np.arange(len(arcs)))
    return graph.Gather(graph.Flatten(shares), arcs, axis=1)


def _by_track(arrays: Sequence[np.ndarray], filling: float) -> np.ndarray:
    """Stack the tracks' arrays as `[..., track, arc or state]`. Those with fewer arcs or states are filled up."""
    whole = np.full((*arrays[0].shape[:-1], len(arrays), max(array.shape[-1] for array in arrays)), filling)
    for track, array in enumerate(arrays):
        whole[..., track, : array.shape[-1]] = array
    return whole.astype(np.float32 if isinstance(filling, float) else np.int64)


def _arc_scores(graph: Graph, automata: Sequence[Automaton], scores: Value, kinds: Value | None) -> Value:
    """The scores `[position, track, arc]`. An arc is IMPOSSIBLE if the input forbids it, or it only fills a track."""
    permitted = [each.permitted[each.free_kind] if kinds is None else each.permitted for each in automata]
    penalties = _by_track(
        [np.where(own, each.biases, IMPOSSIBLE) for own, each in zip(permitted, automata, strict=True)], IMPOSSIBLE
    )
    of_arcs = graph.Gather(scores, _by_track([each.classes for each in automata], 0), axis=1)
    return graph.Add(of_arcs, penalties if kinds is None else graph.Gather(penalties, kinds))


def _before_arcs(graph: Graph, automata: Sequence[Automaton], arc_scores: Value, combined: _Combined) -> Value:
    """The score `[position, track, arc]` of the paths that lead to each arc, relative to that of the best state."""
    first = _by_track([each.first for each in automata], IMPOSSIBLE)
    leaves = _by_track([each.leaves for each in automata], 0) + first.shape[1] * np.arange(len(automata))[:, None]
    tables, places = _arcs_into(automata, first.shape[1], leaves.shape[1])

    def step(body: Graph, states: Value, scores: Value) -> tuple[Value, Value]:
        through = body.Add(body.Gather(body.Flatten(states, axis=2), leaves), scores)
        with_spare = body.Pad(body.Flatten(through, axis=2), [0, 0, 1, 0], IMPOSSIBLE)
        groups = [combined(body, body.Gather(with_spare, arcs)) for arcs in tables]
        after = body.Max(body.Gather(body.Concat(*groups, axis=0), places), IMPOSSIBLE)
        return body.Sub(after, body.ReduceMax(after, [1])), states

    return graph.Gather(graph.Flatten(scanned(graph, step, first, arc_scores, leaves.shape)), leaves, axis=1)


def _arcs_into(automata: Sequence[Automaton], states: int, arcs: int) -> tuple[list[np.ndarray], np.ndarray]:
    """Give tables `[state, arc]` of the arcs into all tracks' states, and each state's row `[track, state]` in them.

    The states of a table have about equally many arcs. Rows are filled up with a spare arc, which follows all others.
    """
    into = [
        track * arcs + np.flatnonzero(automaton.enters == state)
        for track, automaton in enumerate(automata)
        for state in range(states)
    ]
    sizes = np.array([max(1, len(own) - 1).bit_length() for own in into])
    groups = [[into[state] for state in np.flatnonzero(sizes == size)] for size in np.unique(sizes)]
    tables = [_by_track([*group, np.zeros(1)], len(automata) * arcs)[:-1] for group in groups]
    return tables, sizes.argsort(kind="stable").argsort().reshape(len(automata), states)


def _best(body: Graph, scores: Value) -> Value:
    return body.ReduceMax(scores, [1], keepdims=0)


def _sum(body: Graph, scores: Value) -> Value:
    """Add up logarithms, relative to each state's best."""
    tops = body.ReduceMax(scores, [1])
    sums = body.ReduceSum(body.Exp(body.Sub(scores, tops)), [1])
    return body.Squeeze(body.Add(tops, body.Log(sums)), [1])


def _traced(graph: Graph, automata: Sequence[Automaton], through_arcs: Value) -> Value:
    """Go back from the end, and take the best arc `[position, track, 1]` into the state that the next one leaves."""
    leaves = _by_track([each.leaves for each in automata], 0)
    enters = _by_track([each.enters for each in automata], 0)
    origins = leaves.ravel().astype(np.float32)
    firsts = np.arange(0, leaves.size, leaves.shape[1])[:, None, None]

    def step(body: Graph, penalties: Value, scores: Value) -> tuple[Value, Value]:
        arc = body.ArgMax(body.Add(scores, penalties), axis=1)
        origin = body.Gather(origins, body.Add(arc, firsts))
        distances = body.Abs(body.Sub(enters[..., None].astype(np.float32), origin))
        return body.Mul(body.Min(distances, 1.0), IMPOSSIBLE), arc

    last = _by_track([each.last[each.enters] for each in automata], IMPOSSIBLE)
    return graph.reversed(scanned(graph, step, last, graph.reversed(through_arcs), leaves.shape))
