"""The core's encoder and label schemes as graphs."""

import numpy as np
from onnx import TensorProto

from longrnn.data.encoders.alphabet import Alphabet
from longrnn.data.labels.rows import Rows
from longrnn.data.labels.scheme import Scheme
from longrnn.export.encoding import ids_of
from longrnn.export.graph import Graph, Value
from longrnn.export.graphs import Encoding, Graphs


def graphs() -> Graphs:
    """Give what the core can export."""
    weighings = {Scheme.weigh: _as_they_are, Rows.weigh: _with_run_costs}
    return Graphs({Alphabet: Encoding(TensorProto.INT64, ids_of)}, weighings)


def _as_they_are(graph: Graph, scheme: Scheme, log_probabilities: Value) -> Value:
    return log_probabilities


def _with_run_costs(graph: Graph, scheme: Rows, log_probabilities: Value) -> Value:
    if not scheme.run_cost:
        return log_probabilities
    return graph.Concat(log_probabilities, graph.Sub(log_probabilities, np.float32(scheme.run_cost)), axis=1)
