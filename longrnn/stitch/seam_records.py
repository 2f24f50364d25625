"""One direction's carries for consecutive blocks, on the device, and the check that they join up.

Blocks are numbered in the carry's own direction, so the backward records are mirrored. What should enter a block is an
affine function of what should enter the one before. An accelerator composes those functions in a tree, for all blocks
at once. A CPU walks along them, and skips the stretches where nothing has changed.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

FIELDS = 5
"""Those of `BlockCarries`: entered, left, kept, below and above."""
_WAKE = 4
"""A repair is likely to make so many of the blocks after it wrong again."""


class SeamRecords(NamedTuple):
    """Each block's latest `BlockCarries`, flattened into units, and the carry that it should be given."""

    passages: Float[Array, "block field unit"]
    wanted: Float[Array, "edge unit"]
    """What should enter each block, and then what leaves the last, as of the last check."""
    wrong: Bool[Array, " block"]
    """The blocks whose outputs would change if they were given what they should be."""
    changed: Bool[Array, " block"]
    """Those that have run since the last check."""


def blank(blocks: int, units: int) -> SeamRecords:
    """Make the records of blocks that have not run, each of which is to be given zeros."""
    passages = jnp.zeros((blocks, FIELDS, units), jnp.float32)
    wanted = jnp.zeros((blocks + 1, units), jnp.float32)
    return SeamRecords(passages, wanted, jnp.zeros(blocks, bool), jnp.zeros(blocks, bool))


def recorded(records: SeamRecords, blocks: Int[Array, " run"], passages: Float[Array, "run field unit"]) -> SeamRecords:
    """Keep the passages of distinct `blocks`. Those of a block beyond the last are dropped."""
    return records._replace(
        passages=records.passages.at[blocks].set(passages, mode="drop", unique_indices=True),
        changed=records.changed.at[blocks].set(True, mode="drop", unique_indices=True),
    )


def checked(records: SeamRecords, entering: Float[Array, " unit"], *, walks: bool) -> SeamRecords:
    """Pass the carry that enters the first block through the records, to find what is wanted and what is wrong."""
    wanted, wrong = (walked if walks else composed)(records, entering)
    return SeamRecords(records.passages, wanted, wrong, jnp.zeros_like(records.changed))


def composed(records: SeamRecords, entering: Array) -> tuple[Array, Array]:
    """Give `wanted` and `wrong` from all the records, in a number of steps that is logarithmic in theirs."""

    def one_after_another(first: tuple[Array, Array], second: tuple[Array, Array]) -> tuple[Array, Array]:
        return first[0] * second[0], second[0] * first[1] + second[1]

    # Errors are composed, and not carries: those may be near 1,000, and their rounding would exceed the tolerance.
    entered, left, kept, below, above = jnp.unstack(records.passages, axis=1)
    gaps = jnp.concatenate([entering[None], left[:-1]]) - entered
    _, errors = jax.lax.associative_scan(one_after_another, (jnp.roll(kept, 1, axis=0), gaps))
    wanted = jnp.concatenate([entering[None], left + kept * errors])
    return wanted, _shows(errors, below, above)


def walked(records: SeamRecords, entering: Array) -> tuple[Array, Array]:
    """Give `wanted` and `wrong`, block after block, from each change until the carry is what it was before."""
    count = len(records.changed)
    changes = jnp.where(jnp.append(records.changed, True), jnp.arange(count + 1, dtype=jnp.int32), count)
    next_change = jax.lax.cummin(changes, reverse=True)

    def visit(state: tuple[Array, Array, Array, Array, Array]) -> tuple[Array, Array, Array, Array, Array]:
        block, running, before, wanted, wrong = state
        entered, left, kept, below, above = records.passages[block]
        error = running - entered
        leaving = left + kept * error
        following = jnp.where((leaving == before).all(), next_change[block + 1], block + 1)
        wanted = jax.lax.dynamic_update_index_in_dim(wanted, leaving, block + 1, 0)
        wrong = jax.lax.dynamic_update_index_in_dim(wrong, _shows(error, below, above), block, 0)
        return following, wanted[following], wanted[jnp.minimum(following + 1, count)], wanted, wrong

    # Rows are read after the write and carried along, since XLA would copy all of `wanted` to read one before it.
    wanted = records.wanted.at[0].set(entering)
    start = (jnp.int32(0), entering, wanted[1], wanted, records.wrong)
    return jax.lax.while_loop(lambda state: state[0] < count, visit, start)[3:]


def foremost(wrong: Bool[Array, " block"]) -> Bool[Array, " block"]:
    """Find the wrong blocks with no other one just upstream, whose repair would make them wrong again."""
    padded = jnp.pad(wrong, (_WAKE, 0))
    upstream = jnp.stack([padded[start : start + len(wrong)] for start in range(_WAKE)])
    return wrong & ~upstream.any(0)


def _shows(errors: Array, below: Array, above: Array) -> Array:
    """Whether any unit's error is beyond its leeway. A NaN is, and so ends in plain sweeps."""
    return ~((-below <= errors) & (errors <= above)).all(-1)
