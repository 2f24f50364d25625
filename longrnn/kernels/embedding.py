"""Embedding lookups whose gradient needs no scatter.

A GPU's scatter adds in an order that differs from run to run, and XLA's deterministic form of it is a loop over
positions. Here the positions are sorted by id, and equal ids are summed by two small matrix products: within blocks of
the sorted order, and then across them. For n positions that takes about n^(4/3) operations a feature, whatever the size
of the table and however often an id repeats.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from longrnn.arrays import Tree


@jax.custom_vjp
def lookup_without_scatter(
    table: Float[Array, "row feature"], ids: Int[Array, "*batch"]
) -> Float[Array, "*batch feature"]:
    """`table[ids]`."""
    return table[ids]


def _backward(residuals: Tree, cotangents: Array) -> tuple[Array, None]:
    table, ids = residuals
    rows = len(table)
    ids = ids.ravel().astype(jnp.int32)
    return sum_by_id(jnp.where(ids < 0, ids + rows, ids), cotangents.reshape(-1, table.shape[1]), rows), None


lookup_without_scatter.defvjp(lambda table, ids: (table[ids], (table, ids)), _backward)


def sum_by_id(
    ids: Int[Array, " position"], values: Float[Array, "position feature"], rows: int
) -> Float[Array, "row feature"]:
    """For each id below `rows`, the sum of the values that have it."""
    block = 1 << (2 * len(ids)).bit_length() // 3  # the cube root balances the two products
    padding = block - len(ids) % block
    padded = jnp.pad(ids, (0, padding), constant_values=rows)
    ids, order = jax.lax.sort((padded, jnp.arange(len(padded))), num_keys=1, is_stable=True)
    blocks = ids.reshape(-1, block)
    values = values.take(order, axis=0, mode="fill", fill_value=0).reshape(*blocks.shape, -1)

    within = _masked_sums(blocks[:, :, None] == blocks[:, None, :], values)
    # Only a block's last id can go on in later blocks, where it is the first.
    later = jnp.arange(len(blocks))[:, None] < jnp.arange(len(blocks))
    beyond = _masked_sums(later & (blocks[:, -1, None] == blocks[:, 0]), within[:, 0])
    totals = within + jnp.where((blocks == blocks[:, -1:])[..., None], beyond[:, None], 0)

    wanted = jnp.arange(rows)
    first = jnp.searchsorted(ids, wanted, method="scan_unrolled")
    return jnp.where((ids[first] == wanted)[:, None], jax.lax.collapse(totals, 0, 2)[first], 0)


def _masked_sums(mask: Array, values: Array) -> Array:
    return jnp.matmul(mask.astype(values.dtype), values, precision="highest")
