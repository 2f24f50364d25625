"""Which back end `--kernel` and `--dtype` stand for on this machine. `registry.py` names the tuned ones."""

import contextlib
import dataclasses
import functools
import logging
from collections.abc import Iterator, Sequence
from contextvars import ContextVar

import jax

from longrnn import registry
from longrnn.config import Dtype, InferenceDtype, Kernel, Machine
from longrnn.data.labels.automaton import Automaton
from longrnn.errors import LongRNNError
from longrnn.hardware import platforms
from longrnn.kernels import cuda_paths, native_paths, verdict
from longrnn.kernels.accelerated import Accelerated
from longrnn.kernels.backend import Request, UnavailableError
from longrnn.kernels.path_sums import Pairwise, PathSums, Stepwise
from longrnn.kernels.portable import Backend, Portable
from longrnn.kernels.trellis import PlainTrellis, StepwiseTrellis

_DEFAULTS: tuple[Kernel, Dtype | InferenceDtype] = ("auto", "float32")
_MOST_STATES_IN_PAIRS = 64
"""Products of matrices take memory by the cube of the states, which beyond this is over half a megabyte a position."""
_preferred = ContextVar("preferred", default=_DEFAULTS)

log = logging.getLogger(__name__)


@contextlib.contextmanager
def preferring(kernel: Kernel, dtype: Dtype | InferenceDtype) -> Iterator[None]:
    """Let the cells that are made here with the default kernel and dtype, and any layers that run, follow a run's."""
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
        return dataclasses.replace(portable, mixed=_may_round(dtype))
    request = Request(hidden, _may_round(dtype), kernel != "auto", preferred_dtype == "int8", gates)
    results = (_find(name, request) for name in registry.KERNELS if kernel in ("auto", name))
    found = next(filter(None, results), f"the device is a {platforms.current().name}")
    if not isinstance(found, str):
        return found
    if request.insisted:
        raise LongRNNError(f"The {kernel} kernel is not available: {found}. Use --kernel portable.")
    return dataclasses.replace(portable, remark=found)


def layer_backend() -> Backend:
    """The back end for the products and scans of a `Layer`: the C++ on a CPU, unless a run's settings rule it out."""
    portable = portable_backend()
    if _preferred.get()[0] == "portable":
        return portable
    found = _find("native", Request(hidden=1, mixed=_may_round("float32"))) or ""
    return dataclasses.replace(portable, remark=found) if isinstance(found, str) else found


def portable_backend(dtype: Dtype | InferenceDtype = "float32") -> Portable:
    """The portable back end, in the form that suits this machine's devices.

    XLA's rounded products are slower on a CPU, so there it rounds only if a run has asked for this back end.
    """
    platform = platforms.current()
    form = Portable if platform.loops_are_cheap else Accelerated
    rounds = not isinstance(platform, platforms.Cpu) or _preferred.get()[0] == "portable"
    return form(mixed=rounds and _may_round(dtype))


def training_dtype(machine: Machine) -> Dtype:
    """The precision that `--dtype` stands for in training: `auto` is `mixed` where that is known to be faster."""
    platform = platforms.current()
    if machine.dtype == "auto" and machine.kernel != "portable" and isinstance(platform, platforms.Cpu):
        found = _find("native", Request(hidden=1, mixed=True))
        return "mixed" if isinstance(found, Portable) and found.mixed else "float32"
    return platform.training_dtype(machine.dtype)


def _may_round(dtype: Dtype | InferenceDtype) -> bool:
    """Whether this dtype, or that of the run, lets the operands of products be rounded."""
    asked = (platforms.current().training_dtype(each) for each in (dtype, _preferred.get()[1]) if each != "int8")
    return any(each != "float32" for each in asked)


def choose_path_sums(kernel: Kernel, automata: Sequence[Automaton]) -> PathSums:
    """The form of a CRF's sums that suits this machine's devices: the C++ or the CUDA, unless it cannot be had."""
    platform = platforms.current()
    if kernel != "portable" and isinstance(platform, platforms.Cpu) and (native := _native_paths()):
        return native
    is_stepwise = platform.loops_are_cheap or max(each.states for each in automata) > _MOST_STATES_IN_PAIRS
    return accelerator_paths(kernel, automata) or (Stepwise() if is_stepwise else Pairwise())


def accelerator_paths(kernel: Kernel, automata: Sequence[Automaton]) -> cuda_paths.CudaPaths | None:
    """The CUDA kernels for the paths of these automata, if the devices are NVIDIA's cards and those can be had."""
    platform = platforms.current()
    if kernel == "portable" or not isinstance(platform, platforms.Gpu):
        return None
    return _cuda_paths(platform.card(), all(map(cuda_paths.has_room_for, automata)), kernel == "cuda")


def host_trellis() -> StepwiseTrellis:
    """The form in which the host decodes: the C++ whatever `--kernel` says, unless it cannot be had."""
    if host_device() is None:
        _warn_of_no_host()
        return PlainTrellis()
    return _native_paths() or PlainTrellis()


def host_device() -> jax.Device | None:
    """The host's processor as a device, unless JAX was told to leave that out."""
    try:
        return jax.local_devices(backend="cpu")[0]
    except RuntimeError:
        return None


@functools.cache
def _warn_of_no_host() -> None:
    log.warning("Decoding is far slower, since JAX may not use the host's processor. Add cpu to JAX_PLATFORMS.")


@functools.cache
def _native_paths() -> native_paths.NativePaths | None:
    try:
        return native_paths.load()
    except UnavailableError as error:
        log.warning(f"Decoding, and a CRF's sums, run in their plain form, which is many times slower: {error}.")
        return None


@functools.cache
def _cuda_paths(card: platforms.Card, has_room: bool, insisted: bool) -> cuda_paths.CudaPaths | None:
    try:
        if not has_room:
            raise UnavailableError("their CUDA kernel takes up to about 500 labels")
        return verdict.find_paths(card, insisted=insisted)
    except UnavailableError as error:
        log.warning(
            f"Decoding runs on the host, and a CRF's sums in their portable form, which is far slower: {error}."
        )
        return None


@functools.cache
def _find(name: str, request: Request) -> Backend | str | None:
    """A tuned back end, the reason why it cannot be had, or None if it is for other devices."""
    try:
        return registry.load(registry.KERNELS[name])(request)
    except UnavailableError as error:
        return str(error)
