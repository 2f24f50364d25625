import functools

import jax
import numpy as np
import pytest

from longrnn.kernels.accelerated import Accelerated
from longrnn.kernels.lstm import lstm, lstm_in_blocks
from longrnn.kernels.plain_cells import plain_layer
from longrnn.kernels.portable import Portable
from longrnn.kernels.types import Carry, Steps, Weights
from tests.accelerators import emulated_kernel


class EmulatedCuda(Portable):
    """Hands each problem to the CUDA kernel of its hidden size."""

    def forward(self, weights, carry, *rest, **options):
        return emulated_kernel(carry.h.shape[-1]).forward(weights, carry, *rest, **options)

    def in_blocks(self, weights, carry, *rest):
        return emulated_kernel(carry.h.shape[-1]).in_blocks(weights, carry, *rest)

    def backward(self, saved, *rest, **options):
        return emulated_kernel(saved.carry.h.shape[-1]).backward(saved, *rest, **options)


COMPILED = ["cuda", "avx512", "avx2", "baseline", "neon"]


@pytest.fixture(params=["portable", *COMPILED])
def kernel(request):
    if request.param in ("portable", "accelerated"):
        return Accelerated() if request.param == "accelerated" else Portable()
    found = {kernel.remark: kernel for kernel in request.getfixturevalue("native_kernels")} | {"cuda": EmulatedCuda()}
    return found.get(request.param) or pytest.skip(f"this processor has no {request.param}")


def problem(positions, lanes, hidden, features, rows, directions=1):
    rng = np.random.default_rng(positions * lanes)

    def draw(*shape, scale=1.0):
        return (rng.normal(size=shape) * scale).astype(np.float32)

    table, projection = draw(directions, rows, 4 * hidden), draw(directions, features, 4 * hidden)
    weights = Weights(table, projection, draw(directions, hidden, 4 * hidden, scale=hidden**-0.5))
    ids = rng.integers(rows, size=(positions, lanes), dtype=np.int32)
    carries = [Carry(draw(directions, lanes, hidden), draw(directions, lanes, hidden)) for _ in range(2)]
    steps = Steps(ids, draw(positions, lanes, features), rng.random((positions, lanes, directions)) < 0.15)
    return weights, carries[0], steps, (carries[1], draw(positions, lanes, directions, hidden))


@functools.partial(jax.jit, static_argnums=(0, 1))
def results(kernel, reverse, weights, carry, steps, cotangents):
    """The outputs with and without a backward pass, and every gradient."""

    def run(weights, carry, features):
        fn = plain_layer if kernel == "autodiff" else functools.partial(lstm, backend=kernel)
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


@pytest.mark.parametrize("kernel", ["portable", "accelerated", *COMPILED], indirect=True)
def test_outputs_and_gradients_equal_autodiff(kernel):
    assert_matches_autodiff(kernel, True, *problem(12, 14, 16, 6, 3, 2))


@pytest.mark.parametrize("kernel", COMPILED, indirect=True)
@pytest.mark.parametrize(
    ("reverse", "shape"), [(True, (1, 1, 1, 0, 2)), (True, (61, 1, 33, 4, 1, 2)), (False, (11, 29, 116, 0, 11, 2))]
)
def test_sizes_that_fill_no_whole_tile_equal_autodiff(kernel, reverse, shape):
    assert_matches_autodiff(kernel, reverse, *problem(*shape))


def test_the_portable_kernel_is_exact_in_float64():
    with jax.enable_x64():
        arguments = doubled(problem(12, 14, 16, 6, 3, 2))
        assert_matches_autodiff(Portable(), True, *arguments, tolerance=1e-12)


@pytest.mark.parametrize("size", [1, 2e3, 1e30])
def test_cell_states_of_any_size_equal_autodiff(kernel, size):
    weights, carry, steps, cotangents = problem(9, 7, 5, 3, 1)
    assert_matches_autodiff(kernel, False, weights, carry._replace(c=carry.c * np.float32(size)), steps, cotangents)


def test_a_closing_forget_gate_leaves_nothing_of_a_huge_state(kernel):
    weights, carry, steps, cotangents = problem(9, 7, 5, 3, 1)
    weights.table[..., 5:10] = -18
    arguments = weights, carry._replace(c=carry.c * np.float32(1e7)), steps, cotangents
    assert_matches_autodiff(kernel, False, *arguments)


