import jax.numpy as jnp
import numpy as np
import optax
import pytest

from longrnn.nn.heads import Classes, Labelled


def test_smoothing_is_the_cross_entropy_with_smoothed_targets_and_skips_what_has_no_weight():
    rng = np.random.default_rng(0)
    scores, targets = jnp.asarray(rng.normal(size=(5, 2, 3))), rng.integers(3, size=(5, 2))
    weights = rng.integers(2, size=(5, 2)).astype(np.float32)
    loss, _ = Classes(smoothing=0.3).loss(scores, Labelled(targets, weights, None), ())
    expected = optax.softmax_cross_entropy(scores, 0.7 * np.eye(3)[targets] + 0.1)
    assert float(loss) == pytest.approx(float((expected * weights).sum()), rel=1e-6)
