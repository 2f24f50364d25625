"""A window's arrays as one, since a transfer to several devices costs most for being made at all."""

import dataclasses
import math
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from longrnn.arrays import Tree

_WORD = np.dtype(np.uint32)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Bundle:
    """Arrays that start with `[position, lane]`, as one row of 32-bit words for each device's lanes. It is exact."""

    words: Tree
    """`[device, word]`."""
    structure: jax.tree_util.PyTreeDef = dataclasses.field(metadata={"static": True})
    layout: tuple[tuple[tuple[int, ...], np.dtype], ...] = dataclasses.field(metadata={"static": True})
    """The shape and type of each array on one device."""
    lane_axis: ClassVar[int] = 0

    @classmethod
    def of(cls, tree: Tree, devices: int) -> "Bundle | None":
        """Pack host arrays or their shapes. Gives None if one has a type that no word holds."""
        arrays, structure = jax.tree.flatten(tree)
        layout = tuple(((a.shape[0], a.shape[1] // devices, *a.shape[2:]), np.dtype(a.dtype)) for a in arrays)
        if any(dtype.itemsize != _WORD.itemsize and dtype.kind != "b" for _, dtype in layout):
            return None
        size = sum(math.prod(shape) for shape, _ in layout)
        if any(isinstance(array, jax.ShapeDtypeStruct) for array in arrays):
            return cls(jax.ShapeDtypeStruct((devices, size), _WORD), structure, layout)
        words = np.empty((devices, size), _WORD)
        start = 0
        for array, (shape, dtype) in zip(map(np.asarray, arrays), layout, strict=True):
            stop = start + math.prod(shape)
            by_device = array.reshape(shape[0], devices, math.prod(shape[1:])).swapaxes(0, 1)
            as_words = by_device if dtype.kind == "b" else by_device.view(_WORD)
            words[:, start:stop].reshape(by_device.shape)[...] = as_words
            start = stop
        return cls(words, structure, layout)

    def unpacked(self) -> Tree:
        """The arrays of one device's lanes, from a bundle that holds only that device's row."""
        arrays = []
        start = 0
        for shape, dtype in self.layout:
            stop = start + math.prod(shape)
            words = jnp.reshape(self.words[0, start:stop], shape)
            arrays.append(words != 0 if dtype.kind == "b" else jax.lax.bitcast_convert_type(words, dtype))
            start = stop
        return jax.tree.unflatten(self.structure, arrays)
