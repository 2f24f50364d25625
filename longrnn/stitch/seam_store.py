"""A pytree for each window: on the device as far as they fit, and the rest on disk."""

import io
import weakref
from typing import IO, Any

import jax
import numpy as np

from longrnn.system.files import scratch_file

MEMORY_BYTES = 4 << 20
_ARRAY_BYTES = 512
"""What an array on a device takes beside its elements."""


class SeamStore:
    """Numbered places, written in any order, for pytrees that all have the same shapes."""

    def __init__(self) -> None:
        self._resident: dict[int, Any] = {}
        self._room = MEMORY_BYTES
        self._file: IO[bytes] | None = None

    def __setitem__(self, index: int, tree: Any) -> None:
        """Keep a pytree, once it has been computed. That wait is what keeps the device's queue short."""
        arrays, self._structure = jax.tree.flatten(jax.block_until_ready(tree))
        self._size = sum(array.nbytes for array in arrays)
        if (needed := self._size + len(arrays) * _ARRAY_BYTES) <= self._room or index in self._resident:
            self._room -= needed
            self._resident[index] = tree
            return
        if self._file is None:
            self._layout = [(array.shape, array.dtype, array.nbytes) for array in arrays]
            self._file = io.BufferedRandom(scratch_file())  # type: ignore[arg-type]
            weakref.finalize(self, self._file.close)
        self._file.seek(index * self._size)
        self._file.writelines(np.asarray(array).tobytes() for array in arrays)

    def __getitem__(self, index: int) -> Any:
        if index in self._resident:
            return self._resident[index]
        assert self._file is not None
        self._file.seek(index * self._size)
        arrays = [np.frombuffer(self._file.read(size), dtype).reshape(shape) for shape, dtype, size in self._layout]
        return jax.tree.unflatten(self._structure, arrays)
