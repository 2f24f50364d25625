"""Regression on float features: recover a slow signal from two noisy sensors, with exact gradients and remat."""

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
import optax
from flax import nnx

from longrnn import Document, stitch
from longrnn.data import Lanes, Window
from longrnn.nn import Seam, Stack


def recordings(count: int, length: int, seed: int) -> Iterator[Document]:
    rng = np.random.default_rng(seed)
    for _ in range(count):
        signal = np.sin(np.cumsum(rng.normal(0.05, 0.02, length)) + rng.uniform(0, 7))
        yield Document(signal[:, None] * [1, -30] + rng.normal([0, 400], [1, 30], (length, 2)), target=signal)


def main(steps: int = 300) -> float:
    lanes, rngs = Lanes(recordings(64, 512, 0), batch_size=4, bptt="full", regression=True), nnx.Rngs(0)
    stack, optimiser = Stack(lanes.feature_count, 16, rngs=rngs), optax.adam(0.01)
    graph, params = nnx.split(nnx.List([stack, nnx.Linear(stack.out_features, 1, rngs=rngs)]))

    def squared_error(params: Any, seam: Seam, window: Window) -> tuple[jax.Array, Seam]:
        stack, head = nnx.merge(graph, params)
        states, seam = stack(window.inputs, seam, window.starts, window.ends, remat_block=32)
        return (window.weights * ((head(states) - window.targets) ** 2).sum(-1)).sum(), seam

    gradient, moments, update = stitch.value_and_grad(squared_error), optimiser.init(params), jax.jit(optimiser.update)
    for step in range(steps):
        _, grads = gradient(params, stack.fresh_seam(4), lanes.batch(step).windows(128))
        updates, moments = update(grads, moments)
        params = optax.apply_updates(params, updates)
    batch = lanes.encode(recordings(1, 100_000, 1))
    errors = stitch.outputs(squared_error)(params, stack.fresh_seam(1), batch.windows(10_000))
    return float(sum(errors) / batch.count) ** 0.5


if __name__ == "__main__":
    print(f"Root mean squared error: {main():.3f}, where the mean of the two sensors has 0.707")
