"""How a wing's encoders and label schemes become parts of a graph."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from longrnn import registry
from longrnn.export.graph import Graph, Value

Step = Callable[[Graph, Any, Value], Value]
"""Adds to a graph what an encoder or a scheme does to a value."""


class Encoding(NamedTuple):
    """How a graph reads one kind of content."""

    element_type: int
    encode: Step


class Graphs(NamedTuple):
    """What one wing can export."""

    encodings: Mapping[type, Encoding] = {}
    """By an encoder's exact class, since a subclass reads its content in another way."""
    weighings: Mapping[Callable[..., object], Step] = {}
    """By a scheme's `weigh`. One that inherits it needs nothing here, and one with its own is refused without."""


def all_graphs() -> Graphs:
    """Join those of all wings."""
    each: list[Graphs] = [registry.load(wing.graphs)() for wing in registry.wings() if wing.graphs]
    return Graphs(
        {kind: encoding for own in each for kind, encoding in own.encodings.items()},
        {weigh: step for own in each for weigh, step in own.weighings.items()},
    )
