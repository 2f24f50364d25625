"""A recurrent layer of one's own beside an LSTM, on any labelled text: `own_layer.py TRAIN FOLDER`."""

import sys

import jax.numpy as jnp
from flax import nnx

import longrnn
from longrnn import nn


class Leaky(nn.Layer):
    def __init__(self, width: int, *, rngs: nnx.Rngs) -> None:
        self.gate = nnx.Linear(width, width, rngs=rngs)

    def initial_carry(self, lanes: int) -> jnp.ndarray:
        return jnp.zeros((lanes, self.gate.out_features))

    def __call__(self, inputs: jnp.ndarray, carry: jnp.ndarray, resets: jnp.ndarray) -> tuple[jnp.ndarray, jnp.ndarray]:
        keep = nnx.sigmoid(self.gate(inputs))
        return nn.linear_scan(keep, (1 - keep) * inputs, carry, resets)


class Net(nnx.Module):
    def __init__(self, sizes: nn.Sizes, *, rngs: nnx.Rngs) -> None:
        self.embed = nnx.Embed(sizes.ids, 64, rngs=rngs)
        self.ahead = Leaky(64, rngs=rngs)
        self.back = Leaky(64, rngs=rngs)
        self.head = nnx.Linear(64, sizes.classes, rngs=rngs)

    def __call__(self, inputs: jnp.ndarray, context: nn.Context) -> jnp.ndarray:
        x = self.embed(inputs[..., 0])
        return self.head(nnx.gelu(context.run(self.ahead, x) + context.run(self.back, x, reverse=True)))


if __name__ == "__main__":
    leaky = longrnn.train(sys.argv[1], f"{sys.argv[2]}/leaky", steps=300, network=Net)
    lstm = longrnn.train(sys.argv[1], f"{sys.argv[2]}/lstm", steps=300, hidden_size=64, ngrams=1)
    print(f"F1 on validation: leaky {leaky.scores['f1']:.1%}, LSTM {lstm.scores['f1']:.1%}")
