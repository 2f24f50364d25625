"""The portable back end in the form that suits an accelerator, where starting an operation costs more than doing it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from longrnn.kernels.backend import KernelCosts, Workload
from longrnn.kernels.embedding import lookup_without_scatter
from longrnn.kernels.portable import Portable

_UNROLL = 8

# These three are estimates for a data-centre GPU, not measurements. They only rank shapes.
_FLOPS_A_SECOND = 2e13
_STEP_SECONDS = 8e-6
"""Three kernels, launched one after the other."""
_CALL_SECONDS = 7e-4
"""The host's time to read a window, send it and start its program."""


@dataclass(frozen=True)
class Accelerated(Portable):
    """Loops are unrolled, both directions share one, and no gradient is a scatter."""

    @property
    def precision(self) -> str | None:
        return "tensorfloat32" if self.mixed else "highest"

    def costs(self, workload: Workload) -> KernelCosts:
        position_seconds = workload.flops / _FLOPS_A_SECOND
        idle_lanes = workload.layers * self._step_seconds() / position_seconds
        call = _CALL_SECONDS / position_seconds
        on_any_device = super().costs(workload)
        return on_any_device._replace(
            efficient_lanes=min(1024, max(64, 1 << math.ceil(math.log2(max(1, 8 * idle_lanes))))),
            idle_lanes=idle_lanes,
            inference_call=call,
            training_call=call / 3,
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

    def scan(self, step: Callable[[Any, Any], Any], state: Any, positions: Any, *, reverse: bool) -> Any:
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
