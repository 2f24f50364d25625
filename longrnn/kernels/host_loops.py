"""The C++ form of tagging's loops on the host, which is compiled on first use.

They are called through ctypes, so they need no device of JAX's, and other threads run meanwhile.
"""

import ctypes
import functools
import logging
from pathlib import Path

import numpy as np

from longrnn.kernels.backend import UnavailableError
from longrnn.kernels.build import cpp_library

log = logging.getLogger(__name__)


class _Array:
    """An argument that is a contiguous array of one type. NumPy's `ndpointer` does the same, more slowly."""

    def __init__(self, dtype: type) -> None:
        self._dtype: np.dtype = np.dtype(dtype)

    def from_param(self, array: np.ndarray) -> ctypes.c_void_p:
        """Give ctypes the address of an array, once it is checked."""
        if array.dtype != self._dtype or not array.flags.c_contiguous:
            raise TypeError(f"A contiguous array of {self._dtype} is needed, not {array.dtype} with {array.strides}.")
        return ctypes.c_void_p(array.ctypes.data)


_COUNT = ctypes.c_int64
_ARGUMENTS: dict[str, dict[str, type | _Array]] = {
    "longrnn_viterbi_advance": {
        "positions": _COUNT,
        "states": _COUNT,
        "classes": _COUNT,
        "edges [kind + 1]": _Array(np.int32),
        "arcs [permitted arc, 4]: its number, the states that it leaves and enters, and its class": _Array(np.int32),
        "first [state]": _Array(np.float32),
        "last [state]": _Array(np.float32),
        "lowest": ctypes.c_float,
        "rows [position, class]": _Array(np.float32),
        "marks [position]": _Array(np.int32),
        "best [state], updated": _Array(np.float32),
        "before [state + 1], scratch": _Array(np.float32),
        "pointers [position, state], written": _Array(np.int16),
    },
    "longrnn_viterbi_trace": {
        "positions": _COUNT,
        "states": _COUNT,
        "paths": _COUNT,
        "leaves [arc]": _Array(np.int32),
        "pointers [position, state]": _Array(np.int16),
        "ends [path]": _Array(np.int32),
        "arcs [path, position], written": _Array(np.int64),
    },
    "longrnn_pass_through": {
        "blocks": _COUNT,
        "units": _COUNT,
        "reverse": ctypes.c_int32,
        "passages [block, field, unit]": _Array(np.float32),
        "running [unit], updated": _Array(np.float32),
        "wanted [block, unit], written": _Array(np.float32),
        "wrong [block], written": _Array(np.bool_),
    },
}


@functools.cache
def load() -> ctypes.CDLL | None:
    """Load the compiled loops, or give None where they cannot be built or loaded, and NumPy must do their work.

    A call checks its arrays' types and layout. Their shapes are the caller's care.
    """
    try:
        library = ctypes.CDLL(str(cpp_library("tagging-loops", Path(__file__).parent / "host", "loops.cc")))
    except (UnavailableError, OSError) as error:
        log.debug(f"Decoding and the check of seams use NumPy: {error}.")
        return None
    for name, arguments in _ARGUMENTS.items():
        function = getattr(library, name)
        function.argtypes = list(arguments.values())
        function.restype = None
    return library
