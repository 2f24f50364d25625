"""The recurrences of LSTMs and GRUs in C++, with the products around them, on a CPU.

This side pads and packs, and cpp/ does the work.
"""

import ctypes
import dataclasses
import enum
import functools
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from longrnn.arrays import AnyArray
from longrnn.hardware import platforms
from longrnn.kernels import build, ffi, native_layers
from longrnn.kernels.backend import KernelCosts, Request, Workload
from longrnn.kernels.ffi import Arrays, Results
from longrnn.kernels.fused import Fused
from longrnn.kernels.native_scans import NativeScans
from longrnn.kernels.packing import by_gate, in_words, joined_gates, pad, panels, rounded
from longrnn.kernels.portable import Backend, Portable
from longrnn.kernels.scans import Scans
from longrnn.kernels.types import SATURATED, Carry, Cotangents, Outputs, Saved, Steps, Weights
from longrnn.system.host import thread_count

SOURCES = Path(__file__).parent / "cpp"

_BUSY_LANES = 3
"""With fewer, a core waits for its weights."""


class Integers(enum.IntEnum):
    """How an instruction set multiplies 8-bit integers, as in cpp/problem.h."""

    NONE = 0
    PLAIN = 1
    PAIRS = 2
    DOT = 3


class Halves(enum.IntEnum):
    """Whether an instruction set multiplies bfloat16 numbers, and gains by it, as in cpp/problem.h."""

    NONE = 0
    SLOW = 1
    FAST = 2


