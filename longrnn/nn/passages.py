"""A layer run in blocks, with a record of each block's carries, for tagging from guessed seams."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from longrnn.kernels.types import TOLERANCE
from longrnn.nn.cells import LSTMCell, run_lstms_in_blocks
from longrnn.nn.scan import Inputs, positionwise, run, side_by_side


class Passage(NamedTuple):
    """The carry that `entered` each block, the one that `left`, and the former's `Leeway`: `[block, lane, ...]`."""

    entered: Any
    left: Any
    kept: Any
    below: Any
    above: Any


def run_layer(
    block: int, cells: Sequence[Any], carries: Sequence[Any], inputs: Inputs, flags: Sequence[Array]
) -> tuple[list[Passage], Array]:
    """Each direction's passages, and the outputs. `block` divides the length."""
    if not isinstance(cells[0], LSTMCell):
        lefts, outputs = side_by_side(functools.partial(_run_in_blocks, block), cells, carries, inputs, flags)
        return [_passage(carries[side], left, side == 1) for side, left in enumerate(lefts)], outputs
    lefts, outputs, leeways = run_lstms_in_blocks(cells, carries, inputs, flags, block)
    passages = []
    for side, (left, leeway) in enumerate(zip(lefts, leeways, strict=True)):
        usual = _passage(carries[side], left, side == 1)
        passages.append(Passage(*usual[:2], *(both._replace(c=c) for both, c in zip(usual[2:], leeway, strict=True))))
    return passages, outputs


def _passage(first: Any, left: Any, reverse: bool) -> Passage:
    """With the leeway of any carry: within the tolerance, an error is taken to be forgotten."""
    entered = jax.tree.map(lambda x, xs: jnp.r_[xs[1:], x[None]] if reverse else jnp.r_[x[None], xs[:-1]], first, left)
    near = jax.tree.map(lambda x: TOLERANCE * jnp.maximum(jnp.abs(x), 1), entered)
    return Passage(entered, left, jax.tree.map(jnp.zeros_like, entered), near, near)


def _run_in_blocks(block: int, cell: Any, carry: Any, inputs: Inputs, resets: Array, *, reverse: bool) -> Any:
    arrays, rebuild = positionwise(inputs)

    def step(carry: Any, part: tuple[Array, Array]) -> tuple[Any, Any]:
        result = run(cell, carry, rebuild(part[0]), part[1], reverse=reverse)
        return result[0], result

    blocks = jax.tree.map(lambda x: x.reshape(-1, block, *x.shape[1:]), (arrays, resets))
    left, outputs = jax.lax.scan(step, carry, blocks, reverse=reverse)[1]
    return left, jax.lax.collapse(outputs, 0, 2)
