"""What a network is called with beside its inputs: the way by which anything may pass between positions."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array

from longrnn.arrays import AnyArray, Tree
from longrnn.data.windows import ABSENT, Window
from longrnn.errors import LongRNNError, quote
from longrnn.nn.blocks import Recording
from longrnn.nn.dropout import bits_of_units, dropout, varied
from longrnn.nn.layer import Directed, Layer, require_sizes
from longrnn.nn.pooling import POOLS
from longrnn.nn.scan import Lookup, dense
from longrnn.nn.stack import Stack
from longrnn.stitch.seam import Seam

_PLACES = 1 << 16
"""The noise of a step's positions is varied by numbers from here on, which no layer has."""
_DRAWS = 1 << 17
"""Likewise for the calls of `Context.uniform`."""
_FLOAT_BITS = 24


class Sizes(NamedTuple):
    """What the data decides about a network. Its inputs are ids or, if `ids` is 0, features."""

    ids: int
    """The rows that an embedding needs, n-grams included. It is 0 if the inputs are numbers."""
    features: int
    """The width of the inputs, if they are numbers. For a text, that of `Context.features`, or 0."""
    classes: int
    """How many scores the network must give at each position."""
    stride: int = 1
    """The positions in a recurrent step."""
    spellings: int = 0
    """If positions are words: the columns of ids that follow the form's, and describe the word's spelling."""

    @property
    def beside_ids(self) -> int:
        """The width of the numbers beside a text."""
        return self.features if self.ids else 0


class HaloNetwork(nnx.Module):
    """A built-in network that is called with `[step, lane, position, column]`: each step, and a halo on each side."""

    halo: int


class Scores(NamedTuple):
    """A network's scores before its last layer has been applied, which the trainer may do for a block at a time."""

    layer: Callable[[Tree], Array]
    states: Tree


class LayerCall(NamedTuple):
    """A call of `Context.run`."""

    layer: object
    inputs: Tree
    outputs: Array
    reverse: bool


