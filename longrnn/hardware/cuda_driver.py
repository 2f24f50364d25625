"""What NVIDIA's driver says about its cards, and JAX does not. Nothing here imports JAX.

Cards are numbered as CUDA numbers them, after `CUDA_VISIBLE_DEVICES`. Without a driver, the answers are None or empty.
"""

import contextlib
import ctypes
from collections.abc import Iterator

LIBRARY = "libcuda.so.1"


def version() -> int | None:
    """The newest CUDA version that the driver supports, such as 13000."""
    with contextlib.suppress(OSError):
        number = ctypes.c_int()
        _call("cuDriverGetVersion", ctypes.byref(number))
        return number.value
    return None


def total_bytes() -> int | None:
    """The memory of the largest card. Asking takes none of it."""
    with contextlib.suppress(OSError):
        return max(map(_total_bytes, _cards()), default=None)
    return None


def uuids() -> list[str]:
    """What identifies each card, or part of a partitioned one, to all processes. Asking takes none of their memory."""
    with contextlib.suppress(OSError):
        return [_uuid(card) for card in _cards()]
    return []


def free_bytes(card: int) -> int | None:
    """The memory of a card that no process holds. Ask only about a card that this process uses already."""
    with contextlib.suppress(OSError), _current(card):
        free = ctypes.c_size_t()
        _call("cuMemGetInfo_v2", ctypes.byref(free), ctypes.byref(ctypes.c_size_t()))
        return free.value
    return None


def _cards() -> range:
    count = ctypes.c_int()
    _call("cuInit", 0)
    _call("cuDeviceGetCount", ctypes.pointer(count))
    return range(count.value)


def _uuid(card: int) -> str:
    uuid = ctypes.create_string_buffer(16)
    _call("cuDeviceGetUuid_v2", uuid, _handle(card))
    return uuid.raw.hex()


def _total_bytes(card: int) -> int:
    total = ctypes.c_size_t()
    _call("cuDeviceTotalMem_v2", ctypes.byref(total), _handle(card))
    return total.value


def _handle(card: int) -> ctypes.c_int:
    handle = ctypes.c_int()
    _call("cuDeviceGet", ctypes.pointer(handle), card)
    return handle


@contextlib.contextmanager
def _current(card: int) -> Iterator[None]:
    """Make the card's primary context, which is the one that XLA uses, current in this thread."""
    handle = _handle(card)
    context = ctypes.c_void_p()
    with contextlib.ExitStack() as stack:
        _call("cuDevicePrimaryCtxRetain", ctypes.byref(context), handle)
        stack.callback(_call, "cuDevicePrimaryCtxRelease_v2", handle)
        _call("cuCtxPushCurrent_v2", context)
        stack.callback(_call, "cuCtxPopCurrent_v2", ctypes.byref(context))
        yield


def _call(name: str, *arguments: object) -> None:
    if status := getattr(ctypes.CDLL(LIBRARY), name)(*arguments):
        raise OSError(f"{name} failed with status {status}")
