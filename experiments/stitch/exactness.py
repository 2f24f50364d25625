"""Stitched gradients through the tuned LSTM, against autodiff through Flax's cell over the whole sequence."""

from functools import partial
from typing import Any

import jax
import numpy as np
from flax import nnx

from experiments.measure import heading, row
from experiments.stitch.networks import cut, made_up, setup
from longrnn import stitch
from longrnn.nn import LSTMCell

LENGTH, LANES, WINDOW, HIDDEN = 1000, 3, 64, 24


class PlainCell(nnx.Module):
    """The tuned cell's weights, in Flax's arithmetic."""

    def __init__(self, inputs: int, hidden: int, *, rngs: nnx.Rngs) -> None:
        self.tuned = LSTMCell(inputs, hidden, forget_bias=3, rngs=rngs)

    def initialize_carry(self, *arguments: Any) -> Any:
        return self.tuned.initialize_carry(*arguments)

    def __call__(self, carry: Any, inputs: Any) -> Any:
        tuned = self.tuned
        flax: Any = nnx.OptimizedLSTMCell(inputs.shape[1], HIDDEN, rngs=nnx.Rngs(0))
        flax.dense_i.kernel, flax.dense_h.kernel = tuned.input_weights, tuned.hidden_weights
        flax.dense_h.bias = tuned.bias
        (c, h), outputs = flax((carry.c, carry.h), inputs)
        return carry._replace(h=h, c=c), outputs


def error(layers: int, dtype: Any) -> float:
    """The largest of any weight array's, relative to its largest gradient."""
    window = made_up(LENGTH, LANES, resets=0.002)
    ours, plain = (setup(HIDDEN, layers, LANES, cell=cell) for cell in (partial(LSTMCell, forget_bias=3), PlainCell))
    with jax.enable_x64(dtype is np.float64):
        cast = partial(jax.tree.map, lambda x: jax.numpy.asarray(x, dtype))
        got = stitch.value_and_grad(ours.loss)(cast(ours.params), cast(ours.seam), cut(window, WINDOW))[1]
        expected = jax.jit(jax.grad(plain.loss, has_aux=True))(*cast(plain[1:]), window)[0]
        pairs = zip(jax.tree.leaves(got), jax.tree.leaves(expected), strict=True)
        return max(float(np.abs(a - b).max() / np.abs(b).max()) for a, b in pairs)


if __name__ == "__main__":
    heading(f"Relative error over {LENGTH} positions in windows of {WINDOW}", "Layers", "float64", "float32")
    for layers in (1, 2, 3):
        row(layers, *(f"{error(layers, dtype):.0e}" for dtype in (np.float64, np.float32)))
