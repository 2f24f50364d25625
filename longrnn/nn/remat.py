"""Remat in blocks. Exact: it keeps one carry a block, and the backward pass recomputes each block's activations."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp


def in_blocks(
    fn: Callable[[Any, Any], tuple[Any, Any]], carry: Any, inputs: Any, block: int | None, *, reverse: bool = False
) -> tuple[Any, Any]:
    """`fn(carry, inputs) -> (carry, outputs)`, called on `block` positions at a time, or on all if that is None.

    `inputs` and `outputs` are pytrees whose arrays start with the position axis.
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
