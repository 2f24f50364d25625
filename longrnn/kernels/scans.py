"""Linear recurrences in plain JAX: position after position on a CPU, and as a tree on an accelerator.

Values are `[position, lane, unit]`, carries `[lane, unit]`, and resets `[position, lane]`. The gradient of such a
recurrence is the same recurrence backwards, so it keeps nothing but the states.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jaxtyping import Array

from longrnn.arrays import Tree

_Step = Callable[[Tree, Tree], Tree]
"""Joins what one stretch of positions does to a state with what the next one does."""


@dataclass(frozen=True)
class Scans:
    """The recurrences of linear layers. Each method gives all states. At a reset, the state before counts as 0."""

    in_tree: bool = False
    """Whether all positions are taken at once, in a number of launches that is logarithmic in theirs."""

    def affine(self, factors: Array, addends: Array, carry: Array, resets: Array) -> Array:
        """`h = factor * h + addend`, real or complex. The factors may be `[unit]`, the same at every position."""
        return _affine(self.in_tree, jnp.broadcast_to(factors, addends.shape), addends, carry, resets[..., None])

    def in_halves(self, factors: Array, addends: Array, carry: Array, resets: Array) -> Array:
        """The same for complex numbers that are given as floats: all real parts, and then all imaginary ones."""
        return halves_of(self.affine(complex_of(factors), complex_of(addends), complex_of(carry), resets))

    def gated(self, gates: Array, carry: Array, resets: Array) -> Array:
        """`h = keep * h + (1 - keep) * value`, from all the logits of `keep` and then all the values."""
        logits, values = jnp.split(gates, 2, axis=-1)
        return self.affine(jax.nn.sigmoid(logits), jax.nn.sigmoid(-logits) * values, carry, resets)

    def maxima(self, values: Array, carry: Array, resets: Array) -> Array:
        """The largest value since the last reset. Of equal values, the first gets the gradient."""
        first, items = jax.lax.stop_gradient((carry, values))
        maxima = _prefixes(self.in_tree, jnp.maximum, first, items, resets[..., None])
        stays = (states_before(maxima, carry) >= values) & ~resets[..., None]
        return self.affine(stays.astype(maxima.dtype), jnp.where(stays, 0, values), carry, resets)


def complex_of(halves: Array) -> Array:
    """Give the complex numbers whose real parts, and then imaginary parts, lie along the last axis."""
    return jax.lax.complex(*jnp.split(halves, 2, axis=-1))


def halves_of(numbers: Array) -> Array:
    """Undo `complex_of`."""
    return jnp.concatenate([numbers.real, numbers.imag], axis=-1)


def states_before(states: Array, carry: Array) -> Array:
    """Give the state that enters each position, whatever the resets."""
    return jnp.concatenate([carry[None], states[:-1]])


def _prefixes(in_tree: bool, join: _Step, first: Tree, items: Tree, resets: Array) -> Tree:
    """Join each item with all before it, back to a reset or else to `first`."""

    def across(earlier: Tree, later: Tree) -> Tree:
        # A select, since a product would let a NaN cross into the next document.
        joined = jax.tree.map(functools.partial(jnp.where, later[1]), later[0], join(earlier[0], later[0]))
        return joined, earlier[1] | later[1]

    def step(earlier: Tree, later: Tree) -> tuple[Tree, Tree]:
        joined, _ = across((earlier, False), later)
        return joined, joined

    if not in_tree:
        return jax.lax.scan(step, first, (items, resets))[1]
    within = jax.lax.associative_scan(across, (items, resets))
    return across((first, False), within)[0]


def _composed(earlier: tuple[Array, Array], later: tuple[Array, Array]) -> tuple[Array, Array]:
    return earlier[0] * later[0], later[0] * earlier[1] + later[1]


def _states(in_tree: bool, factors: Array, addends: Array, carry: Array, resets: Array) -> Array:
    return _prefixes(in_tree, _composed, (jnp.zeros_like(carry), carry), (factors, addends), resets)[1]


def _forward(in_tree: bool, factors: Array, addends: Array, carry: Array, resets: Array) -> tuple[Array, Tree]:
    states = _states(in_tree, factors, addends, carry, resets)
    return states, (factors, states, carry, resets)


def _backward(in_tree: bool, saved: Tree, d_states: Array) -> tuple[Array, Array, Array, None]:
    factors, states, carry, resets = saved
    next_factors, next_resets = (jnp.roll(array, -1, axis=0)[::-1] for array in (factors, resets))
    d_addends = _states(in_tree, next_factors, d_states[::-1], jnp.zeros_like(carry), next_resets)[::-1]
    d_factors = jnp.where(resets, 0, d_addends * states_before(states, carry))
    return d_factors, d_addends, jnp.where(resets[0], 0, factors[0] * d_addends[0]), None


_affine = jax.custom_vjp(_states, nondiff_argnums=(0,))
_affine.defvjp(_forward, _backward)
