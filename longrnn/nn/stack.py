"""Recurrent layers in one or both directions, as a function of one window and the seams at its edges."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from longrnn.config import Architecture
from longrnn.errors import LongRNNError
from longrnn.nn.cells import LSTMCell
from longrnn.nn.dropout import dropout
from longrnn.nn.remat import in_blocks
from longrnn.nn.scan import Lookup, are_window_cells, fresh_carry, positionwise, run, side_by_side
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
        shape = (*inputs.ids.shape, inputs.table.shape[-1]) if isinstance(inputs, Lookup) else inputs.shape
        flags = [jnp.zeros(shape[:2], bool) if f is None else jnp.asarray(f, bool) for f in (starts, ends)]
        if shape[2:] != self.widths[:1] or any(flag.shape != shape[:2] for flag in flags):
            raise LongRNNError(
                f"The stack takes inputs [position, lane, {self.widths[0]}] and flags [position, lane], but got "
                f"{shape}, {flags[0].shape} and {flags[1].shape}."
            )
        seam = self.fresh_seam(shape[1]) if seam is None else jax.tree.map(jnp.asarray, seam)
        return run_layers(self, inputs, seam, flags, noise, functools.partial(_run_layer, remat_block))


def run_layers(
    stack: Stack, inputs: Any, seam: Seam, flags: Sequence[Array], noise: Any, layer_fn: Callable[..., Any]
) -> tuple[Array, Seam]:
    """The top layer's outputs, and what `layer_fn(cells, carries, inputs, flags)` gives for the carries that leave."""
    layers = []
    for layer, cells in enumerate(zip(*filter(len, (stack.forward, stack.backward)), strict=True)):
        leaving, outputs = layer_fn(cells, [side[layer] for side in seam if side], inputs, flags)
        inputs = dropout(outputs, noise, stack.dropout, site=layer + 1)
        layers.append(leaving)
    return inputs, Seam(*[*zip(*layers, strict=True), ()][:2])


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
