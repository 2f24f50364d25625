"""Which back end `--kernel` and `--dtype` stand for on this machine. `registry.py` names the tuned ones."""

import contextlib
import dataclasses
import functools
import logging
from collections.abc import Callable, Iterator
from contextvars import ContextVar

from longrnn import registry
from longrnn.config import Dtype, InferenceDtype, Kernel, Machine
from longrnn.errors import LongRNNError
from longrnn.hardware import platforms
from longrnn.kernels import native_paths
from longrnn.kernels.accelerated import Accelerated
from longrnn.kernels.backend import Backend, Request, UnavailableError
from longrnn.kernels.path_sums import Pairwise, PathSums, Stepwise
from longrnn.kernels.portable import Portable

_PORTABLE_FORMS: dict[str, type[Portable]] = {"plain": Portable, "unrolled": Accelerated}
_PORTABLE_SUMS: dict[str, Callable[[], PathSums]] = {"plain": Stepwise, "unrolled": Pairwise}
_DEFAULTS: tuple[Kernel, Dtype | InferenceDtype] = ("auto", "float32")
_preferred = ContextVar("preferred", default=_DEFAULTS)

log = logging.getLogger(__name__)


@contextlib.contextmanager
def preferring(kernel: Kernel, dtype: Dtype | InferenceDtype) -> Iterator[None]:
    """Let cells that are made here with the default kernel and dtype take a run's settings."""
    token = _preferred.set((kernel, dtype))
    try:
        yield
    finally:
        _preferred.reset(token)


def choose_backend(kernel: Kernel, dtype: Dtype, hidden: int, gates: int = 4) -> Backend:
    """The back end for LSTMs of `hidden` units or, with 3 `gates`, for GRUs.

    `auto` falls back to the portable one, which then says why.
    """
    Machine(kernel=kernel, dtype=dtype)  # checks them
    preferred_kernel, preferred_dtype = _preferred.get()
    kernel = preferred_kernel if kernel == "auto" else kernel
    portable = portable_backend(dtype)
    if kernel == "portable":
        return portable
    request = Request(hidden, portable.mixed, kernel != "auto", preferred_dtype == "int8", gates)
    results = (_find(name, request) for name in registry.KERNELS if kernel in ("auto", name))
    found = next(filter(None, results), f"the device is a {platforms.current().name}")
    if not isinstance(found, str):
        return found
    if request.insisted:
        raise LongRNNError(f"The {kernel} kernel is not available: {found}. Use --kernel portable.")
    return dataclasses.replace(portable, remark=found)


def portable_backend(dtype: Dtype | InferenceDtype = "float32") -> Portable:
    """The portable back end, in the form that suits this machine's devices."""
    platform = platforms.current()
    asked = (platform.training_dtype(each) for each in (dtype, _preferred.get()[1]) if each != "int8")
    return _PORTABLE_FORMS[platform.portable_form](mixed=any(each != "float32" for each in asked))


def choose_path_sums(kernel: Kernel) -> PathSums:
    """The form of a CRF's sums that suits this machine's devices: the C++ on a CPU, unless it cannot be had."""
    if kernel != "portable" and isinstance(platforms.current(), platforms.Cpu) and (native := _native_paths()):
        return native
    return _PORTABLE_SUMS[platforms.current().portable_form]()


@functools.cache
def _native_paths() -> PathSums | None:
    try:
        return native_paths.load()
    except UnavailableError as error:
        log.warning(f"The CRF runs in its plain form, which is many times slower: {error}.")
        return None


@functools.cache
def _find(name: str, request: Request) -> Backend | str | None:
    """A tuned back end, the reason why it cannot be had, or None if it is for other devices."""
    try:
        return registry.load(registry.KERNELS[name])(request)
    except UnavailableError as error:
        return str(error)
