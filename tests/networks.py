"""Networks as users write them."""

import jax
import numpy as np
from flax import nnx

from longrnn.nn import Conv, Stack


def embedding(ids, width, rngs):
    layer = nnx.Embed(ids, width, rngs=rngs)
    layer.dtype = None  # or it would round float64 weights to the dtype that it was made with
    return layer


class Small(nnx.Module):
    """The manual's network, narrower."""

    def __init__(self, sizes, *, rngs, both_ways=True):
        self.embed = embedding(sizes.ids, 5, rngs)
        self.conv = Conv(5, 12, 5, causal=not both_ways, rngs=rngs)
        self.low, self.high = (Stack(12, 6 if both_ways else 12, bidirectional=both_ways, rngs=rngs) for _ in range(2))
        self.head = nnx.Linear(12, sizes.classes, rngs=rngs)

    def __call__(self, inputs, context):
        x = nnx.relu(context.run(self.conv, self.embed(inputs[..., 0])))
        x = x + context.run(self.low, x)
        return self.head(context.dropout(x + context.run(self.high, x), 0.1))


class Mix(nnx.Module):
    """Seeded convolutions and stacks, each reading the sum of some earlier results."""

    def __init__(self, sizes, *, rngs, seed):
        rng = np.random.default_rng(seed)
        makers = [
            lambda: Conv(4, 4, int(rng.integers(1, 7)), causal=bool(rng.integers(2)), rngs=rngs),
            lambda: Stack(4, 4, bidirectional=False, dropout=0.2, rngs=rngs),
            lambda: Stack(4, 2, dropout=0.2, rngs=rngs),
        ]
        self.embed = embedding(sizes.ids, 4, rngs)
        self.layers = nnx.List([makers[kind]() for kind in [*rng.permutation(3), *rng.integers(3, size=seed % 2)]])
        self.reads = tuple((n, *np.flatnonzero(rng.random(n) < 0.4).tolist()) for n in range(len(self.layers)))
        self.head = nnx.Linear(4, sizes.classes, rngs=rngs)

    def __call__(self, inputs, context):
        results = [self.embed(inputs[..., 0])]
        for layer, reads in zip(self.layers, self.reads, strict=True):
            results.append(context.run(layer, context.dropout(sum(results[n] for n in reads), 0.1)))
        return self.head(sum(results))


def remembering(network, dtype, seed=0):
    """Random weights whose forget gates are open, so that a dropped seam shows."""
    rng = np.random.default_rng(seed)
    params = {name: rng.normal(size=array.shape) * 0.4 for name, array in network.shapes.items()}
    for name, array in params.items():
        if name.endswith("bias") and ("forward" in name or "backward" in name):
            array[len(array) // 4 : len(array) // 2] += 3
    return jax.tree.map(lambda array: jax.numpy.asarray(array, dtype), params)
