"""Layers against plain loops in float64, their scans in every form, and the exactness of any mix of them."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from longrnn import LongRNNError, nn, stitch
from longrnn.config import Architecture
from longrnn.data import Window
from longrnn.kernels.scans import Scans
from longrnn.nn.rules import moved
from longrnn.runtime.network import Network
from tests.networks import embedding
from tests.stacks import relative_error
from tests.support import sigmoid

LAYERS = {
    "mingru": nn.MinGRU,
    "lru": nn.LRU,
    "gla": functools.partial(nn.GatedLinearAttention, heads=2),
    "local": functools.partial(nn.LocalAttention, heads=2, reach=5),
}


def drawn(positions, width, seed=0):
    """Inputs for three lanes, of which the first is one document, and the resets."""
    rng = np.random.default_rng(seed)
    resets = rng.random((positions, 3)) < [0, 0.05, 0.3]
    resets[0] = True
    return rng.normal(size=(positions, 3, width)), resets


def by_document(function, inputs, resets):
    lanes = [np.split(inputs[:, lane], np.flatnonzero(resets[:, lane])[1:]) for lane in range(inputs.shape[1])]
    return np.stack([np.concatenate([function(document) for document in lane]) for lane in lanes], axis=1)


def projected(projection, x):
    return x @ np.asarray(projection.kernel[...]) + np.asarray(projection.bias[...])


def plain_mingru(layer, document):
    h = 0
    for x in document:
        logits, value = np.split(projected(layer.gates, x), 2)
        h = sigmoid(logits) * h + (1 - sigmoid(logits)) * value
        yield h


def plain_lru(layer, document):
    rate, angle, gain = (np.exp(each[...]) for each in (layer.log_rate, layer.log_angle, layer.log_gain))
    real, imaginary = np.split(np.asarray(layer.input_weights[...]), 2, axis=1)
    h = 0
    for x in document:
        h = np.exp(-rate + 1j * angle) * h + gain * (x @ (real + 1j * imaginary))
        yield projected(layer.output, np.r_[h.real, h.imag]) + np.asarray(layer.skip[...]) * x


def plain_gla(layer, document):
    state = 0
    for x in document:
        parts = (layer.query, layer.key, layer.value, layer.forget)
        query, key, value, forget = (projected(each, x).reshape(layer.heads, -1) for each in parts)
        state = np.exp(-sigmoid(forget))[..., None] * state + key[..., None] * value[:, None]
        read = np.einsum("hk,hkv->hv", query, state)
        read /= np.sqrt(np.square(read).mean(1, keepdims=True) + 1e-5)
        gate = projected(layer.gate, x)
        yield projected(layer.output, read.ravel() * gate * sigmoid(gate))


def plain_local(layer, document):
    for at, x in enumerate(document):
        recent = document[: at + 1][::-1][: layer.reach]
        pairs = projected(layer.key_and_value, recent).reshape(len(recent), 2, layer.heads, -1)
        query = projected(layer.query, x).reshape(layer.heads, -1)
        scores = np.einsum("hu,dhu->hd", query, pairs[:, 0]) / np.sqrt(layer.head_size)
        weights = np.exp(scores + np.asarray(layer.distance_bias[...])[:, : len(recent)])
        read = np.einsum("hd,dhu->hu", weights / weights.sum(1, keepdims=True), pairs[:, 1])
        yield projected(layer.output, read.ravel())


def in_float64(layer):
    graph, weights = nnx.split(layer)
    return nnx.merge(graph, jax.tree.map(jnp.float64, jax.jit(moved)(weights)))


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_equals_a_plain_loop_and_keeps_the_rules(name):
    layer = LAYERS[name](6, 6, rngs=nnx.Rngs(0))
    nn.check(layer, features=6)
    inputs, resets = drawn(75, 6)
    single = jax.jit(lambda: layer(jnp.float32(inputs), layer.initial_carry(3), jnp.array(resets))[0])()
    with jax.enable_x64():
        exact = in_float64(layer)
        found = jax.jit(lambda: exact(jnp.array(inputs), exact.initial_carry(3), jnp.array(resets))[0])()
        plain = globals()[f"plain_{name}"]
        expected = by_document(lambda document: np.array(list(plain(exact, document))), inputs, resets)
        assert relative_error(found, expected) < 1e-12
    expected = by_document(lambda document: np.array(list(plain(layer, document))), inputs, resets)
    assert relative_error(single, expected) < 1e-4


def looped(a, b, carry, resets):
    def step(h, position):
        factor, addend, reset = position
        h = factor * jnp.where(reset[:, None], 0, h) + addend
        return h, h

    return jax.lax.scan(step, carry, (jnp.broadcast_to(a, b.shape), b, resets))[1]


def with_gradients(function, arguments, resets):
    def both(*arguments):
        states, pull = jax.vjp(lambda *given: function(*given, jnp.array(resets)), *arguments)
        return states, pull(jnp.sin(jax.lax.stop_gradient(states)))

    parts = jax.jit(both)(*arguments)
    return jax.tree.map(lambda x: np.stack([np.real(x), np.imag(x)]), parts)


@pytest.mark.parametrize("kind", [np.float32, np.complex64])
@pytest.mark.parametrize("constant", [False, True])
def test_every_form_of_the_scan_has_the_values_and_gradients_of_autodiff(kind, constant, native_kernels):
    rng = np.random.default_rng(0)
    _, resets = drawn(700, 1)  # enough for two threads
    resets[0, 0] = False

    def numbers(*shape):
        return (rng.normal(size=shape) * (np.exp(1j * rng.normal(size=shape)) if kind == np.complex64 else 1)) / 4

    factors = 0.9 + numbers(*([] if constant else resets.shape), 70) / 20
    arguments = [np.asarray(each, kind) for each in (factors, numbers(*resets.shape, 70), numbers(3, 70))]
    expected = with_gradients(looped, arguments, resets)
    for scans in (Scans(), Scans(in_tree=True), *(kernel.scans for kernel in native_kernels)):
        assert relative_error(with_gradients(scans.affine, arguments, resets), expected) < 2e-5, scans


def test_the_fused_gates_and_the_maxima_equal_the_plain_ones(native_kernels):
    gates, resets = drawn(700, 140)
    gates = np.float32(4 * gates)
    resets[0, 0] = False
    carry = gates[5, :, :70]
    expected = with_gradients(Scans().gated, (gates, carry), resets)
    maxima = jax.jit(Scans().maxima)(gates, gates[5], resets)
    np.testing.assert_array_equal(maxima[:, 1], by_document(np.maximum.accumulate, gates, resets)[:, 1])
    with_ties = (gates.round(), gates[5].round())
    of_maxima = with_gradients(Scans().maxima, with_ties, resets)
    for scans in (Scans(in_tree=True), *(kernel.scans for kernel in native_kernels)):
        assert relative_error(with_gradients(scans.maxima, with_ties, resets), of_maxima) < 2e-5, scans
        assert relative_error(with_gradients(scans.gated, (gates, carry), resets), expected) < 2e-5, scans
        np.testing.assert_array_equal(jax.jit(scans.maxima)(gates, gates[5], resets), maxima)


def test_a_scan_broadcasts_keeps_a_nan_in_its_document_and_names_wrong_shapes():
    addends = np.ones((4, 2, 3, 5), np.float32)
    addends[0, 0] = np.nan
    resets = np.zeros((4, 2), bool)
    resets[2, 0] = True
    states, last = nn.linear_scan(np.full((3, 1), 0.5), addends, np.full((2, 3, 5), 4), resets)
    np.testing.assert_array_equal(states[:, :, 2, 4].T, [[np.nan, np.nan, 1, 1.5], [3, 2.5, 2.25, 2.125]])
    np.testing.assert_array_equal(last, states[-1])
    with pytest.raises(LongRNNError, match=r"resets as \[position, lane\], but got .* \(2, 4\)"):
        nn.linear_scan(0.5, addends, last, resets.T)


def test_an_accelerators_scan_has_no_loop():
    values, resets = drawn(1000, 4)
    program = jax.make_jaxpr(
        jax.grad(lambda gates: Scans(in_tree=True).gated(gates, gates[0, :, :2], jnp.array(resets)).sum())
    )
    assert not {"scan", "while"} & set(str(program(values)).replace("[", " ").split())


def test_pooling_is_that_of_the_document_so_far():
    values, resets = drawn(40, 4)
    values *= 30  # so that a softmax which is not rescaled would be far off

    def attention(scores, document):
        weights = np.exp(scores - scores.max(0))
        return (weights * document).sum(0) / weights.sum(0)

    summaries = {
        "mean": lambda document: document.mean(0),
        "max": lambda document: document.max(0),
        "attention": lambda document: attention(document, document),
        "first": lambda document: document[0],
        "by the first": lambda document: attention(document[:, :1], document),
    }

    def pooled(values):
        context = nn.Context(Window(values, resets, resets), None)
        usual = [context.pool(values, how) for how in ("mean", "max", "attention", "first")]
        return [*usual, context.pool(values, "attention", scores=values[..., 0])]

    for found, summary in zip(jax.jit(pooled)(np.float32(values)), summaries.values(), strict=True):
        so_far = lambda document: np.array([summary(document[: n + 1]) for n in range(len(document))])  # noqa: B023, E731
        assert relative_error(found, by_document(so_far, values, resets)) < 1e-5
    with pytest.raises(LongRNNError, match="takes 'mean' or 'max' or 'attention'"):
        nn.Context(Window(values, resets, resets), None).pool(jnp.array(values), "sum")


class Clock(nn.Layer):
    """Its carry is of whole numbers, complex ones and flags."""

    def initial_carry(self, lanes):
        return {"count": jnp.zeros(lanes, int), "phase": jnp.zeros((lanes, 4), complex), "odd": jnp.zeros(lanes, bool)}

    def __call__(self, inputs, carry, resets):
        def tick(state, reset):
            state = (jnp.where(reset, -70_000, state[0]) + 20_001, reset | ~state[1])
            return state, state

        last, (counts, odd) = jax.lax.scan(tick, (carry["count"], carry["odd"]), resets)
        phases, phase = nn.linear_scan(0.99 * np.exp(0.3j), inputs, carry["phase"], resets)
        return phases.imag * (counts % 7 + odd)[..., None] / 7, {"count": last[0], "phase": phase, "odd": last[1]}


class Mixture(nnx.Module):
    """All four layers in both directions, one of a user's, an LSTM and each kind of pooling."""

    def __init__(self, sizes, *, rngs):
        self.embed = embedding(sizes.ids, 4, rngs)
        self.ahead = nnx.List([make(4, 4, rngs=rngs) for make in LAYERS.values()])
        self.back = nnx.List([make(4, 4, rngs=rngs) for make in LAYERS.values()])
        self.stack = nn.Stack(4, 2, rngs=rngs)
        self.head = nnx.Linear(12, sizes.classes, rngs=rngs)

    def __call__(self, inputs, context):
        x = self.embed(inputs[..., 0])
        for pair in ((0, 1), (2, 3)):
            both = (context.run(self.ahead[n], x) + context.run(self.back[n], x, reverse=True) for n in pair)
            x += context.dropout(jnp.tanh(sum(both)), 0.1)
        x += context.run(self.stack, x) + context.run(Clock(), x, reverse=True)
        return self.head(jnp.concatenate([context.pool(x, how) for how in ("mean", "max", "attention")], -1))


