"""The portable back end in the form that suits an accelerator, where starting an operation costs more than doing it."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from longrnn.arrays import Tree
from longrnn.kernels.backend import KernelCosts, Workload
from longrnn.kernels.embedding import lookup_without_scatter
from longrnn.kernels.portable import Portable
from longrnn.kernels.scans import Scans

_UNROLL = 8

# Seconds and rates on an H100.
_LARGE_PRODUCT_RATE = 5e13
"""The operations a second in float32, which is what the planner measures."""
_RATE = 4e13
_MIXED_RATE = 1.6e14
"""Those of a whole network."""
_STEP_SECONDS = 8e-6
"""Three kernels, launched one after the other."""
_STEPS_IN_TRAINING = 2.3
"""Forwards, backwards, and the look-ahead's share."""
_PATH_SECONDS = 9e-7
"""A CRF's position, forwards and backwards."""
_CALL_SECONDS = 7e-4
"""The host's time to start a window's program and to see its result."""
_UPDATE_SECONDS = 1.5e-4
"""An update's small launches."""


@dataclass(frozen=True)
class Accelerated(Portable):
    """Loops are unrolled, both directions share one, and no gradient is a scatter."""

    @property
    def precision(self) -> str | None:
        return "tensorfloat32" if self.mixed else "highest"

    @property
    def scans(self) -> Scans:
        return Scans(in_tree=True)

    def costs(self, workload: Workload) -> KernelCosts:
        rate = _MIXED_RATE if self.mixed else _RATE
        position_seconds = workload.flops / rate
        training_seconds = workload.training_flops / rate
        step_seconds = workload.layers * self._step_seconds()
        idle_lanes = step_seconds / position_seconds
        sequential_seconds = _STEPS_IN_TRAINING * step_seconds + workload.path_positions * _PATH_SECONDS
        on_any_device = super().costs(workload)
        return on_any_device._replace(
            efficiency=rate / _LARGE_PRODUCT_RATE,
            efficient_lanes=min(1024, max(64, 1 << math.ceil(math.log2(max(1, 8 * idle_lanes))))),
            idle_lanes=idle_lanes,
            training_idle_lanes=sequential_seconds / training_seconds,
            inference_call=_CALL_SECONDS / position_seconds,
            training_call=_UPDATE_SECONDS / training_seconds,
            # Remat adds a forward pass to the two that there are, and runs the directions one after the other.
            remat_slowdown=1.5 * workload.directions,
        )

    def joins_directions(self, lanes: int) -> bool:
        return True

    def project(
        self, values: Float[Array, "position lane unit"], weights: Float[Array, "unit output"], bias: Array
    ) -> Float[Array, "position lane output"]:
        return _add_bias(jnp.matmul(values, weights, precision=self.precision), bias)

    def lookup(self, table: Float[Array, "row feature"], ids: Int[Array, "*batch"]) -> Float[Array, "*batch feature"]:
        return lookup_without_scatter(table, ids)

    def scan(self, step: Callable[[Tree, Tree], Tree], state: Tree, positions: Tree, *, reverse: bool) -> Tree:
        return jax.lax.scan(step, state, positions, reverse=reverse, unroll=_UNROLL)

    def _step_seconds(self) -> float:
        """The least time that one position of one layer takes, however few the lanes."""
        return _STEP_SECONDS

    def _sum_by_row(self, table: Array, ids: Array, d_gates: Array) -> Array:
        return self._einsum("plr,pldg->drg", jax.nn.one_hot(ids, table.shape[1], dtype=table.dtype), d_gates)


@jax.custom_vjp
def _add_bias(values: Array, bias: Array) -> Array:
    return values + bias


def _add_bias_backward(_: None, cotangents: Array) -> tuple[Array, Array]:
    """Sum each position's lanes first, so that the launches are the same for a window of any length."""
    return cotangents, jax.lax.optimization_barrier(cotangents.sum(1)).sum(0)


_add_bias.defvjp(lambda values, bias: (values + bias, None), _add_bias_backward)
