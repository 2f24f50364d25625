"""Seams of any shape, in the order of their real dependence."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from longrnn import LongRNNError, stitch
from longrnn.nn import Seam
from longrnn.stitch.order import Order
from tests.stacks import FEATURES, LANES, ragged, relative_error, remembering_stack, windows


def running_sum(values, carry, resets, reverse):
    """A recurrence that never forgets, and compiles at once."""

    def step(total, position):
        total = jnp.where(position[1][:, None], 0, total) * 0.9 + jnp.tanh(position[0])
        return total, total

    return jax.lax.scan(step, carry, (values, resets), reverse=reverse)


def chain(directions, shuffled=False):
    """Layers of `f`orward, `b`ackward or both (`x`) recurrences. `shuffled` lists each side's carries top first."""
    order = slice(None, None, -1 if shuffled else 1)

    def window_fn(weights, seam, part):
        entering, leaving, values = [list(side[order]) for side in seam], ([], []), part.inputs
        for weight, letter in zip(weights, directions, strict=True):
            results = []
            for side in {"f": [0], "b": [1], "x": [0, 1]}[letter]:
                carry, outputs = running_sum(values * weight, entering[side].pop(0), part[1 + side], bool(side))
                leaving[side].append(carry)
                results.append(outputs)
            values = sum(results)
        return values, Seam(*(tuple(side[order]) for side in leaving))

    counts = (sum(letter in own for letter in directions) for own in ("fx", "bx"))
    seam = Seam(*((np.zeros((LANES, FEATURES)),) * count for count in counts))
    return window_fn, np.linspace(0.5, 1, len(directions)), seam


@pytest.mark.parametrize(
    ("directions", "shuffled", "sweeps"),
    [("xf", False, 4), ("b", False, 3), ("bfb", True, 6), ("xx", True, 5)],
)
def test_uneven_seams_are_exact_in_no_more_sweeps_than_they_need(directions, shuffled, sweeps):
    window_fn, weights, seam = chain(directions, shuffled)

    def loss_fn(weights, seam, part):
        outputs, seam = window_fn(weights, seam, part)
        return (outputs**2).sum(), seam

    with jax.enable_x64():
        stitched = stitch.value_and_grad(loss_fn, check=False)
        whole = jax.jit(jax.value_and_grad(loss_fn, has_aux=True))
        for length in (20, 8) if directions == "xf" else (20,):  # two windows have none between them
            part = ragged(length, np.float64, 0)
            assert relative_error(stitched(weights, seam, windows(part, 4)), whole(weights, seam, part)) < 1e-10
        outputs = np.concatenate(list(stitch.outputs(window_fn)(weights, seam, windows(part, 4))))
        assert relative_error(outputs, jax.jit(window_fn)(weights, seam, part)[0]) < 1e-10
        order = Order.of(loss_fn, weights, seam, part)
    assert len(order.states) + len(order.cotangents) + 1 <= sweeps


@pytest.mark.parametrize(("layers", "bidirectional", "sweeps"), [(1, True, 3), (3, True, 7), (3, False, 2)])
def test_a_stack_takes_two_sweeps_a_layer_and_one_more_even_if_one_call_runs_both_ways(layers, bidirectional, sweeps):
    graph, state = remembering_stack("lstm", layers, np.float32, bidirectional=bidirectional)
    stack, inputs = nnx.merge(graph, state), np.zeros((4, 1, FEATURES), "f")
    order = Order.of(lambda state, seam, x: nnx.merge(graph, state)(x, seam), state, stack.fresh_seam(1), inputs)
    assert len(order.states) + len(order.cotangents) + 1 == sweeps


def test_an_uneven_seam_whose_order_cannot_be_traced_is_refused():
    window_fn, weights, seam = chain("xf")
    part = ragged(8, np.float32, 0)

    def opaque(*arguments):
        return jax.pure_callback(window_fn, jax.eval_shape(window_fn, *arguments), *arguments)

    with pytest.raises(LongRNNError, match=r"cannot be traced.*\(\) where a layer has none"):
        list(stitch.outputs(opaque)(weights, seam, windows(part, 4)))


@pytest.mark.parametrize(
    ("mixing", "message"),
    [
        (lambda x: x + 0.02 * jnp.roll(x, 1, axis=0), "mixes positions outside its seam"),
        (lambda x: x / len(x), "its loss is not a sum"),
        (lambda x: x - x.mean(1, keepdims=True), "mixes lanes"),
    ],
)
def test_a_loss_that_mixes_positions_or_lanes_by_itself_is_refused_at_every_call(mixing, message):
    window_fn, weights, seam = chain("f")

    def loss_fn(weights, seam, part):
        outputs, seam = window_fn(weights, seam, part)
        return (mixing(outputs) ** 2).sum(), seam

    gradient = stitch.value_and_grad(loss_fn)
    arguments = np.float32(weights), jax.tree.map(np.float32, seam), windows(ragged(20, np.float32, 0), 5)
    for _ in range(2):
        with pytest.raises(LongRNNError, match=message):
            gradient(*arguments)
    (loss, _), _ = stitch.value_and_grad(loss_fn, check=False)(*arguments)
    assert loss > 0


def test_a_loss_that_drops_its_seam_is_refused():
    window_fn, weights, seam = chain("f")
    weights, seam = jax.tree.map(np.float32, (weights, seam))

    def loss_fn(weights, _, part):
        outputs, leaving = window_fn(weights, seam, part)
        return (outputs**2).sum(), leaving

    with pytest.raises(LongRNNError, match="Pass the seam to each layer"):
        stitch.value_and_grad(loss_fn)(weights, seam, windows(ragged(20, np.float32, 0), 5))
