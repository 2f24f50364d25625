"""`context.add_loss` and `context.uniform`: right, the same for any window, and the same bits after a resume."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import longrnn
from longrnn import Document, LongRNNError, nn
from longrnn.data.windows import Window
from tests.support import metrics, weights

PLAIN = {"optimizer": "sgd", "warmup_steps": 0, "clip_norm": 0, "weight_decay": 0, "valid_fraction": 0, "quiet": True}


def documents():
    """The lengths differ, so there is padding, and a third of the positions have no label."""
    rng = np.random.default_rng(0)
    return [Document(rng.normal(size=(n, 2)), target=["a", "b", None] * (n // 3)) for n in (12, 21, 33)]


class Pulled(nnx.Module):
    """Only its added loss reaches `level`, whose gradient is then known."""

    def __init__(self, sizes, *, rngs):
        self.level = nnx.Param(jnp.zeros((), jnp.float32))
        self.head = nnx.Linear(2, sizes.classes, rngs=rngs)

    def __call__(self, inputs, context):
        context.add_loss("pull", jnp.full(inputs.shape[:2], jnp.square(self.level[...] - 3)))
        if context.training:
            own = context.uniform(1, per="document")[..., 0]
            context.add_loss("drift", jnp.abs(own - context.uniform(1, per="document")[..., 0]))
        return self.head(inputs)


@pytest.mark.parametrize("stride", [1, 4])
def test_an_added_loss_is_the_mean_over_all_real_positions(stride, tmp_path):
    settings = PLAIN | {"network": Pulled, "bptt": "full", "batch_size": 3, "stride": stride}
    longrnn.train(documents(), tmp_path, steps=1, lr=0.1, **settings)
    (row,) = metrics(tmp_path)
    assert row["loss_pull"] == pytest.approx(9) and 0 < row["loss_drift"] < 1 and row["loss"] > 9
    assert weights(tmp_path)["level"] == pytest.approx(0.1 * 6)


class Noisy(nnx.Module):
    def __init__(self, sizes, *, rngs, both_ways):
        self.stack = nn.Stack(2, 3, bidirectional=both_ways, rngs=rngs)
        self.back = nnx.Linear(self.stack.out_features, 2, rngs=rngs)
        self.head = nnx.Linear(self.stack.out_features, sizes.classes, rngs=rngs)

    def __call__(self, inputs, context):
        states = context.run(self.stack, inputs * (0.5 + context.uniform(1, per="document")) + context.uniform(2))
        context.add_loss("echo", jnp.square(self.back(states) - inputs).sum(-1))
        return self.head(states)


@pytest.mark.parametrize("both_ways", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_they_are_the_same_for_any_window_and_after_a_resume(both_ways, tmp_path):
    settings = PLAIN | {"network": Noisy, "network_args": {"both_ways": both_ways}, "bptt": 12, "batch_size": 2}
    settings |= {"lookahead": 0, "piece_length": 24, "lr": 0.1}
    longrnn.train(documents(), tmp_path / "whole", steps=6, **settings)
    longrnn.train(documents(), tmp_path / "cut", steps=6, window=4, remat="on", **settings)
    for steps in (3, 6):
        longrnn.train(documents(), tmp_path / "resumed", steps=steps, **settings)
    whole, cut, resumed = (weights(tmp_path / name) for name in ("whole", "cut", "resumed"))
    np.testing.assert_equal(resumed, whole)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), cut, whole)
    assert metrics(tmp_path / "cut")[-1]["loss_echo"] == pytest.approx(metrics(tmp_path / "whole")[-1]["loss_echo"])


class Unchanging(nnx.Module):
    def __init__(self, sizes, *, rngs):
        self.head = nnx.Linear(2, sizes.classes, rngs=rngs)

    def __call__(self, inputs, context):
        own = context.uniform(1, per="document")
        context.add_loss("change", jnp.abs(own - context.pool(own, "first"))[..., 0])
        context.add_loss("value", own[..., 0])
        return self.head(inputs)


def test_a_documents_numbers_last_across_truncated_updates_and_change_with_the_epoch(tmp_path):
    settings = PLAIN | {"network": Unchanging, "bptt": 4, "batch_size": 1, "piece_length": 99, "eval_every": 1}
    longrnn.train(documents()[0], tmp_path, steps=9, **settings)
    assert {row["loss_change"] for row in metrics(tmp_path)} == {0}
    assert len({round(row["loss_value"], 5) for row in metrics(tmp_path)}) == 3


def test_uniform_numbers_are_uniform_and_apart_and_mistakes_are_named():
    flags = np.zeros((500, 4), bool)
    noise = np.random.default_rng(0).integers(2**32, size=flags.shape, dtype=np.uint32)
    context = nn.Context(Window(flags, flags, flags, noise=noise), None)
    drawn = np.concatenate([context.uniform(3), context.uniform(3)], -1).reshape(-1, 6)
    np.testing.assert_allclose(np.quantile(drawn, [0, 0.25, 0.5, 1]), [0, 0.25, 0.5, 1], atol=0.02)
    np.testing.assert_allclose(np.corrcoef(drawn.T), np.eye(6), atol=0.1)
    assert (nn.Context(Window(flags, flags, flags), None).uniform(2) == 0.5).all()
    with pytest.raises(LongRNNError, match="takes 'position' or 'document'"):
        context.uniform(1, per="lane")
    with pytest.raises(LongRNNError, match=r"one value for each \[position, lane\], here \(500, 4\)"):
        context.add_loss("mean", jnp.zeros(()))


def test_an_added_loss_that_mixes_positions_is_refused(tmp_path):
    class Mixing(Unchanging):
        def __call__(self, inputs, context):
            context.add_loss("smooth", jnp.square(inputs - jnp.roll(inputs, 1, 0)).sum(-1))
            return self.head(inputs)

    with pytest.raises(LongRNNError, match="The loss 'smooth' mixes positions"):
        longrnn.train(documents(), tmp_path, network=Mixing, steps=1, **PLAIN)
