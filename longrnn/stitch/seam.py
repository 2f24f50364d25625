"""All that the rest of a sequence means to a window: the carries at its edges."""

from typing import NamedTuple

from longrnn.arrays import Tree

FORWARD = 0
BACKWARD = 1
"""The indices of a seam's two sides."""

Carries = tuple[Tree, ...]
"""One side of a seam."""


class Seam(NamedTuple):
    """The carries at a window's edges, lowest layer first. `backward` is empty for a forward-only network.

    Forward carries enter a window on the left and leave it on the right; backward carries do the opposite. A carry is
    any pytree of arrays whose first axis is the lane. The two sides may differ in length.
    """

    forward: Carries
    """The carry of each layer that reads from left to right."""
    backward: Carries
    """The carry of each layer that reads from right to left."""

    @property
    def lane_axis(self) -> int:
        """The axis of its arrays along which devices share them out."""
        return 0