@dataclass(frozen=True)
class Native(Fused):
    """The C++ back end on the instruction set that `remark` names, whose vectors hold `width` floats."""

    width: int = 0
    integers: Integers = Integers.NONE
    halves: Halves = Halves.NONE
    name: ClassVar[str] = "native"

    def in_halves(self) -> "Native":
        """Give the same with the operands of large products rounded to bfloat16, which the processor must have."""
        return dataclasses.replace(self, mixed=True, remark=f"{self.remark}, bfloat16")

    def costs(self, workload: Workload) -> KernelCosts:
        lanes_a_thread = _BUSY_LANES if workload.hidden <= 128 else 8
        portable = super().costs(workload)
        idle_lanes = 0.25 * thread_count() if workload.directions == 2 else portable.idle_lanes
        return portable._replace(
            inference_floats=min(2, workload.layers),
            kept_floats=7,
            passing_floats=2,
            efficiency=1,
            efficient_lanes=lanes_a_thread * max(1, thread_count() // workload.directions),
            idle_lanes=idle_lanes,
            training_idle_lanes=idle_lanes,
        )

    @property
    def scans(self) -> Scans:
        return NativeScans(width=self.width)

    def for_arrays(self, dtype: DTypeLike, positions: int) -> Backend:
        return self if dtype == jnp.float32 and positions else Portable()

    def for_measurements(self) -> Backend:
        return dataclasses.replace(self, mixed=False)

    def joins_directions(self, lanes: int) -> bool:
        return 2 * _groups(lanes, 1) <= thread_count()  # the second runs on threads that the first leaves idle

    def backward(self, saved: Saved, d_carry: Carry, d_outputs: Outputs, *, reverse: bool) -> Cotangents:
        weights, carry, steps, activations = saved
        _, lanes, directions = steps.resets.shape
        hidden = carry.h.shape[-1]
        in_place = [*activations, *map(self._pad, d_carry)]
        # Each group of lanes sums into a table of its own, so the order of additions is fixed.
        table = by_gate(weights.table, self.width, weights.gate_count)
        shapes = [*(array.shape for array in in_place), (_groups(lanes, directions), *table.shape)]
        slots, previous_h, d_h, d_c, sums = ffi.call("longrnn_backward", shapes, {6: 0, 7: 1, 8: 2, 9: 3})(
            steps.ids.astype(jnp.int32),
            steps.resets,
            *map(self._pad, carry),
            self._panels(self._padded_gates(weights.recurrent, weights).mT),
            self._pad(d_outputs),
            *in_place,
            gru=weights.of_gru,
            reverse=reverse,
            width=np.int64(self.width),
        )
        # A GRU's slots are the inputs' candidate, the two gates, and the recurrent product's candidate.
        gates = jnp.roll(slots[..., :3, :], -1, axis=-2) if weights.of_gru else slots
        return Cotangents(
            gates=joined_gates(gates, hidden),
            previous_h=previous_h[..., :hidden],
            table=joined_gates(functools.reduce(jnp.add, sums), hidden),
            carry=Carry(d_h[..., :hidden], d_c[..., :hidden]),
            recurrent_gates=joined_gates(slots[..., 1:, :], hidden) if weights.of_gru else None,
        )

    def product(self, left: Array, right: Array) -> Array:
        return native_layers.linear(self.width, self.mixed, left, right, None)

    def outer(
        self, left: Float[Array, "depth direction row"], right: Float[Array, "depth direction column"]
    ) -> Float[Array, "direction row column"]:
        return native_layers.outer(self.width, self.mixed, left, right)

    def project(
        self, values: Float[Array, "position lane unit"], weights: Float[Array, "unit output"], bias: Array
    ) -> Float[Array, "position lane output"]:
        return native_layers.linear(self.width, self.mixed, values, weights, bias)

    def cross_entropy(
        self, scores: Float[Array, "*batch class"], targets: AnyArray, weights: AnyArray, smoothing: float
    ) -> Float[Array, ""]:
        if scores.dtype != jnp.float32 or not scores.size:
            return super().cross_entropy(scores, targets, weights, smoothing)
        return native_layers.cross_entropy(self.width, smoothing, scores, targets, weights)

    def _call_forward(self, weights: Weights, carry: Carry, steps: Steps, reverse: bool, shapes: Results) -> Arrays:
        return ffi.call("longrnn_forward", shapes)(
            steps.ids.astype(jnp.int32),
            steps.resets,
            *map(self._pad, carry),
            self._padded_gates(weights.table, weights),
            steps.features if steps.features.size else jnp.zeros(0, jnp.float32),
            *self._packed(self._padded_gates(weights.input, weights)),
            *self._packed(pad(self._padded_gates(weights.recurrent, weights), self.width, axis=1)),
            gru=weights.of_gru,
            reverse=reverse,
            width=np.int64(self.width),
            groups=np.int64(_groups(*steps.resets.shape[1:])),
            tolerance=np.float32(self.tolerance),
            saturated=np.float32(SATURATED),
        )

    def _packed(self, matrices: Array) -> tuple[Array, Array]:
        """The panels of a recurrence's weights, and the units of their columns, which floats do not have."""
        return self._panels(matrices), jnp.zeros(0, jnp.float32)

    def _panels(self, matrices: Array) -> Array:
        return panels(in_words(matrices, mixed=self.mixed), self.width)

    def _pad(self, array: Array) -> Array:
        return pad(array, self.width)

    def _padded_gates(self, matrices: Array, weights: Weights) -> Array:
        return jax.lax.collapse(by_gate(matrices, self.width, weights.gate_count), 2)


@dataclass(frozen=True)
class NativeIntegers(Native):
    """The same for inference, with the operands of the recurrences' products rounded to 8-bit integers.

    Each column of weights has a unit of its own, and so has each lane's state at each position. Sums, gates and carries
    are floats. Two runs from different carries come to be rounded alike, so repairs settle as they do with floats.
    """

    tolerance: ClassVar[float] = 4e-3
    """Half of what a state near 1 is rounded to."""
    in_integers: ClassVar[bool] = True

    @classmethod
    def of(cls, native: Native) -> "NativeIntegers":
        """Make the one for a back end's instruction set."""
        return cls(remark=f"{native.remark}, int8", width=native.width, integers=native.integers)

    def costs(self, workload: Workload) -> KernelCosts:
        costs = super().costs(workload)
        return costs._replace(efficient_lanes=costs.efficient_lanes * 4 // 3)  # whole tiles, whose height is even

    def _packed(self, matrices: Array) -> tuple[Array, Array]:
        words, units = rounded(matrices, in_pairs=self.integers == Integers.PAIRS)
        return panels(words, self.width), pad(units, 2 * self.width)


def find(request: Request) -> Native | None:
    """The fastest C++ back end, if the devices are CPUs."""
    if not isinstance(platforms.current(), platforms.Cpu):
        return None
    fastest = load()[0]
    if request.mixed:  # which allows rounding, and does not ask for a slower product
        return fastest.in_halves() if fastest.halves == Halves.FAST else fastest
    rounding = [NativeIntegers.of(native) for native in load() if request.integers and native.integers > Integers.PLAIN]
    return rounding[0] if rounding else fastest


@functools.cache
def load() -> tuple[Native, ...]:
    """A back end for each instruction set that this processor has, fastest first."""
    names = ("forward", "backward", "linear", "outer", "cross_entropy", "scan", "scan_backward")
    library = ffi.register(build.cpp_library("cpu-lstm", SOURCES, "ffi.cc"), "longrnn", "longrnn", names, "cpu")
    library.longrnn_kernel_name.restype = ctypes.c_char_p
    return tuple(
        Native(
            remark=library.longrnn_kernel_name(index).decode(),
            width=library.longrnn_kernel_width(index),
            integers=Integers(library.longrnn_kernel_integers(index)),
            halves=Halves(library.longrnn_kernel_halves(index)),
        )
        for index in range(library.longrnn_kernel_count())
    )


def _groups(lanes: int, directions: int) -> int:
    return max(1, min(native_layers.threads_each(directions), lanes // _BUSY_LANES))
