"""Layers run in blocks, with a record of each block's carries, for tagging from guessed seams."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from longrnn.arrays import Tree
from longrnn.nn.remat import recorded
from longrnn.nn.scan import Directions, LayerResults, are_window_cells, side_by_side
from longrnn.stitch.seam import BACKWARD


class Recording(NamedTuple):
    """A request for each block's carries."""

    block: int
    """Its positions, which divide the window's."""
    tolerance: float
    """The back end's."""


class BlockCarries(NamedTuple):
    """The carry that `entered` each block, the one that `left`, and the former's `Leeway`: `[block, lane, ...]`."""

    entered: Tree
    left: Tree
    kept: Tree
    below: Tree
    above: Tree


def record_cells(recording: Recording, layer: Directions) -> LayerResults:
    """Run a recurrent layer, and give each direction's `BlockCarries` in place of the carry that leaves it."""
    block, tolerance = recording
    if are_window_cells(layer.cells):
        lefts, outputs, leeways = layer.cells[0].run_directions(layer._replace(block=block))
    else:
        lefts, outputs, leeways = side_by_side(layer, functools.partial(recorded, block=block))
    records = [block_carries(layer.carries[side], left, side, tolerance) for side, left in enumerate(lefts)]
    for side, leeway in enumerate(leeways):
        entered, left, *usual = records[side]
        measured = (both._replace(c=c) for both, c in zip(usual, leeway, strict=True))
        records[side] = BlockCarries(entered, left, *measured)
    return LayerResults(records, outputs)


def block_carries(first: Tree, left: Tree, side: int, tolerance: float) -> BlockCarries:
    """The record of a carry with the usual leeway: within the tolerance, an error is taken to be forgotten."""

    def shifted(carry: Array, leaving: Array) -> Array:
        return jnp.r_[leaving[1:], carry[None]] if side == BACKWARD else jnp.r_[carry[None], leaving[:-1]]

    entered = jax.tree.map(shifted, first, left)
    near = jax.tree.map(lambda x: tolerance * jnp.maximum(jnp.abs(x), 1), entered)
    return BlockCarries(entered, left, jax.tree.map(jnp.zeros_like, entered), near, near)
