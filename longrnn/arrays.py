"""The types that code on a device shares: arrays, trees of them, and compiled programs."""

from collections.abc import Callable
from typing import Any, Protocol

import jax
import numpy as np
from jax.stages import Lowered

AnyArray = jax.Array | np.ndarray
"""An array on a device or on the host."""

Tree = Any
"""A pytree of arrays whose structure is its maker's choice, such as a cell's carry or a user's window.

Where a program is only lowered, shapes stand in for the arrays.
"""


class Program(Protocol):
    """A jitted function of positional arguments."""

    def __call__(self, *arguments: Tree) -> Tree: ...

    def lower(self, *arguments: Tree) -> Lowered:
        """Trace it for these arguments or their shapes, and run nothing."""


Jit = Callable[..., Program]
"""A function like `jax.jit`."""
