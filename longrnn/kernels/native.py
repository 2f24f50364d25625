"""The LSTM's two recurrences in C++, for float32 on a CPU. This side pads and packs; cpp/ does the work.

The hidden size is padded to a multiple of the vector width. A padded unit has zero weights, so it stays at zero.
"""

import ctypes
import functools
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from longrnn.kernels import build
from longrnn.kernels.types import SATURATED, TOLERANCE, Carry, Cotangents, Leeway, Outputs, Steps, Weights

SOURCES = Path(__file__).parent / "cpp"

_BUSY_LANES = 3
"""With fewer, a core waits for its weights."""


def thread_count() -> int:
    """The threads in XLA's CPU pool."""
    for name in ("PJRT_NPROC", "NPROC"):
        if os.environ.get(name, "").isdecimal():
            return max(1, int(os.environ[name]))
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True)
class Native:
    """The C++ back end on one instruction set, whose vectors hold `width` floats."""

    instruction_set: str
    width: int

    def has_room(self, lanes: int) -> bool:
        """Whether a second direction would run on threads that the first leaves idle."""
        return 2 * _groups(lanes, 1) <= thread_count()

    def forward(
        self, weights: Weights, carry: Carry, steps: Steps, *, reverse: bool, save: bool
    ) -> tuple[Carry, Outputs, Any]:
        """The last carry, the outputs and, if `save`, what `backward` needs."""
        last, outputs, saved, _ = self._forward(weights, carry, steps, reverse, save=save)
        return Carry(last.h[:, 0], last.c[:, 0]), outputs, saved

    def in_blocks(self, weights: Weights, carry: Carry, steps: Steps, block: int) -> tuple[Carry, Outputs, Leeway]:
        """The outputs, with each block's last carry and its first cell state's leeway: `[direction, block, ...]`."""
        last, outputs, _, leeway = self._forward(weights, carry, steps, False, block=block)
        return last, outputs, Leeway(*jnp.unstack(leeway, axis=2))

    def _forward(
        self, weights: Weights, carry: Carry, steps: Steps, reverse: bool, *, save: bool = False, block: int = 0
    ) -> Any:
        (positions, lanes, directions), hidden = steps.resets.shape, carry.h.shape[-1]
        h, c = map(self._pad, carry)
        padded, blocks = h.shape[-1], positions // block if block else 1
        last, kept = (directions, blocks, lanes, padded), (positions if save else 0, lanes, directions)
        leeway = (directions, blocks, 3 if block else 0, lanes, padded)
        results = _floats((*steps.resets.shape, padded), (*kept, 4, padded), (*kept, padded), last, last, leeway)
        outputs, *saved, h, c, leeway = _call("longrnn_lstm_forward", results)(
            steps.ids.astype(jnp.int32),
            steps.resets,
            h,
            c,
            self._by_gate(weights.table),
            steps.features if steps.features.size else jnp.zeros(0, jnp.float32),
            self._panels(weights.input),
            self._panels(_pad(weights.recurrent, self.width, axis=1)),
            reverse=reverse,
            width=np.int64(self.width),
            groups=np.int64(_groups(lanes, directions)),
            tolerance=np.float32(TOLERANCE),
            saturated=np.float32(SATURATED),
        )
        return Carry(h[..., :hidden], c[..., :hidden]), outputs[..., :hidden], saved, leeway[..., :hidden]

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
        (_, lanes, directions), hidden, rows = steps.resets.shape, carry.h.shape[-1], weights.table.shape[1]
        in_place = [*saved, *map(self._pad, d_carry)]
        padded = in_place[-1].shape[-1]
        recurrent = _pad(self._by_gate(weights.recurrent), 4 * self.width, axis=1)
        # Each group of lanes sums into a table of its own, so the order of additions is fixed.
        tables = (_groups(lanes, directions), directions, rows, 4, padded)
        results = _floats(*(array.shape for array in in_place), tables)
        gates, previous_h, d_h, d_c, sums = _call("longrnn_lstm_backward", results, {6: 0, 7: 1, 8: 2, 9: 3})(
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
            gates=jax.lax.collapse(gates[..., :hidden], 3),
            previous_h=previous_h[..., :hidden],
            table=jax.lax.collapse(functools.reduce(jnp.add, sums)[..., :hidden], 2),
            carry=Carry(d_h[..., :hidden], d_c[..., :hidden]),
        )

    def product(self, left: Array, right: Array) -> Array:
        return left @ right

    def outer(
        self, left: Float[Array, "depth direction row"], right: Float[Array, "depth direction column"]
    ) -> Float[Array, "direction row column"]:
        """Each direction's `left.T @ right`. XLA's own product is a third slower when it has to transpose."""
        (_, directions, rows), padded = left.shape, _pad(right, 4 * self.width, axis=2)
        if not rows:
            return jnp.zeros((directions, 0, right.shape[2]), jnp.float32)
        groups = min(_threads_each(directions), padded.shape[2] // (4 * self.width))
        call = _call("longrnn_outer", _floats((directions, rows, padded.shape[2])))
        return call(left, padded, width=np.int64(self.width), groups=np.int64(groups))[0][..., : right.shape[2]]

    def _pad(self, array: Array) -> Array:
        return _pad(array, self.width, axis=-1)

    def _by_gate(self, matrices: Array) -> Array:
        return self._pad(matrices.reshape(*matrices.shape[:2], 4, matrices.shape[2] // 4))

    def _panels(self, matrices: Array) -> Array:
        """[direction, panel, row, gate, width]: a vector of units' four gates, in the order that the kernel reads."""
        gates = self._by_gate(matrices)
        return jnp.moveaxis(gates.reshape(*gates.shape[:3], gates.shape[3] // self.width, self.width), 3, 1)


@functools.cache
def load() -> tuple[Native, ...] | str:
    """A back end for each instruction set that this processor has, fastest first; or the reason why there is none."""
    try:
        library = ctypes.CDLL(str(build.cpp_library("cpu-lstm", SOURCES, "ffi.cc")))
        jax.devices("cpu")  # Before the back end starts, a refused handler would break it instead of raising here.
        for name in ("longrnn_lstm_forward", "longrnn_lstm_backward", "longrnn_outer"):
            jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(getattr(library, name)), platform="cpu")
    except (build.BuildError, OSError, RuntimeError) as error:
        return str(error)
    library.longrnn_kernel_name.restype = ctypes.c_char_p
    return tuple(
        Native(library.longrnn_kernel_name(index).decode(), library.longrnn_kernel_width(index))
        for index in range(library.longrnn_kernel_count())
    )


def _threads_each(directions: int) -> int:
    return thread_count() // directions if thread_count() % directions == 0 else thread_count()


def _groups(lanes: int, directions: int) -> int:
    return max(1, min(_threads_each(directions), lanes // _BUSY_LANES))


def _pad(array: Array, multiple: int, axis: int) -> Array:
    widths = [(0, 0)] * array.ndim
    widths[axis] = (0, -array.shape[axis] % multiple)
    return jnp.pad(array, widths) if widths[axis][1] else array


def _floats(*shapes: tuple[int, ...]) -> list[jax.ShapeDtypeStruct]:
    return [jax.ShapeDtypeStruct(shape, jnp.float32) for shape in shapes]


def _call(name: str, results: list[jax.ShapeDtypeStruct], aliases: dict[int, int] | None = None) -> Any:
    return jax.ffi.ffi_call(name, results, vmap_method="sequential", input_output_aliases=aliases)
