"""The LSTM's two recurrences in C++, for float32 on a CPU. This side pads and packs; cpp/ does the work."""

import ctypes
import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from longrnn.hardware import platforms
from longrnn.kernels import build, ffi
from longrnn.kernels.backend import Backend, KernelCosts, Request, UnavailableError, Workload
from longrnn.kernels.fused import ForwardResults, Fused
from longrnn.kernels.padding import by_gate, joined_gates, pad
from longrnn.kernels.portable import Portable
from longrnn.kernels.types import SATURATED, Carry, Cotangents, Outputs, Steps, Weights
from longrnn.system.host import thread_count

SOURCES = Path(__file__).parent / "cpp"

_BUSY_LANES = 3
"""With fewer, a core waits for its weights."""


@dataclass(frozen=True)
class Native(Fused, Portable):
    """The C++ back end on the instruction set that `remark` names, whose vectors hold `width` floats."""

    width: int = 0
    name: ClassVar[str] = "native"

    def costs(self, workload: Workload) -> KernelCosts:
        lanes_a_thread = _BUSY_LANES if workload.hidden <= 128 else 8
        portable = super().costs(workload)
        return portable._replace(
            inference_floats=min(2, workload.layers),
            kept_floats=7,
            passing_floats=2,
            efficiency=1,
            efficient_lanes=lanes_a_thread * max(1, thread_count() // workload.directions),
            idle_lanes=0.25 * thread_count() if workload.directions == 2 else portable.idle_lanes,
        )

    def for_arrays(self, dtype: DTypeLike, positions: int) -> Backend:
        return self if dtype == jnp.float32 and positions else Portable()

    def joins_directions(self, lanes: int) -> bool:
        return 2 * _groups(lanes, 1) <= thread_count()  # the second runs on threads that the first leaves idle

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
        _, lanes, directions = steps.resets.shape
        hidden = carry.h.shape[-1]
        rows = weights.table.shape[1]
        in_place = [*saved, *map(self._pad, d_carry)]
        padded = in_place[-1].shape[-1]
        recurrent = pad(by_gate(weights.recurrent, self.width), 4 * self.width, axis=1)
        # Each group of lanes sums into a table of its own, so the order of additions is fixed.
        tables = (_groups(lanes, directions), directions, rows, 4, padded)
        shapes = [*(array.shape for array in in_place), tables]
        gates, previous_h, d_h, d_c, sums = ffi.call("longrnn_lstm_backward", shapes, {6: 0, 7: 1, 8: 2, 9: 3})(
            steps.ids.astype(jnp.int32),
            steps.resets,
            *map(self._pad, carry),
            recurrent.reshape(directions, -1, 4 * self.width, 4 * padded).swapaxes(2, 3),
            self._pad(d_outputs),
            *in_place,
            reverse=reverse,
            width=np.int64(self.width),
        )
        return Cotangents(
            gates=joined_gates(gates, hidden),
            previous_h=previous_h[..., :hidden],
            table=joined_gates(functools.reduce(jnp.add, sums), hidden),
            carry=Carry(d_h[..., :hidden], d_c[..., :hidden]),
        )

    def product(self, left: Array, right: Array) -> Array:
        return left @ right

    def outer(
        self, left: Float[Array, "depth direction row"], right: Float[Array, "depth direction column"]
    ) -> Float[Array, "direction row column"]:
        """XLA's own product is a third slower when it has to transpose."""
        _, directions, rows = left.shape
        padded = pad(right, 4 * self.width, axis=2)
        if not rows:
            return jnp.zeros((directions, 0, right.shape[2]), jnp.float32)
        groups = min(_threads_each(directions), padded.shape[2] // (4 * self.width))
        call = ffi.call("longrnn_outer", [(directions, rows, padded.shape[2])])
        return call(left, padded, width=np.int64(self.width), groups=np.int64(groups))[0][..., : right.shape[2]]

    def project(
        self, values: Float[Array, "position lane unit"], weights: Float[Array, "unit output"], bias: Array
    ) -> Float[Array, "position lane output"]:
        if not values.dtype == weights.dtype == jnp.float32:
            return super().project(values, weights, bias)
        return _project(self, values, weights) + bias

    def _call_forward(
        self, weights: Weights, carry: Carry, steps: Steps, reverse: bool, shapes: ForwardResults
    ) -> ForwardResults:
        results = ffi.call("longrnn_lstm_forward", shapes)(
            steps.ids.astype(jnp.int32),
            steps.resets,
            *map(self._pad, carry),
            by_gate(weights.table, self.width),
            steps.features if steps.features.size else jnp.zeros(0, jnp.float32),
            self._panels(weights.input),
            self._panels(pad(weights.recurrent, self.width, axis=1)),
            reverse=reverse,
            width=np.int64(self.width),
            groups=np.int64(_groups(*steps.resets.shape[1:])),
            tolerance=np.float32(self.tolerance),
            saturated=np.float32(SATURATED),
        )
        return ForwardResults(*results)

    def _pad(self, array: Array) -> Array:
        return pad(array, self.width)

    def _panels(self, matrices: Array) -> Array:
        """[direction, panel, row, gate, width]: a vector of units' four gates, in the order that the kernel reads."""
        gates = by_gate(matrices, self.width)
        return jnp.moveaxis(gates.reshape(*gates.shape[:3], gates.shape[3] // self.width, self.width), 3, 1)


def find(request: Request) -> Native | None:
    """The fastest C++ back end, if the devices are CPUs."""
    if not isinstance(platforms.current(), platforms.Cpu):
        return None
    if request.bfloat16:
        raise UnavailableError("the C++ has no bfloat16")
    return load()[0]


@functools.cache
def load() -> tuple[Native, ...]:
    """A back end for each instruction set that this processor has, fastest first."""
    symbols = {name: name for name in ("longrnn_lstm_forward", "longrnn_lstm_backward", "longrnn_outer")}
    library = ffi.register(build.cpp_library("cpu-lstm", SOURCES, "ffi.cc"), symbols, "cpu")
    library.longrnn_kernel_name.restype = ctypes.c_char_p
    return tuple(
        Native(remark=library.longrnn_kernel_name(index).decode(), width=library.longrnn_kernel_width(index))
        for index in range(library.longrnn_kernel_count())
    )


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _project(backend: Native, values: Array, weights: Array) -> Array:
    """A product whose weights get their gradient from the C++."""
    return values @ weights


def _project_backward(backend: Native, residuals: Any, d_outputs: Array) -> tuple[Array, Array]:
    values, weights = residuals
    d_weights = backend.outer(*(jax.lax.collapse(x, 0, 2)[:, None] for x in (d_outputs, values)))
    return d_outputs @ weights.T, d_weights[0].T


_project.defvjp(lambda _, values, weights: (values @ weights, (values, weights)), _project_backward)


def _threads_each(directions: int) -> int:
    return thread_count() // directions if thread_count() % directions == 0 else thread_count()


def _groups(lanes: int, directions: int) -> int:
    return max(1, min(_threads_each(directions), lanes // _BUSY_LANES))
