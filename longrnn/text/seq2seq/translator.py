"""An encoder and an attention decoder.

Each decoder layer attends after its recurrence, and the layer above reads the result. No context is fed back within a
layer, so a whole target goes through the tuned kernel in one call, and attention is two large products. Layers are
joined by residual connections and layer norm.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float

from longrnn.arrays import Tree
from longrnn.config import Architecture
from longrnn.data.encoders.vocabulary import EDGE
from longrnn.data.windows import ABSENT
from longrnn.nn.context import Sizes
from longrnn.nn.dropout import dropout
from longrnn.nn.heads import Classes, Labelled
from longrnn.nn.output_layer import OutputLayer
from longrnn.nn.remat import in_blocks
from longrnn.nn.scan import Lookup
from longrnn.nn.stack import Stack
from longrnn.nn.tagger import cell_maker
from longrnn.stitch.seam import Seam
from longrnn.text.seq2seq.buckets import Pairs


class Memory(NamedTuple):
    """A source, as the decoder sees it."""

    keys: Float[Array, "lane source unit"]
    values: Float[Array, "lane source unit"]
    real: Bool[Array, "lane source"]


class _Layer(nnx.Module):
    """A recurrent layer with its residual connection and layer norm."""

    def __init__(self, stack: Stack, joined: int, hidden: int, rate: float, site: int, rngs: nnx.Rngs) -> None:
        self.stack = stack
        self.rate = rate
        self.site = site
        self.mix = nnx.Linear(joined, hidden, rngs=rngs)
        self.norm = nnx.LayerNorm(hidden, rngs=rngs)

    def join(self, below: Array | Lookup, mixed: Array, noise: Array | None) -> Array:
        mixed = dropout(mixed, noise, self.rate, self.site)
        return self.norm(mixed if isinstance(below, Lookup) else below + mixed)

    def encode(self, below: Array | Lookup, ends: Array, noise: Array | None) -> Array:
        return self.join(below, self.mix(self.stack(below, ends=ends)[0]), noise)

    def decode(self, below: Array | Lookup, seam: Seam, memory: Memory, noise: Array | None) -> tuple[Array, Seam]:
        """There may be several neighbouring lanes for each of the memory's, as in a beam."""
        states, seam = self.stack(below, seam)
        queries = states.reshape(len(states), len(memory.keys), -1, states.shape[-1])
        scores = jnp.where(memory.real[:, None, None], jnp.einsum("tlbu,lsu->ltbs", queries, memory.keys), -1e9)
        context = jnp.einsum("ltbs,lsu->tlbu", jax.nn.softmax(scores), memory.values).reshape(states.shape)
        return self.join(below, jnp.tanh(self.mix(jnp.concatenate([states, context], axis=-1))), noise), seam


class Translator(nnx.Module):
    """The network of a sequence-to-sequence model."""

    def __init__(self, shape: Architecture, sizes: Sizes, *, rngs: nnx.Rngs) -> None:
        hidden = shape.hidden_size
        self.smoothing = shape.label_smoothing

        def layers(*, both: bool, joined: int) -> nnx.List:
            stack = functools.partial(Stack, bidirectional=both, cell=cell_maker(shape), rngs=rngs)
            widths = enumerate([shape.embed_size, *[hidden] * (shape.layers - 1)])
            return nnx.List([_Layer(stack(w, hidden), joined, hidden, shape.dropout, n, rngs) for n, w in widths])

        self.embedding = nnx.Param(jax.random.normal(rngs.params(), (sizes.ids, shape.embed_size), jnp.float32))
        self.target_embedding = nnx.Param(
            jax.random.normal(rngs.params(), (sizes.classes, shape.embed_size), jnp.float32)
        )
        self.encoder = layers(both=shape.bidirectional, joined=hidden * (1 + shape.bidirectional))
        self.decoder = layers(both=False, joined=2 * hidden)
        self.keys = nnx.Linear(hidden, hidden, use_bias=False, rngs=rngs)
        self.bridge = nnx.Linear(hidden, hidden, rngs=rngs)
        tied = shape.embed_size if shape.tie_embeddings else 0
        self.output = OutputLayer(hidden, sizes.classes, tied, self.decoder[0].stack.forward[0].backend, rngs)

    def encode(self, pairs: Pairs, *, remat: bool = False) -> tuple[Memory, list[Seam]]:
        """The memory, and the carries with which the decoder's layers begin, which follow from its mean."""
        real = jnp.asarray(pairs.real)
        values: Tree = Lookup(self.embedding[...], jnp.asarray(pairs.source))
        ends = ~jnp.roll(real.at[0].set(False), -1, axis=0)  # at the last symbol, and all over the padding
        for layer in self.encoder:
            values = (jax.checkpoint(layer.encode) if remat else layer.encode)(values, ends, pairs.source_noise)
        mean = (values * real[..., None]).sum(0) / real.sum(0).clip(1)[:, None]
        first = jnp.tanh(self.bridge(mean))
        seams = [jax.tree.map(lambda _: first, layer.stack.fresh_seam(1)) for layer in self.decoder]
        values = values.swapaxes(0, 1)
        return Memory(self.keys(values) * values.shape[-1] ** -0.25, values, real.T), seams

    def decode(
        self, memory: Memory, seams: list[Seam], previous: Array, noise: Array | None = None, *, remat: bool = False
    ) -> tuple[Float[Array, "position lane unit"], list[Seam]]:
        values: Tree = Lookup(self.target_embedding[...], previous)
        leaving = []
        for layer, seam in zip(self.decoder, seams, strict=True):
            values, seam = (jax.checkpoint(layer.decode) if remat else layer.decode)(values, seam, memory, noise)
            leaving.append(seam)
        return values, leaving

    def head(self, states: Float[Array, "position lane unit"]) -> Float[Array, "position lane class"]:
        """The log probability of each symbol."""
        return jax.nn.log_softmax(self.output(states, self.target_embedding[...]))

    def states(self, pairs: Pairs, *, remat: bool = False) -> Float[Array, "position lane unit"]:
        """The decoder's states at each position of the target, given the true symbols before it."""
        previous = jnp.roll(pairs.targets, 1, axis=0).at[0].set(EDGE)
        return self.decode(*self.encode(pairs, remat=remat), previous, pairs.target_noise, remat=remat)[0]

    def loss(self, pairs: Pairs, block: int | None = None) -> Float[Array, ""]:
        """The summed cross-entropy. Exact. With `block` it keeps only each layer's outputs and recomputes the rest,
        and logits exist for only that many positions at a time."""

        def add(total: Array, part: tuple[Array, Array, Array]) -> tuple[Array, None]:
            states, targets, weights = part
            scores = self.output(states, self.target_embedding[...])
            loss, _ = Classes(smoothing=self.smoothing).loss(scores, Labelled(targets, weights, ABSENT), ())
            return total + loss, None

        states = self.states(pairs, remat=block is not None)
        return in_blocks(add, jnp.zeros((), states.dtype), (states, pairs.targets, pairs.weights), block)[0]