class Context:
    """One window, as a network sees it. The trainer makes it, and calls `network(inputs, context)`.

    Whatever mixes positions must go through `run`. All else that a network does must treat each position of each lane
    by itself. Then its result is the same for any window, lane split or number of devices.

    With a stride, a window is whole steps, and the positions within a step may mix freely.
    """

    def __init__(
        self,
        window: Window,
        seam: Seam | None,
        remat_block: int | None = None,
        recording: Recording | None = None,
        stride: int = 1,
    ) -> None:
        """Without a `seam`, each layer starts afresh. With a `recording`, `BlockCarries` leave in place of carries."""
        self._window = window
        self._entering = seam
        self._remat_block = remat_block
        self._recording = recording
        self._stride = stride
        self._dropouts = 0
        self.leaving = Seam((), ())
        """The carries that leave the window, of the layers that have run so far."""
        self.calls: list[LayerCall] = []
        self._draws = 0
        self.features: Array = ABSENT
        """The standardised numbers beside a text, `[position, lane, sizes.features]`, or None if it has none."""
        self.losses: dict[str, Array] = {}
        """What `add_loss` has been given in training, with zeros for padding."""
        self.reads_documents = False
        """Whether the network has needed the window's `documents`."""

    @property
    def training(self) -> bool:
        """Whether the network is being trained, and so whether dropout is on."""
        return self._window.noise is not None

    def run(self, layer: Any, inputs: Tree, *, reverse: bool = False) -> Array:
        """Run a `Layer`, a `Stack` or a `Conv` over `[position, lane, feature]`, with its carries, resets and remat.

        With `reverse`, a `Layer` reads from right to left. Each call has its own carries, so a layer may run more
        than once.

        With a stride, a `Stack` reads the mean of each step, and its outputs stand for all the step's positions. To
        read a step in another way, give it `[step, lane, feature]`, as `fold` makes them, and `unfold` its outputs.
        """
        name = type(layer).__name__
        runner = Directed(layer, reverse=reverse) if isinstance(layer, Layer) else layer
        if not hasattr(runner, "fresh_seam"):
            raise LongRNNError(
                f"context.run takes a longrnn.nn.Stack, Conv or Layer, and got a {name}. Give a recurrent cell to a "
                "Stack as `cell`, and call a layer that treats each position by itself directly."
            )
        if reverse and runner is layer:
            raise LongRNNError(f"reverse=True is for a longrnn.nn.Layer, and a {name} has its own directions. Drop it.")
        if self._by_position(inputs) and isinstance(layer, Stack):
            steps = dense(inputs).reshape(len(self._window.inputs), self._stride, *dense(inputs).shape[1:])
            return jnp.repeat(self.run(layer, steps.mean(1)), self._stride, axis=0)
        starts, ends, noise = self._flags(inputs)
        seam = self._next_seam(runner.fresh_seam(starts.shape[1]))
        if recording := self._recording:
            block = recording.block * (len(starts) // len(self._window.inputs))
            outputs, leaving = runner.record(inputs, seam, starts, ends, recording._replace(block=block))
        else:
            noise = None if noise is None else varied(noise, 2 * len(self.calls))
            outputs, leaving = runner(inputs, seam, starts, ends, noise=noise, remat_block=self._remat_block)
        self.leaving = Seam(self.leaving.forward + leaving.forward, self.leaving.backward + leaving.backward)
        self.calls.append(LayerCall(layer, inputs, outputs, reverse))
        return outputs

    def pool(self, values: Array, how: str, *, scores: Array | None = None) -> Array:
        """Give the `mean`, `max`, `attention` or `first` of `[position, lane, feature]`, in the document so far.

        The result at a document's last position thus covers the whole document. Attention is a mean that is weighted by
        the softmax of `scores` over the positions. `scores` are `[position, lane]` or have the shape of `values`. By
        default they are `values`.
        """
        if not isinstance(how, str) or how not in POOLS:
            raise LongRNNError(f"context.pool got {quote(how)}. It takes {' or '.join(map(repr, POOLS))}.")
        if scores is not None and (how != "attention" or scores.shape not in (values.shape, *_one_each(values))):
            raise LongRNNError(
                f"context.pool got scores {scores.shape} for the {how} of {values.shape}. Only attention takes "
                "scores, which are [position, lane] or have the shape of the values."
            )
        units = values.reshape(*values.shape[:2], -1)
        inputs: Tree = units
        if how == "attention":
            own = units if scores is None else scores.reshape(*units.shape[:2], -1)
            inputs = (units, jnp.broadcast_to(own, units.shape))
        return self.run(POOLS[how](units.shape[2], units.dtype), inputs).reshape(values.shape)

    def fold(self, values: Array) -> Array:
        """Set each step's positions side by side: `[position, lane, feature]` to `[step, lane, stride * feature]`."""
        return folded(values, self._stride)

    def unfold(self, values: Array) -> Array:
        """Undo `fold`: `[step, lane, stride * feature]` to `[position, lane, feature]`."""
        if values.shape[-1] % self._stride:
            raise LongRNNError(
                f"context.unfold got {values.shape[-1]} features. Give it a multiple of the stride, {self._stride}."
            )
        return unfolded(values.reshape(*values.shape[:2], self._stride, -1))

    def dropout(self, values: Array, rate: float) -> Array:
        """In training, drop a share of `[position, lane, ...]`. Each call has its own mask, the same in every sweep."""
        if not 0 <= rate < 1:
            raise LongRNNError(f"The rate of context.dropout is {quote(rate)}. It must be at least 0 and below 1.")
        noise = self._flags(values)[2]
        noise = None if noise is None else varied(noise, max(0, 2 * self._dropouts - 1))
        self._dropouts += 1
        units = jnp.reshape(values, (*values.shape[:2], -1))
        return dropout(units, noise, rate, site=0).reshape(values.shape)

    def uniform(self, width: int, per: str = "position") -> Array:
        """Give random numbers `[position, lane, width]` in [0, 1), for augmentation. Outside training they are 0.5.

        With `per="document"`, all positions of a document, or of a piece that truncated training has cut from one, get
        the same. Each call and each epoch has its own, which are the same in every sweep and after a resume.
        """
        require_sizes(width=width)
        if per not in ("position", "document"):
            raise LongRNNError(f"context.uniform got per={quote(per)}. It takes 'position' or 'document'.")
        steps, lanes = self._window.starts.shape
        if not self.training:
            return jnp.full((steps * self._stride, lanes, width), 0.5, jnp.float32)
        noise = self._noise_of_positions()
        if per == "document":
            noise = jnp.repeat(self._documents().max(2), self._stride, axis=0)
        self._draws += 1
        bits = bits_of_units(varied(noise, _DRAWS + self._draws), width, site=0)
        return (bits >> 32 - _FLOAT_BITS).astype(jnp.float32) * 2.0**-_FLOAT_BITS

    def add_loss(self, name: str, values: Array) -> None:
        """In training, add the mean of `values[position, lane]` to the loss, over all positions, labelled or not.

        Padding is left out. The log has that mean as `loss_NAME`. Calls with the same name add up.
        """
        if not (isinstance(name, str) and name.isidentifier()):
            raise LongRNNError(f"context.add_loss got the name {quote(name)}. Give a word, such as 'smoothness'.")
        steps, lanes = self._window.starts.shape
        if jnp.shape(values) not in ((steps, lanes), (steps * self._stride, lanes)):
            raise LongRNNError(
                f"context.add_loss got {jnp.shape(values)} for {quote(name)}. Give one value for each [position, "
                f"lane], here {(steps * self._stride, lanes)}: the trainer takes their mean."
            )
        if self.training:
            by_position = jnp.repeat(values, steps * self._stride // len(values), axis=0)
            self.losses[name] = self.losses.get(name, 0) + jnp.where(self.real, by_position, 0)

    @property
    def real(self) -> Array:
        """In training, whether each `[position, lane]` is of a document, and not padding."""
        return unfolded(self._documents()) > 0

    def output(self, layer: Callable[[Tree], Array], states: Tree) -> Scores:
        """Stands for `layer(states)`, as the value that a network returns. Using it is optional.

        Under remat the scores then never exist for a whole window, which matters with thousands of classes. And
        `Model.hidden_states` gives `states`, where otherwise it gives the result of the last `run`.
        """
        return Scores(layer, states)

    def _by_position(self, values: Tree) -> bool:
        """Whether there is a stride, and the values have a row for each position and not for each step."""
        rows: Tree = values.ids if isinstance(values, Lookup) else jax.tree.leaves(values)[0]
        return self._stride > 1 and len(rows) == self._stride * len(self._window.inputs)

    def _flags(self, values: Tree) -> tuple[AnyArray, AnyArray, AnyArray | None]:
        """The starts, the ends and the noise for each row of the values."""
        window = self._window
        if not self._by_position(values):
            return window.starts, window.ends, window.noise
        noise = self._noise_of_positions() if self.training else None
        return at_place(window.starts, 0, self._stride), at_place(window.ends, self._stride - 1, self._stride), noise

    def _noise_of_positions(self) -> AnyArray:
        noise = self._window.noise
        if self._stride == 1:
            return noise
        return unfolded(jnp.stack([varied(noise, _PLACES + place) for place in range(self._stride)], axis=2))

    def _documents(self) -> Array:
        """The window's `documents`, as `[step, lane, position]`."""
        self.reads_documents = True
        return jnp.reshape(self._window.documents, (*self._window.starts.shape, -1))

    def _next_seam(self, fresh: Seam) -> Seam:
        """The entering carries of the next layer, which has as many on each side as `fresh`."""
        if self._entering is None:
            return fresh
        sides = zip(self._entering, self.leaving, fresh, strict=True)
        return Seam(*(entering[len(used) : len(used) + len(own)] for entering, used, own in sides))


def _one_each(values: Array) -> list[tuple[int, ...]]:
    """The shapes of one number for each position and lane."""
    return [values.shape[:2], (*values.shape[:2], 1)]


def folded(values: Array, stride: int) -> Array:
    """Turn `[position, lane, ...]` into `[step, lane, stride * ...]`."""
    return jax.lax.collapse(values.reshape(-1, stride, *values.shape[1:]).swapaxes(1, 2), 2)


def unfolded(values: AnyArray) -> Array:
    """Turn `[step, lane, position, ...]` into `[position, lane, ...]`."""
    return jax.lax.collapse(jnp.swapaxes(values, 1, 2), 0, 2)


def at_place(flags: AnyArray, place: int, stride: int) -> Array:
    """Turn the flags of steps into those of positions, each at the same `place` within its step."""
    return unfolded(jnp.asarray(flags)[..., None] & (jnp.arange(stride) == place))
