"""A pytree for each window or page: on the device as far as they fit, and the rest on the host or on disk."""

from collections.abc import Iterator

import jax
import numpy as np

from longrnn.arrays import Tree
from longrnn.system.spool import Spool

_MEMORY_BYTES = 4 << 20
_ARRAY_BYTES = 512
"""What an array on a device takes beside its elements."""


class TreeSpool:
    """Numbered places in scratch space, written in any order, for pytrees that all have the same shapes."""

    def __init__(self) -> None:
        self._spool = Spool()

    def __setitem__(self, index: int, tree: Tree) -> None:
        arrays, self._structure = jax.tree.flatten(jax.device_get(tree))
        self._layout = [(array.shape, array.dtype) for array in arrays]
        for view, offset in _places(index, arrays):
            self._spool.write(view, offset)

    def __getitem__(self, index: int) -> Tree:
        arrays = [np.empty(shape, dtype) for shape, dtype in self._layout]
        for view, offset in _places(index, arrays):
            self._spool.read_into(view, offset)
        return jax.tree.unflatten(self._structure, arrays)


class SeamStore(TreeSpool):
    """The same, but the first few MiB stay on the device."""

    def __init__(self) -> None:
        super().__init__()
        self._resident: dict[int, Tree] = {}

    def __setitem__(self, index: int, tree: Tree) -> None:
        """Keep a pytree, once it has been computed. That wait is what keeps the device's queue short."""
        size = sum(array.nbytes + _ARRAY_BYTES for array in jax.tree.leaves(jax.block_until_ready(tree)))
        if index in self._resident or size * (len(self._resident) + 1) <= _MEMORY_BYTES:
            self._resident[index] = tree
        else:
            super().__setitem__(index, tree)

    def __getitem__(self, index: int) -> Tree:
        return self._resident[index] if index in self._resident else super().__getitem__(index)


def _places(index: int, arrays: list[np.ndarray]) -> Iterator[tuple[memoryview, int]]:
    """Yield the bytes of each of a tree's arrays, and their offset."""
    offset = index * sum(array.nbytes for array in arrays)
    for array in arrays:
        yield array.reshape(-1).view(np.uint8).data, offset
        offset += array.nbytes
