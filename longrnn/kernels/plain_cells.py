"""An LSTM or GRU layer as plainly as it can be written, for autodiff, and seeded problems to compare back ends on."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from longrnn.arrays import Tree
from longrnn.kernels.lstm import lstm
from longrnn.kernels.portable import Backend
from longrnn.kernels.types import Carry, Outputs, Steps, Weights

_ROWS = 50
_FORGET_BIAS = 3


class Problem(NamedTuple):
    """A layer's arguments, and the cotangents of its results."""

    weights: Weights
    carry: Carry
    steps: Steps
    cotangents: tuple[Carry, Outputs]


def made_up(hidden: int, positions: int, lanes: int, features: int = 0, gates: int = 4, directions: int = 2) -> Problem:
    """Make a seeded problem on the host, with resets and with gates that remember."""
    rng = np.random.default_rng(lanes)

    def draw(*shape: int, scale: float = 1.0) -> Any:
        return rng.standard_normal(shape, np.float32) * np.float32(scale)

    width = gates * hidden
    table = draw(directions, 1 if features else _ROWS, width)
    table[..., hidden : 2 * hidden] += _FORGET_BIAS
    projection = draw(directions, features, width, scale=max(1, features) ** -0.5)
    weights = Weights(table, projection, draw(directions, hidden, width, scale=hidden**-0.5))
    ids: Any = rng.integers(table.shape[1], size=(positions, lanes), dtype=np.int32)
    resets: Any = rng.random((positions, lanes, directions)) < 0.05
    carry, d_carry = (Carry(draw(directions, lanes, hidden), draw(directions, lanes, hidden)) for _ in range(2))
    steps = Steps(ids, draw(positions, lanes, features), resets)
    return Problem(weights, carry, steps, (d_carry, draw(positions, lanes, directions, hidden)))


def plain_layer(weights: Weights, carry: Carry, steps: Steps, *, reverse: bool) -> tuple[Carry, Outputs]:
    """Compute what `lstm` does, with a scan for each direction."""

    def step(direction: int, carry: Carry, position: tuple[Array, ...]) -> tuple[Carry, Array]:
        ids, features, reset = position
        h, c = (jnp.where(reset[:, direction, None], 0, part) for part in carry)
        of_input = weights.table[direction, ids] + features @ weights.input[direction]
        of_state = h @ weights.recurrent[direction]
        new = _gru(of_input, of_state, h) if weights.of_gru else _lstm(of_input + of_state, c)
        return new, new.h

    def run(direction: int) -> tuple[Carry, Array]:
        first = Carry(carry.h[direction], carry.c[direction])
        return jax.lax.scan(functools.partial(step, direction), first, tuple(steps), reverse=reverse != bool(direction))

    carries, outputs = zip(*map(run, range(len(carry.h))), strict=True)
    return jax.tree.map(lambda *parts: jnp.stack(parts), *carries), jnp.stack(outputs, axis=2)


@functools.partial(jax.jit, static_argnums=0)
def both_passes(
    backend: Backend | None, problem: Problem
) -> tuple[tuple[Carry, Outputs], tuple[Weights, Carry, Array]]:
    """Give a problem's results and gradients on a back end or, for None, by autodiff through the plain layer."""
    layer = plain_layer if backend is None else functools.partial(lstm, backend=backend)

    def run(weights: Weights, carry: Carry, features: Array) -> tuple[Carry, Outputs]:
        return layer(weights, carry, problem.steps._replace(features=features), reverse=False)

    results, pull = jax.vjp(run, problem.weights, problem.carry, problem.steps.features)
    return results, pull(problem.cotangents)


def largest_error(found: Tree, expected: Tree) -> float:
    """Compare two trees of arrays, each relative to its largest value. It is NaN if either holds one."""
    pairs = zip(jax.tree.leaves(found), map(np.asarray, jax.tree.leaves(expected)), strict=True)
    return float(np.max([np.abs(np.asarray(a) - b).max() / (np.abs(b).max() or 1) for a, b in pairs if b.size]))


def _lstm(gates: Array, c: Array) -> Carry:
    i, f, g, o = jnp.split(gates, 4, axis=1)
    c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
    squashed = 2 * jax.nn.sigmoid(2 * c) - 1  # the gradient of tanh itself would cancel huge terms
    return Carry(jax.nn.sigmoid(o) * squashed, c)


def _gru(of_input: Array, of_state: Array, h: Array) -> Carry:
    input_reset, input_keep, input_new = jnp.split(of_input, 3, axis=1)
    state_reset, state_keep, state_new = jnp.split(of_state, 3, axis=1)
    keep = jax.nn.sigmoid(input_keep + state_keep)
    h = (1 - keep) * jnp.tanh(input_new + jax.nn.sigmoid(input_reset + state_reset) * state_new) + keep * h
    return Carry(h, h)
