"""Layers whose state is a vector that changes linearly, so that all their products are taken for a window at once."""

import functools
import math

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float

from longrnn.errors import LongRNNError
from longrnn.kernels.choice import layer_backend
from longrnn.kernels.portable import Backend
from longrnn.nn.cells import time_scales, uniform
from longrnn.nn.layer import Layer, require_sizes

USUAL_TIME_SCALE = 256

Features = Float[Array, "position lane feature"]
Resets = Bool[Array, "position lane"]


class Projection(nnx.Module):
    """A linear layer on the back end's products."""

    def __init__(self, in_features: int, out_features: int, *, bias: Array | None = None, rngs: nnx.Rngs) -> None:
        self.kernel = nnx.Param(math.sqrt(3) * uniform(rngs.params(), (in_features, out_features), in_features))
        self.bias = nnx.Param(jnp.zeros(out_features, jnp.float32) if bias is None else bias.astype(jnp.float32))

    def __call__(self, inputs: Features) -> Float[Array, "position lane output"]:
        require_width(inputs, len(self.kernel[...]))
        return layer_backend().project(inputs, self.kernel[...], self.bias[...])


def require_width(inputs: Array, features: int) -> None:
    """Refuse inputs that do not have so many features."""
    if inputs.shape[2:] != (features,):
        raise LongRNNError(f"The layer takes inputs [position, lane, {features}], but got {inputs.shape}.")


class MinGRU(Layer):
    """The minimal GRU of Feng and others (2024): `h = keep * h + (1 - keep) * value`, both from the input alone.

    At first its units remember for between 2 and `time_scale` positions.
    """

    def __init__(
        self, in_features: int, out_features: int, *, time_scale: int = USUAL_TIME_SCALE, rngs: nnx.Rngs
    ) -> None:
        require_sizes(in_features=in_features, out_features=out_features, time_scale=time_scale)
        self.out_features = out_features
        bias = jnp.concatenate([jnp.log(time_scales(out_features, time_scale) - 1), jnp.zeros(out_features)])
        self.gates = Projection(in_features, 2 * out_features, bias=bias, rngs=rngs)
        """The logits of `keep`, and then the values."""

    def initial_carry(self, lanes: int) -> Float[Array, "lane unit"]:
        return jnp.zeros((lanes, self.out_features), self.gates.bias[...].dtype)

    def __call__(
        self, inputs: Features, carry: Float[Array, "lane unit"], resets: Resets
    ) -> tuple[Float[Array, "position lane unit"], Float[Array, "lane unit"]]:
        states = layer_backend().scans.gated(self.gates(inputs), carry, resets)
        return states, states[-1]


class LRU(Layer):
    """The linear recurrent unit of Orvieto and others (2023): `h = lambda * h + gamma * B x`, and `y = Re(C h) + D x`.

    It has `state_size` complex states, by default half as many as outputs. At first they remember for between 2 and
    `time_scale` positions, and turn by up to half a circle in that time. Its carry is all their real parts, and then
    the imaginary ones. `D` is diagonal, and is there only if the inputs are as wide as the outputs.
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        *,
        state_size: int | None = None,
        time_scale: int = USUAL_TIME_SCALE,
        rngs: nnx.Rngs,
    ) -> None:
        require_sizes(in_features=in_features, out_features=out_features, time_scale=time_scale)
        size = -(-out_features // 2) if state_size is None else state_size
        require_sizes(state_size=size)
        self.out_features = out_features
        rates = 1 / time_scales(size, time_scale)
        turns = jax.random.uniform(rngs.params(), (size,), jnp.float32, 0.05, 1)
        self.log_rate = nnx.Param(jnp.log(rates))
        self.log_angle = nnx.Param(jnp.log(math.pi * turns * rates))
        self.log_gain = nnx.Param(0.5 * jnp.log(-jnp.expm1(-2 * rates)))
        """At first it gives a state the variance of its input."""
        self.input_weights = nnx.Param(math.sqrt(3) * uniform(rngs.params(), (in_features, 2 * size), in_features))
        self.output = Projection(2 * size, out_features, rngs=rngs)
        if in_features == out_features:
            self.skip = nnx.Param(jax.random.normal(rngs.params(), (in_features,), jnp.float32))

    def initial_carry(self, lanes: int) -> Float[Array, "lane state"]:
        weights = self.input_weights[...]
        return jnp.zeros((lanes, weights.shape[1]), weights.dtype)

    def __call__(
        self, inputs: Features, carry: Float[Array, "lane state"], resets: Resets
    ) -> tuple[Float[Array, "position lane unit"], Float[Array, "lane state"]]:
        backend = layer_backend()
        require_width(inputs, len(self.input_weights[...]))
        radius = jnp.exp(-jnp.exp(self.log_rate[...]))
        angle = jnp.exp(self.log_angle[...])
        factors = jnp.concatenate([radius * jnp.cos(angle), radius * jnp.sin(angle)])
        weights = self.input_weights[...] * jnp.tile(jnp.exp(self.log_gain[...]), 2)
        states = backend.scans.in_halves(factors, backend.product(inputs, weights), carry, resets)
        outputs = self.output(states)
        return outputs + _scaled(backend, inputs, self.skip[...]) if hasattr(self, "skip") else outputs, states[-1]


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _scaled(backend: Backend, inputs: Array, scales: Array) -> Array:
    return inputs * scales


def _scaled_backward(backend: Backend, saved: tuple[Array, Array], cotangents: Array) -> tuple[Array, Array]:
    """Sum as a product with ones. XLA's own sum of products over positions takes a CPU longer than the whole layer."""
    inputs, scales = saved
    products = jax.lax.collapse(cotangents * inputs, 0, 2)[:, None]
    d_scales = backend.for_arrays(products.dtype, len(products)).outer(jnp.ones_like(products[..., :1]), products)[0, 0]
    return (cotangents * scales).astype(inputs.dtype), d_scales.astype(scales.dtype)


_scaled.defvjp(lambda backend, inputs, scales: (inputs * scales, (inputs, scales)), _scaled_backward)
