"""One LSTM layer's forward and backward pass, embedding included, beside PyTorch's."""

from functools import partial
from typing import Any

import numpy as np

from experiments.measure import Trial, heading, in_turn, row, timed
from experiments.speed.ours import EMBED, IDS, Work
from experiments.speed.peers import torch_network

WORK = Work(128)
INPUTS = np.random.default_rng(0).integers(IDS, size=(WORK.length, WORK.lanes), dtype=np.int32)


def ours(kernel: Any) -> Trial:
    import jax
    from flax import nnx

    from longrnn.nn import Lookup, LSTMCell, Stack

    cell = partial(LSTMCell, kernel=kernel)
    graph, state = nnx.split(Stack(EMBED, WORK.hidden, bidirectional=False, cell=cell, rngs=nnx.Rngs(0)))
    table = jax.random.normal(jax.random.key(0), (IDS, EMBED))
    gradient = jax.jit(jax.grad(lambda p, ids: (nnx.merge(graph, p[0])(Lookup(p[1], ids))[0] ** 2).sum()))
    return timed(lambda: jax.block_until_ready(gradient((state, table), INPUTS)), 20)


def pytorch() -> Trial:
    import torch

    net, ids = torch_network(WORK), torch.tensor(INPUTS)
    return timed(lambda: net.rnn(net.embedding(ids))[0].square().sum().backward(), 20)


if __name__ == "__main__":
    contenders: dict[str, Any] = {kernel: partial(ours, kernel) for kernel in ("native", "portable")}
    times = in_turn(contenders | {"PyTorch": pytorch}, 9, [*contenders, "PyTorch"])
    heading("H = 128, 32 lanes x 128 steps", "Kernel", "Milliseconds", "Speed over PyTorch's")
    for name, seconds in times.items():
        row(name, seconds.show(1000), times["PyTorch"].over(seconds).show())
