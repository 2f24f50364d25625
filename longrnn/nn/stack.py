"""Recurrent layers in one or both directions, as a function of one window and the seams at its edges."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from longrnn.config import Architecture
from longrnn.nn.blocks import Recording, record_cells
from longrnn.nn.cells import LSTMCell
from longrnn.nn.dropout import dropout
from longrnn.nn.remat import in_blocks
from longrnn.nn.scan import are_window_cells, checked_flags, fresh_carry, positionwise, run, side_by_side
from longrnn.stitch.seam import Seam


class Stack(nnx.Module):
    """`layers` recurrent layers. Each reads both directions of the one below, as in PyTorch's `nn.LSTM`.

    `cell(in_features, hidden_size, rngs=rngs)` makes each cell. Any Flax NNX recurrent cell will do, such as
    `nnx.GRUCell`. Dropout acts on every layer's outputs, the top one's included.
    """

    def __init__(
        self,
        in_features: int,
        hidden_size: int,
        *,
        layers: int = 1,
        bidirectional: bool = True,
        dropout: float = 0.0,
        cell: Callable[..., Any] = LSTMCell,
        rngs: nnx.Rngs,
    ) -> None:
        Architecture(hidden_size, layers, bidirectional=bidirectional, dropout=dropout)  # checks them
        self.dropout = dropout
        self.out_features = hidden_size * (2 if bidirectional else 1)
        self.widths = (in_features, *[self.out_features] * (layers - 1))
        self.forward = nnx.List([cell(width, hidden_size, rngs=rngs) for width in self.widths])
        self.backward = nnx.List([cell(width, hidden_size, rngs=rngs) for width in self.widths if bidirectional])

    def fresh_seam(self, lanes: int) -> Seam:
        """The carries with which documents begin."""

        def carries(cells: Any) -> tuple[Any, ...]:
            return tuple(fresh_carry(cell, lanes, width) for cell, width in zip(cells, self.widths, strict=False))

        return Seam(carries(self.forward), carries(self.backward))

    def __call__(
        self,
        inputs: Any,
        seam: Seam | None = None,
        starts: Any = None,
        ends: Any = None,
        *,
        noise: Any = None,
        remat_block: int | None = None,
    ) -> tuple[Float[Array, "position lane hidden"], Seam]:
        """The top layer's outputs, and the carries that leave the window.

        Args:
            inputs: floats `[position, lane, in_features]`, or a `Lookup` of them.
            seam: the carries that enter the window. By default fresh ones.
            starts: bool `[position, lane]`, where the forward carries are reset.
            ends: the same for the backward carries.
            noise: uint32 `[position, lane]` random bits, which turn dropout on.
            remat_block: keep only the layers' outputs for the backward pass, and recompute the rest in blocks of this
                many positions. The result is the same.
        """
        inputs = jax.tree.map(jnp.asarray, inputs)
        flags = checked_flags("stack", inputs, self.widths[0], starts, ends)
        seam = self.fresh_seam(flags[0].shape[1]) if seam is None else jax.tree.map(jnp.asarray, seam)
        return self._through_layers(inputs, seam, flags, noise, functools.partial(_run_layer, remat_block))

    def record(self, inputs: Any, seam: Seam, starts: Array, ends: Array, recording: Recording) -> tuple[Array, Seam]:
        """The top layer's outputs, and in place of each carry that leaves, its `BlockCarries`."""
        return self._through_layers(inputs, seam, (starts, ends), None, functools.partial(record_cells, recording))

    def _through_layers(
        self, inputs: Any, seam: Seam, flags: Sequence[Array], noise: Any, layer_fn: Callable[..., Any]
    ) -> tuple[Array, Seam]:
        """Call `layer_fn(cells, carries, inputs, flags) -> (what leaves, outputs)` for each layer."""
        sides = [self.forward, self.backward] if self.backward else [self.forward]
        leaving: tuple[list[Any], list[Any]] = ([], [])
        for layer, cells in enumerate(zip(*sides, strict=True)):
            carries, outputs = layer_fn(cells, [seam[side][layer] for side in range(len(sides))], inputs, flags)
            inputs = dropout(outputs, noise, self.dropout, site=layer + 1)
            for side, carry in enumerate(carries):
                leaving[side].append(carry)
        return inputs, Seam(*map(tuple, leaving))


def _run_layer(
    block: int | None, cells: Sequence[Any], carries: Sequence[Any], inputs: Any, flags: Sequence[Array]
) -> tuple[list[Any], Array]:
    # XLA cannot drop the direction that a sweep does not need from a call with both, so that must be free.
    if block is None and are_window_cells(cells) and cells[0].joins_directions(flags[0].shape[1]):
        return cells[0].run_directions(cells, carries, inputs, flags)
    return side_by_side(functools.partial(_run_with_remat, block), cells, carries, inputs, flags)


def _run_with_remat(block: int | None, cell: Any, carry: Any, inputs: Any, resets: Array, *, reverse: bool) -> Any:
    arrays, rebuild = positionwise(inputs)

    def run_block(carry: Any, part: tuple[Array, Array]) -> tuple[Any, Array]:
        return run(cell, carry, rebuild(part[0]), part[1], reverse=reverse)

    return in_blocks(run_block, carry, (arrays, resets), block, reverse=reverse)
