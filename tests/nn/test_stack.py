import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from longrnn import LongRNNError
from longrnn.nn import Lookup, LSTMCell
from longrnn.nn.dropout import dropout
from tests.stacks import FEATURES, HIDDEN, ragged, relative_error, remembering_stack


def test_the_cell_equals_flaxs():
    ours, theirs = LSTMCell(3, 5, rngs=nnx.Rngs(0)), nnx.OptimizedLSTMCell(3, 5, rngs=nnx.Rngs(0))
    theirs.dense_i.kernel[...], theirs.dense_h.kernel[...] = ours.input_weights[...], ours.hidden_weights[...]
    theirs.dense_h.bias[...] = ours.bias[...]
    inputs = jax.random.normal(jax.random.key(0), (2, 7, 3))
    carry, outputs = ours.initialize_carry((2, 3)), []
    step = jax.jit(lambda carry, inputs: ours(carry, inputs))
    for position in range(7):
        carry, output = step(carry, inputs[:, position])
        outputs.append(output)
    np.testing.assert_allclose(np.stack(outputs, 1), nnx.RNN(theirs)(inputs), atol=1e-6)


@pytest.mark.parametrize("rows", [7, 600])
def test_a_lookup_equals_its_embeddings_whether_folded_or_not(rows):
    stack, rng = nnx.merge(*remembering_stack("lstm", 1, np.float32)), np.random.default_rng(0)
    table, ids = rng.normal(size=(rows, FEATURES)).astype(np.float32), jnp.asarray(rng.integers(rows, size=(9, 2)))
    folded = jax.jit(jax.value_and_grad(lambda table: (stack(Lookup(table, ids))[0] ** 2).sum()))(table)
    plain = jax.jit(jax.value_and_grad(lambda table: (stack(table[ids])[0] ** 2).sum()))(table)
    assert relative_error(folded, plain) < 1e-5


def test_remat_changes_no_gradient_if_its_last_block_is_short():
    graph, state = remembering_stack("lstm", 1, np.float32, dropout=0.2)
    part = ragged(20, np.float32, 0)

    def loss(state, block):
        outputs, seam = nnx.merge(graph, state)(
            part.inputs, None, part.starts, part.ends, noise=part.noise, remat_block=block
        )
        return (outputs * part.targets).sum() + sum(x.sum() for x in jax.tree.leaves(seam))

    gradient = jax.jit(jax.value_and_grad(loss), static_argnums=1)
    assert relative_error(gradient(state, 7), gradient(state, None)) < 1e-5


def test_swapped_axes_are_named():
    stack = nnx.merge(*remembering_stack("lstm", 1, np.float32))
    with pytest.raises(LongRNNError, match=r"\[position, lane, 4\].*\(9, 2, 4\), \(2, 9\)"):
        stack(np.zeros((9, 2, FEATURES)), starts=np.zeros((2, 9), bool))
    assert jax.eval_shape(lambda: stack(np.zeros((9, 2, FEATURES))))[0].shape == (9, 2, 2 * HIDDEN)


def test_dropout_is_unbiased_and_independent_across_units_and_sites():
    noise = np.random.default_rng(0).integers(2**32, size=(5000, 4), dtype=np.uint32)
    masks = np.concatenate([dropout(jnp.ones((5000, 4, 32)), noise, 0.3, site) for site in (0, 1)], 2).reshape(-1, 64)
    assert np.abs(masks.mean(0) - 1).max() < 0.02
    assert (masks == 0).mean() == pytest.approx(0.3, abs=0.003)
    assert np.abs(np.corrcoef(masks.T) - np.eye(64)).max() < 0.035
