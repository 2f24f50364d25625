"""What the LSTM's back ends take and give. Gates are in PyTorch's order: input, forget, candidate, output.

A back end that `runs_gru` also takes a GRU's three gates: reset, keep, candidate. Its carry is then its state twice.

A call runs one direction or two. The second runs against the first, on the same inputs.
"""

from typing import NamedTuple

from jaxtyping import Array, Bool, Float, Int

from longrnn.arrays import Tree

Outputs = Float[Array, "position lane direction hidden"]

SATURATED = 7.0
"""Beyond this, tanh changes by less than any back end's tolerance."""


class Carry(NamedTuple):
    """An LSTM's recurrent state."""

    h: Float[Array, "... lane hidden"]
    c: Float[Array, "... lane hidden"]


class Weights(NamedTuple):
    """The gates before their nonlinearities are `table[ids] + features @ input + h @ recurrent`.

    A bias is a table of one row. An embedding folded into the input weights is a table with a row per id, and leaves
    no features.
    """

    table: Float[Array, "direction row gates"]
    input: Float[Array, "direction feature gates"]
    recurrent: Float[Array, "direction hidden gates"]

    @property
    def gate_count(self) -> int:
        """4 for an LSTM, and 3 for a GRU."""
        return self.recurrent.shape[2] // self.recurrent.shape[1]

    @property
    def of_gru(self) -> bool:
        """Whether they are a GRU's."""
        return self.gate_count == 3


class Steps(NamedTuple):
    """What arrives at each position. A reset zeroes the lane's carry before the position is read."""

    ids: Int[Array, "position lane"]
    features: Float[Array, "position lane feature"]
    resets: Bool[Array, "position lane direction"]


class Leeway(NamedTuple):
    """How far `below` or `above` each unit of an entering carry the true one may lie without changing any output, and
    the share of such an error that is `kept` in the carry that leaves.

    Trained LSTMs have cells that sit at 1,000 and forget over thousands of positions. An error there does not show
    while tanh hides it, and meanwhile it is only multiplied by the forget gates. So it can be corrected by arithmetic,
    where running again until it has died away would take ten times the positions.
    """

    kept: Array
    below: Array
    above: Array


class Saved(NamedTuple):
    """The arguments of a forward recurrence, and the `activations` that its back end kept for the backward one."""

    weights: Weights
    carry: Carry
    steps: Steps
    activations: Tree


class Cotangents(NamedTuple):
    """The result of the backward recurrence, from which large matrix products give every gradient."""

    gates: Float[Array, "position lane direction gates"]
    previous_h: Outputs
    table: Float[Array, "direction row gates"]
    carry: Carry
    recurrent_gates: Float[Array, "position lane direction gates"] | None = None
    """Those of the recurrent product, where they are not the same as the inputs', as in a GRU."""
