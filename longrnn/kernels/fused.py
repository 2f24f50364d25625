"""What the back ends share whose recurrences are one call into a compiled library."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array

from longrnn.kernels.types import Carry, Leeway, Outputs, Steps, Weights


class ForwardResults(NamedTuple):
    """A forward call's arrays, or their shapes, with the hidden size padded. Those that are not wanted are empty."""

    outputs: Any
    gates: Any
    cells: Any
    last_h: Any
    last_c: Any
    leeway: Any


class Fused(ABC):
    """A library has one forward call, which may save for a backward pass or record blocks. This gives both uses."""

    def forward(
        self, weights: Weights, carry: Carry, steps: Steps, *, reverse: bool, save: bool
    ) -> tuple[Carry, Outputs, Any]:
        hidden = carry.h.shape[-1]
        results = self._call_forward(weights, carry, steps, reverse, self._shapes(carry, steps, save=save))
        last = Carry(results.last_h[:, 0, :, :hidden], results.last_c[:, 0, :, :hidden])
        return last, results.outputs[..., :hidden], (results.gates, results.cells)

    def in_blocks(
        self, weights: Weights, carry: Carry, steps: Steps, block: int
    ) -> tuple[Carry, Outputs, Leeway | None]:
        hidden = carry.h.shape[-1]
        shapes = self._shapes(carry, steps, block=block, leeway=not weights.of_gru)
        results = self._call_forward(weights, carry, steps, False, shapes)
        last = Carry(results.last_h[..., :hidden], results.last_c[..., :hidden])
        leeway = None if weights.of_gru else Leeway(*jnp.unstack(results.leeway[..., :hidden], axis=2))
        return last, results.outputs[..., :hidden], leeway

    @abstractmethod
    def _call_forward(
        self, weights: Weights, carry: Carry, steps: Steps, reverse: bool, shapes: ForwardResults
    ) -> ForwardResults:
        """Pack the arguments as the library reads them, and call it."""

    @abstractmethod
    def _pad(self, array: Array) -> Array:
        """Pad an array's last axis from the hidden size to the library's."""

    def _shapes(
        self, carry: Carry, steps: Steps, *, save: bool = False, block: int = 0, leeway: bool = False
    ) -> ForwardResults:
        positions, lanes, directions = steps.resets.shape
        padded = self._pad(carry.h).shape[-1]
        blocks = positions // block if block else 1
        saved = (positions if save else 0, lanes, directions)
        last = (directions, blocks, lanes, padded)
        ranges = (directions, blocks, 3 if leeway else 0, lanes, padded)
        return ForwardResults((*steps.resets.shape, padded), (*saved, 4, padded), (*saved, padded), last, last, ranges)
