"""A pytree for each window, kept on the host: in memory while that is small, and otherwise on disk."""

import io
import weakref
from typing import IO, Any

import jax
import numpy as np

from longrnn.system.files import scratch_file

MEMORY_BYTES = 4 << 20


class SeamStore:
    """`count` places, written in any order, for pytrees that all have the same shapes."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._file: IO[bytes] | None = None

    def __setitem__(self, index: int, tree: Any) -> None:
        arrays, self._structure = jax.tree.flatten(jax.tree.map(np.asarray, tree))
        if self._file is None:
            self._layout = [(array.shape, array.dtype, array.nbytes) for array in arrays]
            self._size = sum(array.nbytes for array in arrays)
            small = self._size * self._count <= MEMORY_BYTES
            self._file = io.BytesIO() if small else io.BufferedRandom(scratch_file())  # type: ignore[arg-type]
            weakref.finalize(self, self._file.close)
        self._file.seek(index * self._size)
        self._file.writelines(array.tobytes() for array in arrays)

    def __getitem__(self, index: int) -> Any:
        assert self._file is not None
        self._file.seek(index * self._size)
        arrays = [np.frombuffer(self._file.read(size), dtype).reshape(shape) for shape, dtype, size in self._layout]
        return jax.tree.unflatten(self._structure, arrays)
