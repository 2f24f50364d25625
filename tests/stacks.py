"""Small stacks that remember, with ragged documents to run through them."""

import functools
from typing import NamedTuple

import jax
import numpy as np
from flax import nnx

from longrnn.nn import LSTMCell, Stack
from longrnn.nn.layernorm import LayerNormLSTMCell
from tests.support import gru_step, layernorm_step, lstm_step, whole_pass

FEATURES, HIDDEN, LANES = 4, 5, 3


class Part(NamedTuple):
    inputs: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    noise: np.ndarray
    targets: np.ndarray


def remembering_stack(cell, layers, dtype, *, bidirectional=True, dropout=0.0, seed=0):
    """With a high bias on the gate that keeps the state, so that a dropped seam shows."""
    make = {"lstm": LSTMCell, "layernorm": LayerNormLSTMCell, "gru": functools.partial(nnx.GRUCell, param_dtype=dtype)}[
        cell
    ]
    shape = {"layers": layers, "bidirectional": bidirectional, "dropout": dropout, "cell": make}
    graph, state = nnx.split(nnx.eval_shape(lambda: Stack(FEATURES, HIDDEN, **shape, rngs=nnx.Rngs(0))))
    rng = np.random.default_rng(seed)

    def draw(x):
        values = rng.normal(size=x.shape) * 0.35
        if len(x.shape) == 1:
            values[HIDDEN : 2 * HIDDEN] += 3
        return jax.numpy.asarray(values.astype(dtype))

    return graph, jax.tree.map(draw, state)


def ragged(length, dtype, seed, width=2 * HIDDEN):
    """Lane 0 is one document, and the others have a few."""
    rng = np.random.default_rng(seed)
    starts = rng.random((length, LANES)) < [0, 0.08, 0.3]
    starts[0] = True
    inputs, targets = (rng.normal(size=(length, LANES, n)).astype(dtype) for n in (FEATURES, width))
    return Part(
        inputs, starts, np.roll(starts, -1, 0), rng.integers(2**32, size=starts.shape, dtype=np.uint32), targets
    )


def windows(part, size):
    return [Part(*(x[at : at + size] for x in part)) for at in range(0, len(part.inputs), size)]


def reference(stack, part):
    def step(cell):
        if isinstance(cell, LSTMCell):
            return lstm_step(*(np.float64(p[...]) for p in (cell.input_weights, cell.hidden_weights, cell.bias)))
        if isinstance(cell, LayerNormLSTMCell):
            norms = cell.gate_norm.scale, cell.cell_norm.scale, cell.cell_norm.bias
            return layernorm_step(
                *(np.float64(p[...]) for p in (cell.input_weights, cell.hidden_weights, cell.bias, *norms))
            )
        return gru_step(*(np.float64(p[...]) for p in (cell.dense_i.kernel, cell.dense_h.kernel, cell.dense_i.bias)))

    layers = [
        [step(cell) for cell in cells] for cells in zip(*filter(len, (stack.forward, stack.backward)), strict=True)
    ]
    lanes = []
    for inputs, starts in zip(part.inputs.swapaxes(0, 1), part.starts.T, strict=True):
        documents = np.split(np.float64(inputs), np.flatnonzero(starts)[1:])
        lanes.append(np.concatenate([whole_pass(layers, document) for document in documents]))
    return np.stack(lanes, axis=1)


def relative_error(got, expected):
    pairs = zip(jax.tree.leaves(got), jax.tree.leaves(expected), strict=True)
    return max(float(np.abs(a - b).max() / np.abs(b).max()) for a, b in pairs)
