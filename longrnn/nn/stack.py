"""Recurrent layers in one or both directions, as a function of one window and the seams at its edges."""

import functools
from collections.abc import Callable, Iterable, Sequence

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from longrnn.arrays import AnyArray, Tree
from longrnn.config import Architecture
from longrnn.kernels.portable import Backend
from longrnn.nn.blocks import Recording, record_cells
from longrnn.nn.cells import LSTMCell
from longrnn.nn.dropout import dropout
from longrnn.nn.remat import in_blocks
from longrnn.nn.scan import (
    Cell,
    Directions,
    Flags,
    Inputs,
    LayerResults,
    Lookup,
    are_window_cells,
    checked,
    fresh_carry,
    side_by_side,
)
from longrnn.stitch.seam import Seam

_RunLayer = Callable[[Directions], LayerResults]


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
        cell: Callable[..., Cell] = LSTMCell,
        rngs: nnx.Rngs,
    ) -> None:
        Architecture(hidden_size, layers, bidirectional=bidirectional, dropout=dropout)  # checks them
        self.dropout = dropout
        self.out_features = hidden_size * (2 if bidirectional else 1)
        self.widths = (in_features, *[self.out_features] * (layers - 1))
        self.forward = nnx.List([cell(width, hidden_size, rngs=rngs) for width in self.widths])
        self.backward = nnx.List([cell(width, hidden_size, rngs=rngs) for width in self.widths if bidirectional])

    @property
    def backend(self) -> Backend:
        """That of its cells, if they are longrnn's."""
        return self.forward[0].backend

    def fresh_seam(self, lanes: int) -> Seam:
        """The carries with which documents begin."""

        def carries(cells: Iterable[Cell]) -> tuple[Tree, ...]:
            return tuple(fresh_carry(cell, lanes, width) for cell, width in zip(cells, self.widths, strict=False))

        return Seam(carries(self.forward), carries(self.backward))

    def __call__(
        self,
        inputs: AnyArray | Lookup,
        seam: Seam | None = None,
        starts: Flags = None,
        ends: Flags = None,
        *,
        noise: AnyArray | None = None,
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
        given, flags = checked("stack", inputs, self.widths[0], starts, ends)
        seam = self.fresh_seam(flags[0].shape[1]) if seam is None else jax.tree.map(jnp.asarray, seam)
        return self._through_layers(given, seam, flags, noise, functools.partial(_run_layer, remat_block))

    def record(
        self, inputs: Inputs, seam: Seam, starts: Array, ends: Array, recording: Recording
    ) -> tuple[Array, Seam]:
        """The top layer's outputs, and in place of each carry that leaves, its `BlockCarries`."""
        return self._through_layers(inputs, seam, (starts, ends), None, functools.partial(record_cells, recording))

    def _through_layers(
        self, inputs: Inputs, seam: Seam, flags: Sequence[Array], noise: AnyArray | None, run_layer: _RunLayer
    ) -> tuple[Array, Seam]:
        sides = [self.forward, self.backward] if self.backward else [self.forward]
        leaving: tuple[list[Tree], list[Tree]] = ([], [])
        for layer, cells in enumerate(zip(*sides, strict=True)):
            entering = [seam[side][layer] for side in range(len(sides))]
            carries, outputs, _ = run_layer(Directions(cells, entering, inputs, flags[: len(sides)]))
            inputs = outputs = dropout(outputs, noise, self.dropout, site=layer + 1)
            for side, carry in enumerate(carries):
                leaving[side].append(carry)
        return outputs, Seam(*map(tuple, leaving))


def _run_layer(remat_block: int | None, layer: Directions) -> LayerResults:
    cell = layer.cells[0]
    lanes = layer.resets[0].shape[1]
    # XLA cannot drop the direction that a sweep does not need from a call with both, so that must be free.
    if remat_block is None and are_window_cells(layer.cells) and cell.backend.joins_directions(lanes):
        return cell.run_directions(layer)
    return side_by_side(layer, functools.partial(in_blocks, block=remat_block))
