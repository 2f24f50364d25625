"""What the LSTM's back ends take and give. Gates are in PyTorch's order: input, forget, candidate, output."""

from typing import NamedTuple

from jaxtyping import Array, Bool, Float, Int


class Carry(NamedTuple):
    """An LSTM's recurrent state."""

    h: Float[Array, "lane hidden"]
    c: Float[Array, "lane hidden"]


class Weights(NamedTuple):
    """The gates before their nonlinearities are `table[ids] + features @ input + h @ recurrent`.

    A bias is a table of one row. An embedding folded into the input weights is a table with a row per id, and leaves
    no features.
    """

    table: Float[Array, "row gates"]
    input: Float[Array, "feature gates"]
    recurrent: Float[Array, "hidden gates"]


class Steps(NamedTuple):
    """What arrives at each position. A reset zeroes the lane's carry before the position is read."""

    ids: Int[Array, "position lane"]
    features: Float[Array, "position lane feature"]
    resets: Bool[Array, "position lane"]


class Cotangents(NamedTuple):
    """The result of the backward recurrence, from which large matrix products give every gradient."""

    gates: Float[Array, "position lane gates"]
    previous_h: Float[Array, "position lane hidden"]
    table: Float[Array, "row gates"]
    carry: Carry
