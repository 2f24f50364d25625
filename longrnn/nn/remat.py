"""Loops over blocks of positions. Inputs and outputs are pytrees whose arrays start with the position axis."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from longrnn.arrays import Tree

BlockFn = Callable[[Tree, Tree], tuple[Tree, Tree]]
"""`fn(carry, inputs) -> (carry, outputs)`."""


def in_blocks(fn: BlockFn, carry: Tree, inputs: Tree, block: int | None, *, reverse: bool = False) -> tuple[Tree, Tree]:
    """Call `fn` on `block` positions at a time with remat, or on all if that is None.

    It is exact: it keeps one carry a block, and the backward pass recomputes each block's activations.
    """
    positions = len(jax.tree.leaves(inputs)[0])
    if block is None or block >= positions:
        return fn(carry, inputs)
    whole = positions - positions % block
    blocks = jax.tree.map(lambda x: x[:whole].reshape(-1, block, *x.shape[1:]), inputs)
    rest = jax.tree.map(lambda x: x[whole:], inputs)
    tail = None
    if reverse and whole < positions:
        carry, tail = jax.checkpoint(fn)(carry, rest)
    carry, outputs = jax.lax.scan(jax.checkpoint(fn, prevent_cse=False), carry, blocks, reverse=reverse)
    outputs = jax.tree.map(lambda x: x.reshape(whole, *x.shape[2:]), outputs)
    if not reverse and whole < positions:
        carry, tail = jax.checkpoint(fn)(carry, rest)
    return carry, outputs if tail is None else jax.tree.map(lambda *xs: jnp.concatenate(xs), outputs, tail)


def recorded(fn: BlockFn, carry: Tree, inputs: Tree, block: int, *, reverse: bool = False) -> tuple[Tree, jax.Array]:
    """Call `fn` on whole blocks of positions. Gives the carry that leaves each, `[block, ...]`, and the outputs."""

    def step(carry: Tree, part: Tree) -> tuple[Tree, Tree]:
        result = fn(carry, part)
        return result[0], result

    blocks = jax.tree.map(lambda x: x.reshape(-1, block, *x.shape[1:]), inputs)
    left, outputs = jax.lax.scan(step, carry, blocks, reverse=reverse)[1]
    return left, jax.lax.collapse(outputs, 0, 2)
