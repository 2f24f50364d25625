"""What NVIDIA's driver says about its cards, and JAX does not. Nothing here imports JAX.

Cards are numbered as CUDA numbers them, after `CUDA_VISIBLE_DEVICES`. Without a driver, the answers are None or empty.
"""

import contextlib
import ctypes

LIBRARY = "libcuda.so.1"


def version() -> int | None:
    """Give the newest CUDA version that the driver supports, such as 13000."""
    with contextlib.suppress(OSError):
        return _number("cuDriverGetVersion", ctypes.c_int())
    return None


def total_bytes() -> int | None:
    """Give the memory of the largest card. Asking takes none of it."""
    with contextlib.suppress(OSError):
        return max((_number("cuDeviceTotalMem_v2", ctypes.c_size_t(), card) for card in _cards()), default=None)
    return None


def uuids() -> list[str]:
    """List what identifies each card, or part of a partitioned one, to all processes. Asking takes no memory of it."""
    found = []
    with contextlib.suppress(OSError):
        for card in _cards():
            _call("cuDeviceGetUuid_v2", uuid := ctypes.create_string_buffer(16), card)
            found.append(uuid.raw.hex())
    return found


def free_bytes(ordinal: int) -> int | None:
    """Give the memory of a card that no process holds. Ask only about a card that this process uses already."""
    with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
        card = _number("cuDeviceGet", ctypes.c_int(), ordinal)
        context = ctypes.c_void_p()  # the card's primary one, which XLA uses
        _call("cuDevicePrimaryCtxRetain", ctypes.pointer(context), card)
        stack.callback(_call, "cuDevicePrimaryCtxRelease_v2", card)
        _call("cuCtxPushCurrent_v2", context)
        stack.callback(_call, "cuCtxPopCurrent_v2", ctypes.pointer(context))
        return _number("cuMemGetInfo_v2", ctypes.c_size_t(), ctypes.pointer(ctypes.c_size_t()))
    return None


def _cards() -> list[int]:
    _call("cuInit", 0)
    ordinals = range(_number("cuDeviceGetCount", ctypes.c_int()))
    return [_number("cuDeviceGet", ctypes.c_int(), ordinal) for ordinal in ordinals]


def _number(name: str, result: ctypes.c_int | ctypes.c_size_t, *arguments: object) -> int:
    """Call a function whose first argument points to its result."""
    _call(name, ctypes.pointer(result), *arguments)
    return result.value


def _call(name: str, *arguments: object) -> None:
    if status := getattr(ctypes.CDLL(LIBRARY), name)(*arguments):
        raise OSError(f"{name} failed with status {status}")
