"""A network of one's own, with Lion and a callback: `own_network.py TRAIN RUN`."""

import sys
from typing import Any

import optax
from flax import nnx

import longrnn
from longrnn.nn import Context, Conv, Sizes, Stack


class Net(nnx.Module):
    def __init__(self, sizes: Sizes, *, rngs: nnx.Rngs) -> None:
        self.embed = nnx.Embed(sizes.ids, 32, rngs=rngs)
        self.conv = Conv(32, 64, 9, rngs=rngs)
        self.low = Stack(64, 32, rngs=rngs)
        self.high = Stack(64, 32, rngs=rngs)
        self.head = nnx.Linear(64, sizes.classes, rngs=rngs)

    def __call__(self, inputs: Any, context: Context) -> Any:
        x = nnx.relu(context.run(self.conv, self.embed(inputs[..., 0])))
        x = x + context.run(self.low, x)
        return self.head(context.dropout(x + context.run(self.high, x), 0.1))


if __name__ == "__main__":
    longrnn.train(sys.argv[1], sys.argv[2], network=Net, optimizer=optax.lion(3e-4), callbacks=[print], steps=1000)
