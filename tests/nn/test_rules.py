"""`nn.check` and training name the rule that a layer breaks."""

import functools

import jax
import jax.numpy as jnp
import pytest
from flax import nnx

import longrnn
from longrnn import LongRNNError, nn
from tests.support import toy_documents


class Leaky(nn.Layer):
    def __init__(self, width, fault=None, *, rngs):
        self.gate = nnx.Linear(width, width, rngs=rngs)
        self.shy = nnx.Param(jnp.zeros(width))
        self.width = width
        self.fault = fault

    def initial_carry(self, lanes):
        return jnp.zeros((self.width, lanes) if self.fault == "lanes last" else (lanes, self.width))

    def __call__(self, inputs, carry, resets):
        fault = self.fault
        carry = {"no carry": 0 * carry, "no gradient": jax.lax.stop_gradient(carry)}.get(fault, carry)
        resets = {"no resets": resets & False, "late resets": resets.at[0].set(False)}.get(fault, resets)
        resets = resets | resets.any(1, keepdims=True) if fault == "shared resets" else resets
        inputs += {"ahead": self.shy * jnp.roll(inputs, -1, 0), "batch norm": inputs.mean(1, keepdims=True)}.get(
            fault, 0
        )
        keep = nnx.sigmoid(self.gate(inputs))
        outputs, last = nn.linear_scan(keep, (1 - keep) * inputs, carry, resets)
        results = {"stale": (outputs, carry), "swapped": (last, outputs), "bare": outputs, "wide": (outputs, (last,))}
        return results.get(fault, (outputs, last))


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("no carry", "does not use its carry"),
        ("stale", "does not use its carry"),
        ("no gradient", "loses the gradient of its carry"),
        ("no resets", "does not obey resets"),
        ("late resets", "does not obey resets"),
        ("shared resets", "does not keep its lanes apart"),
        ("batch norm", "does not keep its lanes apart"),
        ("ahead", "looks ahead"),
        ("lanes last", "Put the lanes first"),
        ("swapped", "gave outputs of the shape"),
        ("bare", "must return its outputs and its carry"),
        ("wide", "initial_carry must have the shapes"),
    ],
)
def test_the_check_names_the_broken_rule(fault, message):
    with pytest.raises(LongRNNError, match=f"The layer Leaky .*{message}"):
        nn.check(Leaky(8, fault, rngs=nnx.Rngs(0)), features=8)


class Both(nnx.Module):
    def __init__(self, sizes, fault=None, *, rngs):
        self.embed = nnx.Embed(sizes.ids, 8, rngs=rngs)
        self.ahead = Leaky(8, rngs=rngs)
        self.back = Leaky(8, fault, rngs=rngs)
        self.head = nnx.Linear(8, sizes.classes, rngs=rngs)

    def __call__(self, inputs, context):
        x = self.embed(inputs[..., 0])
        return self.head(context.run(self.ahead, x) + context.run(self.back, x, reverse=True))


def test_training_takes_a_sound_layer_and_stops_on_a_broken_one(tmp_path):
    nn.check(Leaky(8, rngs=nnx.Rngs(0)), features=8)
    train = functools.partial(longrnn.train, toy_documents(20), steps=2, batch_size=2, bptt=16, quiet=True)
    with pytest.raises(LongRNNError, match="The layer Leaky loses the gradient"):
        train(tmp_path / "broken", network=functools.partial(Both, fault="no gradient"))
    assert not (tmp_path / "broken").exists()
    model = train(tmp_path / "sound", network=Both)
    text = "Ada ran to Rome. " * 20
    assert abs(model.probabilities(text, window=64) - model.probabilities(text)).max() < 1e-5
