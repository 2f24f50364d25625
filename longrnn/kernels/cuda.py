"""The LSTM's two recurrences in CUDA, one launch for a window. This side pads, and cu/ does the work.

The large products stay with XLA: the inputs' share of the gates before a launch, and the weights' gradients after it.
A library is built for one padded hidden size, one precision and one kind of card.
"""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array

from longrnn.kernels import build, ffi
from longrnn.kernels.accelerated import Accelerated
from longrnn.kernels.backend import Backend, KernelCosts, UnavailableError, Workload
from longrnn.kernels.fused import ForwardResults, Fused
from longrnn.kernels.padding import by_gate, joined_gates, pad
from longrnn.kernels.types import SATURATED, Carry, Cotangents, Outputs, Steps, Weights

SOURCES = Path(__file__).parent / "cu"
MULTIPLE = 16
MOST_HIDDEN = 256
"""A block has a thread for each gate of each unit, and at most 1,024."""
LEAST_CAPABILITY = 75

# Estimates for a data-centre GPU, not measurements. They only rank shapes.
_BARRIER_SECONDS = 3e-7
_WEIGHT_SECONDS = 4e-12
_WEIGHTS_ON_CHIP = 75_000
_STREAMED_WEIGHT_SECONDS = 4e-11


@dataclass(frozen=True)
class Cuda(Fused, Accelerated):
    """The CUDA back end of one library, whose handlers are registered under names that begin with `target`."""

    target: str = ""
    name: ClassVar[str] = "cuda"

    def costs(self, workload: Workload) -> KernelCosts:
        return super().costs(workload)._replace(inference_floats=6, kept_floats=7, passing_floats=6)

    def for_arrays(self, dtype: DTypeLike, positions: int) -> Backend:
        return self if dtype == jnp.float32 and positions else Accelerated(self.bfloat16)

    def backward(
        self,
        weights: Weights,
        carry: Carry,
        steps: Steps,
        saved: Any,
        d_carry: Carry,
        d_outputs: Outputs,
        *,
        reverse: bool,
    ) -> Cotangents:
        hidden = carry.h.shape[-1]
        d_last = [*map(self._pad, d_carry)]
        call = ffi.call(f"{self.target}_backward", [array.shape for array in (*saved, *d_last)], {7: 0, 8: 1})
        gates, previous_h, d_h, d_c = call(
            steps.resets,
            *map(self._pad, carry),
            jnp.moveaxis(self._recurrent(weights), 1, -1),
            self._pad(d_outputs),
            *d_last,
            *saved,
            reverse=reverse,
        )
        gates = joined_gates(gates, hidden)
        d_table = self._table_gradient(weights.table, steps, gates)
        return Cotangents(gates, previous_h[..., :hidden], d_table, Carry(d_h[..., :hidden], d_c[..., :hidden]))

    def _call_forward(
        self, weights: Weights, carry: Carry, steps: Steps, reverse: bool, shapes: ForwardResults
    ) -> ForwardResults:
        if steps.features.size:
            ids = jnp.zeros(0, jnp.int32)
            addends = self._addends(weights, steps).reshape(-1, *weights.table.shape[::2])
        else:
            ids = steps.ids.astype(jnp.int32)
            addends = weights.table.swapaxes(0, 1)
        results = ffi.call(f"{self.target}_forward", shapes)(
            steps.resets,
            *map(self._pad, carry),
            self._recurrent(weights),
            ids,
            by_gate(addends, MULTIPLE),
            reverse=reverse,
            tolerance=np.float32(self.tolerance),
            saturated=np.float32(SATURATED),
        )
        return ForwardResults(*results)

    def _pad(self, array: Array) -> Array:
        return pad(array, MULTIPLE)

    def _recurrent(self, weights: Weights) -> Array:
        """`[direction, hidden, gate, hidden]`, padded, and in the precision of the product."""
        return self._operand(pad(by_gate(weights.recurrent, MULTIPLE), MULTIPLE, axis=1))

    def _step_seconds(self, hidden: int) -> float:
        weights = 4 * hidden**2
        streamed = max(0, weights - _WEIGHTS_ON_CHIP)
        return _BARRIER_SECONDS + weights * _WEIGHT_SECONDS + streamed * _STREAMED_WEIGHT_SECONDS


def compiler_flags(hidden: int, bfloat16: bool, capability: int) -> list[str]:
    """What nvcc needs to build the kernel for a hidden size, a precision and a compute capability."""
    padded = hidden + -hidden % MULTIPLE
    defines = [f"-DLONGRNN_HIDDEN={padded}", f"-DLONGRNN_BFLOAT16={int(bfloat16)}"]
    # An exactly rounded division is a subroutine call, for which registers would spill. This one is within 2 ulps.
    return [*defines, f"-arch=sm_{capability}", "--prec-div=false"]


def library(hidden: int, bfloat16: bool, capability: int) -> Path:
    """The compiled kernel, which is built on first use."""
    if hidden > MOST_HIDDEN:
        raise UnavailableError(f"the CUDA kernel takes up to {MOST_HIDDEN} units")
    if capability < LEAST_CAPABILITY:
        raise UnavailableError(f"the CUDA kernel needs compute capability 7.5, and this card has {capability / 10}")
    return build.cuda_library("cuda-lstm", SOURCES, "ffi.cu", compiler_flags(hidden, bfloat16, capability))


@functools.cache
def load(path: Path, bfloat16: bool, ffi_platform: str) -> Cuda:
    """The back end of a compiled kernel."""
    target = "longrnn_" + path.stem.replace("-", "_")
    ffi.register(path, {f"{target}_{name}": f"longrnn_cuda_{name}" for name in ("forward", "backward")}, ffi_platform)
    return Cuda(bfloat16, target=target)
