"""The recurrences of LSTMs and GRUs on a GPU's tensor cores, one launch for a window. cu/ does the work.

The large products stay with XLA: the inputs' share of the gates before a launch, and the weights' gradients after it.
"""

import functools
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array

from longrnn.hardware.platforms import Card
from longrnn.kernels import build, ffi
from longrnn.kernels.accelerated import Accelerated
from longrnn.kernels.backend import KernelCosts, Workload
from longrnn.kernels.cuda_layout import Exchange, Layout
from longrnn.kernels.ffi import Arrays, Results
from longrnn.kernels.fused import Fused
from longrnn.kernels.portable import Backend
from longrnn.kernels.types import SATURATED, Carry, Cotangents, Outputs, Saved, Steps, Weights

SOURCES = Path(__file__).parent / "cu"

_STEP_SECONDS = {Exchange.NONE: 7e-7, Exchange.CLUSTER: 9e-7, Exchange.CACHE: 3e-6}
_SPLIT_STEP_SECONDS = 4e-7
"""What a step with few lanes takes on an H100, and what split operands add to that."""


@dataclass(frozen=True)
class Cuda(Fused, Accelerated):
    """The CUDA back end of one library, whose handlers are registered under names that begin with `target`."""

    target: str = field(kw_only=True)
    layout: Layout = field(kw_only=True)
    processors: int = field(kw_only=True)
    name: ClassVar[str] = "cuda"

    def costs(self, workload: Workload) -> KernelCosts:
        lanes = self.layout.efficient_lanes(self.processors, workload.directions)
        costs = super().costs(workload)
        return costs._replace(inference_floats=6, kept_floats=7, passing_floats=6, efficient_lanes=lanes)

    def for_arrays(self, dtype: DTypeLike, positions: int) -> Backend:
        return self if dtype == jnp.float32 and positions else Accelerated(self.mixed)

    def backward(self, saved: Saved, d_carry: Carry, d_outputs: Outputs, *, reverse: bool) -> Cotangents:
        weights, carry, steps, (gates, cells) = saved
        by_position = (*steps.resets.shape, weights.gate_count, carry.h.shape[-1])
        by_lane = (*carry.h.shape[:2], weights.recurrent.shape[2])
        shapes = [cells.shape, by_position, by_position if weights.of_gru else (0,), by_lane, *(x.shape for x in carry)]
        in_place = {7: 0} if weights.of_gru else {7: 0, 6: 1}
        call = ffi.call(f"{self.target}_backward", [*shapes, self._scratch(steps, backward=True)], in_place)
        previous_h, d_gates, d_recurrent, d_bias, d_h, d_c, _ = call(
            steps.resets, weights.recurrent, carry.h, d_outputs, *d_carry, gates, cells, reverse=reverse
        )
        d_gates = d_gates.reshape(*steps.resets.shape, -1)
        is_bias = weights.table.shape[1] == 1
        return Cotangents(
            gates=d_gates,
            previous_h=previous_h,
            table=d_bias.sum(1, keepdims=True) if is_bias else self._table_gradient(weights.table, steps, d_gates),
            carry=Carry(d_h, d_c),
            recurrent_gates=d_recurrent.reshape(d_gates.shape) if weights.of_gru else None,
        )

    def _call_forward(self, weights: Weights, carry: Carry, steps: Steps, reverse: bool, shapes: Results) -> Arrays:
        if steps.features.size:
            ids = jnp.zeros(0, jnp.int32)
            addends = self._addends(weights, steps).reshape(-1, *weights.table.shape[::2])
        else:
            ids = steps.ids.astype(jnp.int32).clip(0)
            addends = weights.table.swapaxes(0, 1)
        *results, _ = ffi.call(f"{self.target}_forward", [*shapes, self._scratch(steps, backward=False)])(
            steps.resets,
            weights.recurrent,
            *carry,
            ids,
            addends,
            reverse=reverse,
            tolerance=np.float32(self.tolerance),
            saturated=np.float32(SATURATED),
        )
        return results

    def _scratch(self, steps: Steps, *, backward: bool) -> tuple[int]:
        """The shape of a result that nobody reads, through which the blocks exchange."""
        return (self.layout.scratch_bytes(self.processors, *steps.resets.shape[1:], backward=backward) // 4,)

    def _operand(self, array: Array) -> Array:
        return array  # the products round them, to TF32

    def _step_seconds(self) -> float:
        return _STEP_SECONDS[self.layout.exchange] + self.layout.split * _SPLIT_STEP_SECONDS


def compiler_flags(layout: Layout, capability: int) -> list[str]:
    """What nvcc needs to build the kernel for a layout and a compute capability."""
    # An exactly rounded division is a subroutine call, for which registers would spill. This one is within 2 ulps.
    return [*layout.macros, f"-arch=sm_{capability}", "--prec-div=false", "--ftz=true"]


def library(layout: Layout, capability: int) -> Path:
    """The compiled kernel, which is built on first use."""
    return build.cuda_library("cuda-lstm", SOURCES, "ffi.cu", compiler_flags(layout, capability))


@functools.cache
def load(layout: Layout, card: Card) -> Cuda:
    """The back end of a layout on a card."""
    path = library(layout, card.capability)
    target = ffi.target_of(path)
    ffi.register(path, target, "longrnn_cuda", ("forward", "backward"), card.ffi_platform)
    return Cuda(not layout.split, f"sm_{card.capability}", target=target, layout=layout, processors=card.processors)
