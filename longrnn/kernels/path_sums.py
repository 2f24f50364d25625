"""The sum over an automaton's paths, which is all that a CRF needs: its gradient gives the marginals.

There are four forms of one function. `Stepwise` is the plain one. `Pairwise` multiplies the positions' matrices in a
tree, so that an accelerator needs no launch for each position. The C++ is in `native_paths.py`, and the
CUDA in `cuda_paths.py`.
"""

import functools
from abc import ABC, abstractmethod
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Int

from longrnn.data.labels.automaton import FIRST, IMPOSSIBLE, KIND_SHIFT, LAST, LIVE, RESET, Automaton

Sums = tuple[Float[Array, " lane"], Float[Array, "lane state"]]


@dataclass(frozen=True)
class PathSums(ABC):
    """One way to sum over paths. It is a value, by which compiled programs are shared."""

    @abstractmethod
    def __call__(
        self,
        automaton: Automaton,
        scores: Float[Array, "position scored_lane class"],
        marks: Int[Array, "position lane"],
        gold: Int[Array, "position lane"],
        entering: Float[Array, "lane state"],
    ) -> Sums:
        """Give the logarithm of the summed exponentials of all paths' scores, and the forward variables that leave.

        Only paths count that take the class `gold` wherever that is not negative. The forward variables are
        logarithms: zeros enter where any state may, and those that leave sum to 1, so that windows' totals add up.
        If the scores have fewer lanes, each serves that many neighbouring ones.
        """

    @abstractmethod
    def floats(self, automaton: Automaton) -> int:
        """Estimate the floats that a sum and its gradient take for each position."""


class Stepwise(PathSums):
    """The forward algorithm as a scan over positions."""

    def __call__(self, automaton: Automaton, scores: Array, marks: Array, gold: Array, entering: Array) -> Sums:
        """Take one position after another, and rescale at each."""

        def step(carry: Sums, position: tuple[Array, Array]) -> tuple[Sums, None]:
            total, before = carry
            arcs, mark = position
            restarted = _has(mark, FIRST | RESET)
            total += jnp.where(restarted[:, 0], jax.nn.logsumexp(before, 1), 0)
            before = jnp.where(restarted, _restart(automaton, mark, scores.dtype), before)
            after = _into_states(automaton, before[:, automaton.leaves.astype(np.int32)] + arcs)
            after += _end(automaton, mark, scores.dtype)
            rescaling, after = _rescaled(jnp.where(_has(mark, LIVE), after, before))
            return (total + rescaling, after), None

        start = (jnp.zeros(len(entering), scores.dtype), entering)
        return jax.lax.scan(step, start, (_arc_scores(automaton, scores, marks, gold), marks))[0]

    def floats(self, automaton: Automaton) -> int:
        """Count what the scan keeps of its arcs and states."""
        return 4 * len(automaton.leaves) + 8 * automaton.states


class Pairwise(PathSums):
    """The product of the positions' matrices, taken pair by pair: a few launches for each doubling of the window."""

    def __call__(self, automaton: Automaton, scores: Array, marks: Array, gold: Array, entering: Array) -> Sums:
        """Multiply the matrices in a tree, and rescale each product."""
        matrices = jax.checkpoint(functools.partial(_matrices, automaton))(scores, marks, gold)
        total = jnp.zeros(len(entering), scores.dtype)
        while len(matrices) > 1:
            pairs = len(matrices) // 2
            both = matrices[: 2 * pairs].reshape(pairs, 2, *matrices.shape[1:])
            products = jax.checkpoint(_product)(both[:, 0], both[:, 1])
            tops = jax.lax.stop_gradient(products.max((2, 3), keepdims=True))
            total += tops.sum((0, 2, 3))
            matrices = jnp.concatenate([products - tops, matrices[2 * pairs :]])
        rescaling, leaving = _rescaled(_product(entering[:, None], matrices[0])[:, 0])
        return total + rescaling, leaving

    def floats(self, automaton: Automaton) -> int:
        """Count the tree's matrices, their cotangents, and the terms of a product, which XLA may write out."""
        return 6 * automaton.states**2 + automaton.states**3 // 2


def _has(marks: Array, bits: int) -> Array:
    """Whether a live position has any of the bits, with an axis for the states."""
    return ((marks & bits != 0) & (marks & LIVE != 0))[..., None]


def _restart(automaton: Automaton, marks: Array, dtype: DTypeLike) -> Array:
    return jnp.where(_has(marks, FIRST), automaton.first.astype(dtype), 0)


def _end(automaton: Automaton, marks: Array, dtype: DTypeLike) -> Array:
    return jnp.where(_has(marks, LAST), automaton.last.astype(dtype), 0)


def _rescaled(variables: Array) -> Sums:
    total = jax.nn.logsumexp(variables, 1)
    return total, jnp.maximum(variables - total[:, None], IMPOSSIBLE)


def _arc_scores(automaton: Automaton, scores: Array, marks: Array, gold: Array) -> Float[Array, "position lane arc"]:
    """Each arc's score, which is IMPOSSIBLE if the input or the gold forbids it. A gather's gradient would scatter."""
    of_class = (np.arange(scores.shape[2])[:, None] == automaton.classes).astype(scores.dtype)
    agrees = (gold[..., None] < 0) | (gold[..., None] == automaton.classes.astype(np.int32))
    permitted = jnp.asarray(automaton.permitted)[marks >> KIND_SHIFT]
    of_arcs = jnp.matmul(scores, of_class, precision="highest").repeat(marks.shape[1] // scores.shape[1], axis=1)
    return jnp.where(permitted & agrees, of_arcs + automaton.biases, IMPOSSIBLE)


def _into_states(automaton: Automaton, arcs: Float[Array, "lane arc"]) -> Float[Array, "lane state"]:
    """Add up, as logarithms, the arcs that enter each state."""
    enters = automaton.enters.astype(np.int32)
    tops = jax.ops.segment_max(jax.lax.stop_gradient(arcs.T), enters, automaton.states)
    sums = jax.ops.segment_sum(jnp.exp(arcs.T - tops[enters]), enters, automaton.states)
    return (tops + jnp.log(sums)).T


def _matrices(automaton: Automaton, scores: Array, marks: Array, gold: Array) -> Array:
    """Each position's logarithms `[state before, state after]`. After a restart, the state before does not matter."""
    states = np.arange(automaton.states)
    joins = (states[:, None, None] == automaton.leaves) & (states[:, None] == automaton.enters)
    arcs = _arc_scores(automaton, scores, marks, gold)[:, :, None, None]
    steps = jax.nn.logsumexp(jnp.where(joins, arcs, IMPOSSIBLE), -1) + _end(automaton, marks, scores.dtype)[:, :, None]
    restarted = _product(_restart(automaton, marks, scores.dtype)[:, :, None], steps)
    steps = jnp.where(_has(marks, FIRST | RESET)[..., None], restarted, steps)
    identity = np.where(states[:, None] == states, 0, IMPOSSIBLE).astype(scores.dtype)
    return jnp.where(_has(marks, LIVE)[..., None], steps, identity)


def _product(left: Array, right: Array) -> Array:
    """The product of matrices of logarithms."""
    return jnp.maximum(jax.nn.logsumexp(left[..., None] + right[..., None, :, :], -2), IMPOSSIBLE)
