"""Which back end `--kernel` and `--dtype` stand for on this machine. A new one needs a line in `TUNED`."""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple, cast

from longrnn.config import Dtype, Kernel, Machine
from longrnn.errors import LongRNNError
from longrnn.hardware import platforms
from longrnn.kernels import cuda, native, verdict
from longrnn.kernels.accelerated import Accelerated
from longrnn.kernels.backend import Backend, UnavailableError
from longrnn.kernels.portable import Portable


class Request(NamedTuple):
    """What a tuned back end is asked for."""

    hidden: int
    bfloat16: bool
    insisted: bool
    """Whether the user named it, so that it need not earn its place."""


def choose_backend(kernel: Kernel, dtype: Dtype, hidden: int) -> Backend:
    """The back end for LSTMs of `hidden` units. `auto` falls back to the portable one, which then says why."""
    Machine(kernel=kernel, dtype=dtype)  # checks them
    platform = platforms.current()
    portable = portable_backend(dtype)
    name = platform.tuned_kernel if kernel == "auto" else kernel
    if kernel == "portable":
        return portable
    if name is None or name != platform.tuned_kernel:
        found: Backend | str = f"the device is a {platform.name}"
    else:
        found = _find(name, Request(hidden, portable.bfloat16, insisted=kernel != "auto"))
    if not isinstance(found, str):
        return found
    if kernel != "auto":
        raise LongRNNError(f"The {kernel} kernel is not available: {found}. Use --kernel portable.")
    return dataclasses.replace(portable, remark=found)


def portable_backend(dtype: Dtype = "float32") -> Portable:
    """The portable back end, in the form that suits this machine's devices."""
    return _PORTABLE_FORMS[platforms.current().portable_form](bfloat16=dtype == "bfloat16")


@functools.cache
def _find(name: str, request: Request) -> Backend | str:
    """A tuned back end, or the reason why there is none. Neither is looked for twice."""
    try:
        return TUNED[name](request)
    except UnavailableError as error:
        return str(error)


def _native(request: Request) -> Backend:
    if request.bfloat16:
        raise UnavailableError("the C++ has no bfloat16")
    return native.load()[0]


def _cuda(request: Request) -> Backend:
    card = cast(platforms.Gpu, platforms.current()).card()
    library = cuda.library(request.hidden, request.bfloat16, card.capability)
    if not request.insisted:
        verdict.require_earned(library, card, request.hidden, request.bfloat16)
    backend = cuda.load(library, request.bfloat16, card.ffi_platform)
    return dataclasses.replace(backend, remark=f"sm_{card.capability}")


TUNED: dict[str, Callable[[Request], Backend]] = {"native": _native, "cuda": _cuda}
_PORTABLE_FORMS: dict[str, type[Portable]] = {"plain": Portable, "unrolled": Accelerated}
