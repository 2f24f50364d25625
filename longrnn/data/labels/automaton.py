"""The automaton whose paths are a track's legal labellings, and the marks that tell it about each position."""

import functools
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

IMPOSSIBLE = -1e30
"""The logarithm of zero. It is finite, so that it differs from a value that has overflowed."""

LIVE = 1
FIRST = 2
LAST = 4
RESET = 8
KIND_SHIFT = 4
"""A position's mark has these bits, and its kind above them.

LIVE: it is no padding. FIRST and LAST: it begins and ends its document. RESET: the path begins anew here, as it does at
FIRST too, but in any state: the lane has come to a piece from the middle of a document.
"""


@dataclass(frozen=True, eq=False)
class Automaton:
    """States joined by arcs, of which a path takes one at each position. An arc scores its class's score and its bias.

    Equal automata are one value, by which compiled programs are shared.
    """

    leaves: np.ndarray
    enters: np.ndarray
    """The state that each arc leaves, and the one that it enters."""
    classes: np.ndarray
    """Each arc's class, counted over all tracks. Several arcs may have the same."""
    permitted: np.ndarray
    """bool `[kind, arc]`: which arcs the input allows at a position of each kind. The last is the `free_kind`."""
    first: np.ndarray
    last: np.ndarray
    """Each state's score for beginning a document, and for ending one."""
    biases: np.ndarray = field(default_factory=lambda: np.zeros(1))
    """Each arc's own score, which is the same at every position. By default they are 0."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "biases", np.broadcast_to(self.biases, self.leaves.shape).astype(np.float32))

    @classmethod
    def closed(cls, leaves: np.ndarray, enters: np.ndarray, classes: np.ndarray, permitted: np.ndarray) -> "Automaton":
        """Make one whose documents begin and end in state 0, and add the kind that allows every arc."""
        outside = np.where(np.arange(enters.max() + 1) == 0, 0, IMPOSSIBLE)
        return cls(leaves, enters, classes, np.r_[permitted, np.ones((1, len(leaves)), bool)], outside, outside)

    @property
    def states(self) -> int:
        """The number of states."""
        return len(self.first)

    @property
    def free_kind(self) -> int:
        """The kind of a position that the input says nothing about."""
        return len(self.permitted) - 1

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Automaton) and self._digest == other._digest

    def __hash__(self) -> int:
        return hash(self._digest)

    @functools.cached_property
    def _digest(self) -> bytes:
        parts = (self.leaves, self.enters, self.classes, self.permitted, self.first, self.last, self.biases)
        return hashlib.sha256(b"|".join(np.asarray(part, np.float64).tobytes() for part in parts)).digest()


@functools.lru_cache(16)
def joined(automata: tuple[Automaton, ...]) -> Automaton | None:
    """Give one automaton with the kinds of each in turn, if they differ only in what their kinds permit."""
    in_order = []
    for each in automata:
        order = np.lexsort((each.classes, each.leaves, each.enters))
        arcs = each.leaves[order], each.enters[order], each.classes[order], each.permitted[:, order]
        in_order.append(Automaton(*arcs, each.first, each.last, each.biases[order]))
    permitted = in_order[0].permitted
    if any(replace(each, permitted=permitted) != in_order[0] for each in in_order):
        return None
    return replace(in_order[0], permitted=np.concatenate([each.permitted for each in in_order]))


def allowed_classes(automata: Sequence[Automaton]) -> np.ndarray:
    """Give bool `[kind, class]`: whether any track has a permitted arc of the class. All tracks have the same kinds."""
    allowed = np.zeros((len(automata[0].permitted), 1 + max(each.classes.max() for each in automata)), bool)
    for automaton in automata:
        kinds, arcs = np.nonzero(automaton.permitted)
        allowed[kinds, automaton.classes[arcs]] = True
    return allowed
