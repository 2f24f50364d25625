"""A recurrence over one long document, in lanes that run side by side.

A runtime spends more on starting a node than on the arithmetic of a decoder's step, so a step takes many stretches of
the document at once. Each stretch is entered with what the one before leaves. That is first guessed from the last rows
of that one, and then found again until it no longer changes. Every round settles at least one more lane, so the result
is that of one pass, up to rounding. A decoder soon forgets how it began, so one round is usually all that it takes.
"""

import numpy as np

from longrnn.export.graph import END, Graph, Shape, Step, Value

LANES = 64
_GUESSING_ROWS = 128
_ROUNDING = 4e-6
_LOWEST = -1e9
"""Carries below this count as the same."""


def scanned(graph: Graph, step: Step, first: np.ndarray, rows: Value, row_shape: Shape) -> Value:
    """Stack the outputs `[position, track, any]` of a step for each of the `rows`, from the carry `first`.

    The step's carries, rows and outputs are all `[track, any, lane]`.
    """
    length = graph.length(rows)
    padded = graph.padded(rows, 0, graph.Mod(graph.Neg(length), LANES))
    by_lane = graph.Transpose(graph.Reshape(padded, [LANES, -1, *row_shape]), perm=[1, 2, 3, 0])
    shapes = ((*first.shape, LANES), (*row_shape, LANES))

    def entering(graph: Graph, carry: Value | np.ndarray, rows: Value) -> Value:
        leaving, _ = graph.scan(step, carry, rows, shapes)
        return graph.Concat(first[..., None], graph.Slice(leaving, [0], [-1], [2]), axis=2)

    def settling(body: Graph, before: Value) -> tuple[Value, Value]:
        after = entering(body, before, by_lane)
        return _differ(body, before, after), after

    last_rows = graph.Slice(by_lane, [-_GUESSING_ROWS], [END], [0])
    guessed = entering(graph, first[..., None].repeat(LANES, axis=2), last_rows)
    _, outputs = graph.scan(step, graph.repeated(settling, guessed, shapes[0], LANES), by_lane, shapes)
    shape = graph.Concat([-1], graph.Shape(outputs, start=1, end=3), axis=0)
    in_order = graph.Reshape(graph.Transpose(outputs, perm=[3, 0, 1, 2]), shape)
    return graph.Slice(in_order, [0], length, [0])


def _differ(graph: Graph, before: Value, after: Value) -> Value:
    before, after = (graph.Max(each, _LOWEST) for each in (before, after))
    distances = graph.Div(graph.Abs(graph.Sub(before, after)), graph.Add(graph.Abs(after), 1.0))
    return graph.Greater(graph.ReduceMax(distances, keepdims=0), _ROUNDING)
