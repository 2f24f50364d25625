"""The label schemes, which turn spans into one class a position."""

from longrnn import registry
from longrnn.builtin import CORE
from longrnn.data.labels.scheme import Scheme


def scheme_named(name: str) -> type[Scheme]:
    """Import the scheme of that name. It raises KeyError if there is none."""
    return registry.load(next(wing.schemes for wing in registry.wings() if name in wing.schemes or wing is CORE)[name])
