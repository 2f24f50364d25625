"""What decoding adds up along a path, where that is not just the log probabilities of its classes."""

from typing import Any, NamedTuple

import numpy as np

from longrnn.data.labels.automaton import Automaton

Tensor = Any
"""One of NumPy or of JAX, which this layer does not import. Its `__array_namespace__()` has the functions for it."""


class Priced(NamedTuple):
    """An automaton whose arcs have costs. Each of its classes is one of the track's, at some cost."""

    automaton: Automaton
    classes: np.ndarray
    costs: np.ndarray


class Decoding(NamedTuple):
    """Plain values, so that an exported graph can do the same. A CRF's scores are taken as they are."""

    priced: Priced | None = None
    """What takes the place of the track's own automaton."""
    groups: np.ndarray | None = None
    discount: float = 0.0
    """Each class's group, and the share of the group's log probability that is taken from the class's."""

    def weigh(self, log_probabilities: Tensor) -> Tensor:
        """Give the scores whose sum along a path decoding makes greatest. The array may be JAX's, and traced."""
        scores = log_probabilities
        if self.groups is not None:
            arrays = scores.__array_namespace__()
            numbers = np.arange(self.groups.max() + 1)[:, None]
            members = np.argsort(self.groups != numbers, kind="stable")[:, : np.bincount(self.groups).max()]
            of_groups = (arrays.exp(scores)[:, members] * (self.groups[members] == numbers)).sum(2)
            scores = scores - self.discount * arrays.log(of_groups + 1e-30)[:, self.groups]
        return scores[:, self.priced.classes] - self.priced.costs if self.priced else scores
