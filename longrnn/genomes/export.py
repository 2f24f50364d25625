"""The decoding of features of sequences as a graph."""

import numpy as np

from longrnn.export.graph import Graph, Value
from longrnn.export.graphs import Graphs
from longrnn.genomes.features import Genes


def graphs() -> Graphs:
    """Give what this wing can export."""
    return Graphs(weighings={Genes.weigh: _with_discounted_labels})


def _with_discounted_labels(graph: Graph, scheme: Genes, log_probabilities: Value) -> Value:
    same_group = (scheme.groups[:, None] == scheme.groups).astype(np.float32)
    of_groups = graph.Log(graph.Add(graph.MatMul(graph.Exp(log_probabilities), same_group), 1e-30))
    return graph.Sub(log_probabilities, graph.Mul(of_groups, np.float32(1 - scheme.evidence)))
