"""What the back ends share whose recurrences are one call into a compiled library."""

from abc import ABC, abstractmethod
from typing import ClassVar

import jax.numpy as jnp
from jaxtyping import Array

from longrnn.kernels.ffi import Arrays, Results
from longrnn.kernels.portable import Portable
from longrnn.kernels.types import Carry, Leeway, Outputs, Steps, Weights


class Fused(Portable, ABC):
    """A library has one forward call, which may save for a backward pass or record blocks. This gives both uses."""

    runs_gru: ClassVar[bool] = True

    def forward(
        self, weights: Weights, carry: Carry, steps: Steps, *, reverse: bool, save: bool
    ) -> tuple[Carry, Outputs, tuple[Array, Array]]:
        hidden = carry.h.shape[-1]
        shapes = self._shapes(carry, steps, save=save)
        outputs, gates, cells, h, c, _ = self._call_forward(weights, carry, steps, reverse, shapes)
        return Carry(h[:, 0, :, :hidden], c[:, 0, :, :hidden]), outputs[..., :hidden], (gates, cells)

    def in_blocks(
        self, weights: Weights, carry: Carry, steps: Steps, block: int
    ) -> tuple[Carry, Outputs, Leeway | None]:
        hidden = carry.h.shape[-1]
        shapes = self._shapes(carry, steps, block=block, leeway=not weights.of_gru)
        outputs, _, _, h, c, ranges = self._call_forward(weights, carry, steps, False, shapes)
        last = Carry(h[..., :hidden], c[..., :hidden])
        leeway = None if weights.of_gru else Leeway(*jnp.unstack(ranges[..., :hidden], axis=2))
        return last, outputs[..., :hidden], leeway

    @abstractmethod
    def _call_forward(self, weights: Weights, carry: Carry, steps: Steps, reverse: bool, shapes: Results) -> Arrays:
        """Pack the arguments as the library reads them, and call it."""

    def _pad(self, array: Array) -> Array:
        """Pad an array's last axis from the hidden size to the library's."""
        return array

    def _shapes(
        self, carry: Carry, steps: Steps, *, save: bool = False, block: int = 0, leeway: bool = False
    ) -> Results:
        """Those of the outputs, gates, cells, last `h` and `c`, and leeways. What is not wanted is empty."""
        positions, lanes, directions = steps.resets.shape
        padded = self._pad(carry.h).shape[-1]
        blocks = positions // block if block else 1
        saved = (positions if save else 0, lanes, directions)
        last = (directions, blocks, lanes, padded)
        ranges = (directions, blocks, 3 if leeway else 0, lanes, padded)
        return [(*steps.resets.shape, padded), (*saved, 4, padded), (*saved, padded), last, last, ranges]
