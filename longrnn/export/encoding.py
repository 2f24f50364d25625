"""The encoders as graphs, from one document's content to the network's inputs `[position, column]`."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from onnx import TensorProto

from longrnn.encoders.alphabet import BUCKETS, Alphabet
from longrnn.encoders.base import Encoder
from longrnn.encoders.features import FARTHEST, Scaler
from longrnn.export.graph import END, Graph, Unexportable, Value
from longrnn.export.spacing import kinds
from longrnn.labels import spacing

_INCREMENT, _FIRST_FACTOR, _SECOND_FACTOR = np.array(
    [0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB], np.uint64
).view(np.int64)
"""Those of `hashing.mix`, as int64: sums and products have the same bits, and more runtimes take that type."""


class Encoding(NamedTuple):
    """How a graph reads one kind of content."""

    element_type: int
    encode: Callable[[Graph, Any, Value], Value]


def encoding_of(encoder: Encoder) -> Encoding:
    """Give the graph's form of an encoder, or refuse it."""
    if (encoding := _ENCODINGS.get(type(encoder))) is None:
        raise Unexportable(
            f"its positions are {encoder.unit}s, and ONNX has no operators to find and spell those as longrnn does. "
            "Train a tagger of spans with --unit char, or run this one with longrnn."
        )
    return encoding


def _ids(graph: Graph, alphabet: Alphabet, codes: Value) -> Value:
    """The int32 ids of the characters, and of the n-grams that end at each."""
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


def _features(graph: Graph, scaler: Scaler, rows: Value) -> Value:
    """The features, clipped and standardised in float64 and with their gaps filled, and then the flags of gaps."""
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


_ENCODINGS: dict[type, Encoding] = {
    Alphabet: Encoding(TensorProto.INT64, _ids),
    Scaler: Encoding(TensorProto.FLOAT, _features),
}
"""By exact class, since a subclass reads its content in another way."""
