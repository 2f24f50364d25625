import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from longrnn import LongRNNError, stitch
from longrnn.nn import Seam
from tests.stacks import HIDDEN, LANES, ragged, relative_error, remembering_stack, windows


def loss_fn(graph):
    def loss(state, seam, part):
        outputs, seam = nnx.merge(graph, state)(part.inputs, seam, part.starts, part.ends, noise=part.noise)
        return ((outputs - part.targets) ** 2).sum(), seam

    return loss


@pytest.mark.parametrize(
    ("cell", "layers", "bidirectional", "dtype", "tolerance"),
    [
        ("lstm", 2, True, np.float64, 1e-10),
        ("lstm", 3, True, np.float32, 1e-4),
        ("gru", 1, True, np.float64, 1e-10),
        ("layernorm", 2, False, np.float64, 1e-10),
    ],
)
def test_stitched_gradients_equal_whole_sequence_autodiff(cell, layers, bidirectional, dtype, tolerance):
    rng = np.random.default_rng(layers)
    with jax.enable_x64(dtype is np.float64):
        graph, _ = remembering_stack(cell, layers, dtype, bidirectional=bidirectional, dropout=0.2)
        stitched = stitch.value_and_grad(loss_fn(graph), check=not bidirectional)  # which must pass a right function
        whole = jax.jit(jax.value_and_grad(loss_fn(graph), has_aux=True))
        for seed in range(3):
            _, state = remembering_stack(cell, layers, dtype, bidirectional=bidirectional, seed=seed)
            part = ragged(14, dtype, seed, HIDDEN * (1 + bidirectional))
            part.starts[0, 0] = part.ends[-1, 0] = False  # lane 0 takes up the carries that it is given
            fresh = nnx.merge(graph, state).fresh_seam(LANES)
            seam = jax.tree.map(lambda x: rng.normal(size=x.shape).astype(dtype), fresh)
            assert relative_error(stitched(state, seam, windows(part, 2)), whole(state, seam, part)) < tolerance


def test_no_state_or_gradient_crosses_between_packed_documents():
    """A ends inside a window and B on a window's edge. Only B is in the loss."""
    graph, state = remembering_stack("lstm", 1, np.float32)
    part, in_b = ragged(24, np.float32, 0), (np.arange(24) >= 6) & (np.arange(24) < 16)
    part.starts[:], part.ends[:] = np.isin(range(24), [0, 6, 16])[:, None], np.isin(range(24), [5, 15, 23])[:, None]

    def loss(params, seam, at):
        state, inputs = params
        starts, ends, weights = (jax.numpy.asarray(x)[at] for x in (part.starts, part.ends, in_b))
        outputs, seam = nnx.merge(graph, state)(inputs[at], seam, starts, ends)
        return (outputs**2 * weights[:, None, None]).sum(), seam

    stitched, seam = stitch.value_and_grad(loss, check=False), nnx.merge(graph, state).fresh_seam(LANES)
    (first, _), (grads, d_inputs) = stitched((state, part.inputs), seam, np.arange(24).reshape(6, 4))
    changed = np.where(in_b[:, None, None], part.inputs, -5 * part.inputs)
    (second, _), (same_grads, _) = stitched((state, changed), seam, np.arange(24).reshape(6, 4))
    assert first == second
    assert relative_error(same_grads, grads) == 0
    assert (np.abs(d_inputs).sum((1, 2)) > 0).tolist() == in_b.tolist()


def test_a_loss_that_is_not_summed_is_named():
    graph, state = remembering_stack("lstm", 1, np.float32)
    stitched = stitch.value_and_grad(lambda state, seam, part: nnx.merge(graph, state)(part.inputs, seam))
    with pytest.raises(LongRNNError, match=r"shape \(4, 3, 10\)"):
        stitched(state, nnx.merge(graph, state).fresh_seam(LANES), [ragged(4, np.float32, 0)])


def test_the_gradient_of_bfloat16_parameters_is_summed_without_losing_windows():
    """In bfloat16, 256 + 1 is 256."""
    run = stitch.value_and_grad(lambda weight, seam, window: ((weight * window).sum(), seam))
    one = jnp.ones((), jnp.bfloat16)
    (loss, _), grad = run(one, Seam((jnp.zeros(1),), ()), [one.reshape(1, 1)] * 384)
    assert (loss, grad, grad.dtype) == (384, 384, jnp.bfloat16)
