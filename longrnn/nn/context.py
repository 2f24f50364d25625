"""What a network is called with beside its inputs: the way by which anything may pass between positions."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array

from longrnn.data.windows import Window
from longrnn.errors import LongRNNError, quote
from longrnn.nn.blocks import Recording
from longrnn.nn.dropout import dropout, varied
from longrnn.stitch.seam import Seam


class Sizes(NamedTuple):
    """What the data decides about a network. Its inputs are ids or features, and the other count is 0."""

    ids: int
    """The rows that an embedding needs, n-grams included."""
    features: int
    """The width of the inputs, if they are numbers."""
    classes: int
    """The scores that it must give at each position."""


class Scores(NamedTuple):
    """A network's scores before its last layer has been applied, which the trainer may do for a block at a time."""

    layer: Callable[[Array], Array]
    states: Array


class LayerCall(NamedTuple):
    """A call of `Context.run`."""

    layer: Any
    inputs: Any
    outputs: Array


class Context:
    """One window, as a network sees it. The trainer makes it, and calls `network(inputs, context)`.

    Whatever mixes positions must go through `run`. All else that a network does must treat each position of each lane
    by itself. Then its result is the same for any window, lane split or number of devices.
    """

    def __init__(
        self, window: Window, seam: Seam | None, remat_block: int | None = None, recording: Recording | None = None
    ) -> None:
        """Without a `seam`, each layer starts afresh. With a `recording`, `BlockCarries` leave in place of carries."""
        self._window = window
        self._entering = seam
        self._remat_block = remat_block
        self._recording = recording
        self._dropouts = 0
        self.leaving = Seam((), ())
        """The carries that leave the window, of the layers that have run so far."""
        self.calls: list[LayerCall] = []

    @property
    def training(self) -> bool:
        """Whether dropout is on."""
        return self._window.noise is not None

    def run(self, layer: Any, inputs: Any) -> Array:
        """Run a `Stack` or a `Conv` over `[position, lane, feature]`, with its carries, resets, remat and dropout.

        A layer of your own needs their `fresh_seam` and `__call__`. Each call has its own carries, so a layer may run
        more than once.
        """
        if not hasattr(layer, "fresh_seam"):
            raise LongRNNError(
                f"context.run takes a longrnn.nn.Stack or a longrnn.nn.Conv, and got a {type(layer).__name__}. Give a "
                "recurrent cell to a Stack as `cell`, and call a layer that treats each position by itself directly."
            )
        window = self._window
        seam = self._next_seam(layer.fresh_seam(window.inputs.shape[1]))
        if self._recording:
            outputs, leaving = layer.record(inputs, seam, window.starts, window.ends, self._recording)
        else:
            noise = varied(window.noise, 2 * len(self.calls))
            outputs, leaving = layer(
                inputs, seam, window.starts, window.ends, noise=noise, remat_block=self._remat_block
            )
        self.leaving = Seam(self.leaving.forward + leaving.forward, self.leaving.backward + leaving.backward)
        self.calls.append(LayerCall(layer, inputs, outputs))
        return outputs

    def dropout(self, values: Array, rate: float) -> Array:
        """In training, drop a share of `[position, lane, ...]`. Each call has its own mask, the same in every sweep."""
        if not 0 <= rate < 1:
            raise LongRNNError(f"The rate of context.dropout is {quote(rate)}. It must be at least 0 and below 1.")
        noise = varied(self._window.noise, max(0, 2 * self._dropouts - 1))
        self._dropouts += 1
        units = jnp.reshape(values, (*values.shape[:2], -1))
        return dropout(units, noise, rate, site=0).reshape(values.shape)

    def output(self, layer: Callable[[Array], Array], states: Array) -> Scores:
        """Stands for `layer(states)`, as the value that a network returns. Using it is optional.

        Under remat the scores then never exist for a whole window, which matters with thousands of classes. And
        `Model.hidden_states` gives `states`, where otherwise it gives the result of the last `run`.
        """
        return Scores(layer, states)

    def _next_seam(self, fresh: Seam) -> Seam:
        """The entering carries of the next layer, which has as many on each side as `fresh`."""
        if self._entering is None:
            return fresh
        sides = zip(self._entering, self.leaving, fresh, strict=True)
        return Seam(*(entering[len(used) : len(used) + len(own)] for entering, used, own in sides))
