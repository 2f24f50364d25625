"""Layers run in blocks, with a record of each block's carries, for tagging from guessed seams."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from longrnn.nn.scan import Inputs, are_window_cells, positionwise, run, side_by_side, stands_for_call
from longrnn.stitch.seam import BACKWARD


class Recording(NamedTuple):
    """A request for each block's carries."""

    block: int
    """Its positions, which divide the window's."""
    tolerance: float
    """The back end's."""


class BlockCarries(NamedTuple):
    """The carry that `entered` each block, the one that `left`, and the former's `Leeway`: `[block, lane, ...]`."""

    entered: Any
    left: Any
    kept: Any
    below: Any
    above: Any


def can_record(layer: Any) -> bool:
    """Whether a layer has a `record` that computes what its `__call__` does."""
    return stands_for_call(type(layer), "record")


def record_cells(
    recording: Recording, cells: Sequence[Any], carries: Sequence[Any], inputs: Inputs, flags: Sequence[Array]
) -> tuple[list[BlockCarries], Array]:
    """Run a recurrent layer. Gives each direction's carries, and the outputs."""
    block, tolerance = recording
    leeways = None
    if are_window_cells(cells):
        lefts, outputs, leeways = cells[0].run_blocks(cells, carries, inputs, flags, block)
    else:
        lefts, outputs = side_by_side(functools.partial(_run_in_blocks, block), cells, carries, inputs, flags)
    records = [block_carries(carries[side], left, side, tolerance) for side, left in enumerate(lefts)]
    for side, leeway in enumerate(leeways or ()):
        entered, left, *usual = records[side]
        measured = (both._replace(c=c) for both, c in zip(usual, leeway, strict=True))
        records[side] = BlockCarries(entered, left, *measured)
    return records, outputs


def block_carries(first: Any, left: Any, side: int, tolerance: float) -> BlockCarries:
    """The record of a carry with the usual leeway: within the tolerance, an error is taken to be forgotten."""

    def shifted(carry: Array, leaving: Array) -> Array:
        return jnp.r_[leaving[1:], carry[None]] if side == BACKWARD else jnp.r_[carry[None], leaving[:-1]]

    entered = jax.tree.map(shifted, first, left)
    near = jax.tree.map(lambda x: tolerance * jnp.maximum(jnp.abs(x), 1), entered)
    return BlockCarries(entered, left, jax.tree.map(jnp.zeros_like, entered), near, near)


def _run_in_blocks(block: int, cell: Any, carry: Any, inputs: Inputs, resets: Array, *, reverse: bool) -> Any:
    arrays, rebuild = positionwise(inputs)

    def step(carry: Any, part: tuple[Array, Array]) -> tuple[Any, Any]:
        result = run(cell, carry, rebuild(part[0]), part[1], reverse=reverse)
        return result[0], result

    blocks = jax.tree.map(lambda x: x.reshape(-1, block, *x.shape[1:]), (arrays, resets))
    left, outputs = jax.lax.scan(step, carry, blocks, reverse=reverse)[1]
    return left, jax.lax.collapse(outputs, 0, 2)
