"""The encoder of features as a graph."""

import numpy as np
from onnx import TensorProto

from longrnn.export.graph import END, Graph, Value
from longrnn.recordings.encoder import FARTHEST, Scaler


def features(graph: Graph, scaler: Scaler, rows: Value) -> Value:
    """Give the features, clipped and standardised in float64 and with their gaps filled, and then the gaps' flags."""
    largest = np.float64(np.finfo(np.float32).max)
    lowest, highest = (-largest, largest) if scaler.limits is None else scaler.limits
    plausible = graph.Min(graph.Max(graph.Cast(rows, to=TensorProto.DOUBLE), lowest), highest)
    standardised = graph.Cast(graph.Div(graph.Sub(plausible, scaler.mean), scaler.scale), to=TensorProto.FLOAT)
    gaps = graph.IsNaN(rows)
    values = _filled(graph, graph.Clip(standardised, -FARTHEST, FARTHEST), gaps)
    if not scaler.flagged:
        return values
    flags = graph.Cast(graph.Gather(gaps, scaler.flagged, axis=1), to=TensorProto.FLOAT)
    return graph.Concat(values, flags, axis=1)


def _filled(graph: Graph, values: Value, gaps: Value) -> Value:
    """Fill each gap with the value before it. The features are laid end to end, each after a 0 that is no gap."""
    by_feature = graph.Transpose(graph.padded(values, 1, [0]))
    known = graph.Not(graph.Transpose(graph.padded(gaps, 1, [0])))
    held = graph.held(graph.Reshape(by_feature, [-1]), graph.Reshape(known, [-1]))
    return graph.Slice(graph.Transpose(graph.Reshape(held, graph.Shape(by_feature))), [1], [END], [0])
