"""The built-in taggers' networks as graphs, made from the stored weights and ONNX's own recurrent operators."""

from typing import NamedTuple

import numpy as np

from longrnn.config import Architecture
from longrnn.data.encoders.base import Arrays
from longrnn.errors import quote
from longrnn.export.graph import Graph, Unexportable, Value


class _Operator(NamedTuple):
    """A recurrent operator of ONNX, and the stored parameters of the cell that computes the same."""

    name: str
    attributes: dict[str, int]
    gates: list[int]
    """The operator's gates, by their places in the stored parameters."""
    input_weights: str
    hidden_weights: str
    biases: tuple[str, ...]
    """Their sum is added to the inputs' product."""

    @property
    def parameters(self) -> set[str]:
        """The names of all that the cell stores."""
        return {self.input_weights, self.hidden_weights, *self.biases}


_OPERATORS = (
    _Operator("LSTM", {}, [0, 3, 1, 2], "weight_ih", "weight_hh", ("bias_ih", "bias_hh")),
    _Operator("GRU", {"linear_before_reset": 1}, [1, 0, 2], "dense_i.kernel", "dense_h.kernel", ("dense_i.bias",)),
)


def scores(graph: Graph, shape: Architecture, weights: Arrays, inputs: Value) -> Value:
    """Give the scores `[position, class]` for an encoder's `inputs`. It takes what it uses out of `weights`."""
    if shape.stride > 1:
        return _strided_scores(graph, shape, weights, inputs)
    states = _recurrent(graph, shape, weights, _embedded(graph, weights, inputs))
    return graph.Gemm(states, weights.pop("head.weight"), weights.pop("head.bias"), transB=1)


def _embedded(graph: Graph, weights: Arrays, inputs: Value) -> Value:
    if "embedding.weight" not in weights:
        return inputs
    return graph.Flatten(graph.Gather(weights.pop("embedding.weight"), inputs))


def _strided_scores(graph: Graph, shape: Architecture, weights: Arrays, inputs: Value) -> Value:
    """What `StridedTagger` computes. Beyond the document, ids and features are 0."""
    filters = weights.pop("filters")
    channels, _, size = filters.shape
    halo = size // 2
    length = graph.length(inputs)
    rest_of_last_step = graph.Mod(graph.Neg(length), shape.stride)
    rows = _embedded(graph, weights, graph.padded(inputs, halo, graph.Add(rest_of_last_step, halo)))
    filtered = graph.Conv(graph.Unsqueeze(graph.Transpose(rows), [0]), filters, weights.pop("filter_bias"))
    local = graph.Reshape(graph.Transpose(filtered, perm=[0, 2, 1]), [-1, shape.stride, channels])
    active = graph.Relu(local)
    step_width = weights[f"rnn.{_operator(shape, weights).input_weights}_l0"].shape[1]
    if step_width != shape.stride * channels:  # the layers read a summary of a long step, and not each position
        active = graph.Concat(graph.ReduceMean(active, [1]), graph.ReduceMax(active, [1]), axis=1)
    states = _recurrent(graph, shape, weights, graph.Flatten(active))

    surroundings = graph.MatMul(states, weights.pop("surroundings.kernel").T)
    hidden = graph.Relu(graph.Add(local, graph.Unsqueeze(surroundings, [1])))
    details = weights.pop("output.details")
    of_hidden = graph.Gemm(graph.Flatten(hidden, axis=2), details, weights.pop("head.bias"), transB=1)
    by_state = weights.pop("head.weight").T
    of_states = graph.Reshape(graph.MatMul(states, by_state.reshape(len(by_state), -1)), [-1, len(details)])
    return graph.Slice(graph.Add(of_states, of_hidden), [0], length, [0])


def _recurrent(graph: Graph, shape: Architecture, weights: Arrays, rows: Value) -> Value:
    """The top layer's states `[step, direction * unit]`."""
    operator = _operator(shape, weights)
    sides = ("", "_reverse") if shape.bidirectional else ("",)

    def take(parameter: str, layer: int) -> np.ndarray:
        """A parameter as `[direction, gate * unit, ...]`, with the gates in the operator's order."""
        both = np.stack([weights.pop(f"rnn.{parameter}_l{layer}{side}") for side in sides])
        gates = np.split(both, len(operator.gates), axis=1)
        return np.concatenate([gates[place] for place in operator.gates], axis=1)

    for layer in range(shape.layers):
        bias = np.sum([take(name, layer) for name in operator.biases], axis=0)
        states = getattr(graph, operator.name)(
            graph.Unsqueeze(rows, [1]),
            take(operator.input_weights, layer),
            take(operator.hidden_weights, layer),
            np.concatenate([bias, np.zeros_like(bias)], axis=1),
            hidden_size=shape.hidden_size,
            direction="bidirectional" if shape.bidirectional else "forward",
            **operator.attributes,
        )
        rows = graph.Flatten(states)
    return rows


def _operator(shape: Architecture, weights: Arrays) -> _Operator:
    """The operator that has a place for just the parameters that the model's cells store."""
    parameters = {name.removeprefix("rnn.").removesuffix("_l0") for name in weights if name.endswith("_l0")}
    for operator in _OPERATORS:
        if operator.parameters == parameters:
            return operator
    raise Unexportable(
        f"ONNX has no operator for its cell, {quote(shape.cell)}. "
        "Train it with --cell lstm or gru, or run this one with longrnn."
    )
