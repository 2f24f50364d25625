"""Where each position of one document stands among the blanks, as `labels/spacing.py` finds it."""

import numpy as np
from onnx import TensorProto

from longrnn.data.labels import spacing
from longrnn.export.graph import Graph, Value


def kinds(graph: Graph, codes: Value, blanks: str) -> Value:
    """Give the int64 kind of each of the code points: its place in a word, or the sort of blank that it is."""
    listed = np.array(list(map(ord, blanks)))
    blank = graph.looked_up(listed, np.ones_like(listed), codes)
    blank_before = graph.Cast(graph.delayed(blank, 1, np.int32(1)), to=TensorProto.BOOL)
    blank_after = graph.Cast(graph.reversed(graph.delayed(graph.reversed(blank), 1, np.int32(1))), to=TensorProto.BOOL)
    in_word = graph.Add(graph.Where(blank_before, spacing.FIRST, 0), graph.Where(blank_after, spacing.LAST, 0))
    is_blank = graph.Cast(blank, to=TensorProto.BOOL)
    of_blank = graph.Where(_ends_paragraph(graph, codes, is_blank), spacing.PARAGRAPH, spacing.BLANK)
    return graph.Where(is_blank, of_blank, in_word)


def _ends_paragraph(graph: Graph, codes: Value, blank: Value) -> Value:
    """Whether each position is a line end, with nothing but blanks since another that is not too far back."""
    newline = graph.Equal(codes, ord("\n"))
    positions = graph.Range(0, graph.Squeeze(graph.length(codes)), 1)
    # A line end lets the next one close a paragraph up to some position, and anything but a blank forbids that.
    limits = graph.Where(newline, graph.Add(positions, spacing.LOOK_BACK), -1)
    sets_limit = graph.Or(graph.Or(newline, graph.Not(blank)), graph.Equal(positions, 0))
    in_force = graph.delayed(graph.held(limits, sets_limit), 1, -1)
    return graph.And(newline, graph.LessOrEqual(positions, in_force))
