import jax.numpy as jnp

from longrnn import stitch
from longrnn.nn import Seam


def test_the_gradient_of_bfloat16_parameters_is_summed_without_losing_windows():
    """In bfloat16, 256 + 1 is 256."""
    run = stitch.value_and_grad(lambda weight, seam, window: ((weight * window).sum(), seam))
    one = jnp.ones((), jnp.bfloat16)
    (loss, _), grad = run(one, Seam((jnp.zeros(1),), ()), [one.reshape(1, 1)] * 384)
    assert (loss, grad, grad.dtype) == (384, 384, jnp.bfloat16)
