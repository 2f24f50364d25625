"""The built-in network for a stride: a convolution at every position, and recurrent layers that step once for many."""

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array

from longrnn.config import Architecture
from longrnn.kernels.choice import layer_backend
from longrnn.nn.cells import uniform
from longrnn.nn.context import Context, HaloNetwork, Scores, Sizes, unfolded
from longrnn.nn.scan import Lookup, dense
from longrnn.nn.spectrogram import Spectrogram
from longrnn.nn.tagger import input_width, run_stack, stack_of, with_features

_CHANNELS = 32
_BLOCK = 8
_BANDS = 40
_SPECTRUM_SCALE = 2
"""Gives the spectra of speech a deviation of about 1."""
_LEAST_HALO = 3
_MOST_HALO = 12
_MOST_KEPT = 8
"""The recurrent layers read each position of a step up to this long, and of a longer one the mean and the maximum."""


class StepOutputs(nnx.Module):
    """The scores of each position of a step: linear in the step's state, and in the position's own hidden layer."""

    def __init__(self, width: int, hidden: int, sizes: Sizes, rngs: nnx.Rngs) -> None:
        self.weights = nnx.Param(uniform(rngs.params(), (width, sizes.stride, sizes.classes), width))
        self.details = nnx.Param(uniform(rngs.params(), (hidden, sizes.classes), hidden))
        self.bias = nnx.Param(jnp.zeros(sizes.classes, jnp.float32))

    def __call__(self, states: Array, hidden: Array) -> Array:
        """Give `[step, lane, position, class]`."""
        weights = self.weights[...]
        of_states = (states @ weights.reshape(len(weights), -1)).reshape(*states.shape[:2], *weights.shape[1:])
        return of_states + hidden @ self.details[...] + self.bias[...]


def filtered(rows: Array, kernel: Array, bias: Array) -> Array:
    """Convolve `rows[step, lane, position, column]` with `kernel[offset, column, channel]`, without padding.

    A block of neighbouring outputs is one product with a banded matrix, so that few values are copied. Where the kernel
    spans most of a row, the block is the whole row, and none are.
    """
    size, columns, channels = kernel.shape
    count = rows.shape[2] - size + 1
    block = count if count <= size else _BLOCK
    if block < count:
        blocks = -(-count // block)
        parts = -(-(size - 1) // block) + 1
        padded = jnp.pad(rows, [(0, 0), (0, 0), (0, (blocks + parts - 1) * block - rows.shape[2]), (0, 0)])
        by_block = padded.reshape(*rows.shape[:2], -1, block * columns)
        patches = jnp.concatenate([by_block[:, :, at : at + blocks] for at in range(parts)], -1)
    else:
        patches = jax.lax.collapse(rows, 2)
    beyond = patches.shape[-1] // columns - size
    banded = jnp.stack([jnp.pad(kernel, [(at, beyond - at), (0, 0), (0, 0)]) for at in range(block)], axis=2)
    products = _precise(patches, banded.reshape(patches.shape[-1], -1), jnp.tile(bias, block))
    return products.reshape(*rows.shape[:2], -1, channels)[:, :, :count]


def _precise(values: Array, weights: Array, bias: Array) -> Array:
    """A linear layer that a CPU keeps in float32 under `mixed`, since its inputs may be raw measurements."""
    flat = values.reshape(len(values), -1, values.shape[-1])
    return layer_backend().for_measurements().project(flat, weights, bias).reshape(*values.shape[:-1], -1)


class StridedBody(HaloNetwork):
    """A convolution or a spectrum, and recurrent layers that read a summary of it for each step."""

    def __init__(self, shape: Architecture, sizes: Sizes, *, rngs: nnx.Rngs) -> None:
        self.stride = shape.stride
        self.input_dropout = shape.dropout
        if shape.spectrum:
            self.halo = -(-(shape.spectrum - shape.stride) // 2)
            size = shape.stride + 2 * self.halo
            self.spectrogram = Spectrogram(
                size, shape.stride, channels=sizes.features, bands=min(_BANDS, size // 2 + 1)
            )
            self.details = nnx.Linear(self.spectrogram.out_features, _CHANNELS, rngs=rngs)
            self.stack = stack_of(shape, self.spectrogram.out_features + _CHANNELS, rngs)
            return
        self.halo = min(max(shape.stride // 2, _LEAST_HALO), _MOST_HALO)
        if sizes.ids:
            self.embedding = nnx.Param(jax.random.normal(rngs.params(), (sizes.ids, shape.embed_size), jnp.float32))
        columns = input_width(shape, sizes)
        size = 2 * self.halo + 1
        self.filters = nnx.Param(uniform(rngs.params(), (size, columns, _CHANNELS), size * columns // 3))
        self.filter_bias = nnx.Param(jnp.zeros(_CHANNELS, jnp.float32))
        self.stack = stack_of(shape, _CHANNELS * (shape.stride if shape.stride <= _MOST_KEPT else 2), rngs)

    def states_and_details(self, rows: Array, context: Context) -> tuple[Array, Array]:
        """Give the top layer's outputs for each step, and the front's for each of its positions, or for all alike."""
        summary, local = (self._of_spectra if hasattr(self, "spectrogram") else self._convolved)(rows, context)
        return run_stack(self.stack, summary, context), local

    def _of_spectra(self, rows: Array, context: Context) -> tuple[Array, Array]:
        """A step's row is one frame."""
        spectra = _SPECTRUM_SCALE * (self.spectrogram.of_frames(rows) - 1)
        local = self.details(spectra)
        summary = jnp.concatenate([spectra, nnx.relu(local)], axis=-1)
        return context.dropout(summary, self.input_dropout), local[:, :, None]

    def _convolved(self, rows: Array, context: Context) -> tuple[Array, Array]:
        local = filtered(with_features(self._embedded(rows), context), self.filters[...], self.filter_bias[...])
        active = nnx.relu(local)
        if self.stride <= _MOST_KEPT:
            return jax.lax.collapse(active, 2), local
        return jnp.concatenate([active.mean(2), active.max(2)], axis=-1), local

    def _embedded(self, rows: Array) -> Array:
        if not hasattr(self, "embedding"):
            return rows
        return dense(Lookup(self.embedding[...], jax.lax.collapse(rows, 1))).reshape(*rows.shape[:3], -1)


class StridedTagger(StridedBody):
    """A position's scores come from its step's state, and from a hidden layer over that and its own surroundings."""

    def __init__(self, shape: Architecture, sizes: Sizes, *, rngs: nnx.Rngs) -> None:
        super().__init__(shape, sizes, rngs=rngs)
        self.surroundings = nnx.Linear(self.stack.out_features, _CHANNELS, use_bias=False, rngs=rngs)
        self.output = StepOutputs(self.stack.out_features, _CHANNELS, sizes, rngs)

    def __call__(self, rows: Array, context: Context) -> Scores:
        return context.output(self._scores, self.states_and_details(rows, context))

    def _scores(self, both: tuple[Array, Array]) -> Array:
        states, local = both
        hidden = nnx.relu(local + self.surroundings(states)[:, :, None])
        return unfolded(self.output(states, hidden))
