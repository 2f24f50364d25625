"""Dropout on the recurrent weights (Merity, Keskar and Socher, 2018).

One mask serves a whole update, so the kernel, the sweeps and the devices need know nothing of it.
"""

from typing import Any, NamedTuple

import numpy as np

from longrnn.nn.dropout import dropout
from longrnn.runtime.structure import Params
from longrnn.system.hashing import remix
from longrnn.training.gather import Cue, materialised


class WeightDropout(NamedTuple):
    """The masks of some matrices. Without any names, it does nothing."""

    names: tuple[str, ...] = ()
    rate: float = 0.0

    def masked(self, arrays: Params, packed_cue: Any) -> Params:
        """Inside a program: give the weights, or their gradient, under the masks of the cue's step."""
        if not self.names:
            return arrays
        rows = max(len(arrays[name]) for name in self.names)
        cue = Cue.unpacked(packed_cue)
        bits = materialised(cue, lambda: remix(cue.key, 2, np.arange(rows)).astype(np.uint32))
        return arrays | {
            name: dropout(arrays[name][None], bits[None, : len(arrays[name])], self.rate, site % 255)[0]
            for site, name in enumerate(sorted(self.names))
        }
