"""A tagger built from the public parts, for the experiments that compare ways of taking its gradient."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
import optax
from flax import nnx

from experiments.speed.ours import CLASSES, EMBED, IDS
from longrnn.data import Window
from longrnn.nn import Lookup, LSTMCell, Seam, Stack


class Setup(NamedTuple):
    loss: Callable[[Any, Seam, Window], tuple[Any, Seam]]
    params: Any
    seam: Seam


def setup(hidden: int, layers: int, lanes: int, *, block: int | None = None, cell: Any = LSTMCell) -> Setup:
    graph, state = nnx.split(Stack(EMBED, hidden, layers=layers, dropout=0.1, cell=cell, rngs=nnx.Rngs(0)))
    rng = np.random.default_rng(0)
    table, head = (rng.normal(size=shape).astype(np.float32) for shape in ((IDS, EMBED), (2 * hidden, CLASSES)))

    def loss(params: Any, seam: Seam, window: Window) -> tuple[Any, Seam]:
        stack, inputs = nnx.merge(graph, params[0]), Lookup(params[1], window.inputs)
        states, seam = stack(inputs, seam, window.starts, window.ends, noise=window.noise, remat_block=block)
        return optax.softmax_cross_entropy_with_integer_labels(states @ params[2], window.targets).sum(), seam

    return Setup(loss, jax.device_put((state, table, head / hidden)), nnx.merge(graph, state).fresh_seam(lanes))


def made_up(length: int, lanes: int, resets: float = 0) -> Window:
    rng, shape = np.random.default_rng(0), (length, lanes)
    ids, targets = (rng.integers(size, size=shape, dtype=np.int32) for size in (IDS, CLASSES))
    starts = rng.random(shape) < resets
    return Window(ids, starts, np.roll(starts, -1, 0), targets, None, rng.integers(2**32, size=shape, dtype=np.uint32))


def cut(whole: Window, size: int) -> list[Window]:
    return [Window(*(x if x is None else x[at : at + size] for x in whole)) for at in range(0, len(whole.inputs), size)]
