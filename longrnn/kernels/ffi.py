"""Calls from JAX into a compiled library, through XLA's foreign function interface."""

import ctypes
from collections.abc import Callable, Sequence
from pathlib import Path

import jax
import jax.numpy as jnp

from longrnn.kernels.backend import UnavailableError

Results = Sequence[tuple[int, ...] | jax.ShapeDtypeStruct]
"""What a handler writes. A bare shape stands for float32."""
Arrays = Sequence[jax.Array]


def target_of(path: Path) -> str:
    """Name the targets of one of several libraries that have the same symbols."""
    return "longrnn_" + path.stem.replace("-", "_")


def register(path: Path, target: str, symbol: str, names: Sequence[str], platform: str) -> ctypes.CDLL:
    """Load a library and, for each of the `names`, make its `{symbol}_{name}` the handler of `{target}_{name}`."""
    try:
        library = ctypes.CDLL(str(path))
        jax.devices()  # Before JAX has started, a refused handler would break it instead of raising here.
        for name in names:
            handler = jax.ffi.pycapsule(getattr(library, f"{symbol}_{name}"))
            jax.ffi.register_ffi_target(f"{target}_{name}", handler, platform=platform)
    except (OSError, RuntimeError) as error:
        raise UnavailableError(str(error)) from None
    return library


def call(target: str, results: Results, aliases: dict[int, int] | None = None) -> Callable[..., Arrays]:
    """Give the function that calls `target`. `aliases` maps arguments to the results that take their memory.

    The handlers of paths trust the types of their arguments: float32 and int32, but for tables and pointers.
    """
    typed = [jax.ShapeDtypeStruct(each, jnp.float32) if isinstance(each, tuple) else each for each in results]
    return jax.ffi.ffi_call(target, typed, vmap_method="sequential", input_output_aliases=aliases)


def integers(*shape: int, dtype: type = jnp.int32) -> jax.ShapeDtypeStruct:
    """Describe a result of whole numbers."""
    return jax.ShapeDtypeStruct(shape, dtype)
