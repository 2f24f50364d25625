"""The size of the pool that JAX takes on a GPU, which the commands set from `--memory`. Nothing here imports JAX.

Left alone, JAX takes 75% of a card at once, however little it needs, and can never have more. The setting lasts for the
whole process, so a library leaves it to the program that uses it.
"""

import os

from longrnn.hardware import cuda_driver
from longrnn.system.units import MIB, parse_size

CONTEXT_BYTES = 640 * MIB
"""An allowance for what a process holds on a card outside the pool: CUDA's context, cuBLAS and compiled code."""
FRACTION = "XLA_CLIENT_MEM_FRACTION"
_OLD_FRACTION = "XLA_PYTHON_CLIENT_MEM_FRACTION"
"""Deprecated. JAX refuses to start if both are set."""
PREALLOCATE = "XLA_PYTHON_CLIENT_PREALLOCATE"

_SETTINGS = (FRACTION, _OLD_FRACTION, PREALLOCATE, "XLA_PYTHON_CLIENT_ALLOCATOR")
_LEAST_POOL = 128 * MIB
"""Enough to start, and to say that the work does not fit."""


def size_pool(memory: str | int | None) -> None:
    """Call this before JAX first uses a device. If the environment says anything about the pool, it is left alone.

    A given `memory` is taken at once, so that nobody else can take it in mid-run. Otherwise the pool grows as needed.
    """
    if any(name in os.environ for name in _SETTINGS) or os.environ.get("JAX_PLATFORMS") == "cpu":
        return
    if total := cuda_driver.total_bytes():
        wanted = total if memory is None else parse_size(memory)
        os.environ[FRACTION] = f"{fraction_for(min(wanted, total), total):.6f}"
        os.environ[PREALLOCATE] = "true" if wanted < total else "false"


def advice(memory: int, total: int) -> str:
    """Tell a script how to have its process hold `memory` bytes of a card of `total`."""
    in_place = f", in place of {_OLD_FRACTION}," if os.environ.get(_OLD_FRACTION) else ""
    return f"Set {FRACTION}={fraction_for(memory, total):.3f}{in_place} before JAX starts."


def fraction_for(memory: int, total: int) -> float:
    """The share of a card of `total` bytes that the pool may have, for the process to hold `memory` bytes of it."""
    return (max(_LEAST_POOL, memory - CONTEXT_BYTES) + MIB) / total  # the MiB outweighs any rounding down
