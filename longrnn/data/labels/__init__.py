"""How spans become one class a position, and back.

A `Scheme` says what kind of labels some data has. A `Codec` lists the classes for such labels. A `Track` works out all
that follows from that list, and a tagger's outputs are one or more of those: its `Tracks`.
"""

from longrnn import registry
from longrnn.builtin import CORE
from longrnn.data.labels.codec import Codec
from longrnn.data.labels.scheme import Scheme


def codec_named(name: str) -> type[Codec]:
    """Import the codec of the scheme with that name. It raises KeyError if there is none."""
    return registry.load(next(wing.schemes for wing in registry.wings() if name in wing.schemes or wing is CORE)[name])


def scheme_named(name: str) -> Scheme:
    """Give the scheme with that name. It raises KeyError if there is none."""
    return codec_named(name).scheme
