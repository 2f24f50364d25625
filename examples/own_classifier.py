"""Your own head and loss: a focal loss on how the two directions' states agree. Give it two labelled files."""

import sys
from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax import nnx

from longrnn import stitch
from longrnn.data import Lanes, Window
from longrnn.nn import Seam, Stack


class Classifier(nnx.Module):
    def __init__(self, ids: int, classes: int, rngs: nnx.Rngs) -> None:
        self.embed, self.head = nnx.Embed(ids, 16, rngs=rngs), nnx.Linear(3 * 32, classes, rngs=rngs)
        self.stack = Stack(16, 32, cell=nnx.GRUCell, rngs=rngs)  # any Flax NNX cell

    def __call__(self, seam: Seam, window: Window) -> tuple[jax.Array, Seam]:
        states, seam = self.stack(self.embed(window.inputs[..., 0]), seam, window.starts, window.ends)
        forward, backward = jnp.split(states, 2, axis=-1)
        return self.head(jnp.concatenate([forward, backward, forward * backward], axis=-1)), seam


def main(train: Any, test: Any, steps: int = 1000) -> float:
    lanes = Lanes(train, batch_size=8, bptt=256, piece_length=256)
    model, optimiser = Classifier(lanes.id_count, len(lanes.classes), nnx.Rngs(0)), optax.adam(0.02)
    graph, params = nnx.split(model)

    def focal_loss(params: Any, seam: Seam, window: Window) -> tuple[jax.Array, Seam]:
        logits, seam = nnx.merge(graph, params)(seam, window)
        losses = optax.softmax_cross_entropy_with_integer_labels(logits, window.targets)
        return (window.weights * (1 - jnp.exp(-losses)) * losses).sum(), seam

    def right(params: Any, seam: Seam, window: Window) -> tuple[jax.Array, Seam]:
        logits, seam = nnx.merge(graph, params)(seam, window)
        return (window.weights * (logits.argmax(-1) == window.targets)).sum(), seam

    gradient, moments, update = stitch.value_and_grad(focal_loss), optimiser.init(params), jax.jit(optimiser.update)
    for step in range(steps):
        _, grads = gradient(params, model.stack.fresh_seam(8), lanes.batch(step).windows(128))
        updates, moments = update(grads, moments)
        params = optax.apply_updates(params, updates)
    batch = lanes.encode(test)  # whole documents, however long
    return float(sum(stitch.outputs(right)(params, model.stack.fresh_seam(1), batch.windows(4096))) / batch.count)


if __name__ == "__main__":
    print(f"Accuracy by class: {main(sys.argv[1], sys.argv[2]):.2%}")
