"""Attention whose carry has a fixed size: gated and linear, or over the last few positions."""

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from longrnn.nn.cells import time_scales
from longrnn.nn.layer import Layer, linear_scan, require_sizes
from longrnn.nn.linear import USUAL_TIME_SCALE, Features, Projection, Resets

_CHUNK = 32
"""The positions that gated attention takes as one product. Decays over so many stay far within a float's range."""
_EPSILON = 1e-5

_Outputs = Float[Array, "position lane unit"]
_Matrices = Float[Array, "lane head key value"]
_Past = tuple[Array, Array]
"""The last keys and values side by side, `[lane, position, unit]`, and 1 for each that is of the current document."""


def in_chunks(values: Array, size: int) -> Array:
    """Turn `[position, ...]` into `[chunk, position, ...]`, with zeros after the last."""
    padded = jnp.pad(values, [(0, -len(values) % size), *[(0, 0)] * (values.ndim - 1)])
    return padded.reshape(-1, size, *values.shape[1:])


class GatedLinearAttention(Layer):
    """The gated linear attention of Yang and others (2023), of the same family as Mamba-2 and the mLSTM.

    Each of its `heads` keeps a matrix `S = diag(keep) S + key value^T`, and reads it with a query. What it reads is
    normalised, gated and projected. `keep` is `exp(-sigmoid(x))` for a projection `x` of the input, and at first
    remembers for between 2 and `time_scale` positions. A head's keys are half as wide as its values.
    """

    def __init__(
        self, in_features: int, out_features: int, *, heads: int = 4, time_scale: int = USUAL_TIME_SCALE, rngs: nnx.Rngs
    ) -> None:
        require_sizes(in_features=in_features, out_features=out_features, heads=heads, time_scale=time_scale)
        self.out_features = out_features
        self.heads = heads
        self.value_size = max(2, -(-out_features // heads))
        self.key_size = -(-self.value_size // 2)
        keys = heads * self.key_size
        values = heads * self.value_size
        self.query = Projection(in_features, keys, rngs=rngs)
        self.key = Projection(in_features, keys, rngs=rngs)
        self.value = Projection(in_features, values, rngs=rngs)
        self.forget = Projection(in_features, keys, bias=-jnp.log(time_scales(keys, time_scale) - 1), rngs=rngs)
        self.gate = Projection(in_features, values, rngs=rngs)
        self.output = Projection(values, out_features, rngs=rngs)

    def initial_carry(self, lanes: int) -> _Matrices:
        return jnp.zeros((lanes, self.heads, self.key_size, self.value_size), self.output.bias[...].dtype)

    def __call__(self, inputs: Features, carry: _Matrices, resets: Resets) -> tuple[_Outputs, _Matrices]:
        size = min(_CHUNK, len(inputs))

        def by_head(values: Array) -> Array:
            """Give `[chunk, lane, head, position, unit]`."""
            return jnp.moveaxis(in_chunks(values.reshape(*resets.shape, self.heads, -1), size), 1, 3)

        so_far = jnp.tri(size, dtype=bool)
        rates = by_head(jax.nn.sigmoid(self.forget(inputs)))
        decays = jnp.matmul(so_far.astype(rates.dtype), rates, precision="highest")  # since the chunk began
        queries = by_head(self.query(inputs)) * jnp.exp(-decays)
        keys = by_head(self.key(inputs)) * jnp.exp(decays)
        values = by_head(self.value(inputs))
        documents = in_chunks(resets, size).cumsum(1).swapaxes(1, 2)[:, :, None, :, None]

        kept = jnp.exp(-decays[..., -1, :, None])
        of_last_document = jnp.where(documents == documents[..., -1:, :], keys, 0)
        matrices, last = linear_scan(kept, kept * (of_last_document.mT @ values), carry, documents[:, :, 0, -1, 0] > 0)
        entering = jnp.concatenate([carry[None], matrices[:-1]])
        weights = jnp.where(so_far & (documents == documents.mT), queries @ keys.mT, 0)
        read = weights @ values + jnp.where(documents == 0, queries @ entering, 0)

        read *= jax.lax.rsqrt(jnp.square(read).mean(-1, keepdims=True) + _EPSILON)
        return self.output(_by_position(read, len(inputs)) * jax.nn.silu(self.gate(inputs))), last


class LocalAttention(Layer):
    """Softmax attention over the last `reach` positions of a document, the position itself included.

    Each of its `heads` learns a bias for each distance. At first they fall with it, each at another slope.
    """

    def __init__(self, in_features: int, out_features: int, *, heads: int = 4, reach: int = 64, rngs: nnx.Rngs) -> None:
        require_sizes(in_features=in_features, out_features=out_features, heads=heads, reach=reach)
        self.out_features = out_features
        self.heads = heads
        self.reach = reach
        self.head_size = -(-out_features // heads)
        width = heads * self.head_size
        self.query = Projection(in_features, width, rngs=rngs)
        self.key_and_value = Projection(in_features, 2 * width, rngs=rngs)
        self.distance_bias = nnx.Param(-jnp.arange(reach, dtype=jnp.float32) / time_scales(heads, reach)[:, None])
        self.output = Projection(width, out_features, rngs=rngs)

    def initial_carry(self, lanes: int) -> _Past:
        bias = self.key_and_value.bias[...]
        return jnp.zeros((lanes, self.reach, len(bias)), bias.dtype), jnp.zeros((lanes, self.reach), bias.dtype)

    def __call__(self, inputs: Features, carry: _Past, resets: Resets) -> tuple[_Outputs, _Past]:
        reach = self.reach
        past, is_current = carry
        pairs = jnp.concatenate([past.swapaxes(0, 1), self.key_and_value(inputs)])
        documents = jnp.concatenate([jnp.where(is_current.T > 0, 0, -1), resets.cumsum(0)])

        def with_chunk_before(values: Array) -> Array:
            chunks = in_chunks(values, reach)
            return jnp.concatenate([chunks[:-1], chunks[1:]], axis=1)

        def by_head(chunks: Array) -> Array:
            """Give `[chunk, lane, head, position, unit]`."""
            return jnp.moveaxis(chunks.reshape(*chunks.shape[:3], self.heads, -1), 1, 3)

        queries = by_head(in_chunks(self.query(inputs), reach)) * self.head_size**-0.5
        keys, values = map(by_head, jnp.split(with_chunk_before(pairs), 2, axis=-1))
        of_keys = with_chunk_before(documents).swapaxes(1, 2)[:, :, None, None, :]
        distances = jnp.arange(reach, 2 * reach)[:, None] - jnp.arange(2 * reach)
        is_visible = (of_keys[..., reach:].mT == of_keys) & (distances >= 0) & (distances < reach)
        weights = jax.nn.softmax(jnp.where(is_visible, queries @ keys.mT + self._biases(), -jnp.inf))
        outputs = self.output(_by_position(weights @ values, len(inputs)))

        stays = (documents[-reach:] == documents[-1]).T
        return outputs, (jnp.where(stays[..., None], pairs[-reach:].swapaxes(0, 1), 0), stays.astype(is_current.dtype))

    def _biases(self) -> Float[Array, "head query key"]:
        """Each row is the one above it, moved right by one. A gather's gradient would not repeat its bits on a GPU."""
        reach = self.reach
        row = jnp.pad(self.distance_bias[...][:, ::-1], [(0, 0), (1, reach)])
        return jnp.tile(row, reach)[:, : 2 * reach * reach].reshape(self.heads, reach, 2 * reach)


def _by_position(chunks: Float[Array, "chunk lane head within unit"], positions: int) -> Array:
    """Give `[position, lane, head * unit]`, without the padding."""
    return jax.lax.collapse(jax.lax.collapse(jnp.moveaxis(chunks, 3, 1), 0, 2), 2)[:positions]