@pytest.mark.parametrize("size", [35, *(pytest.param(size, marks=pytest.mark.slow) for size in (1, 7))])
def test_a_mixture_of_all_layers_has_the_same_outputs_and_gradient_for_any_window(size):
    network = Network(Architecture(), nn.Sizes(ids=9, features=0, classes=3), own=Mixture)
    rng = np.random.default_rng(0)
    _, starts = drawn(70, 1)
    ids, targets = (rng.integers(count, size=starts.shape, dtype=np.int32) for count in (9, 3))
    noise = rng.integers(2**32, size=starts.shape, dtype=np.uint32)
    window = Window(ids[..., None], starts, np.roll(starts, -1, 0), targets, np.ones(ids.shape), noise)
    windows = [jax.tree.map(lambda x, at=at: x[at : at + size], window) for at in range(0, 70, size)]
    weights = {name: rng.normal(size=each.shape) / 2 for name, each in network.shapes.items()}
    for name in weights:  # which must remember, or a dropped seam would not show
        weights[name] += {"gates.bias": 3, "forget.bias": -3}.get(".".join(name.split(".")[-2:]), 0)
        weights[name] -= 3 * name.endswith("log_rate")

    def outputs(params, seam, window):
        scores, _, leaving = network.run(params, seam, window)
        return network.outputs(scores), leaving

    with jax.enable_x64():
        seam = jax.tree.map(np.float64, network.blank_seam(3))
        (loss, _), gradient = jax.jit(jax.value_and_grad(network.loss, has_aux=True))(weights, seam, window)
        (found, _), stitched = stitch.value_and_grad(network.loss, check=False)(weights, seam, windows)
        assert relative_error((found, stitched), (loss, gradient)) < 1e-10
        assert all(np.abs(each).max() > 0 for each in gradient.values())
        if size < 35:
            whole = jax.jit(outputs)(weights, seam, window)[0]
            assert relative_error(np.concatenate(list(stitch.outputs(outputs)(weights, seam, windows))), whole) < 1e-10
        if size == 7:
            with_remat = jax.jit(jax.grad(lambda params: network.loss(params, seam, window, 6)[0]))(weights)
            assert relative_error(with_remat, gradient) < 1e-10
