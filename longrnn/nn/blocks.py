"""A layer run in blocks, with a record of each block's carries, for tagging from guessed seams."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from longrnn.nn.scan import Inputs, are_window_cells, positionwise, run, side_by_side


class BlockCarries(NamedTuple):
    """The carry that `entered` each block, the one that `left`, and the former's `Leeway`: `[block, lane, ...]`."""

    entered: Any
    left: Any
    kept: Any
    below: Any
    above: Any


def run_layer(
    block: int, tolerance: float, cells: Sequence[Any], carries: Sequence[Any], inputs: Inputs, flags: Sequence[Array]
) -> tuple[list[BlockCarries], Array]:
    """Each direction's passages, and the outputs. `block` divides the length, and `tolerance` is the back end's."""
    leeways = None
    if are_window_cells(cells):
        lefts, outputs, leeways = cells[0].run_blocks(cells, carries, inputs, flags, block)
    else:
        lefts, outputs = side_by_side(functools.partial(_run_in_blocks, block), cells, carries, inputs, flags)
    passages = [_passage(carries[side], left, side == 1, tolerance) for side, left in enumerate(lefts)]
    for side, leeway in enumerate(leeways or ()):
        entered, left, *usual = passages[side]
        passages[side] = BlockCarries(
            entered, left, *(both._replace(c=c) for both, c in zip(usual, leeway, strict=True))
        )
    return passages, outputs


def _passage(first: Any, left: Any, reverse: bool, tolerance: float) -> BlockCarries:
    """A passage with the leeway that any carry has: within the tolerance, an error is taken to be forgotten."""
    entered = jax.tree.map(lambda x, xs: jnp.r_[xs[1:], x[None]] if reverse else jnp.r_[x[None], xs[:-1]], first, left)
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
