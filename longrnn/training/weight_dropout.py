"""Dropout on the recurrent weights (Merity, Keskar and Socher, 2018), around any task's steps.

One mask serves a whole update, so the kernel, the sweeps and the devices need know nothing of it.
"""

import itertools
from collections.abc import Iterator
from typing import Any

import jax.numpy as jnp
import numpy as np

from longrnn.nn.dropout import dropout
from longrnn.runtime.network import Params
from longrnn.runtime.sharding import Devices
from longrnn.stitch.gradients import Totals
from longrnn.system.hashing import mix
from longrnn.training.updates import Steps


def recurrent(params: Params) -> Params:
    return {name: array for name, array in params.items() if name.endswith(("hidden_weights", "dense_h.kernel"))}


class WeightDropout:
    def __init__(self, steps: Steps, shapes: Params, rate: float, seed: int, devices: Devices) -> None:
        self._steps, self._shapes, self._rate, self._seed = steps, recurrent(shapes), rate, seed
        self._masked = devices.jit(self._mask)
        self.commit, self.state, self.restore = steps.commit, steps.state, steps.restore

    def add_gradients(self, totals: Totals, params: Params, step: int) -> tuple[Totals, int]:
        """`totals` must be zeros, since the mask is applied to their sum."""
        bits = self._bits(step)
        (loss, grads), count = self._steps.add_gradients(totals, params | self._masked(recurrent(params), bits), step)
        return (loss, grads | self._masked(recurrent(grads), bits)), count

    def lower(self) -> Iterator[Any]:
        return itertools.chain(self._steps.lower(), [self._masked.lower(self._shapes, self._bits(0))])

    def _bits(self, step: int) -> np.ndarray:
        rows = max(matrix.shape[0] for matrix in self._shapes.values())
        return mix(self._seed, step, 2, np.arange(rows)).astype(np.uint32)

    def _mask(self, matrices: Params, bits: Any) -> Params:
        return {
            name: dropout(matrix[None], jnp.asarray(bits)[None, : len(matrix)], self._rate, site % 255)[0]
            for site, (name, matrix) in enumerate(sorted(matrices.items()))
        }
