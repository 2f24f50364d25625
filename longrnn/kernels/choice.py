"""Which back end `--kernel` and `--dtype` stand for on this machine."""

import jax

from longrnn.config import Dtype, Kernel, Machine
from longrnn.errors import LongRNNError
from longrnn.kernels import native
from longrnn.kernels.lstm import Backend
from longrnn.kernels.portable import Portable


def choose_backend(kernel: Kernel = "auto", dtype: Dtype = "float32") -> Backend:
    Machine(kernel=kernel, dtype=dtype)  # checks them
    if kernel != "portable":
        if not isinstance(found := _native_backends(dtype), str):
            return found[0]
        if kernel == "native":
            raise LongRNNError(f"The native kernel is not available: {found}. Use --kernel portable.")
    return Portable(accelerated=jax.default_backend() != "cpu", bfloat16=dtype == "bfloat16")


def describe_backend(kernel: Kernel, dtype: Dtype = "float32") -> str:
    """With its instruction set, or the reason for falling back."""
    if isinstance(backend := choose_backend(kernel, dtype), native.Native):
        return f"native ({backend.instruction_set})"
    return "portable" if kernel == "portable" else f"portable ({_native_backends(dtype)})"


def _native_backends(dtype: Dtype) -> tuple[native.Native, ...] | str:
    if (platform := jax.default_backend()) != "cpu":
        return f"the device is a {platform.upper()}"
    return native.load() if dtype == "float32" else f"the C++ has no {dtype}"
