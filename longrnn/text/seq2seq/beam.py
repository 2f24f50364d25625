"""Beam search for a batch of sources, as one compiled loop."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from longrnn.data.encoders.alphabet import UNKNOWN
from longrnn.data.encoders.vocabulary import EDGE
from longrnn.stitch.seam import Seam
from longrnn.text.seq2seq.buckets import Pairs
from longrnn.text.seq2seq.translator import Translator


class _Beams(NamedTuple):
    position: jax.Array
    symbols: jax.Array
    """`[position, lane, beam]`, and the edge id from a hypothesis's end on."""
    scores: jax.Array
    ended: jax.Array
    seams: list[Seam]


def search(translator: Translator, pairs: Pairs, width: int) -> jax.Array:
    """Give the ids `[position, lane]` of each lane's best target by log probability a symbol, then edge ids.

    A hypothesis that has ended keeps its place in the beam while its score earns it. None is empty, holds the unknown
    id, or outlasts its lane's `weights`. So a result does not depend on the other lanes.
    """
    memory, seams = translator.encode(pairs)
    length, lanes = pairs.weights.shape
    lane = jnp.arange(lanes)[:, None]

    def extend(beams: _Beams) -> _Beams:
        at = beams.position
        states, seams = translator.decode(memory, beams.seams, beams.symbols[at - 1].reshape(1, -1))
        rows = translator.head(states).reshape(lanes, width, -1)
        ids = jnp.arange(rows.shape[-1])
        may_go_on = pairs.weights[at][:, None, None] > 0
        allowed = jnp.where(may_go_on, (ids != UNKNOWN) & ((ids != EDGE) | (at > 0)), ids == EDGE)
        rows = jnp.where(allowed, rows, -jnp.inf)
        rows = jnp.where(beams.ended[..., None], jnp.where(ids == EDGE, 0, -jnp.inf), rows)
        scores, best = jax.lax.top_k((beams.scores[..., None] + rows).reshape(lanes, -1), width)
        parents, symbols = jnp.divmod(best, len(ids))
        symbols = jnp.where(jnp.isfinite(scores), symbols, EDGE)
        seams = jax.tree.map(lambda carry: carry[(lane * width + parents).ravel()], seams)
        return _Beams(at + 1, beams.symbols[:, lane, parents].at[at].set(symbols), scores, symbols == EDGE, seams)

    first = _Beams(
        jnp.int32(0),
        jnp.full((length, lanes, width), EDGE, jnp.int32),
        jnp.full((lanes, width), -jnp.inf, jnp.float32).at[:, 0].set(0),
        jnp.zeros((lanes, width), bool),
        jax.tree.map(lambda carry: carry.repeat(width, axis=0), seams),
    )
    last = jax.lax.while_loop(lambda beams: (beams.position < length) & ~beams.ended.all(), extend, first)
    best = jnp.argmax(last.scores / (1 + (last.symbols != EDGE).sum(0)), axis=1)
    return last.symbols[:, lane[:, 0], best]
