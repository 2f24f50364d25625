"""Linear recurrences in C++, on a CPU. This side pads, and cpp/scans.inc does the work."""

import enum
import functools
import math
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from longrnn.arrays import Tree
from longrnn.kernels import ffi
from longrnn.kernels.packing import pad
from longrnn.kernels.scans import Scans, complex_of, halves_of
from longrnn.system.host import thread_count

_BUSY_FLOATS = 1 << 16
"""Fewer are not worth a thread."""
_LEAST_ROW = 64
"""With fewer floats of each position, threads would fetch each other's cache lines."""


class _Form(enum.IntEnum):
    """A recurrence, as in cpp/problem.h."""

    REAL = 0
    COMPLEX = 1
    GATED = 2
    MAXIMUM = 3


@dataclass(frozen=True)
class NativeScans(Scans):
    """The C++ on the instruction set whose vectors hold `width` floats. Other types than float32 stay in JAX."""

    width: int = 0

    def affine(self, factors: Array, addends: Array, carry: Array, resets: Array) -> Array:
        if addends.dtype == jnp.complex64:
            return complex_of(self.in_halves(halves_of(factors), halves_of(addends), halves_of(carry), resets))
        if addends.dtype != jnp.float32:
            return super().affine(factors, addends, carry, resets)
        return self._run(_Form.REAL, factors, addends, carry, resets)

    def in_halves(self, factors: Array, addends: Array, carry: Array, resets: Array) -> Array:
        if not factors.dtype == addends.dtype == carry.dtype == jnp.float32:
            return Scans().in_halves(factors, addends, carry, resets)
        return self._run(_Form.COMPLEX, factors, addends, carry, resets)

    def gated(self, gates: Array, carry: Array, resets: Array) -> Array:
        if not gates.dtype == carry.dtype == jnp.float32:
            return super().gated(gates, carry, resets)
        return self._run(_Form.GATED, jnp.zeros(0, jnp.float32), gates, carry, resets)

    def maxima(self, values: Array, carry: Array, resets: Array) -> Array:
        if not values.dtype == carry.dtype == jnp.float32:
            return super().maxima(values, carry, resets)
        return self._run(_Form.MAXIMUM, jnp.zeros(0, jnp.float32), values, carry, resets)

    def _run(self, form: _Form, factors: Array, addends: Array, carry: Array, resets: Array) -> Array:
        """Pad each half of the units to whole vectors, run the kernel, and cut the padding off again."""
        halves = 2 if form == _Form.COMPLEX else 1
        units = carry.shape[-1] // halves

        def padded(array: Array) -> Array:
            if not array.size:
                return array
            return jax.lax.collapse(pad(array.reshape(*array.shape[:-1], -1, units), self.width), array.ndim - 1)

        states = _scan(form, self.width, padded(factors), padded(addends), padded(carry), resets)
        return jax.lax.collapse(states.reshape(*resets.shape, halves, -1)[..., :units], 2)


def _options(form: _Form, width: int, states: tuple[int, ...]) -> dict[str, np.int64]:
    groups = max(1, min(thread_count(), math.prod(states) // _BUSY_FLOATS, math.prod(states[1:]) // _LEAST_ROW))
    return {"form": np.int64(form), "width": np.int64(width), "groups": np.int64(groups)}


@functools.partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _scan(form: _Form, width: int, factors: Array, addends: Array, carry: Array, resets: Array) -> Array:
    shape = (len(resets), *carry.shape)
    (states,) = ffi.call("longrnn_scan", [shape])(resets, factors, addends, carry, **_options(form, width, shape))
    return states


def _forward(
    form: _Form, width: int, factors: Array, addends: Array, carry: Array, resets: Array
) -> tuple[Array, Tree]:
    states = _scan(form, width, factors, addends, carry, resets)
    return states, (resets, factors, addends if form == _Form.GATED else addends[:0], carry, states)


def _backward(form: _Form, width: int, saved: Tree, d_states: Array) -> tuple[Array, Array, Array, None]:
    resets, factors, addends, carry, states = saved
    is_constant = factors.ndim == 1
    of_factors = (len(carry), *factors.shape) if is_constant else factors.shape
    call = ffi.call("longrnn_scan_backward", [of_factors, (len(resets), *addends.shape[1:]), carry.shape])
    d_factors, d_addends, d_carry = call(*saved, d_states, **_options(form, width, states.shape))
    return d_factors.sum(0) if is_constant else d_factors, d_addends, d_carry, None


_scan.defvjp(_forward, _backward)
