import jax
import numpy as np
import pytest
from flax import nnx

from longrnn import LongRNNError, stitch
from tests.stacks import HIDDEN, LANES, ragged, relative_error, remembering_stack, windows

EXACT = [(np.float64, 1e-10), (np.float32, 1e-4)]


def loss_fn(graph):
    def loss(state, seam, part):
        outputs, seam = nnx.merge(graph, state)(part.inputs, seam, part.starts, part.ends, noise=part.noise)
        return ((outputs - part.targets) ** 2).sum(), seam

    return loss


@pytest.mark.parametrize(
    ("cell", "layers", "bidirectional", "dtype", "tolerance"),
    [
        *(
            ("lstm", *shape, *exactness)
            for shape in [(1, True), (2, True), (3, True), (2, False)]
            for exactness in EXACT
        ),
        ("gru", 2, True, *EXACT[0]),
        ("layernorm", 1, True, *EXACT[0]),
    ],
)
def test_stitched_gradients_equal_whole_sequence_autodiff(cell, layers, bidirectional, dtype, tolerance):
    rng = np.random.default_rng([layers, len(cell), dtype().nbytes])
    with jax.enable_x64(dtype is np.float64):
        graph, _ = remembering_stack(cell, layers, dtype, bidirectional=bidirectional, dropout=0.2)
        stitched, size = stitch.value_and_grad(loss_fn(graph)), int(rng.integers(1, 7))
        whole = jax.jit(jax.value_and_grad(loss_fn(graph), has_aux=True))
        for seed, count in enumerate([2, 7, 7, 7]):
            _, state = remembering_stack(cell, layers, dtype, bidirectional=bidirectional, seed=seed)
            part = ragged(count * size, dtype, seed, HIDDEN * (1 + bidirectional))
            part.starts[0, 0] = part.ends[-1, 0] = False  # lane 0 takes up the carries that it is given
            fresh = nnx.merge(graph, state).fresh_seam(LANES)
            seam = jax.tree.map(lambda x: rng.normal(size=x.shape).astype(dtype), fresh)
            assert relative_error(stitched(state, seam, windows(part, size)), whole(state, seam, part)) < tolerance


def test_no_state_or_gradient_crosses_between_packed_documents():
    """A ends inside a window and B on a window's edge. Only B is in the loss."""
    graph, state = remembering_stack("lstm", 2, np.float32)
    part, in_b = ragged(24, np.float32, 0), (np.arange(24) >= 6) & (np.arange(24) < 16)
    part.starts[:], part.ends[:] = np.isin(range(24), [0, 6, 16])[:, None], np.isin(range(24), [5, 15, 23])[:, None]

    def loss(params, seam, at):
        state, inputs = params
        starts, ends, weights = (jax.numpy.asarray(x)[at] for x in (part.starts, part.ends, in_b))
        outputs, seam = nnx.merge(graph, state)(inputs[at], seam, starts, ends)
        return (outputs**2 * weights[:, None, None]).sum(), seam

    stitched, seam = stitch.value_and_grad(loss), nnx.merge(graph, state).fresh_seam(LANES)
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
