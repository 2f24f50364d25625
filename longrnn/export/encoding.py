"""The encoders as graphs, from one document's content to the network's inputs `[position, column]`."""

import numpy as np
from onnx import TensorProto

from longrnn import registry
from longrnn.data.encoders.alphabet import BUCKETS, Alphabet
from longrnn.data.encoders.base import Encoder
from longrnn.data.labels import spacing
from longrnn.export.graph import Graph, Unexportable, Value
from longrnn.export.spacing import kinds

_INCREMENT, _FIRST_FACTOR, _SECOND_FACTOR = np.array(
    [0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB], np.uint64
).view(np.int64)
"""Those of `hashing.mix`, as int64: sums and products have the same bits, and more runtimes take that type."""


def encoded(graph: Graph, encoder: Encoder, content: Value) -> Value:
    """Add to a graph what an encoder does, or refuse it. A subclass does not inherit a graph."""
    graphs = registry.merged(lambda wing: wing.graphs)
    if (name := type(encoder).__name__) not in graphs:
        raise Unexportable(
            f"its positions are {encoder.spec.unit}s, and ONNX has no operators to find and spell those as longrnn "
            "does. Train a tagger of spans with --unit char, or run this one with longrnn."
        )
    return registry.load(graphs[name])(graph, encoder, content)


def ids_of(graph: Graph, alphabet: Alphabet, codes: Value) -> Value:
    """Give the int32 ids of the characters, and of the n-grams that end at each."""
    codes = _folded(graph, alphabet, codes)
    ids = graph.Unsqueeze(graph.looked_up(alphabet.codes, np.arange(len(alphabet.codes)) + 1, codes), [1])
    if alphabet.order == 1:
        return ids
    state = _mixed(graph, codes)
    hashes = []
    for back in range(1, alphabet.order):
        state = _mixed(graph, graph.Add(_mixed(graph, state), graph.delayed(codes, back, -1)))
        hashes.append(graph.Unsqueeze(state, [1]))
    buckets = graph.BitwiseAnd(graph.Concat(*hashes, axis=1), BUCKETS - 1)
    known = graph.looked_up(alphabet.ngrams, np.arange(alphabet.size - len(alphabet.ngrams), alphabet.size), buckets)
    ngram_ids = graph.Where(graph.Equal(known, np.int32(0)), alphabet.unknown_ids[1:].astype(np.int32), known)
    return graph.Concat(ids, ngram_ids, axis=1)


def _folded(graph: Graph, alphabet: Alphabet, codes: Value) -> Value:
    if alphabet.fold == "case":
        small = graph.And(graph.GreaterOrEqual(codes, ord("a")), graph.LessOrEqual(codes, ord("z")))
        return graph.Where(small, graph.Sub(codes, ord("a") - ord("A")), codes)
    if alphabet.fold == "blanks":
        return graph.Where(graph.Equal(kinds(graph, codes, spacing.all_blanks()), spacing.BLANK), ord(" "), codes)
    return codes


def _mixed(graph: Graph, state: Value) -> Value:
    """One round of `hashing.mix`, for a state to which the counter has been added."""

    def with_high_bits(state: Value, shift: int) -> Value:
        high = graph.BitShift(graph.Cast(state, to=TensorProto.UINT64), np.uint64(shift), direction="RIGHT")
        return graph.BitwiseXor(state, graph.Cast(high, to=TensorProto.INT64))

    state = graph.Add(state, _INCREMENT)
    state = graph.Mul(with_high_bits(state, 30), _FIRST_FACTOR)
    state = graph.Mul(with_high_bits(state, 27), _SECOND_FACTOR)
    return with_high_bits(state, 31)
