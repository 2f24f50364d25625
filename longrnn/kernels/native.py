"""The LSTM's two recurrences in C++, for float32 on a CPU. This side pads and packs; cpp/ does the work.

The hidden size is padded to a multiple of the vector width. A padded unit has zero weights, so it stays at zero.
"""

import ctypes
import functools
import os
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from longrnn.kernels import build
from longrnn.kernels.types import Carry, Cotangents, Steps, Weights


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

    def forward(
        self, weights: Weights, carry: Carry, steps: Steps, *, reverse: bool, save: bool
    ) -> tuple[Carry, Float[Array, "position lane hidden"], Any]:
        """The last carry, the outputs and, if `save`, what `backward` needs."""
        (positions, lanes), hidden = steps.ids.shape, carry.h.shape[1]
        h, c = map(self._pad, carry)
        padded, kept = h.shape[1], positions if save else 0
        results = _floats((positions, lanes, padded), h.shape, c.shape, (kept, lanes, 4, padded), (kept, lanes, padded))
        outputs, h, c, *saved = _call("longrnn_lstm_forward", results)(
            steps.ids.astype(jnp.int32),
            steps.resets,
            h,
            c,
            self._by_gate(weights.table),
            steps.features,
            self._panels(weights.input),
            self._panels(_pad(weights.recurrent, self.width, axis=0)),
            reverse=reverse,
            width=np.int64(self.width),
            groups=np.int64(_groups(lanes)),
        )
        return Carry(h[:, :hidden], c[:, :hidden]), outputs[..., :hidden], saved

    def backward(
        self,
        weights: Weights,
        carry: Carry,
        steps: Steps,
        saved: Any,
        d_carry: Carry,
        d_outputs: Float[Array, "position lane hidden"],
        *,
        reverse: bool,
    ) -> Cotangents:
        (positions, lanes), hidden, rows = steps.ids.shape, carry.h.shape[1], len(weights.table)
        in_place = [*saved, *map(self._pad, d_carry)]
        padded = in_place[-1].shape[1]
        recurrent = _pad(self._by_gate(weights.recurrent), 4 * self.width, axis=0)
        # Each group of lanes sums into a table of its own, so the order of additions is fixed.
        results = _floats(*(array.shape for array in in_place), (_groups(lanes), rows, 4, padded))
        gates, previous_h, d_h, d_c, tables = _call("longrnn_lstm_backward", results, {6: 0, 7: 1, 8: 2, 9: 3})(
            steps.ids.astype(jnp.int32),
            steps.resets,
            *map(self._pad, carry),
            recurrent.reshape(-1, 4 * self.width, 4 * padded).transpose(0, 2, 1),
            self._pad(d_outputs),
            *in_place,
            reverse=reverse,
            width=np.int64(self.width),
        )
        return Cotangents(
            gates=gates[..., :hidden].reshape(positions, lanes, 4 * hidden),
            previous_h=previous_h[..., :hidden],
            table=functools.reduce(jnp.add, tables)[..., :hidden].reshape(rows, 4 * hidden),
            carry=Carry(d_h[:, :hidden], d_c[:, :hidden]),
        )

    def _pad(self, array: Array) -> Array:
        return _pad(array, self.width, axis=-1)

    def _by_gate(self, matrix: Array) -> Array:
        return self._pad(matrix.reshape(len(matrix), 4, matrix.shape[1] // 4))

    def _panels(self, matrix: Array) -> Array:
        """[panel, row, gate, width]: all four gates of a vector of units, in the order that the kernel reads them."""
        gates = self._by_gate(matrix)
        return gates.reshape(len(matrix), 4, gates.shape[2] // self.width, self.width).transpose(2, 0, 1, 3)


@functools.cache
def load() -> tuple[Native, ...] | str:
    """A back end for each instruction set that this processor has, fastest first; or the reason why there is none."""
    try:
        library = ctypes.CDLL(str(build.library_path()))
        jax.devices("cpu")  # Before the back end starts, a refused handler would break it instead of raising here.
        for name in ("longrnn_lstm_forward", "longrnn_lstm_backward"):
            jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(getattr(library, name)), platform="cpu")
    except (build.BuildError, OSError, RuntimeError) as error:
        return str(error)
    library.longrnn_kernel_name.restype = ctypes.c_char_p
    return tuple(
        Native(library.longrnn_kernel_name(index).decode(), library.longrnn_kernel_width(index))
        for index in range(library.longrnn_kernel_count())
    )


def _groups(lanes: int) -> int:
    """Fewer than three lanes cannot keep a core's multipliers busy, and leave no thread for the other direction."""
    return max(1, min(thread_count(), lanes // 3))


def _pad(array: Array, multiple: int, axis: int) -> Array:
    widths = [(0, 0)] * array.ndim
    widths[axis] = (0, -array.shape[axis] % multiple)
    return jnp.pad(array, widths) if widths[axis][1] else array


def _floats(*shapes: tuple[int, ...]) -> list[jax.ShapeDtypeStruct]:
    return [jax.ShapeDtypeStruct(shape, jnp.float32) for shape in shapes]


def _call(name: str, results: list[jax.ShapeDtypeStruct], aliases: dict[int, int] | None = None) -> Any:
    return jax.ffi.ffi_call(name, results, vmap_method="sequential", input_output_aliases=aliases)