def test_saturated_gates_equal_autodiff(kernel):
    weights, *rest = problem(9, 7, 5, 3, 1)
    weights.table[..., ::3], weights.table[..., 1::3] = 1e4, -1e4
    assert_matches_autodiff(kernel, False, weights, *rest)


def test_nan_spreads_as_in_autodiff_and_stops_at_a_reset(kernel):
    weights, carry, steps, cotangents = problem(9, 7, 5, 3, 1)
    steps.resets[:, 2, 0] = np.isin(range(9), [2, 6])
    steps.features[3, 2, 0] = carry.c[0, 4, 1] = np.nan
    assert_matches_autodiff(kernel, False, weights, carry, steps, cotangents)
    (_, outputs), _, (_, _, d_features) = results(kernel, False, weights, carry, steps, cotangents)
    assert np.flatnonzero(np.isnan(outputs[:, 2, 0]).any(1)).tolist() == [3, 4, 5]
    assert np.flatnonzero(np.isnan(d_features[:, 2]).any(1)).tolist() == [2, 3, 4, 5]


@pytest.mark.slow
def test_mixed_precision_rounds_the_factors_and_nothing_else():
    weights, carry, *rest = problem(12, 14, 16, 6, 3, 2)
    assert_matches_autodiff(Accelerated(mixed=True), True, weights, carry, *rest, tolerance=0.03)
    rounded, exact = (results(Accelerated(mixed=on), True, weights, carry, *rest) for on in (True, False))
    assert {leaf.dtype.name for leaf in jax.tree.leaves(rounded)} == {"float32"}
    assert np.abs(rounded[0][1] - exact[0][1]).max() > 1e-4


def remembering_problem():
    """Forget gates near 1, and cell states of either sign, from far inside saturation to far outside."""
    weights, carry, steps, _ = problem(12, 7, 20, 3, 4, 2)
    weights.table[..., 20:40] += 7
    steps.resets[:, 1:] = False
    carry = carry._replace(c=carry.c * np.geomspace(0.1, 300, 20, dtype=np.float32))
    return weights, carry, steps


in_blocks = jax.jit(lstm_in_blocks, static_argnames=("block", "backend"))
plain = jax.jit(functools.partial(plain_layer, reverse=False))


def test_blocks_give_the_outputs_and_carries_of_separate_calls(kernel):
    weights, carry, steps = remembering_problem()
    last, outputs, leeway = in_blocks(weights, carry, steps, 4, backend=kernel)
    np.testing.assert_allclose(outputs, plain(weights, carry, steps)[1], atol=1e-5)
    for block in range(3):
        for side, part in enumerate([slice(4 * block + 4), slice(4 * block, None)]):
            expected = plain(weights, carry, Steps(*(x[part] for x in steps)))[0]
            np.testing.assert_allclose(np.array(last)[:, side, block], np.array(expected)[:, side], 1e-5, 1e-5)
    portable = in_blocks(weights, carry, steps, 4, backend=Portable())[2]
    np.testing.assert_allclose(leeway, portable, rtol=0.02)


@pytest.mark.parametrize("sign", [-1, 1])
def test_an_error_within_the_leeway_shows_in_no_output_and_is_kept_as_stated(kernel, sign):
    weights, carry, steps = remembering_problem()
    last, outputs, leeway = jax.device_get(in_blocks(weights, carry, steps, 12, backend=kernel))
    kept, below, above = np.array(leeway)[:, :, 0]
    error = sign * np.minimum(above if sign > 0 else below, 500)
    assert (np.abs(error) > 10).mean() > 0.2
    moved, same, _ = in_blocks(weights, carry._replace(c=carry.c + error), steps, 12, backend=kernel)
    assert np.abs(same - outputs).max() < 5 * kernel.tolerance
    np.testing.assert_allclose(moved.c, last.c + (kept * error)[:, None], rtol=1e-4, atol=2e-4)
    _, changed, _ = in_blocks(weights, carry._replace(c=carry.c + 3 * error), steps, 12, backend=kernel)
    assert np.abs(changed - outputs).max() > 0.1
