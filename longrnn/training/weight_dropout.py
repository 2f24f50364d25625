"""Dropout on the recurrent weights (Merity, Keskar and Socher, 2018), around any task's steps.

One mask serves a whole update, so the kernel, the sweeps and the devices need know nothing of it.
"""

import functools
import itertools
from collections.abc import Iterator
from typing import Any

import jax.numpy as jnp
import numpy as np

from longrnn.nn.dropout import dropout
from longrnn.runtime.sharding import Devices
from longrnn.runtime.structure import Params, Structure
from longrnn.stitch.gradients import Totals
from longrnn.system.hashing import mix
from longrnn.training.updates import Steps


class WeightDropout:
    """Steps whose recurrent weights are masked."""

    def __init__(self, steps: Steps, network: Structure[Any], rate: float, seed: int, devices: Devices) -> None:
        self._steps = steps
        self._shapes = {name: network.shapes[name] for name in network.recurrent_weights}
        self._seed = seed
        self._masked = network.shared(("masks", rate, devices), lambda: devices.jit(functools.partial(_masked, rate)))
        self.commit = steps.commit
        self.state = steps.state
        self.restore = steps.restore

    def add_gradients(self, totals: Totals, params: Params, step: int) -> tuple[Totals, int]:
        """Add the gradient under this step's mask. `totals` must be zeros, since the mask is applied to their sum."""
        bits = self._bits(step)
        (loss, grads), count = self._steps.add_gradients(totals, self._with_mask(params, bits), step)
        return (loss, self._with_mask(grads, bits)), count

    def lower(self) -> Iterator[Any]:
        """All its programs, lowered and not run."""
        return itertools.chain(self._steps.lower(), [self._masked.lower(self._shapes, self._bits(0))])

    def _with_mask(self, arrays: Params, bits: np.ndarray) -> Params:
        return arrays | self._masked({name: arrays[name] for name in self._shapes}, bits)

    def _bits(self, step: int) -> np.ndarray:
        rows = max(matrix.shape[0] for matrix in self._shapes.values())
        return mix(self._seed, step, 2, np.arange(rows)).astype(np.uint32)


def _masked(rate: float, matrices: Params, bits: Any) -> Params:
    return {
        name: dropout(matrix[None], jnp.asarray(bits)[None, : len(matrix)], rate, site % 255)[0]
        for site, (name, matrix) in enumerate(sorted(matrices.items()))
    }
