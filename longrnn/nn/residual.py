"""The body of the built-in networks for `--cell mingru`, `lru` and `gla`: such layers in residual blocks."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array

from longrnn.config import Architecture
from longrnn.kernels.choice import layer_backend
from longrnn.nn.context import Context
from longrnn.nn.layer import Layer
from longrnn.nn.linear import USUAL_TIME_SCALE, Projection
from longrnn.nn.scan import Inputs, dense


class Block(nnx.Module):
    """Normalises its inputs, runs a layer in each direction, and gives a gated linear unit of all three."""

    def __init__(self, shape: Architecture, kind: Callable[..., Layer], rngs: nnx.Rngs) -> None:
        width = shape.hidden_size
        time_scale = -(-shape.time_scale // shape.stride) if shape.time_scale else USUAL_TIME_SCALE
        directions = 2 if shape.bidirectional else 1
        self.norm = nnx.RMSNorm(width, use_scale=False, rngs=rngs)
        self.layers = nnx.List([kind(width, width, time_scale=time_scale, rngs=rngs) for _ in range(directions)])
        self.mix = Projection((1 + directions) * width, 2 * width, rngs=rngs)

    def __call__(self, inputs: Array, context: Context) -> Array:
        normal = self.norm(inputs)
        states = [context.run(layer, normal, reverse=side == 1) for side, layer in enumerate(self.layers)]
        gates, values = jnp.split(self.mix(jnp.concatenate([normal, *states], axis=-1)), 2, axis=-1)
        return jax.nn.silu(gates) * values


class ResidualStack(nnx.Module):
    """Projects its inputs to `hidden_size`, adds the result of each block in turn, and normalises the sum."""

    def __init__(self, shape: Architecture, kind: Callable[..., Layer], in_features: int, rngs: nnx.Rngs) -> None:
        self.dropout = shape.dropout
        self.out_features = shape.hidden_size
        self.backend = layer_backend()
        self.input = Projection(in_features, shape.hidden_size, rngs=rngs)
        self.blocks = nnx.List([Block(shape, kind, rngs) for _ in range(shape.layers)])
        self.norm = nnx.RMSNorm(shape.hidden_size, use_scale=False, rngs=rngs)

    def __call__(self, inputs: Inputs, context: Context) -> Array:
        states = self.input(dense(inputs))
        for block in self.blocks:
            states += context.dropout(block(states, context), self.dropout)
        return self.norm(states)
