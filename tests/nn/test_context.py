"""Any network written against the context gives the result of one whole pass, in any windows."""

import functools

import jax
import numpy as np
import pytest
from flax import nnx

from longrnn import LongRNNError, stitch
from longrnn.config import Architecture
from longrnn.data import Window
from longrnn.nn import Context, Conv, LSTMCell, Sizes, Stack
from longrnn.runtime.network import Network
from tests.networks import Mix, Small, remembering
from tests.stacks import ragged, relative_error

SIZES = Sizes(ids=9, features=0, classes=3)


def window_of(length, seed):
    part, rng = ragged(length, np.float64, seed), np.random.default_rng(seed)
    ids, targets = (rng.integers(size, size=part.starts.shape, dtype=np.int32) for size in (9, 3))
    return Window(ids[..., None], part.starts, part.ends, targets, np.ones(ids.shape), part.noise)


def cut(window, size):
    return [jax.tree.map(lambda x, at=at: x[at : at + size], window) for at in range(0, len(window.inputs), size)]


@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.slow)])
def test_the_gradient_is_the_same_for_any_window_and_with_remat(seed):
    network = Network(Architecture(), SIZES, own=functools.partial(Mix, seed=seed))
    window, size = window_of(18, seed), 1 + seed  # as short as 1, which a convolution reaches across
    with jax.enable_x64():
        params, seam = remembering(network, np.float64), jax.tree.map(np.float64, network.blank_seam(3))
        (loss, _), gradient = jax.jit(jax.value_and_grad(network.loss, has_aux=True))(params, seam, window)
        (found, _), stitched = stitch.value_and_grad(network.loss, check=False)(params, seam, cut(window, size))
        assert relative_error((found, stitched), (loss, gradient)) < 1e-10
        if seed == 0:
            with_remat = jax.jit(jax.grad(lambda params: network.loss(params, seam, window, 6)[0]))(params)
            assert relative_error(with_remat, gradient) < 1e-10


@pytest.mark.parametrize(("size", "causal"), [(1, False), (4, False), (5, False), (3, True)])
def test_a_convolution_equals_flaxs_on_each_document(size, causal):
    ours = Conv(4, 2, size, causal=causal, rngs=nnx.Rngs(0))
    theirs = nnx.Conv(4, 2, size, padding=[ours.reach], rngs=nnx.Rngs(1))
    theirs.kernel[...], theirs.bias[...] = ours.kernel[...], np.ones(2, "f")
    ours.bias[...] = theirs.bias[...]
    part = ragged(14, np.float32, 0)
    outputs = np.asarray(jax.jit(lambda: ours(part.inputs, None, part.starts, part.ends)[0])())
    assert ours.reach == ((size - 1, 0) if causal else (size // 2, (size - 1) // 2))
    for lane in (0, 2):
        documents = np.split(part.inputs[:, lane], np.flatnonzero(part.starts[:, lane])[1:])
        apart = np.stack([np.pad(each, [(0, 14 - len(each)), (0, 0)]) for each in documents])
        expected = [rows[: len(each)] for rows, each in zip(np.asarray(theirs(apart)), documents, strict=True)]
        np.testing.assert_allclose(outputs[:, lane], np.concatenate(expected), atol=1e-5)


def test_each_stack_and_each_dropout_has_a_mask_of_its_own():
    window, stack = window_of(40, 0), Stack(4, 2, dropout=0.5, rngs=nnx.Rngs(0))
    ones = jax.numpy.ones((40, 3, 4))

    @jax.jit
    def results(window):
        context = Context(window, None)
        found = [context.run(stack, ones), context.dropout(ones, 0.5), context.run(stack, ones)]
        return found + [context.dropout(ones.reshape(40, 3, 2, 2), 0.5) for _ in range(2)]

    masks = np.array([np.ravel(result) == 0 for result in results(window)])
    assert np.abs(np.corrcoef(masks) - np.eye(5)).max() < 0.2
    assert (Context(window._replace(noise=None), None).dropout(ones, 0.5) == 1).all()


def test_a_subclasss_call_is_honoured():
    class Halved(LSTMCell):
        def __call__(self, carry, inputs):
            carry, outputs = super().__call__(carry, inputs)
            return carry, outputs / 2

    class Negated(Stack):
        def __call__(self, *arguments, **options):
            outputs, seam = super().__call__(*arguments, **options)
            return -outputs, seam

    inputs = ragged(5, np.float32, 0).inputs
    plain, changed = Stack(4, 2, rngs=nnx.Rngs(0)), Negated(4, 2, cell=Halved, rngs=nnx.Rngs(0))
    found, usual = jax.jit(lambda: [Context(window_of(5, 0), None).run(each, inputs) for each in (changed, plain)])()
    np.testing.assert_allclose(found, -usual / 2, atol=1e-6)

    class Net(Small):
        def __init__(self, sizes, *, rngs):
            super().__init__(sizes, rngs=rngs)
            self.high = Negated(12, 6, rngs=rngs)

    assert [Network(Architecture(), SIZES, own=own).runs_in_blocks for own in (Small, Net)] == [True, False]


def changed(part):
    """The small network with one more part, which its scores go through."""

    class Changed(Small):
        def __init__(self, sizes, *, rngs):
            super().__init__(sizes, rngs=rngs)
            self.part = part(sizes.classes, rngs)

        def __call__(self, inputs, context):
            return self.part(super().__call__(inputs, context), context)

    return Changed


class Calling(nnx.Module):
    def __init__(self, layer, call):
        self.layer, self.call = layer, call

    def __call__(self, scores, context):
        return self.call(self.layer, scores, context)


@pytest.mark.parametrize(
    ("layer", "call", "message"),
    [
        (lambda n, rngs: nnx.BatchNorm(n, rngs=rngs), None, r"holds part.layer.mean.*nnx.LayerNorm for nnx.BatchNorm"),
        (lambda n, rngs: nnx.Dropout(0.1, rngs=rngs), None, r"holds part.layer.rngs.*context.dropout"),
        (
            lambda n, rngs: LSTMCell(n, n, rngs=rngs),
            lambda m, x, c: c.run(m, x),
            "got a LSTMCell. Give a recurrent cell",
        ),
        (lambda n, rngs: None, lambda m, x, c: x.swapaxes(0, 1), r"gave \(3, 5, 3\).*here \(5, 3, 3\)"),
        (lambda n, rngs: Conv(7, n, 3, rngs=rngs), lambda m, x, c: c.run(m, x), r"convolution takes inputs.*7\]"),
    ],
)
def test_a_network_that_cannot_work_is_refused_with_the_remedy(layer, call, message):
    with pytest.raises(LongRNNError, match=message):
        Network(Architecture(), SIZES, own=changed(lambda n, rngs: Calling(layer(n, rngs), call)))
