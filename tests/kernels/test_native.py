"""What only the C++ does: the GRU, bfloat16, 8-bit integers, linear layers and the cross-entropy."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import longrnn
from longrnn.config import Machine
from longrnn.data.packing import Shape
from longrnn.kernels.choice import preferring, training_dtype
from longrnn.kernels.lstm import lstm
from longrnn.kernels.native import Halves, Integers, NativeIntegers
from longrnn.kernels.plain_cells import plain_layer
from longrnn.kernels.portable import Portable
from longrnn.nn import Lookup
from longrnn.nn.gru import GRUCell
from longrnn.nn.scan import Directions
from longrnn.runtime.schedule import Scheduler
from longrnn.stitch.parallel import Cuts
from tests.kernels.test_lstm import problem
from tests.kernels.test_lstm import results as layer_results
from tests.support import toy_text


def assert_close(got, expected, tolerance=2e-5):
    for a, b in zip(jax.tree.leaves(got), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance * np.abs(b).max(initial=0))


@pytest.mark.parametrize(("hidden", "directions", "folded"), [(5, 2, False), (24, 1, True)])
def test_the_grus_kernel_equals_its_scan(native_kernels, hidden, directions, folded):
    rng = np.random.default_rng(0)
    table, features, carries, d_outputs = (
        jnp.asarray(rng.normal(size=shape), jnp.float32)
        for shape in [(6, 3), (12, 7, 3), (directions, 7, hidden), (12, 7, directions * hidden)]
    )
    ids = jnp.asarray(rng.integers(6, size=(12, 7)))
    flags = list(jnp.asarray(rng.random((directions, 12, 7)) < 0.15))
    with preferring("portable", "float32"):
        cells = [GRUCell(3, hidden, rngs=nnx.Rngs(seed)) for seed in range(directions)]

    def loss(cells, carries, table, features):
        inputs = Lookup(table, ids) if folded else features
        last, outputs, _ = GRUCell.run_directions(Directions(cells, list(carries), inputs, flags, reverse=folded))
        return (outputs * d_outputs).sum() + jnp.sin(jnp.stack(last)).sum()

    def results(backend):
        for cell in cells:
            cell.backend = backend
        blocks = jax.jit(lambda: GRUCell.run_directions(Directions(cells, list(carries), features, flags, block=4)))
        assert ("ffi_call" in str(jax.make_jaxpr(blocks)())) == backend.runs_gru
        return jax.jit(jax.value_and_grad(loss, range(4)))(cells, carries, table, features), blocks()

    expected = results(Portable())
    for kernel in native_kernels:
        assert_close(results(kernel), expected)


@pytest.fixture
def in_halves(native_kernels):
    if not native_kernels[0].halves:
        pytest.skip("this processor has no bfloat16 products")
    return native_kernels[0].in_halves()


def to_bfloat16(array):
    return np.asarray(array).astype(jnp.bfloat16).astype(np.float64)


@pytest.mark.parametrize(("rows", "depth", "columns"), [(97, 131, 127), (301, 515, 33), (256, 32, 512)])
def test_products_in_halves_round_their_operands_and_nothing_else(in_halves, rows, depth, columns):
    rng = np.random.default_rng(0)
    left, right, d_result = (
        jnp.asarray(rng.normal(size=shape), jnp.float32) for shape in [(rows, depth), (depth, columns), (rows, columns)]
    )
    result, backward = jax.vjp(in_halves.product, left, right)
    left, right, rounded = map(to_bfloat16, (left, right, d_result))
    assert_close([result, *backward(d_result)], [left @ right, rounded @ right.T, left.T @ rounded], 1e-5)


def test_a_few_measurements_keep_their_digits_under_mixed(in_halves):
    left = jnp.linspace(1000, 1001, 600).reshape(100, 6)
    right = jnp.ones((6, 4096))
    assert_close(in_halves.product(left, right), left @ right, 1e-6)


@pytest.mark.parametrize("shape", [(9, 13, 70, 67, 1, 2), (20, 2, 129, 0, 4, 1)])
def test_a_window_in_halves_and_its_gradients_are_those_of_the_portable_rounding(in_halves, shape):
    arguments = problem(*shape)
    found, rounded, exact = (layer_results(each, False, *arguments) for each in (in_halves, Portable(True), Portable()))

    def distance(other):
        pairs = zip(jax.tree.leaves(found), jax.tree.leaves(other), strict=True)
        return max(np.linalg.norm(a - b) / np.linalg.norm(b) for a, b in pairs if b.any())

    assert 3 * distance(rounded) < distance(exact) < 0.03


def test_auto_is_mixed_only_where_that_is_faster(native_kernels):
    expected = "mixed" if native_kernels[0].halves == Halves.FAST else "float32"
    assert training_dtype(Machine()) == expected
    assert training_dtype(Machine(kernel="portable")) == "float32"
    assert training_dtype(Machine(dtype="float32")) == "float32"


def rounded_product(rows, weights, in_pairs):
    """The arithmetic that the docs state, in float64."""
    row_units = 2.0 ** (np.floor(np.log2(np.abs(rows).max(1, keepdims=True) + 1e-30)) + 1) / 127
    sizes = np.abs(np.pad(weights, [(0, len(weights) % 2), (0, 0)]))
    units = (sizes[::2] + sizes[1::2] if in_pairs else sizes).max(0) / 127
    return np.round(rows / row_units) @ np.round(weights / units) * row_units * units


@pytest.mark.parametrize(("lanes", "hidden", "features"), [(7, 5, 3), (3, 40, 515)])
def test_a_step_in_integers_is_the_stated_arithmetic(native_kernels, lanes, hidden, features):
    weights, carry, steps, _ = problem(1, lanes, hidden, features, 1)
    weights.input[0, :, 0] = 0.01  # the largest numbers throughout, which must not saturate
    steps.features[0, 0] = 1.99
    weights = weights._replace(input=weights.input * np.float32(features**-0.5))
    steps.resets[:] = False
    for kernel in filter(lambda kernel: kernel.integers, native_kernels):
        product = functools.partial(rounded_product, in_pairs=kernel.integers == Integers.PAIRS)
        gates = weights.table[0] + product(steps.features[0], weights.input[0])
        i, f, g, o = np.split(gates + product(carry.h[0], weights.recurrent[0]), 4, axis=1)
        c = jax.nn.sigmoid(f) * carry.c[0] + jax.nn.sigmoid(i) * np.tanh(g)
        run = jax.jit(functools.partial(lstm, reverse=False, backend=NativeIntegers.of(kernel)))
        last, _ = run(weights, carry, steps)
        errors = np.abs(np.array(last)[:, 0] - [jax.nn.sigmoid(o) * np.tanh(c), c])
        assert np.quantile(errors, 0.9) < 1e-5  # a tie may be rounded the other way
        assert errors.max() < 3e-3


def test_a_window_in_integers_stays_near_floats_and_keeps_nan(native_kernels):
    weights, carry, steps, _ = problem(40, 5, 20, 6, 3, 2)
    steps.features[20, 2, 0] = np.nan
    expected = np.asarray(jax.jit(plain_layer, static_argnames="reverse")(weights, carry, steps, reverse=False)[1])
    for kernel in filter(lambda kernel: kernel.integers, native_kernels):
        run = jax.jit(functools.partial(lstm, reverse=False, backend=NativeIntegers.of(kernel)))
        outputs = run(weights, carry, steps)[1]
        np.testing.assert_allclose(outputs, expected, atol=0.06)
        assert np.nanmax(np.abs(outputs - expected)) > 1e-4


@pytest.mark.parametrize(("width", "classes", "smoothing"), [(131, 25, 0.0), (5, 1, 0.0), (16, 300, 0.1)])
def test_the_head_and_its_loss_equal_the_portable_ones(native_kernels, width, classes, smoothing):
    rng = np.random.default_rng(classes)
    arguments = [rng.normal(size=shape).astype(np.float32) for shape in [(67, 3, width), (width, classes), classes]]
    targets = rng.integers(-1, classes, size=(67, 3))
    weights = rng.choice(np.float32([0, 1, 2.5]), size=(67, 3))

    def results(backend):
        def loss(*arguments):
            scores = backend.project(*arguments)
            return 3 * backend.cross_entropy(scores, targets, weights, smoothing), scores

        return jax.jit(jax.value_and_grad(loss, range(3), has_aux=True))(*arguments)

    expected = results(Portable())
    for kernel in native_kernels:
        assert_close(results(kernel), expected)


def test_the_loss_takes_forbidden_classes_and_shows_nan(native_kernels):
    scores = jnp.array([[1e4, -jnp.inf, 1e4 + 1], [0, jnp.nan, 0]])
    for kernel in native_kernels:
        loss = functools.partial(kernel.cross_entropy, targets=np.array([0]), weights=np.ones(1), smoothing=0.0)
        value, gradient = jax.value_and_grad(loss)(scores[:1])
        assert value == pytest.approx(np.log(1 + np.e))
        np.testing.assert_allclose(gradient[0], np.array([-1, 0, 1]) * np.e / (1 + np.e), atol=1e-6)
        assert np.isnan(loss(scores[1:]))


def test_int8_tags_nearly_as_floats_do_and_its_repairs_settle(native_kernels, trained, model, monkeypatch, caplog):
    if all(kernel.integers <= Integers.PLAIN for kernel in native_kernels):
        pytest.skip("this processor has no fast 8-bit products")
    text = toy_text(30_000)
    expected = model.probabilities(text, sequential=True)
    monkeypatch.setattr(Scheduler, "cuts", lambda *_: Cuts(Shape(4, 2048), Shape(4, 64)))
    monkeypatch.setattr(Scheduler, "most_calls", lambda *_: 60)
    rounding = longrnn.load(trained, dtype="int8")
    with caplog.at_level("INFO", "longrnn"):
        found = rounding.probabilities(text)
    assert "int8" in rounding.kernel and "Seams repaired" in caplog.text
    assert 1e-5 < np.abs(found - expected).max() < 0.2
    assert (found.argmax(1) != expected.argmax(1)).mean() < 1e-3


def test_int8_without_its_kernel_is_float32_and_says_so(trained, caplog):
    assert longrnn.load(trained, dtype="int8", kernel="portable").kernel == "portable"
    assert "runs in float32" in caplog.text
    with pytest.raises(longrnn.LongRNNError, match="float32 or int8"):
        longrnn.load(trained, dtype="bfloat16")
