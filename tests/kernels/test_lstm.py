import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from longrnn.kernels.lstm import lstm
from longrnn.kernels.types import Carry, Steps, Weights


@pytest.fixture(params=["portable", "avx512", "avx2", "baseline", "neon"])
def kernel(request):
    if request.param == "portable":
        return None
    found = {kernel.instruction_set: kernel for kernel in request.getfixturevalue("native_kernels")}
    return found.get(request.param) or pytest.skip(f"this processor has no {request.param}")


def plain(weights, carry, steps, reverse):
    def step(carry, position):
        ids, features, reset = position
        h, c = (jnp.where(reset[:, None], 0, part) for part in carry)
        i, f, g, o = jnp.split(weights.table[ids] + features @ weights.input + h @ weights.recurrent, 4, axis=1)
        c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
        h = jax.nn.sigmoid(o) * jnp.tanh(c)
        return Carry(h, c), h

    return jax.lax.scan(step, carry, tuple(steps), reverse=reverse)


def problem(positions, lanes, hidden, features, rows):
    rng = np.random.default_rng(positions * lanes)

    def draw(*shape, scale=1.0):
        return (rng.normal(size=shape) * scale).astype(np.float32)

    weights = Weights(draw(rows, 4 * hidden), draw(features, 4 * hidden), draw(hidden, 4 * hidden, scale=hidden**-0.5))
    ids, resets = rng.integers(rows, size=(positions, lanes), dtype=np.int32), rng.random((positions, lanes)) < 0.15
    carries = [Carry(draw(lanes, hidden), draw(lanes, hidden)) for _ in range(2)]
    steps = Steps(ids, draw(positions, lanes, features), resets)
    return weights, carries[0], steps, (carries[1], draw(positions, lanes, hidden))


@functools.partial(jax.jit, static_argnums=(0, 1))
def results(kernel, reverse, weights, carry, steps, cotangents):
    """The outputs with and without a backward pass, and every gradient."""

    def run(weights, carry, features):
        fn = plain if kernel == "autodiff" else functools.partial(lstm, kernel=kernel)
        return fn(weights, carry, steps._replace(features=features), reverse=reverse)

    outputs, pull = jax.vjp(run, weights, carry, steps.features)
    return run(weights, carry, steps.features), outputs, pull(cotangents)


def doubled(arrays):
    return jax.tree.map(lambda x: np.float64(x) if x.dtype.kind == "f" else x, arrays)


def assert_matches_autodiff(kernel, reverse, *arguments, tolerance=1e-5):
    """The reference is in float64, since float32 autodiff multiplies its own rounding by a huge cell state."""
    got = jax.tree.leaves(results(kernel, reverse, *arguments))
    with jax.enable_x64():
        expected = jax.tree.map(np.asarray, jax.tree.leaves(results("autodiff", reverse, *doubled(arguments))))
    for a, b in zip(got, expected, strict=True):
        scale = np.abs(np.nan_to_num(b)).max(initial=0)
        np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance * scale, equal_nan=True)


@pytest.mark.parametrize(
    ("reverse", "shape"),
    [
        (False, (9, 7, 5, 3, 1)),
        (True, (1, 1, 1, 0, 2)),
        (True, (61, 1, 33, 4, 1)),
        (False, (7, 29, 80, 0, 11)),
        (True, (12, 14, 16, 6, 3)),
    ],
)
def test_outputs_and_gradients_equal_autodiff(kernel, reverse, shape):
    assert_matches_autodiff(kernel, reverse, *problem(*shape))


def test_the_portable_kernel_is_exact_in_float64():
    with jax.enable_x64():
        arguments = doubled(problem(9, 7, 5, 3, 4))
        assert_matches_autodiff(None, True, *arguments, tolerance=1e-12)


@pytest.mark.parametrize("size", [2e3, 1e30])
def test_huge_cell_states_equal_autodiff(kernel, size):
    weights, carry, steps, cotangents = problem(9, 7, 5, 3, 1)
    assert_matches_autodiff(kernel, False, weights, carry._replace(c=carry.c * np.float32(size)), steps, cotangents)


def test_a_closing_forget_gate_leaves_nothing_of_a_huge_state(kernel):
    weights, carry, steps, cotangents = problem(9, 7, 5, 3, 1)
    weights.table[:, 5:10] = -18
    arguments = weights, carry._replace(c=carry.c * np.float32(1e7)), steps, cotangents
    assert_matches_autodiff(kernel, False, *arguments)


def test_saturated_gates_equal_autodiff(kernel):
    weights, *rest = problem(9, 7, 5, 3, 1)
    weights.table[0, ::3], weights.table[0, 1::3] = 1e4, -1e4
    assert_matches_autodiff(kernel, False, weights, *rest)


def test_nan_spreads_as_in_autodiff_and_stops_at_a_reset(kernel):
    weights, carry, steps, cotangents = problem(9, 7, 5, 3, 1)
    steps.resets[:, 2] = np.isin(range(9), [2, 6])
    steps.features[3, 2, 0] = carry.c[4, 1] = np.nan
    assert_matches_autodiff(kernel, False, weights, carry, steps, cotangents)
    (_, outputs), _, (_, _, d_features) = results(kernel, False, weights, carry, steps, cotangents)
    assert np.flatnonzero(np.isnan(outputs[:, 2]).any(1)).tolist() == [3, 4, 5]
    assert np.flatnonzero(np.isnan(d_features[:, 2]).any(1)).tolist() == [2, 3, 4, 5]
