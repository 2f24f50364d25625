"""Calls from JAX into a compiled library, through XLA's foreign function interface."""

import ctypes
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp

from longrnn.kernels.backend import UnavailableError


def register(path: Path, symbols: Mapping[str, str], platform: str) -> ctypes.CDLL:
    """Load a library, and make each of its `symbols` the handler of the target that maps to it."""
    try:
        library = ctypes.CDLL(str(path))
        jax.devices()  # Before JAX has started, a refused handler would break it instead of raising here.
        for target, symbol in symbols.items():
            jax.ffi.register_ffi_target(target, jax.ffi.pycapsule(getattr(library, symbol)), platform=platform)
    except (OSError, RuntimeError) as error:
        raise UnavailableError(str(error)) from None
    return library


def call(target: str, shapes: Sequence[tuple[int, ...]], aliases: dict[int, int] | None = None) -> Callable[..., Any]:
    """The function that calls `target` for float32 results of these shapes. `aliases` maps arguments to results."""
    results = [jax.ShapeDtypeStruct(shape, jnp.float32) for shape in shapes]
    return jax.ffi.ffi_call(target, results, vmap_method="sequential", input_output_aliases=aliases)
